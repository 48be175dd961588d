"""From traced paths, saved or live, to a topology."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from networkx.utils import UnionFind

from agent.topology.addresses import as_address, numeric
from agent.topology.merging.draft import Draft, free_name
from planner.measurements.probes import IcmpError
from planner.network.segments import subnet_of
from planner.network.topology import Topology
from planner.paths.hop_facts import STATION, Span

UNMAPPED = "unmapped"
"""Starts the name of a node that stands for a stretch which nobody has seen."""


def spans_along(hops: Iterable[str | None]) -> list[Span]:
    """The spans of one path from the station, up to its last answer. Loops are cut out."""
    spans: list[Span] = []
    silent = 0
    for hop in hops:
        visited = [span.far for span in spans]
        if hop in visited:
            del spans[visited.index(hop) + 1 :]
        elif hop:
            spans.append(Span(visited[-1] if visited else STATION, silent, hop))
        silent = 0 if hop else silent + 1
    return spans


def without_filled_gaps(spans: list[Span]) -> list[Span]:
    """The spans, less the gaps whose routers answered in another trace.

    A router that one trace missed, because it limits its answers, is not a second router.
    """
    onward = defaultdict(set)
    for span in spans:
        if not span.silent:
            onward[span.near].add(span.far)

    def is_filled(gap: Span) -> bool:
        reached = {gap.near}
        for _ in range(gap.silent + 1):
            reached = {far for near in reached for far in onward[near]}
        return gap.far in reached

    return [span for span in dict.fromkeys(spans) if not (span.silent and is_filled(span))]


class SpanGraph:
    """Spans, indexed so that the path to any hop can be read off."""

    def __init__(self, spans: Iterable[Span]) -> None:
        self._into = defaultdict(list)
        for span in spans:
            self._into[span.far].append(span)

    def path_to(self, address: str) -> tuple[Span, ...]:
        """Every span on a way to the address, from the station outward."""
        return tuple(self._backwards(address))[::-1]

    def _backwards(self, address: str) -> Iterator[Span]:
        hops, seen = [address], {address}
        for hop in hops:
            for span in self._into.get(hop, ()):
                yield span
                if span.near not in seen:
                    seen.add(span.near)
                    hops.append(span.near)


class TracedPaths(NamedTuple):
    """All that traceroutes found."""

    spans: Sequence[Span]
    """A hop is its address, or another name if that address belongs to another hop."""
    last_seen: Mapping[str, str]
    """For each target that did not answer, the last hop on its way that did."""
    routers: Sequence[Collection[str]] = ()
    """Addresses that are known to belong to one router."""
    on_link: Sequence[str] = ()
    """Targets that did not answer, but that the station reaches without a router."""
    dead_ends: Mapping[str, str] = {}
    """For the last hop of a branch on which some flows die, the hop where it may rejoin."""
    errors: Mapping[str, IcmpError] = {}
    """What routers said of the targets that did not answer."""

    def with_silent_hosts_placed(self) -> "TracedPaths":
        """The same, where a silent target's last hop is the gateway of hosts in its subnet."""
        routers = {span.near for span in self.spans}
        hosts = (span for span in self.spans if not span.silent and span.far not in routers)
        # A gateway answers traces from another subnet, so a hop in this one is no gateway.
        lans = {(near, subnet_of(far)) for near, _, far in hosts if near != STATION}
        lans -= {(hop, subnet_of(hop)) for hop in routers}
        placed = {t: hop for t, hop in self.last_seen.items() if (hop, subnet_of(t)) in lans}
        return self._replace(
            spans=[*self.spans, *(Span(hop, 0, target) for target, hop in placed.items())],
            last_seen={t: hop for t, hop in self.last_seen.items() if t not in placed},
        )


def draft_of(
    paths: TracedPaths, names: Mapping[str, str], own_addresses: Sequence[str] = ()
) -> Draft:
    """The nodes and links along traced paths.

    `names` has the name of `STATION`, and of each address that should be its node's own.
    """
    spans = _outward([*paths.spans, *(Span(STATION, 0, each) for each in paths.on_link)])
    hops = [span.far for span in spans] + list(paths.last_seen)
    keys = _router_keys(hops, paths.routers, names)
    inbound = _inbound_addresses(spans, keys, names)
    draft = Draft()
    draft.is_measured = True
    label = free_name(names[STATION], {name for key, name in names.items() if key != STATION})
    draft.station = draft.node(STATION, label, [each for each in own_addresses if each not in keys])
    for address, key in keys.items():
        own = [key] if address in inbound else [key, address]
        draft.node(key, names.get(key, ""), filter(as_address, own))
    for (near, far), addresses in _links(spans, keys, inbound, draft).items():
        for far_address in list(addresses) or [None]:
            draft.link((near, far), addresses=(None, far_address))
    rejoining = ((end, hop) for hop, end in paths.dead_ends.items() if end in keys and hop in keys)
    for target, hop in (*paths.last_seen.items(), *rejoining):
        gap = UNMAPPED if hop == STATION else f"{UNMAPPED} after {draft.node(keys[hop])}"
        if gap not in draft:
            draft.node(gap)
            draft.link((keys[hop], gap))
        draft.link((gap, keys[target]))
    return draft


def _outward(spans: Iterable[Span]) -> list[Span]:
    """The spans that the station is joined to, nearest first, as people expect to read them."""
    onward = defaultdict(list)
    for span in spans:
        onward[span.near].append(span)
    ordered = onward.pop(STATION, [])
    for span in ordered:
        ordered += onward.pop(span.far, ())
    return ordered


def _router_keys(
    hops: Iterable[str], routers: Iterable[Collection[str]], names: Mapping[str, str]
) -> dict[str, str]:
    """For each hop, the address that stands for its router: a named one, or else the lowest."""
    keys = {hop: hop for hop in (STATION, *hops)}
    for router in routers:
        present = sorted(filter(keys.__contains__, router), key=numeric)
        leaders = [address for address in present if address in names] or present
        keys |= {address: leaders[0] for address in present if address not in names}
    return keys


def _inbound_addresses(
    spans: Iterable[Span], keys: Mapping[str, str], names: Mapping[str, str]
) -> set[str]:
    """Addresses that belong to a link: their router has others, and one way leads to each."""
    ways = defaultdict(set)
    for span in spans:
        ways[span.far].add((keys[span.near], span.silent))
    shared = {key for address, key in keys.items() if key != address}
    return {
        address
        for address, way in ways.items()
        if len(way) == 1 and address not in names and keys[address] in shared
    }


def _links(
    spans: Iterable[Span], keys: Mapping[str, str], inbound: set[str], draft: Draft
) -> dict[tuple[str, str], dict[str | None, None]]:
    """The known far addresses between each two nodes. Two of them mean parallel links."""
    spans = [span for span in spans if keys[span.near] != keys[span.far]]
    silent_hops = _SilentHops(spans, keys, draft)
    links: dict[tuple[str, str], dict[str | None, None]] = {}
    for span in spans:
        chain = [keys[span.near], *silent_hops.along(span), keys[span.far]]
        for near, far in pairwise(chain):
            if near != far and (far, near) not in links:
                links.setdefault((near, far), {})
        if span.far in inbound:
            links.get((chain[-2], chain[-1]), {})[span.far] = None
    return links


class _SilentHops:
    """The fewest silent routers that explain the gaps.

    Gaps share a router where they follow the same hop, or run alike into the same hop. The hosts
    of a subnet share their gateway.
    """

    def __init__(self, spans: Sequence[Span], keys: Mapping[str, str], draft: Draft) -> None:
        self._keys, self._draft = keys, draft
        self._same: UnionFind[object] = UnionFind()
        self._labels: dict[object, str] = {}
        routers = {span.near for span in spans}
        for near, silent, far in spans:
            for step in range(silent):
                self._same.union((keys[near], step), (keys[far], step, silent))
        distances = {STATION: 0}
        for near, silent, far in spans:
            distance = distances.setdefault(far, distances.get(near, 0) + silent + 1)
            if silent and far not in routers:
                self._same.union((keys[near], silent - 1), (subnet_of(far), "gateway", distance))

    def along(self, span: Span) -> Iterator[str]:
        near = self._keys[span.near]
        for step in range(span.silent):
            label = f"silent {step + 1}" if step else "silent"
            router = self._same[near, step]
            key = self._labels.setdefault(router, f"{label} after {self._draft.node(near)}")
            self._draft.node(key)
            yield key


def is_unmapped(topology: Topology, name: str) -> bool:
    """Whether the node stands for a stretch that nobody has seen."""
    return name.partition(" ")[0] == UNMAPPED and not any(topology.addresses_of(name))
