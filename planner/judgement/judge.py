"""The judge: from observations to faults, their candidates and what they cut off."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from planner.judgement.causes import ABSENT, MUTE, NOT_ANSWERING, Cause
from planner.judgement.result import Candidate, Fault
from planner.measurements.exposures import CROSSING
from planner.measurements.observations import Observation
from planner.network.parts import arc, element_of
from planner.network.topology import Link, Topology
from planner.parameters import USUAL_DISPERSION, Parameters

if TYPE_CHECKING:
    from planner.judgement.evidence import Evidence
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
    if not any(seen.lost for seen in observations):
        return Judgement()
    # A round that lost nothing ends before numba and scipy would have loaded.
    from planner.judgement.evidence import Evidence
    from planner.judgement.explanation import BestExplanation
    from planner.judgement.link_sets import with_shared_segments

    explanation = BestExplanation(Evidence(topology, observations, parameters), dispersion)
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
    from planner.judgement.link_sets import with_links_as_rival
    from planner.judgement.severity import fit_loss

    cause, evidence = suspect.likeliest, explanation.evidence
    mode = cause.kind.mode
    assert mode
    unordered = (_candidate(evidence, suspect, name) for name in suspect.candidates)
    # Among equals a link comes first: links fail more often, and every station must agree.
    candidates = tuple(sorted(unordered, key=lambda c: (-round(c.probability, 3), c.kind, c.name)))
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


def _candidate(evidence: "Evidence", suspect: "Suspect", name: str) -> Candidate:
    topology = evidence.topology
    cause, probability = suspect.likeliest_in(name), round(suspect.candidates[name], 4)
    noun = cause.kind.parts.noun
    if not (link := topology.links.get(name)):
        members = set(map(element_of, cause.parts(topology))) - {name}
        return Candidate(noun, name, probability, members=tuple(sorted(members)))
    toward = suspect.one_way_toward(link)
    if not (toward and _shows_direction(evidence.observations, link, toward)):
        return Candidate(noun, name, probability, link.ends)
    return Candidate(noun, name, probability, link.ends, (link.other_end(toward), toward))


def _shows_direction(observations: Sequence[Observation], link: Link, toward: str) -> bool:
    """Whether some probe surely crosses the other way, and some surely crosses one way only.

    Equal-cost answers prove neither, since many routers hash them back the way that they came.
    """
    lossy, other = arc(link.name, toward), arc(link.name, link.other_end(toward))
    chances = {(seen.chance_of(lossy), seen.chance_of(other)) for seen in observations}
    is_crossed_one_way = not chances.isdisjoint([(1, 0), (0, 1)])
    return is_crossed_one_way and any(chance == 1 for _, chance in chances)
