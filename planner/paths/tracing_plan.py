"""Which hop limits to ask for next.

Routers send few time-exceeded messages, so a round cannot trace every path whole. It asks for the
last hop of each flow, and the last hops of all nodes together give the paths.
"""

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence

from planner.measurements.observations import Journey
from planner.measurements.probes import Batch, Outcome, Probe
from planner.paths.estimate import Paths
from planner.paths.flows import Flow, crossing_chance
from planner.paths.hop_facts import Trace
from planner.paths.last_hops import lan_of

MAX_TRIES = 2
"""At one hop limit of one flow, while it stays silent."""
PACKETS_THROUGH_LOSS = 3
TRACED_PER_LAN = 3
"""Hosts and switches of one subnet, which stand for the others."""
_LOOKED_AHEAD = 4
"""How many silent routers in a row one stage asks, past the last that is known to live."""


class TracingPlan:
    """The traces of some flows, stage by stage, until each last hop has been asked for."""

    def __init__(
        self,
        answered: Iterable[Flow],
        unanswered: Iterable[Flow],
        packets: int,
        losing: Container[Probe] = (),
    ) -> None:
        """A `losing` flow to a link's address is traced whatever the costs say of its way."""
        self._losing = losing
        self._open = list(answered)
        self._unanswered = list(unanswered)
        self._packets = packets
        self._sampled: set[Probe] = set()
        self._per_lan: Counter[tuple[str, str]] = Counter()

    def batches(self, paths: Paths) -> list[Batch]:
        """The next stage's hop-limited packets. None are left once the tracing is done."""
        batches: dict[Probe, Batch] = {}
        still_open: dict[Probe, Flow] = {}
        for flow in self._open:
            is_in_doubt = _is_in_doubt(paths, flow) or (
                flow.probe in self._losing and _may_go_by_the_far_end(paths, flow)
            )
            if not (is_in_doubt and self._is_sampled(paths, flow)):
                continue
            wanted = _around_last_hop(paths.measured.trace(flow), paths.hop_limits.of(flow))
            if probes := open_hops(paths, flow, wanted):
                batches |= {probe: Batch(probe, self._packets, flow.node) for probe in probes}
                both_ends = filter(None, (flow, paths.flows.opposite(flow)))
                still_open |= {each.probe: each for each in both_ends}
        for flow in self._unanswered:
            if (limits := _to_neighbours(paths, flow)) and self._is_sampled(paths, flow):
                batches |= {p: Batch(p, 1, flow.node) for p in open_hops(paths, flow, limits)}
        for router, probe in _through_silent_routers(paths):
            batches.setdefault(probe, Batch(probe, PACKETS_THROUGH_LOSS, router))
        self._open = [flow for flow in still_open.values() if flow.probe in paths.facts.answered]
        self._unanswered = []
        return list(batches.values())

    def _is_sampled(self, paths: Paths, flow: Flow) -> bool:
        """Whether the flow is to a router, or to one of the first few of its LAN."""
        topology = paths.topology
        is_alone = len(topology.links_at[flow.node]) > 1 and not topology.is_switch(flow.node)
        if not (is_alone or flow.probe in self._sampled):
            lan = lan_of(flow, paths.expected)
            self._per_lan[lan] += 1
            if self._per_lan[lan] <= TRACED_PER_LAN:
                self._sampled.add(flow.probe)
        return is_alone or flow.probe in self._sampled


def lost_by_flow(
    paths: Paths, timelines: Iterable[tuple[Journey, Sequence[Outcome]]]
) -> Counter[Probe]:
    """The failed packets of each answered flow that has any."""
    lost: Counter[Probe] = Counter()
    for journey, outcomes in timelines:
        if journey.probe in paths.facts.answered:
            lost[journey.probe] += sum(outcome.failed for outcome in outcomes)
    return +lost


def untraced_through_loss(paths: Paths, losing: Counter[Probe]) -> list[Flow]:
    """The answered flows with no last hop yet, of the nodes that lose more than the odd ping."""
    lost: Counter[str] = Counter()
    for probe, count in losing.items():
        lost[paths.flows.of(probe).node] += count
    flows = (flow for node, count in lost.items() if count > 1 for flow in paths.flows.to(node))
    return [f for f in flows if paths.ways.is_answered(f) and not paths.measured.trace(f).last_hop]


def open_hops(paths: Paths, flow: Flow, hop_limits: Iterable[int]) -> list[Probe]:
    """The flow at those hop limits that have drawn no answer, nor too much silence."""
    trace = paths.measured.trace(flow)
    end = trace.length or 255
    unanswered = (ttl for ttl in hop_limits if 0 < ttl < end and not trace.hops.get(ttl))
    return [flow.limited_to(ttl) for ttl in unanswered if trace.tried.count(ttl) < MAX_TRIES]


def _around_last_hop(trace: Trace, guessed_length: int) -> list[int]:
    """The hop limits that would show how long the path is, and who is last on it."""
    if trace.length is not None:
        return [trace.length - 1]
    furthest = max(trace.hops, default=0)
    if furthest < guessed_length:
        return [guessed_length - 1, guessed_length]
    return [furthest + 1] if trace.hops[furthest] else [furthest, furthest + 1]


def _to_neighbours(paths: Paths, flow: Flow) -> list[int]:
    """For a silent node with several routers beside it, the hop limits of the live ones."""
    routers = paths.segments.routers_beside(flow.node)
    if len(routers) < 2 or paths.measured.is_on_link(flow):
        return []
    return sorted(set(map(paths.hop_limits.to, routers & paths.measured.distance.keys())))


def _through_silent_routers(paths: Paths) -> Iterator[tuple[str, Probe]]:
    """Packets that would expire at each silent router, or show that they no longer reach it."""
    silent, measured, limits = paths.silent, paths.measured, paths.hop_limits
    for router, flow in _flows_beyond(paths).items():
        yield from ((router, probe) for probe in open_hops(paths, flow, [limits.to(router)]))
    for router in silent.flows_through:
        far_ends = {flow.node for flow in silent.flows_through[router]}
        for flow in measured.flows.to(router):
            if flow.link and (end := flow.link.other_end(router)) in far_ends:
                yield from ((router, probe) for probe in open_hops(paths, flow, [limits.to(end)]))
                break


def _flows_beyond(paths: Paths) -> dict[str, Flow]:
    """A flow through each unheard router that is on the way to a live node, or soon after one."""
    routes, measured, unheard = paths.routes, paths.measured, paths.silent.unheard
    if not unheard:
        return {}
    main, silent_run = paths.flows.main, dict[str, int]()
    for node in routes.hop_limit:
        if node in unheard or node not in main:
            runs = (silent_run.get(before, 0) for before in routes.hops_before(node))
            silent_run[node] = 1 + min(runs, default=-1)
    through = {router: flows[0] for router, flows in paths.silent.flows_through.items()}
    for node in reversed(routes.hop_limit):
        flow = through.get(node) or main.get(node)
        flow = None if flow and measured.is_on_link(flow) else flow
        for before in sorted(routes.hops_before(node)) if flow else ():
            is_answered = flow is not None and flow.probe in measured.facts.answered
            if (
                flow
                and (is_answered or before not in through)
                and before not in measured.responsive
            ):
                through[before] = flow
    return {
        router: flow
        for router, flow in through.items()
        if router in unheard
        if flow.probe in measured.facts.answered or silent_run[router] <= _LOOKED_AHEAD
    }


def _is_in_doubt(paths: Paths, flow: Flow) -> bool:
    """Whether a trace could change what is believed of the flow's path."""
    if paths.measured.is_on_link(flow):
        return False
    if flow.link is None or paths.flows.is_main(flow):
        # A host behind one router has no choice, but its trace may still expose another.
        has_choice = len(paths.topology.links_at[flow.node]) > 1
        has_choice = has_choice or len(paths.segments.routers_beside(flow.node)) > 1
        may_be_gateway = paths.facts.answered.get(flow.probe) == 1
        return has_choice or may_be_gateway or not _follows_usual_hop(paths, flow)
    if paths.routes.is_only_way_in(flow.link, flow.node):
        return False  # The node's own trace settles it.
    if crossing_chance(paths.routes, flow.link, flow.node):
        return True
    opposite = paths.flows.opposite(flow)
    return opposite is not None and paths.measured.last_hop(opposite) not in (None, flow.node)


def _may_go_by_the_far_end(paths: Paths, flow: Flow) -> bool:
    """Under BGP, only one end of a link may advertise it, and then not always the nearer."""
    return flow.link is not None and not crossing_chance(paths.routes, flow.link, flow.node)


def _follows_usual_hop(paths: Paths, flow: Flow) -> bool:
    """Whether the node answers from just beyond the one that should come before it."""
    before, distance = paths.routes.inbound[flow.node][0].node, paths.measured.distance
    return before in distance and distance[before] + 1 == distance.get(flow.node)
