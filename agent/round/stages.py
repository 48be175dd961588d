"""The stages of a round. The planner decides each one, and the sender sends it."""

import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

from msgspec.structs import replace

from agent.round.sender import Sender
from agent.round.warm_up import load_kernels
from agent.settings.options import Options
from planner.judgement.changes import has_changed, has_stale_flow
from planner.judgement.dispersion import dispersion_of
from planner.judgement.judge import Judgement, explain, judge
from planner.measurements.counts import Counts
from planner.measurements.observations import Journey, Observation, Signal, Stop
from planner.measurements.probes import Batch, Outcome, Probe
from planner.parameters import Parameters
from planner.paths.estimate import Paths
from planner.paths.flows import Flow, Flows
from planner.paths.hashing import hashing_test, ports_are_ignored
from planner.paths.hop_evidence import hop_observations
from planner.paths.hop_facts import HopFacts
from planner.paths.hop_owners import alias_tests
from planner.paths.memory import PathMemory
from planner.paths.remembering import remembered
from planner.paths.spreading import spread_flows
from planner.paths.steering import Steering
from planner.paths.steering_support import SteeringTests
from planner.paths.stops import Stops
from planner.paths.tracing_plan import PACKETS_THROUGH_LOSS, TracingPlan, untraced_through_loss
from planner.selection.first_plan import (
    PLAN_SHARE,
    RETRIES,
    Planned,
    crossings_needed,
    plan_round,
    unmeasured,
)

if TYPE_CHECKING:
    from planner.judgement.explanation import BestExplanation
    from planner.selection.splitting import Splitter

MAX_TRACING_STAGES = 5
MAX_FOLLOW_UPS = 14
MAX_FOLLOW_UP_SECONDS = 60


class Stages:
    """One attempt at a verdict. Under a packet limit, each stage leaves a share for the next."""

    def __init__(
        self,
        flows: Flows,
        facts: HopFacts,
        sender: Sender,
        options: Options,
        memory: PathMemory,
        parameters: Parameters,
    ) -> None:
        self.paths = Paths(flows, facts, memory)
        self.observations: list[Observation] = []
        self.judgement = Judgement()
        self.network_changed = False
        """Whether a fault began or ended between the stages so far."""
        self.flows_are_stale = False
        self.behind_a_policer: Sequence[Journey] = ()
        """The probes whose losses looked like a fault, and vanished at a gentler pace."""
        self.waited_too_little = False
        """Whether flows that were taken for silent have been answered late."""
        self.covering: list[Probe] = []
        """The probes of the plan that between them cross everything."""
        self.seconds_inferring = 0.0
        self._sender = sender
        self._options = options
        self._parameters = parameters
        kind = "none" if sender.limitation else options.steering
        self.steering = Steering(self.paths, kind, memory.steering)
        self._steering_tests = SteeringTests(self.steering, ())
        self._crossings = crossings_needed(options.detect_loss, options.target_error)
        self._counts = Counts()
        self._stops: dict[Probe, Stop] = {}
        self._hop_times: dict[Probe, tuple[float, ...]] = {}
        self._patience = sender.patience
        self._retraced: set[Probe] = set()
        self._hop_observations = lru_cache(1)(hop_observations)

    @property
    def is_misleading(self) -> bool:
        """Whether the evidence fits no one network, or shows faults of our own making."""
        is_own_doing = self.flows_are_stale or self.behind_a_policer or self.path_mtu
        return self.network_changed or self.waited_too_little or bool(is_own_doing)

    @property
    def path_mtu(self) -> int | None:
        """The largest size that all routers pass on, if one has called our packets too big."""
        errors = (error for seen in self.observations if seen.errors for error in seen.errors)
        return min(
            (each.mtu for each in errors if each.mtu and each.mtu < self.paths.flows.packet.size),
            default=None,
        )

    @cached_property
    def splitter(self) -> "Splitter":
        from planner.selection.splitting import Splitter

        return Splitter(self.steering)

    def measure_paths(self) -> None:
        """Ping every address, trace last hops, and find out where steering works."""
        flows = self.paths.flows
        outcomes = self._ping(flows, 1, patient=True)
        facts = self._sender.with_station_routes(self.paths.facts, [f.probe.target for f in flows])
        self.take(facts.with_outcomes(outcomes.items()))
        failed = [flow for flow in flows if flow.probe in self.paths.facts.unanswered]
        self._take_outcomes(self._ping(failed, RETRIES, patient=False).items())
        measured = self.paths.measured
        self._steering_tests = SteeringTests(self.steering, measured.responsive)
        self._trace(TracingPlan(measured.answered, measured.unanswered, packets=1))
        tests = alias_tests(self.paths.measured, self.paths.expected)
        self.take(self.paths.facts.with_aliases(self._sender.explore(tests, share=0.3).items()))
        ways_back = not any(self.steering.honours.values())
        self.explore(hashing_test(self.paths, spread_flows(self.paths, ways_back=ways_back)))
        self.take(replace(self.paths.facts, hashes_ports=not ports_are_ignored(self.paths)))
        spread = spread_flows(self.paths, ways_back=ways_back)
        self._take_outcomes(self._ping(spread, 1, patient=False).items())

    def send_plan(self) -> None:
        """Cross every element as often as the loss looked for needs, and judge what came back."""
        planned = plan_round(self.paths, self.steering, self._crossings)
        self.covering = [journey.probe for journey, packets in planned if packets > 1]
        # One packet of each ping has been sent already.
        rest = [Planned(journey, count - (journey.kind == "ping")) for journey, count in planned]
        rest = [each for each in rest if each.packets]
        self._count(rest, share=PLAN_SHARE, patient=False)
        self._trace_through_loss()
        self._judge()

    def follow_up(self, *, give_up_if_misled: bool) -> None:
        """Probe at and around the suspects until more packets would not change the verdict."""
        if not self.judgement.explanation:
            return
        from planner.selection.branch_traces import branch_traces
        from planner.selection.follow_ups import FollowUps

        follow_ups = FollowUps(
            self.steering, self.splitter, self._options.detect_loss, self._crossings
        )
        deadline = self._sender.planned_seconds + MAX_FOLLOW_UP_SECONDS
        for _ in range(MAX_FOLLOW_UPS):
            explanation = self.judgement.explanation
            if not explanation or self._sender.planned_seconds > deadline:
                break
            self.behind_a_policer = follow_ups.pace_checks.behind_a_policer(explanation)
            # A policer's losses change from stage to stage too, so that has to be ruled out first.
            is_settled = self.behind_a_policer or not follow_ups.has_unchecked_loss(explanation)
            if give_up_if_misled and (
                self.waited_too_little or (self.is_misleading and is_settled)
            ):
                break
            traces = branch_traces(follow_ups.unplaced(explanation), explanation, self.paths)
            planned = follow_ups.propose(explanation, self.paths)
            if not (planned or traces) or not self._sender.share_of_budget(1):
                break
            self.explore(traces)
            # A slow answer must not pass for a lost one, so partial loss gets the whole timeout.
            lossy = any(suspect.likeliest.loss < 1 for suspect in explanation.suspects)
            self._count(planned, share=0.5, patient=lossy)
            self._trace_through_loss()
            self._judge()

    def wait_out(self) -> None:
        """Before an outage is believed, leave time for answers that are only stuck in a queue."""
        silent = (seen for seen in self.observations if seen.kind == "ping" and not seen.answered)
        if failed := next((seen for seen in silent if not seen.doubted), None):
            self._take_outcomes(self._sender.wait_out(failed.probe))
            self._take_late_replies()

    def judge_if_stopped(self) -> bool:
        """Judge again if traces have shown where more flows stop, and say whether they have."""
        if has_news := Stops(self.paths).by_flow != self._stops:
            self._judge()
        return has_news

    def explain(self, failures: list[Observation], signal: Signal) -> "BestExplanation | None":
        """The likeliest causes of the failures of another signal than delivery."""
        with self._inferring(failures):
            return explain(self.paths.topology, failures, self._parameters, signal)

    def round_trips(self) -> Iterator[tuple[Journey, Sequence[float]]]:
        """Each probe's round trips so far. A router that ignores pings has those of its traces."""
        for journey in self.paths.heard_journeys():
            yield journey, self._hop_times.get(journey.probe, ())
        for journey, outcomes in self._counts.timelines():
            if not journey.gentle:
                yield journey, [rtt for each in outcomes if each.answered for rtt in each.rtts]

    def memory(self, now: float) -> PathMemory:
        """The memory with what this round found."""
        is_healthy = not (self.judgement.faults or self.judgement.unconfirmed)
        memory = remembered(self.paths, self.steering.honours, now, is_healthy=is_healthy)
        return replace(memory, pace_limit=self._sender.pace_limit)

    def _trace(self, plan: TracingPlan) -> None:
        for _ in range(MAX_TRACING_STAGES):
            if not (batches := plan.batches(self.paths) + self._steering_tests.batches()):
                break
            self._steering_tests.record(self.explore(batches))
        self.explore(self.paths.silent.slow_traces())

    def _trace_through_loss(self) -> None:
        """Trace again, once and with more packets, the flows whose hops a loss may have hidden."""
        untraced = untraced_through_loss(self.paths, self._counts.timelines())
        if flows := [flow for flow in untraced if flow.probe not in self._retraced]:
            self._retraced.update(flow.probe for flow in flows)
            self.take(self.paths.facts.for_retracing({flow.probe for flow in flows}))
            self._trace(TracingPlan(flows, (), PACKETS_THROUGH_LOSS))

    def _ping(self, flows: Iterable[Flow], packets: int, *, patient: bool) -> dict[Probe, Outcome]:
        planned = unmeasured(flows, self.paths.topology.station, packets)
        return self._sender.count(planned, self._counts, share=0.5, patient=patient)

    def _count(self, planned: list[Planned], *, share: float, patient: bool) -> None:
        outcomes = self._sender.count(
            planned, self._counts, share=share, patient=patient, any_flow=self._has_no_branches
        )
        spent = {
            each.journey.probe for each in planned if each.journey.kind == "hop"
        } - outcomes.keys()
        facts = replace(self.paths.facts, spent=self.paths.facts.spent | spent)
        self.take(facts.with_outcomes([each for each in outcomes.items() if not each[0].ttl]))

    def _has_no_branches(self, journey: Journey) -> bool:
        flows = self.paths.flows
        return journey.kind == "ping" and not self.paths.ways.has_branches(flows.of(journey.probe))

    def explore(self, batches: list[Batch], *, patient: bool = False) -> dict[Probe, Outcome]:
        """Send probes whose silence means nothing, and take up what they show of the paths."""
        outcomes = self._sender.explore(batches, share=0.3, patient=patient)
        self._hop_times |= {probe: got.rtts for probe, got in outcomes.items() if got.rtts}
        self._take_outcomes(outcomes.items())
        return outcomes

    def _take_late_replies(self) -> None:
        late = self._sender.late_replies()
        for probe, outcome in late:
            self._counts.add_late(probe, outcome)
            is_overdue = max(outcome.rtts, default=0) > self._patience
            self.waited_too_little |= is_overdue and probe in self.paths.facts.unanswered
        self._take_outcomes(late)

    def _take_outcomes(self, outcomes: Collection[tuple[Probe, Outcome]]) -> None:
        self.take(self.paths.facts.with_outcomes(outcomes))

    def take(self, facts: HopFacts) -> None:
        """Believe the paths that follow from these facts."""
        self.paths = self.paths.with_facts(facts)
        self.steering.follow(self.paths)

    def journey(self, probe: Probe) -> Journey | None:
        """What is now believed of a probe's way, if anything."""
        if probe.via:
            return self.steering.journey_of(probe)
        if probe.ttl:
            return self.paths.hop_journey(self.paths.flows.of(replace(probe, ttl=None)), probe.ttl)
        return self.paths.journey_of(probe)

    def _judge(self) -> None:
        self._take_late_replies()
        self._counts.revise_journeys(self.journey)
        uncounted = [*self._hop_observations(self.paths), *self._steering_tests.passed]
        stops = Stops(self.paths)
        self._stops = stops.by_flow
        self.observations = stops.marked(self._counts.observations() + uncounted)
        with self._inferring(self.observations):
            self._draw_conclusions()

    def _draw_conclusions(self) -> None:
        topology, detect_loss = self.paths.topology, self._options.detect_loss
        dispersion = dispersion_of(self._counts, paced=self.judgement.may_be_policing)
        self.judgement = judge(
            topology, self.observations, self._parameters, detect_loss, dispersion
        )
        self.network_changed = has_changed(self._counts, paced=self.judgement.may_be_policing)
        # Flows that this round has just begun cannot be stale.
        has_old_flows = self.paths.flows.first == self.paths.memory.first_flow
        self.flows_are_stale = has_old_flows and has_stale_flow(self.observations)

    @contextmanager
    def _inferring(self, observations: Sequence[Observation]) -> Iterator[None]:
        if any(seen.lost for seen in observations):
            load_kernels()
        started = time.monotonic()
        yield
        self.seconds_inferring += time.monotonic() - started
