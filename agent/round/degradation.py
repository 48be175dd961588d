"""Placing a fault that spares delivery. The steps are the same for delay and for packet size."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

from msgspec.structs import replace

from agent.round.stages import Stages
from planner.judgement.causes import Cause
from planner.judgement.degradation import Degradation, degraded_by, without_own_affairs
from planner.judgement.result import Fault
from planner.measurements.observations import Journey, Observation, Purpose, Signal
from planner.measurements.probes import Probe
from planner.selection.degradation_probes import on_their_way, sample

if TYPE_CHECKING:
    from planner.judgement.explanation import BestExplanation

MAX_PASSES = 3
"""Each looks for further faults behind those of the last."""
MAX_SAMPLES = 3
MAX_LOOKS = 4
MAX_HABITS_TRIED = 4


class Check(Protocol):
    """The measuring of one signal."""

    signal: Signal
    purpose: Purpose

    def suspicious(self) -> list[Journey]:
        """The probes that seem to fail, and have not been examined."""

    def examine(self, journeys: Sequence[Journey]) -> None:
        """Measure these well enough to tell whether they fail."""

    def observations(self) -> list[Observation]:
        """The probes that were examined and fail, with those that pass. Nothing if none fails."""

    def passing(self) -> list[Observation]:
        """The probes that would have shown any fault on their way."""

    def measured(self, fault: Fault, failed: Sequence[Observation]) -> Fault | None:
        """The fault with its size, or None if it is none after all. Later passes allow for it."""


def run_check(check: Check, stages: Stages) -> Degradation:
    """The faults of one signal. Where nothing seems to fail, it sends nothing."""
    faults: list[Fault] = []
    harmless: list[Cause] = []
    evidence: dict[Probe, Observation] = {}
    for _ in range(MAX_PASSES):
        if not (explanation := _Placing(check, stages).explanation()):
            break
        harmless += (cause for cause in explanation.causes if not cause.is_fault)
        if not (found := _faults(check, explanation, faults)):
            break
        faults += found
        evidence = {seen.probe: seen for seen in explanation.evidence.observations} | evidence
    observations = [replace(seen, kind=check.purpose) for seen in evidence.values()]
    return Degradation(faults, harmless, observations)


def passed(check: Check) -> list[Observation]:
    """What a check can tell another station of the elements that it finds no fault in."""
    return [replace(seen, kind=check.purpose) for seen in check.passing()]


def _faults(check: Check, explanation: "BestExplanation", known: Sequence[Fault]) -> list[Fault]:
    faults = []
    for suspect in (each for each in explanation.suspects if each.is_confirmed):
        fault = degraded_by(suspect, explanation.evidence)
        if all(fault.names.isdisjoint(each.names) for each in known):
            faults.append(check.measured(fault, explanation.failures(suspect)))
    return list(filter(None, faults))


class _Placing:
    """One pass: examine what seems to fail, then its way, and then whatever splits the rivals."""

    def __init__(self, check: Check, stages: Stages) -> None:
        self._check, self._stages = check, stages
        self._examined: set[Probe] = set()

    def explanation(self) -> "BestExplanation | None":
        """None if no failure lasts, and carries on beyond a router."""
        if not (failing := self._first_failures()):
            return None
        self._examine(on_their_way(self._stages.paths, sample(failing)))
        explanation = self._explain()
        for _ in range(MAX_LOOKS):
            if not (explanation and self._split(explanation)):
                break
            explanation = self._explain()
        return explanation

    def _first_failures(self) -> list[Observation]:
        for _ in range(MAX_SAMPLES):
            fresh = [each for each in self._check.suspicious() if each.probe not in self._examined]
            self._examine(sample(fresh))
            if (failing := [seen for seen in self._observations() if seen.lost]) or not fresh:
                break
        return failing

    def _observations(self) -> list[Observation]:
        return without_own_affairs(self._check.observations())

    def _explain(self) -> "BestExplanation | None":
        return self._stages.explain(self._observations(), self._check.signal)

    def _split(self, explanation: "BestExplanation") -> bool:
        """Send what could tell the rivals of each suspect apart, and say whether there was any."""
        from planner.selection.branch_traces import branch_traces
        from planner.selection.outages import over_every_link

        stages = self._stages
        unsettled = [each for each in explanation.suspects if each.has_rivals and each.is_likely]
        unplaced = [each for each in unsettled if len(each.candidates) > 1]
        traced = stages.probing.explore(branch_traces(unplaced, explanation, stages.paths))
        split = (stages.splitter.probes(stages.paths, s, explanation, 1, set()) for s in unsettled)
        # What seems to be a router's own habit may be one of its links.
        habits = [cause.name for cause in explanation.causes if not cause.is_fault][
            :MAX_HABITS_TRIED
        ]
        others = (
            over_every_link(stages.paths, stages.probing.steering, node, set()) for node in habits
        )
        journeys = [each.journey for some in (*split, *others) for each in some]
        return self._examine(journeys) or bool(traced)

    def _examine(self, journeys: Sequence[Journey]) -> bool:
        fresh = {each.probe: each for each in journeys if each.probe not in self._examined}
        self._examined.update(fresh)
        if fresh:
            self._check.examine(list(fresh.values()))
        return bool(fresh)
