"""The stages of a round. The planner decides each one, and the sender sends it."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

from msgspec.structs import replace

from agent.round.probing import Probing
from agent.round.warm_up import load_kernels
from agent.settings.options import Options
from planner.judgement.changes import has_changed, has_stale_flow
from planner.judgement.dispersion import dispersion_of
from planner.judgement.judge import Judgement, explain, judge
from planner.measurements.observations import Journey, Observation, Signal, Stop
from planner.measurements.probes import Probe
from planner.parameters import Parameters
from planner.paths.estimate import Paths
from planner.paths.hashing import hashing_test, ports_are_ignored, second_hashing_test
from planner.paths.hop_evidence import hop_observations
from planner.paths.hop_owners import alias_tests
from planner.paths.memory import PathMemory
from planner.paths.remembering import remembered
from planner.paths.spreading import spread_flows
from planner.paths.steering_support import SteeringTests
from planner.paths.stops import Stops
from planner.paths.tracing_plan import (
    PACKETS_THROUGH_LOSS,
    TracingPlan,
    lost_by_flow,
    untraced_through_loss,
)
from planner.selection.first_plan import (
    PLAN_SHARE,
    RETRIES,
    Planned,
    crossings_needed,
    plan_round,
)

if TYPE_CHECKING:
    from planner.judgement.explanation import BestExplanation
    from planner.selection.splitting import Splitter

MAX_TRACING_STAGES = 5
MAX_FOLLOW_UPS = 14
MAX_FOLLOW_UP_SECONDS = 60


class Stages:
    """One attempt at a verdict. Under a packet limit, each stage leaves a share for the next."""

    def __init__(self, probing: Probing, options: Options, parameters: Parameters) -> None:
        self.probing = probing
        self.observations: list[Observation] = []
        self.judgement = Judgement()
        self.network_changed = False
        """Whether a fault began or ended between the stages so far."""
        self.flows_are_stale = False
        self.behind_a_policer: Sequence[Journey] = ()
        """The probes whose losses looked like a fault, and vanished at a gentler pace."""
        self.covering: list[Probe] = []
        """The probes of the plan that between them cross everything."""
        self.seconds_inferring = 0.0
        self._sender = probing.sender
        self._options = options
        self._parameters = parameters
        self._steering_tests = SteeringTests(self.probing.steering, ())
        self._crossings = crossings_needed(options.detect_loss, options.target_error)
        self._stops: dict[Probe, Stop] = {}
        self._retraced: set[Probe] = set()
        self._hop_observations = lru_cache(1)(hop_observations)

    @property
    def paths(self) -> Paths:
        return self.probing.paths

    @property
    def is_misleading(self) -> bool:
        """Whether the evidence fits no one network, or shows faults of our own making."""
        is_own_doing = self.flows_are_stale or self.behind_a_policer or self.path_mtu
        return self.network_changed or self.probing.waited_too_little or bool(is_own_doing)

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

        return Splitter(self.probing.steering)

    def measure_paths(self) -> None:
        """Ping every address, trace last hops, and find out where steering works."""
        flows = self.paths.flows
        outcomes = self.probing.ping(flows, 1, patient=True)
        facts = self._sender.with_station_routes(self.paths.facts, [f.probe.target for f in flows])
        self.probing.take(facts.with_outcomes(outcomes.items()))
        failed = [flow for flow in flows if flow.probe in self.paths.facts.unanswered]
        self.probing.take_outcomes(self.probing.ping(failed, RETRIES, patient=False).items())
        measured = self.paths.measured
        self._steering_tests = SteeringTests(self.probing.steering, measured.responsive)
        self._trace(TracingPlan(measured.answered, measured.unanswered, packets=1))
        tests = alias_tests(self.paths.measured, self.paths.expected)
        self.probing.take(
            self.paths.facts.with_aliases(self._sender.explore(tests, share=0.3).items())
        )
        ways_back = not any(self.probing.steering.honours.values())
        test = hashing_test(self.paths, spread_flows(self.paths, ways_back=ways_back))
        self.probing.explore(test)
        if ignores_ports := ports_are_ignored(self.paths):
            self.probing.explore(second_hashing_test(self.paths, test))
            ignores_ports = ports_are_ignored(self.paths)
        self.probing.take(replace(self.paths.facts, hashes_ports=not ignores_ports))
        spread = spread_flows(self.paths, ways_back=ways_back)
        self.probing.take_outcomes(self.probing.ping(spread, 1, patient=False).items())

    def send_plan(self) -> None:
        """Cross every element as often as the loss looked for needs, and judge what came back."""
        planned = plan_round(self.paths, self.probing.steering, self._crossings)
        self.covering = [journey.probe for journey, packets in planned if packets > 1]
        # One packet of each ping has been sent already.
        rest = [Planned(journey, count - (journey.kind == "ping")) for journey, count in planned]
        rest = [each for each in rest if each.packets]
        self.probing.count(rest, share=PLAN_SHARE, patient=False)
        self._trace_through_loss()
        self._judge()

    def follow_up(self, *, give_up_if_misled: bool) -> None:
        """Probe at and around the suspects until more packets would not change the verdict."""
        if not self.judgement.explanation:
            return
        from planner.selection.branch_traces import branch_traces
        from planner.selection.follow_ups import FollowUps

        follow_ups = FollowUps(
            self.probing.steering, self.splitter, self._options.detect_loss, self._crossings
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
                self.probing.waited_too_little or (self.is_misleading and is_settled)
            ):
                break
            traces = branch_traces(follow_ups.unplaced(explanation), explanation, self.paths)
            planned = follow_ups.propose(explanation, self.paths)
            if not (planned or traces) or not self._sender.share_of_budget(1):
                break
            self.probing.explore(traces)
            # A slow answer must not pass for a lost one, so partial loss gets the whole timeout.
            lossy = any(suspect.likeliest.loss < 1 for suspect in explanation.suspects)
            self.probing.count(planned, share=0.5, patient=lossy)
            self._trace_through_loss()
            self._judge()

    def wait_out(self) -> None:
        """Before an outage is believed, leave time for answers that are only stuck in a queue."""
        silent = (seen for seen in self.observations if seen.kind == "ping" and not seen.answered)
        if failed := next((seen for seen in silent if not seen.doubted), None):
            self.probing.take_outcomes(self._sender.wait_out(failed.probe))
            self.probing.take_late_replies()

    def judge_if_stopped(self) -> bool:
        """Judge again if traces have shown where more flows stop, and say whether they have."""
        if has_news := Stops(self.paths).by_flow != self._stops:
            self._judge()
        return has_news

    def explain(self, failures: list[Observation], signal: Signal) -> "BestExplanation | None":
        """The likeliest causes of the failures of another signal than delivery."""
        with self._inferring(failures):
            return explain(self.paths.topology, failures, self._parameters, signal)

    def memory(self, now: float) -> PathMemory:
        """The memory with what this round found."""
        is_healthy = not (self.judgement.faults or self.judgement.unconfirmed)
        memory = remembered(self.paths, self.probing.steering.honours, now, is_healthy=is_healthy)
        return replace(memory, pace_limit=self._sender.pace_limit)

    def _trace(self, plan: TracingPlan) -> None:
        for _ in range(MAX_TRACING_STAGES):
            if not (batches := plan.batches(self.paths) + self._steering_tests.batches()):
                break
            self._steering_tests.record(self.probing.explore(batches))
        self.probing.explore(self.paths.silent.slow_traces())

    def _trace_through_loss(self) -> None:
        """Trace again, once and with more packets, the flows whose hops a loss may have hidden."""
        losing = lost_by_flow(self.paths, self.probing.counts.timelines())
        untraced = untraced_through_loss(self.paths, losing)
        if flows := [flow for flow in untraced if flow.probe not in self._retraced]:
            self._retraced.update(flow.probe for flow in flows)
            self.probing.take(self.paths.facts.for_retracing({flow.probe for flow in flows}))
            self._trace(TracingPlan(flows, (), PACKETS_THROUGH_LOSS, losing=losing))

    def _judge(self) -> None:
        self.probing.take_late_replies()
        self.probing.counts.revise_journeys(self.probing.journey)
        uncounted = [*self._hop_observations(self.paths), *self._steering_tests.passed]
        stops = Stops(self.paths)
        self._stops = stops.by_flow
        self.observations = stops.marked(self.probing.counts.observations() + uncounted)
        with self._inferring(self.observations):
            self._draw_conclusions()

    def _draw_conclusions(self) -> None:
        topology, detect_loss = self.paths.topology, self._options.detect_loss
        dispersion = dispersion_of(self.probing.counts, paced=self.judgement.may_be_policing)
        self.judgement = judge(
            topology, self.observations, self._parameters, detect_loss, dispersion
        )
        self.network_changed = has_changed(
            self.probing.counts, paced=self.judgement.may_be_policing
        )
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
