"""The judge: from observations to faults, their candidates and what they cut off."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from planner.judgement.causes import ABSENT, MUTE, NOT_ANSWERING, Cause
from planner.judgement.degradation import Degradation, with_degradations
from planner.judgement.result import Fault
from planner.measurements.exposures import CROSSING
from planner.measurements.observations import Observation, Signal
from planner.network.topology import Topology
from planner.parameters import USUAL_DISPERSION, Parameters

if TYPE_CHECKING:
    from planner.judgement.explanation import BestExplanation
    from planner.judgement.suspect import Suspect

MIN_IGNORED = 4
"""Unanswered pings that mark a node as mute. Fewer could all have been lost on the way."""
ALWAYS_WORTH_REPORTING = 0.01
"""A proven loss is reported from here up, or from half the loss looked for if that is less."""


@dataclass(frozen=True)
class Judgement:
    """What some observations show. A round is judged again after each of its stages."""

    faults: tuple[Fault, ...] = ()
    unconfirmed: tuple[Fault, ...] = ()
    """Likelier than not, but not likely enough to wake anyone."""
    harmless: tuple[Cause, ...] = ()
    explanation: "BestExplanation | None" = None
    """None when nothing was lost."""

    @property
    def not_answering(self) -> set[str]:
        """The nodes that ignore probes or limit their answers, and are not at fault."""
        return {cause.name for cause in self.harmless if cause.kind in NOT_ANSWERING}

    @property
    def may_be_policing(self) -> set[str]:
        """Those, and the nodes whose rate limit is still a rival of some suspect."""
        suspects = self.explanation.suspects if self.explanation else ()
        return self.not_answering.union(filter(None, (each.may_be_policing for each in suspects)))

    def with_degradations(self, found: Sequence[Degradation]) -> "Judgement":
        """The judgement with what the checks of the other signals have found."""
        faults = with_degradations(self.faults, [fault for each in found for fault in each.faults])
        harmless = (*self.harmless, *(cause for each in found for cause in each.harmless))
        return replace(self, faults=tuple(faults), harmless=harmless)


def judge(
    topology: Topology,
    observations: Sequence[Observation],
    parameters: Parameters,
    detect_loss: float = ALWAYS_WORTH_REPORTING,
    dispersion: float = USUAL_DISPERSION,
) -> Judgement:
    """The faults and harmless causes that best explain the observations.

    `dispersion` is how much more their counts vary than those of independent packets would.
    """
    observations = [seen for seen in observations if seen.signal == "delivery"]
    if not (explanation := explain(topology, observations, parameters, "delivery", dispersion)):
        return Judgement()
    from planner.judgement.link_sets import with_shared_segments

    least_loss = min(ALWAYS_WORTH_REPORTING, detect_loss / 2)
    ignored = _ignored_pings(observations)
    silent = set(ignored) - {cause.name for cause in explanation.causes if cause.kind is ABSENT}
    faults: list[Fault] = []
    unconfirmed: list[Fault] = []
    for suspect in explanation.suspects:
        fault = _fault(explanation, suspect, silent)
        silent -= {*fault.unreachable, *fault.names}
        if fault.loss >= least_loss and suspect.is_open and not suspect.follows_pace:
            (faults if suspect.is_confirmed else unconfirmed).append(fault)
    faults = with_shared_segments(faults, topology)
    faults.sort(key=lambda fault: (-fault.loss, -len(fault.unreachable)))
    mute = [Cause(MUTE, node) for node in sorted(silent) if ignored[node] >= MIN_IGNORED]
    harmless = _harmless([*explanation.causes, *mute], faults)
    return Judgement(tuple(faults), tuple(unconfirmed), harmless, explanation)


def explain(
    topology: Topology,
    observations: Sequence[Observation],
    parameters: Parameters,
    signal: Signal,
    dispersion: float = USUAL_DISPERSION,
) -> "BestExplanation | None":
    """The likeliest causes of one signal's failures, if there are any."""
    if not any(seen.lost for seen in observations):
        return None
    # A round in which nothing failed ends before numba and scipy would have loaded.
    from planner.judgement.evidence import Evidence
    from planner.judgement.explanation import BestExplanation

    return BestExplanation(Evidence(topology, observations, parameters, signal), dispersion)


def _ignored_pings(observations: Sequence[Observation]) -> Counter[str]:
    """The pings sent to nodes that answered none, at any address and on any flow."""
    pings = [seen for seen in observations if seen.kind == "ping"]
    answering = {seen.target for seen in pings if seen.answered}
    ignored: Counter[str] = Counter()
    for seen in pings:
        if seen.target not in answering:
            ignored[seen.target] += seen.sent
    return ignored


def _harmless(causes: Sequence[Cause], faults: Sequence[Fault]) -> tuple[Cause, ...]:
    """The causes that are no fault, each once. A blamed node is not also mute."""
    blamed = {name for fault in faults for name in fault.names}
    mute = {cause.name for cause in causes if cause.kind is MUTE}
    others = (
        c for c in causes if not c.is_fault and (c.kind in NOT_ANSWERING or c.name not in mute)
    )
    distinct = dict.fromkeys(others)
    return tuple(c for c in distinct if not (c.kind in NOT_ANSWERING and c.name in blamed))


def _fault(explanation: "BestExplanation", suspect: "Suspect", silent: set[str]) -> Fault:
    from planner.judgement.candidates import candidates_of
    from planner.judgement.link_sets import with_links_as_rival
    from planner.judgement.severity import fit_loss

    cause, evidence = suspect.likeliest, explanation.evidence
    mode = cause.kind.mode
    assert mode
    candidates = candidates_of(suspect, evidence)
    if reason := cause.kind.reason:
        stopped = (evidence.observations[index] for index in suspect.own_failures)
        cut_off = {seen.target for seen in stopped} & silent
        why = reason if mode == "blocked" else None
        return Fault(mode, 1.0, candidates, tuple(sorted(cut_off)), reason=why)
    if cause.loss == 1:
        cut_off = {evidence.observations[index].target for index in suspect.explained} & silent
        blamed = {*suspect.candidates, *candidates[0].members}
        fault = Fault(mode, 1.0, candidates, tuple(sorted(cut_off - blamed)))
        failed = [evidence.observations[index] for index in suspect.own_failures]
        is_crossed = cause.kind.packets is CROSSING
        return with_links_as_rival(fault, failed, evidence.topology) if is_crossed else fault
    if not candidates[0].direction:  # Then the loss is a mean of both.
        cause = next(
            (c for c in suspect.log_odds if c.kind.mode == mode and c.name == cause.element), cause
        )
    others = [c for c in explanation.causes if not (c.is_fault and c.element in suspect.rivals)]
    loss, interval = fit_loss(explanation.refinement.model, cause, others)
    return Fault(mode, loss, candidates, (), interval)
