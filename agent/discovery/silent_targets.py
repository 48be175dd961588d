"""How far the way leads toward targets that do not answer."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain, islice, pairwise, zip_longest
from operator import attrgetter

from msgspec.structs import replace

from agent.discovery.forward_traces import trace_forward
from agent.discovery.hop_queries import HopQueries, TraceTask
from agent.discovery.steps import START, TracedHop, TracedStep
from planner.measurements.probes import IcmpError, Probe
from planner.network.segments import subnet_of
from planner.paths.flows import FIRST_FRESH_FLOW


class SilentTargets:
    """Forward traceroutes toward targets that do not answer.

    Each costs every router on its way an answer. So only `most` targets are traced, spread over
    their subnets, and they stand for the others.
    """

    def __init__(
        self,
        queries: HopQueries,
        probes: Iterable[Probe],
        errors: Mapping[str, IcmpError],
        most: int,
    ) -> None:
        """`errors` are those that pings to the targets drew."""
        self.arrivals: set[TracedHop] = set()
        """Where a target has answered after all."""
        self._queries, self._errors = queries, errors
        self._subnets = defaultdict(list)
        for probe in probes:
            # A NAT may hold a stale session for the usual flow.
            self._subnets[subnet_of(probe.target)].append(replace(probe, flow=FIRST_FRESH_FLOW))
        in_turn = filter(None, chain.from_iterable(zip_longest(*self._subnets.values())))
        self._paths = {probe: [START] for probe in islice(in_turn, most)}

    def tasks(self) -> list[TraceTask[None]]:
        """The traces, for a `Tracer` to run."""
        return list(map(self._trace, self._paths))

    def steps(self) -> list[TracedStep]:
        return [TracedStep(*pair) for path in self._paths.values() for pair in pairwise(path)]

    def last_hops(self, heard: Iterable[str]) -> dict[str, TracedHop]:
        """The last hop that answered toward each target, or toward its subnet's traced ones.

        A subnet with no address among those `heard` is in one place, however its traces end.
        """
        last_hops, lively = dict[str, TracedHop](), set(map(subnet_of, heard))
        for subnet, flows in self._subnets.items():
            own = {flow: self._paths[flow] for flow in flows if flow in self._paths}
            shared = _usual_last_hop(list(own.values() or self._paths.values()))
            if own and subnet not in lively and _lead_one_way(own.values()):
                shared, own = max((path[-1] for path in own.values()), key=attrgetter("ttl")), {}
            last_hops |= {flow.target: own[flow][-1] if flow in own else shared for flow in flows}
        return last_hops

    def _trace(self, flow: Probe) -> TraceTask[None]:
        path, error = self._paths[flow], self._errors.get(flow.target)
        if (yield from trace_forward(self._queries, flow, path)):
            self.arrivals.add(path[-1])
        elif error and path[1:] and _is_from_further_on(error, flow, path):
            # A router without a route sends so few errors that the trace may have drawn none.
            path.append(TracedHop(error.sender, path[-1].ttl + 1))


def _is_from_further_on(error: IcmpError, flow: Probe, path: list[TracedHop]) -> bool:
    is_new = error.sender not in (flow.target, *(hop.address for hop in path))
    return is_new and error.kind in ("no-route", "filtered")


def _lead_one_way(paths: Collection[list[TracedHop]]) -> bool:
    """Whether each ends on the longest, or on a branch beside its last hop."""
    longest = max(paths, key=lambda path: path[-1].ttl)
    return all(path[-1] in longest or path[-2] in longest[-2:] for path in paths)


def _usual_last_hop(paths: Sequence[list[TracedHop]]) -> TracedHop:
    """The one that most of the paths end at, or else the last that all of them pass."""
    [(hop, times)] = Counter(path[-1] for path in paths).most_common(1)
    if times > len(paths) / 2:
        return hop
    first, *others = paths
    return next(hop for hop in reversed(first) if all(hop in each for each in others))
