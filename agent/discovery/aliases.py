"""Which addresses belong to one router, from prespecified timestamps (RFC 791).

An echo to A that lists A and then B gets both stamps if B is A's own router or lies on the way
back from it. Two different routers cannot each lie on the other's way back, so it is asked in
both orders.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations, islice

from networkx.utils import UnionFind

from agent.backends import Backend
from agent.topology.addresses import as_address
from agent.topology.merging.spans import SpanGraph
from planner.measurements.probes import Batch, Outcome, PacketType
from planner.network.segments import subnet_of
from planner.paths.hop_facts import Span

_FOREIGN_ADDRESS = "203.0.113.254"
"""An address that is listed but never sent to. A router that stamps it stamps anything."""
_NEIGHBOURS_PER_HOP = 256
_MAX_UNLIKELY_PAIRS = 4000
_UNLIKELY_PAIRS_PER_HOP = 50
_COPIES = 2
_COPIES_UNDER_LOSS = 8

Pair = tuple[str, str]
_WaysIn = set[tuple[str, int]]
"""The hops before one, each with the number of silent ones in between."""


def resolve_aliases(
    backend: Backend,
    packet_type: PacketType,
    spans: Sequence[Span],
    targets: Mapping[str, int | None],
    wait: float,
    *,
    is_lossy: bool,
) -> list[list[str]]:
    """The addresses of each router that proves to have several.

    `targets` has the hop limit left in each target's answer, if there was one.
    """
    if backend.limitation:
        return []
    heard = dict.fromkeys(span.far for span in spans)
    hops = [hop for hop in heard if hop not in targets and as_address(hop)]
    tests = _TimestampTests(backend, packet_type, wait, _COPIES_UNDER_LOSS if is_lossy else _COPIES)
    stampers = tests.stampers([hop for hop in hops if ":" not in hop])
    members = stampers | {each: ttl for each, ttl in targets.items() if ttl and ":" not in each}
    while tests.merge_proven(_neighbours(spans, stampers, members, tests.routers)):
        pass
    placed = {tests.routers[target] for target in targets}
    unplaced = {hop: ttl for hop, ttl in stampers.items() if tests.routers[hop] not in placed}
    tests.merge_proven(_equally_far(unplaced, members))
    graph = SpanGraph(spans)
    routers = (
        _less_borrowed(router, graph) for router in tests.routers.to_sets() if len(router) > 1
    )
    return [router for router in routers if len(router) > 1]


def _less_borrowed(addresses: set[str], graph: SpanGraph) -> list[str]:
    """Those not on the way to another. Such a hop answers from the address of a router beyond."""
    return sorted(addresses - {span.near for each in addresses for span in graph.path_to(each)})


def converging(spans: Sequence[Span]) -> Iterator[Pair]:
    """Pairs of hops that are likely to be one router, at the end of two branches.

    Each is reached by a way of its own, and both lead to one address, which is on one link, or to
    the hosts of one LAN.
    """
    before: defaultdict[str, _WaysIn] = defaultdict(set)
    for near, silent, far in spans:
        before[far].add((near, silent))
    for ways in (*before.values(), *_ways_into_lans(before)):
        hops = sorted(near for near, silent in ways if not silent and as_address(near))
        hops = [hop for hop in hops if len(before.get(hop, ())) == 1]
        yield from ((a, b) for a, b in combinations(hops, 2) if before[a] != before[b])


def _ways_into_lans(before: Mapping[str, _WaysIn]) -> Iterator[_WaysIn]:
    """For each subnet whose addresses all end a path, and whose gateways lead nowhere else."""
    routers = {near for ways in before.values() for near, _ in ways}
    transit = {near for far in routers & before.keys() for near, _ in before[far]}
    subnets = defaultdict(list)
    for address in before:
        subnets[subnet_of(address)].append(address)
    for members in subnets.values():
        ways = set().union(*map(before.__getitem__, members))
        if routers.isdisjoint(members) and transit.isdisjoint(near for near, _ in ways):
            yield ways


class _TimestampTests:
    """Sends the echoes, and keeps in `routers` the groups of addresses that they prove."""

    def __init__(self, backend: Backend, packet_type: PacketType, wait: float, copies: int) -> None:
        self.routers: UnionFind[str] = UnionFind()
        self._backend = backend
        self._packet_type = packet_type
        self._wait = wait
        self._copies = copies
        self._tried: set[frozenset[str]] = set()

    def stampers(self, hops: list[str]) -> dict[str, int | None]:
        """The hops that stamp as they should, with the hop limit left in their answers."""
        outcomes = self._ask([(hop, _FOREIGN_ADDRESS) for hop in hops])
        return {hop: outcome.reply_ttl for (hop, _), outcome in outcomes if outcome.stamped == 1}

    def merge_proven(self, pairs: Iterable[Pair]) -> bool:
        """Test the untried pairs, and merge those that are one router. True if any was."""
        fresh = []
        for a, b in pairs:
            if self.routers[a] != self.routers[b] and frozenset((a, b)) not in self._tried:
                self._tried.add(frozenset((a, b)))
                fresh.append((a, b))
        proven = self._both_stamped([(b, a) for a, b in self._both_stamped(fresh)])
        for pair in proven:
            self.routers.union(*pair)
        return bool(proven)

    def _both_stamped(self, pairs: list[Pair]) -> list[Pair]:
        return [pair for pair, outcome in self._ask(pairs) if outcome.stamped == len(pair)]

    def _ask(self, pairs: list[Pair]) -> Iterable[tuple[Pair, Outcome]]:
        batches = [
            Batch(self._packet_type.probe(pair[0], stamps=pair), self._copies) for pair in pairs
        ]
        return zip(pairs, self._backend.exchange(batches, self._wait) if pairs else (), strict=True)


def _neighbours(
    spans: Sequence[Span],
    stampers: Iterable[str],
    members: Mapping[str, object],
    routers: "UnionFind[str]",
) -> Iterator[Pair]:
    """The likely pairs: those that follow the same router, or lead to the same one."""
    sides: defaultdict[object, dict[str, None]] = defaultdict(dict)
    sides_of = defaultdict(list)
    for near, silent, far in spans:
        for hop, side in ((far, (routers[near], silent)), (near, (silent, routers[far]))):
            if hop in members and hop not in sides[side]:
                sides[side][hop] = None
                sides_of[hop].append(side)
    for hop in stampers:
        others = (other for side in sides_of[hop] for other in sides[side])
        yield from ((hop, other) for other in islice(others, _NEIGHBOURS_PER_HOP))


def _equally_far(
    hops: Mapping[str, int | None], members: Mapping[str, int | None]
) -> Iterator[Pair]:
    """The other pairs worth a packet: one router's answers come back about equally far."""
    by_ttl = defaultdict(list)
    for address, ttl in members.items():
        by_ttl[ttl].append(address)
    for hop, ttl in hops.items():
        others = (other for off in (0, 1, -1, 2, -2) for other in by_ttl[(ttl or 0) + off])
        share = min(_MAX_UNLIKELY_PAIRS // len(hops), _UNLIKELY_PAIRS_PER_HOP)
        yield from ((hop, other) for other in islice(others, share))
