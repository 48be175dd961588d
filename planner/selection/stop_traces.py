"""Traces of failing flows, which tell a dead element from a live router that stops them."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from planner.judgement.explanation import BestExplanation
from planner.measurements.observations import Observation
from planner.measurements.probes import Batch, Outcome, Probe
from planner.paths.estimate import Paths
from planner.paths.flows import Flow
from planner.paths.stop_places import any_router_is_lost, loop_hop_limit

LONGEST_LOOP = 5
MAX_TRACED = 8
_FAILING_PACKETS = 3
"""In each comparison. They go first, so a router's last ICMP error would be spent on them."""
_LEAST_ANSWERS = 2
_BY_CHANCE = 1e-4


@dataclass
class Comparison:
    """A failing flow and a working one, which both expire at a router if they reach it."""

    failing: Flow
    working: Flow
    router: str
    ttl: int
    needed: int
    """How many more answers to the working flow alone would show that the other ends sooner."""
    is_heard: bool
    """Whether the router is known to send time-exceeded messages at all."""

    @property
    def batches(self) -> list[Batch]:
        queue = f"{self.failing.node} at {self.ttl}"
        failing, working = self.failing.limited_to(self.ttl), self.working.limited_to(self.ttl)
        return [Batch(failing, _FAILING_PACKETS, queue), Batch(working, 1, queue)]

    def record(self, paths: Paths, outcomes: Mapping[Probe, Outcome]) -> bool:
        """Take in one try, and say whether the router answered the working flow."""
        outcome = outcomes.get(self.working.limited_to(self.ttl), Outcome())
        is_there = (self.ttl, self.router) in paths.measured.waypoints(self.working)
        if has_answered := bool(outcome.expired) and is_there:
            self.needed, self.is_heard = self.needed - 1, True
        return has_answered

    def is_refuted(self, paths: Paths) -> bool:
        """Whether the failing flow has drawn an answer from the router or beyond."""
        trace = paths.measured.trace(self.failing)
        return bool(trace.refused_at or trace.length) or trace.furthest >= self.ttl


def traced_flows(explanation: BestExplanation, paths: Paths) -> tuple[list[Flow], list[Flow]]:
    """A flow that each outage fails, and some that are only supposed to share another's stop."""
    own, shared = [], []
    for suspect in explanation.suspects:
        if suspect.likeliest.loss == 1 and suspect.is_likely:
            pings = (seen for seen in explanation.failures(suspect) if seen.kind == "ping")
            failed = [
                (paths.flows.of(seen.probe), seen.stop) for seen in pings if not seen.answered
            ]
            mains = [(flow, stop) for flow, stop in failed if paths.flows.is_main(flow)]
            # The furthest destination has the most routers on its way to be asked.
            mains.sort(key=lambda each: -paths.hop_limits.of(each[0]))
            own += [flow for flow, _ in mains if not suspect.likeliest.kind.reason][:1]
            own += [flow for flow, stop in mains if stop and stop.reason == "loop"][:1]
            shared += [flow for flow, stop in mains if stop and not stop.is_sure]
    return own[:MAX_TRACED], shared[:MAX_TRACED]


def last_hop_tests(paths: Paths, flows: Iterable[Flow]) -> list[Batch]:
    """Packets that expire at the last live router on each way, or else in a loop."""
    probes = []
    for flow in flows:
        if (routers := _live_routers(paths, flow)) and not _reaches_last_router(paths, flow):
            probes.append(flow.limited_to(paths.hop_limits.to(routers[-1])))
        probes += map(flow.limited_to, _past_the_target(paths, flow)[:2])
    return list(map(Batch, probes))


def whole_traces(paths: Paths, flows: Iterable[Flow]) -> list[Batch]:
    """Every hop of the flows that go round, or that did not reach their last live router."""
    probes: list[Probe] = []
    for flow in flows:
        is_looping, trace = _goes_round(paths, flow), paths.measured.trace(flow)
        if is_looping or not _reaches_last_router(paths, flow):
            near = range(1, min(paths.hop_limits.of(flow), trace.refused_at or 255))
            hop_limits = (*near, *(_past_the_target(paths, flow) if is_looping else ()))
            probes += (flow.limited_to(ttl) for ttl in hop_limits if not trace.hops.get(ttl))
    return list(map(Batch, probes))


def is_worth_waiting_for(paths: Paths, flow: Flow) -> bool:
    """Whether a flow is surely stopped by routers that are not known yet."""
    error = paths.facts.errors.get(flow.probe)
    is_refused = (
        error and error.kind != "host-unreachable" and not paths.measured.sender(error.sender)
    )
    return _goes_round(paths, flow) or bool(
        is_refused and paths.measured.trace(flow).refused_at != 1
    )


def _goes_round(paths: Paths, flow: Flow) -> bool:
    """Whether there is any sign that a flow is caught in a loop."""
    has_gone_far = paths.measured.trace(flow).furthest >= loop_hop_limit(paths, flow)
    return has_gone_far or paths.facts.goes_round(flow.probe)


def comparisons(
    paths: Paths, flows: Iterable[Flow], observations: Sequence[Observation]
) -> Iterator[Comparison]:
    """For each silent flow, one at each live router past its last hop that others cross."""
    for flow in (each for each in flows if each.probe not in paths.facts.errors):
        if any_router_is_lost(paths, paths.routes.out(flow.node)):
            continue  # Whoever lacks its route may have no error left to say so.
        for router in _live_routers(paths, flow):
            ttl = paths.hop_limits.to(router)
            if ttl > paths.measured.trace(flow).furthest and (working := _through(paths, router)):
                needed = _answers_needed(
                    seen for seen in observations if seen.probe == working.probe
                )
                # A router that goes by an address was found by its time-exceeded messages.
                is_heard = router in paths.measured.heard or router in paths.topology.owner_of
                yield Comparison(flow, working, router, ttl, needed, is_heard)


def _answers_needed(working: Iterable[Observation]) -> int:
    """More of them on a lossy path, where the failing packets may all be lost by chance."""
    loss = max((seen.lost / (seen.sent + 1) for seen in working), default=0)
    by_loss = math.log(_BY_CHANCE) / math.log(loss**_FAILING_PACKETS) if loss else 0
    return max(_LEAST_ANSWERS, math.ceil(by_loss))


def _past_the_target(paths: Paths, flow: Flow) -> range:
    far = loop_hop_limit(paths, flow)
    return range(far, min(far + LONGEST_LOOP, 256))


def _reaches_last_router(paths: Paths, flow: Flow) -> bool:
    routers = _live_routers(paths, flow)
    return not routers or paths.measured.trace(flow).furthest >= paths.hop_limits.to(routers[-1])


def _live_routers(paths: Paths, flow: Flow) -> list[str]:
    """Those that every way to the flow's target crosses, and that are known to live."""
    topology, measured = paths.topology, paths.measured
    way = {} if measured.is_on_link(flow) else paths.routes.out(flow.node)
    live = (node for node, chance in way.items() if chance == 1 and node in measured.distance)
    return [n for n in live if n not in (flow.node, topology.station) and topology.may_route(n)]


def _through(paths: Paths, router: str) -> Flow | None:
    """The nearest answered flow that surely crosses a router."""
    answered = filter(paths.ways.is_answered, paths.flows.main.values())
    beyond = (f for f in answered if f.node != router and not paths.measured.is_on_link(f))
    return next((flow for flow in beyond if paths.routes.out(flow.node).get(router) == 1), None)
