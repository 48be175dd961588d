"""What one attempt has sent and heard so far, and the paths that it believes."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from msgspec.structs import replace

from agent.round.sender import Sender
from agent.settings.options import Steering as SteeringKind
from planner.measurements.counts import Counts
from planner.measurements.observations import Journey
from planner.measurements.probes import Batch, Outcome, Probe
from planner.paths.estimate import Paths
from planner.paths.flows import Flow
from planner.paths.hop_facts import HopFacts
from planner.paths.steering import Steering
from planner.selection.first_plan import Planned, unmeasured


class Probing:
    """Sends probes, counts their outcomes, and revises the paths by what they show."""

    def __init__(self, paths: Paths, sender: Sender, steering: SteeringKind) -> None:
        self.paths = paths
        self.sender = sender
        kind = "none" if sender.limitation else steering
        self.steering = Steering(paths, kind, paths.memory.steering)
        self.counts = Counts()
        self.waited_too_little = False
        """Whether flows that were taken for silent have been answered after the timeout."""
        self._patience = sender.patience
        self._hop_times: dict[Probe, tuple[float, ...]] = {}

    def ping(self, flows: Iterable[Flow], packets: int, *, patient: bool) -> dict[Probe, Outcome]:
        """Count packets of flows whose paths are not known yet."""
        planned = unmeasured(flows, self.paths.topology.station, packets)
        return self.sender.count(planned, self.counts, share=0.5, patient=patient)

    def count(self, planned: list[Planned], *, share: float, patient: bool) -> None:
        """Send probes whose losses are evidence."""
        outcomes = self.sender.count(
            planned, self.counts, share=share, patient=patient, any_flow=self._has_no_branches
        )
        hops = {each.journey.probe for each in planned if each.journey.kind == "hop"}
        facts = replace(self.paths.facts, spent=self.paths.facts.spent | (hops - outcomes.keys()))
        self.take(facts.with_outcomes([each for each in outcomes.items() if not each[0].ttl]))

    def explore(self, batches: list[Batch], *, patient: bool = False) -> dict[Probe, Outcome]:
        """Send probes whose silence means nothing, and take up what they show of the paths."""
        outcomes = self.sender.explore(batches, share=0.3, patient=patient)
        self._hop_times |= {probe: got.rtts for probe, got in outcomes.items() if got.rtts}
        self.take_outcomes(outcomes.items())
        return outcomes

    def take_late_replies(self) -> None:
        late = self.sender.late_replies()
        for probe, outcome in late:
            self.counts.add_late(probe, outcome)
            is_overdue = outcome.answered and max(outcome.rtts) > self._patience
            self.waited_too_little |= bool(is_overdue) and probe in self.paths.facts.unanswered
        self.take_outcomes(late)

    def take_outcomes(self, outcomes: Collection[tuple[Probe, Outcome]]) -> None:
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

    def round_trips(self) -> Iterator[tuple[Journey, Sequence[float]]]:
        """Each probe's round trips so far. A router that ignores pings has those of its traces."""
        for journey in self.paths.heard_journeys():
            yield journey, self._hop_times.get(journey.probe, ())
        for journey, outcomes in self.counts.timelines():
            if not journey.gentle:
                yield journey, [rtt for each in outcomes if each.answered for rtt in each.rtts]

    def _has_no_branches(self, journey: Journey) -> bool:
        flows = self.paths.flows
        return journey.kind == "ping" and not self.paths.ways.has_branches(flows.of(journey.probe))
