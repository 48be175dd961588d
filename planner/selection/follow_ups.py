"""Probes aimed at a round's suspects: to confirm them, split their candidates and see past them."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import islice

from planner.judgement.explanation import BestExplanation
from planner.judgement.suspect import Suspect
from planner.measurements.observations import Observation
from planner.network.parts import element_of
from planner.paths.estimate import Paths
from planner.paths.steering import Steering
from planner.selection.first_plan import Planned
from planner.selection.hidden_faults import HiddenFaults
from planner.selection.outages import like_those_that_passed, on_fresh_flows, over_every_link
from planner.selection.pace_checks import PaceChecks
from planner.selection.sizing import as_one_stage, packets_for, repeated, within_its_limit
from planner.selection.splitting import Splitter

MAX_REPEATED_PROBES = 4
MAX_RECHECKS = 12
RECHECK_PACKETS = 6
PLACED = 0.99
LOOKS_ONCE_PLACED = 4
"""At a fault whose first candidate is that likely: for its direction, and at distant rivals."""
STALLED = 0.02
"""So many looks that move no candidate's probability by this much are the last, too."""


class FollowUps:
    """Proposes stage after stage, until no probe would change the verdict."""

    def __init__(
        self, steering: Steering, splitter: Splitter, detect_loss: float, crossings: int
    ) -> None:
        self._steering = steering
        self._detect_loss = detect_loss
        self._looks: defaultdict[tuple[str, bool], list[dict[str, float]]] = defaultdict(list)
        """For each subject, its candidates at each look so far."""
        self._stages = 0
        self._splitter = splitter
        self._hidden = HiddenFaults(steering, detect_loss, crossings)
        self.pace_checks = PaceChecks(detect_loss)

    def propose(self, explanation: BestExplanation, paths: Paths) -> list[Planned]:
        """The next stage: more of whatever hints at a fault, and a look at each suspect.

        A loss that has been looked at once is first checked at another pace, with nothing beside.
        """
        suspects, self._stages = explanation.suspects, self._stages + 1
        looked_at = (each for each in suspects if self._looks[_subject(each)] or self._stages > 1)
        if due := [check for each in looked_at for check in self._to_check(each, explanation)]:
            return as_one_stage(list(map(self.pace_checks.gently, due)))
        planned = [p for each in suspects for p in self._look_at(paths, each, explanation)]
        confirmed = [s for s in suspects if s.is_confirmed and not self._to_check(s, explanation)]
        planned += self._hidden.probes(explanation, paths, confirmed)
        return as_one_stage([p for p in planned if p.journey.probe not in paths.facts.spent])

    def unplaced(self, explanation: BestExplanation) -> list[Suspect]:
        """The suspects with several candidates, as long as looking at them changes something."""
        several = (each for each in explanation.suspects if len(each.candidates) > 1)
        return [each for each in several if not _is_placed(self._looks[_subject(each)])]

    def has_unchecked_loss(self, explanation: BestExplanation) -> bool:
        """Whether some proven loss has yet to be seen at another pace."""
        return any(self._to_check(each, explanation) for each in explanation.suspects)

    def _to_check(self, suspect: Suspect, explanation: BestExplanation) -> list[list[Observation]]:
        has_lasted = len(self._looks[_subject(suspect)]) > 2
        return self.pace_checks.due(suspect, explanation, has_lasted=has_lasted)

    def _look_at(
        self, paths: Paths, suspect: Suspect, explanation: BestExplanation
    ) -> list[Planned]:
        """The probes that would confirm a suspect or tell its rivals apart, if it needs any."""
        looks, loss = self._looks[_subject(suspect)], suspect.likeliest.loss
        looks.append(suspect.candidates)
        is_first, confirmed = len(looks) == 1, suspect.is_confirmed
        is_open = (suspect.has_rivals or suspect.has_open_direction) and not _is_placed(looks)
        if not is_first and (suspect.is_dismissed or (confirmed and not is_open)):
            return []
        failed = explanation.failures(suspect)
        packets = packets_for(loss, self._detect_loss, suspect.delivery)
        planned = _rechecks(failed, suspect, explanation.evidence.observations) if is_first else []
        if loss == 1:
            planned += self._test_outage(paths, suspect, explanation, len(looks))
        if is_open:
            faulty = self._hidden.known_faulty
            split = self._splitter.probes(paths, suspect, explanation, packets, faulty)
            planned += [within_its_limit(each, explanation) for each in split]
        if loss < 1 and len(suspect.candidates) == 1 and max(suspect.candidates.values()) <= PLACED:
            # A rival has only just left the list, and sharper rates may bring it back.
            planned += [repeated(seen, packets) for seen in failed[:MAX_REPEATED_PROBES]]
        # The others can only be believed while the fault is seen to last.
        if failed and (planned or is_first or not confirmed):
            planned.append(repeated(failed[0], packets))
        return planned

    def _test_outage(
        self, paths: Paths, suspect: Suspect, explanation: BestExplanation, look: int
    ) -> list[Planned]:
        planned, fresh_number = [], self._splitter.fresh_number
        # Behind a loss, one set of fresh flows may all fail by chance.
        if look <= 1 + (suspect.delivery < 1) or not suspect.is_confirmed:
            failed = explanation.failures(suspect)
            planned += on_fresh_flows(paths, failed, suspect.delivery, fresh_number)
        if look == 1:
            node, faulty = suspect.likeliest.element, self._hidden.known_faulty
            planned += over_every_link(paths, self._steering, node, faulty)
            planned += like_those_that_passed(paths, suspect, explanation.evidence, fresh_number)
        return planned


def _is_placed(looks: Sequence[dict[str, float]]) -> bool:
    """Whether enough looks have left one candidate, or have stopped changing the candidates."""
    if len(looks) <= LOOKS_ONCE_PLACED:
        return False
    *earlier, latest = looks[-LOOKS_ONCE_PLACED:]
    moves = (abs(each.get(name, 0) - share) for each in earlier for name, share in latest.items())
    return max(latest.values()) > PLACED or max(moves) < STALLED


def _rechecks(
    failed: Sequence[Observation], suspect: Suspect, observations: Sequence[Observation]
) -> list[Planned]:
    """The probes that cleared the rest of the failed paths, in case that has failed since."""
    telling = [*failed[:1], *(seen for seen in failed if seen.kind == "steered")][:MAX_RECHECKS]
    cleared = {name for seen in telling for name in seen.elements} - suspect.candidates.keys()
    clearing = {
        name: seen
        for seen in sorted(observations, key=lambda seen: seen.sent)
        if seen.counts_packets and not seen.lost
        for name in map(element_of, seen.pinned)
        if name in cleared
    }
    distinct = {seen.probe: seen for seen in clearing.values()}
    return [Planned(seen, RECHECK_PACKETS) for seen in islice(distinct.values(), MAX_RECHECKS)]


def _subject(suspect: Suspect) -> tuple[str, bool]:
    """What looks are counted by. A dead element that starts to look lossy may have come back."""
    return min(suspect.candidates), suspect.likeliest.loss == 1
