"""Probes aimed at a round's suspects: to confirm them, split their candidates and see past them."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress, islice

import numpy as np
from msgspec.structs import replace

from planner.judgement.causes import ADDRESSED_BRISKLY
from planner.judgement.explanation import BestExplanation
from planner.judgement.suspect import Suspect
from planner.judgement.thresholds import OUR_OWN_PACE, RULED_OUT, SAME_AT_ANY_PACE
from planner.measurements.coverage import Coverage
from planner.measurements.exposures import crossing_of
from planner.measurements.observations import Observation
from planner.measurements.probes import Probe
from planner.network.parts import element_of
from planner.paths.estimate import Paths
from planner.paths.steering import Steering
from planner.selection.first_plan import Planned, plan_around, plan_through
from planner.selection.information import MAX_SHARPENING
from planner.selection.outages import (
    MAX_CUT_OFF,
    like_those_that_passed,
    on_fresh_flows,
    over_every_link,
)
from planner.selection.splitting import Splitter

DROPS_PER_LOOK = 6
"""A follow-up probe gets the packets that a real fault should drop this many of."""
MAX_REPEATED = 100
"""Packets of a repeated probe, where it needs more than that for a few answers."""
MAX_REPEATED_PROBES = 4
MAX_UDP = 8
"""Packets of a UDP probe in one stage, which take a second each."""
MAX_RECHECKS = 12
RECHECK_PACKETS = 6
MAX_GENTLE_LOOKS = 4
PLACED = 0.99
LOOKS_ONCE_PLACED = 4
"""At a fault whose first candidate is that likely: for its direction, and at distant rivals."""
STALLED = 0.02
LOOKS_AT_HINTS = 2
BACKGROUND_LOOKS = 6
SHORTEST_PROBES = 3


class FollowUps:
    """Proposes stage after stage, until no probe would change the verdict."""

    def __init__(self, steering: Steering, detect_loss: float, crossings: int) -> None:
        self._steering = steering
        self._detect_loss = detect_loss
        self._crossings = crossings
        self._looks: Counter[tuple[str, bool]] = Counter()
        self._shares: defaultdict[tuple[str, bool], list[dict[str, float]]] = defaultdict(list)
        self._stages = 0
        self._gentle_looks: Counter[str] = Counter()
        self._shared_losses: dict[Probe, list[Observation]] = {}
        """For each probe that was sent gently, all the failures that it stands for."""
        self._known_faulty: set[str] = set()
        self._splitter = Splitter(steering)

    def propose(self, explanation: BestExplanation, paths: Paths) -> list[Planned]:
        """The next stage: more of whatever hints at a fault, and a look at each suspect.

        A loss that has been looked at once is first checked at another pace, with nothing beside.
        """
        observations = explanation.evidence.observations
        looked_at = (
            each for each in explanation.suspects if self._looks[_subject(each)] or self._stages > 1
        )
        self._stages += 1
        if gentle := [p for each in looked_at if (p := self._gently(each, explanation))]:
            self._gentle_looks.update(each.journey.target for each in gentle)
            return _merged(gentle)
        planned = [
            Planned(observations[index], self._crossings)
            for index in explanation.unexplained(self._detect_loss / 2)
            if observations[index].counts_packets and not observations[index].gentle
        ]
        for suspect in explanation.suspects:
            planned += self._look_at(paths, suspect, explanation)
        planned += self._look_at_hints(explanation)
        planned += _unlucky(explanation)
        planned += self._look_past_background(explanation)
        planned += self._look_behind(explanation, paths)
        return _merged([each for each in planned if each.journey.probe not in paths.facts.spent])

    def behind_a_policer(self, explanation: BestExplanation) -> list[Observation]:
        """The probes to several nodes whose common loss has vanished at a gentler pace."""
        vanished = [
            failed
            for probe, failed in self._shared_losses.items()
            if explanation.pace_log_odds.get(probe, 0) < -OUR_OWN_PACE
        ]
        shared = [failed for failed in vanished if len({seen.target for seen in failed}) > 1]
        # Many routers limit their own answers, and few hosts do.
        may_route = explanation.evidence.topology.may_route
        of_hosts = [failed for failed in vanished if not may_route(failed[0].target)]
        return [seen for failed in shared or of_hosts * (len(of_hosts) > 1) for seen in failed]

    def has_unchecked_loss(self, explanation: BestExplanation) -> bool:
        """Whether some proven loss has yet to be seen at another pace."""
        return any(self._to_check(each, explanation) for each in explanation.suspects)

    def _gently(self, suspect: Suspect, explanation: BestExplanation) -> Planned | None:
        if not (seen := self._to_check(suspect, explanation)):
            return None
        self._shared_losses.setdefault(seen.probe, _failures(suspect, explanation))
        return Planned(replace(seen, gentle=True), 2 * self._packets_for(seen.lost / seen.sent))

    def _to_check(self, suspect: Suspect, explanation: BestExplanation) -> Observation | None:
        """The failed probe to send gently, until it is clear whether its loss follows the pace."""
        has_lasted = suspect.is_likely and self._looks[_subject(suspect)] > 2
        is_proven = (
            has_lasted or suspect.fault_log_odds >= suspect.needed
        ) and suspect.likeliest.loss < 1
        failed = list(filter(ADDRESSED_BRISKLY.include, _failures(suspect, explanation)))
        limited = [seen for seen in failed if seen.target == suspect.may_be_policing]
        if not (limited or (is_proven and failed)):
            return None
        by_pace = explanation.pace_log_odds
        seen = max(limited or failed, key=lambda each: (each.probe in by_pace, each.answered > 0))
        odds = by_pace.get(seen.probe, 0)
        is_settled = odds < -OUR_OWN_PACE or (odds > SAME_AT_ANY_PACE and not limited)
        return None if is_settled or self._gentle_looks[seen.target] >= MAX_GENTLE_LOOKS else seen

    def _look_at(
        self, paths: Paths, suspect: Suspect, explanation: BestExplanation
    ) -> list[Planned]:
        """The probes that would confirm a suspect or tell its rivals apart, if it needs any."""
        self._looks[_subject(suspect)] += 1
        looks, confirmed = self._looks[_subject(suspect)], suspect.is_confirmed
        failed, observations = _failures(suspect, explanation), explanation.evidence.observations
        is_clear = max(suspect.candidates.values()) > PLACED
        is_placed = is_clear and looks > LOOKS_ONCE_PLACED
        is_placed = is_placed or self._has_stalled(suspect)
        is_open = (suspect.has_rivals or suspect.has_open_direction) and not is_placed
        if looks > 1 and (suspect.is_dismissed or (confirmed and not is_open)):
            return []
        packets, fresh_number = (
            self._packets_for(suspect.likeliest.loss, suspect.delivery),
            self._splitter.fresh_number,
        )
        planned = _rechecks(failed, suspect, observations) if looks == 1 else []
        if (
            failed
            and suspect.likeliest.loss == 1
            and (looks <= 1 + (suspect.delivery < 1) or not confirmed)
        ):
            planned += on_fresh_flows(paths, failed, suspect.delivery, fresh_number)
        if looks == 1 and suspect.likeliest.loss == 1:
            planned += over_every_link(
                paths, self._steering, suspect.likeliest.element, self._known_faulty
            )
            planned += like_those_that_passed(paths, suspect, explanation.evidence, fresh_number)
        if is_open:
            split = self._splitter.probes(
                paths, suspect, failed, explanation, packets, self._known_faulty
            )
            planned += [_within_its_limit(each, explanation) for each in split]
        if len(suspect.candidates) == 1 and not is_clear and suspect.likeliest.loss < 1:
            # A rival has only just left the list, and sharper rates may bring it back.
            planned += [_repeat(seen, packets) for seen in failed[:MAX_REPEATED_PROBES]]
        # The others can only be believed while the fault is seen to last.
        if failed and (planned or looks == 1 or not confirmed):
            planned.append(_repeat(failed[0], packets))
        return planned

    def _has_stalled(self, suspect: Suspect) -> bool:
        """Whether the last few looks at a fault have left its candidates as they were."""
        shares = self._shares[_subject(suspect)]
        shares.append(suspect.candidates)
        return len(shares) > LOOKS_ONCE_PLACED and all(
            abs(earlier.get(name, 0) - share) < STALLED
            for earlier in shares[-LOOKS_ONCE_PLACED:]
            for name, share in suspect.candidates.items()
        )

    def _packets_for(self, loss: float, delivery: float = 1.0) -> int:
        """Enough to show a loss, among those of other causes that deliver only this share."""
        loss = max(loss, self._detect_loss / 8)
        through_noise = 2 * DROPS_PER_LOOK * (1 - delivery) / (max(delivery, 1e-3) * loss**2)
        return math.ceil(max(DROPS_PER_LOOK / loss, min(through_noise, MAX_SHARPENING)))

    def _look_at_hints(self, explanation: BestExplanation) -> list[Planned]:
        """More packets across a loss that may be hiding among those of a suspect, and before it."""
        observations, planned = explanation.evidence.observations, []
        for cause in explanation.hinted(self._detect_loss):
            self._looks["", True] += 1
            pairs = explanation.refinement.model.pairs_of(cause)
            across = [observations[i] for i in pairs.probe[np.argsort(-pairs.chance)]]
            across = [seen for seen in across if seen.is_dependable and seen.answered]
            planned += across[:MAX_REPEATED_PROBES] + _on_the_way(across[:1], observations)
        is_due = self._looks["", True] <= LOOKS_AT_HINTS
        return [
            _within_its_limit(Planned(replace(seen, gentle=False), MAX_SHARPENING), explanation)
            for seen in planned
            if is_due
        ]

    def _look_past_background(self, explanation: BestExplanation) -> list[Planned]:
        """The shortest probes on the way to a fault that may pass for background.

        Background loss grows with a path's length, so these lose either far less or as much.
        """
        masked, evidence = explanation.masked, explanation.evidence
        if not (masked and masked.is_fault and masked.loss >= self._detect_loss / 2):
            return []
        self._looks["", False] += 1
        across = compress(evidence.observations, evidence.incidence.meets_any([masked.column]))
        nearest = _on_the_way(islice(across, MAX_RECHECKS), evidence.observations)
        nearest = nearest[-SHORTEST_PROBES:]
        is_due = self._looks["", False] <= BACKGROUND_LOOKS
        return [Planned(seen, self._crossings) for seen in nearest if is_due]

    def _look_behind(self, explanation: BestExplanation, paths: Paths) -> list[Planned]:
        """Probes that reach what the confirmed faults hide, whenever those have changed."""
        confirmed = [
            each
            for each in explanation.suspects
            if each.is_confirmed and not self._to_check(each, explanation)
        ]
        faulty = {name for suspect in confirmed for name in _elements_of(suspect, paths)}
        if faulty == self._known_faulty:
            return []
        self._known_faulty = faulty
        evidence = explanation.evidence
        crossings = (crossing_of(name, paths.topology) for name in faulty)
        is_clear = ~evidence.incidence.meets_any(crossings)
        clear = Coverage(paths.topology, compress(evidence.observations, is_clear)).crossings
        done = Coverage(paths.topology, evidence.observations).crossings
        losses = {
            name: each.likeliest.loss for each in confirmed for name in _elements_of(each, paths)
        }
        sent = {seen.probe: seen.sent for seen in evidence.observations if not seen.gentle}
        around = plan_around(paths, self._steering, self._crossings, faulty, clear)
        return around + plan_through(paths, self._crossings, losses, clear, done, sent)


def _failures(suspect: Suspect, explanation: BestExplanation) -> list[Observation]:
    """The counted probes that only the suspect explains, those surest to show it first."""
    own = (explanation.evidence.observations[index] for index in suspect.own_failures)
    name = suspect.likeliest.name
    return sorted(
        (seen for seen in own if seen.counts_packets),
        key=lambda seen: (seen.kind == "hop", -seen.chance_of(name), -seen.lost),
    )


def _unlucky(explanation: BestExplanation) -> Iterator[Planned]:
    """The silent pings that have had too few packets for the loss that may be on their way."""
    observations = explanation.evidence.observations
    lossy = [each for each in explanation.suspects if each.likeliest.loss < 1]
    failures = (seen for each in lossy for seen in _failures(each, explanation)[:1])
    at_worst = {name: seen.answered / seen.sent for seen in failures for name in seen.elements}
    silent = (i for i, seen in enumerate(observations) if seen.kind == "ping" and not seen.answered)
    for index in islice(silent, MAX_CUT_OFF if lossy else 0):
        seen = observations[index]
        delivery = min(explanation.delivery[index], at_worst.get(seen.target) or 1)
        needed = min(MAX_REPEATED, math.ceil(RULED_OUT / -math.log(max(1 - delivery, 1e-9))))
        if seen.sent < needed and not (seen.gentle or seen.errors):
            yield Planned(seen, needed - seen.sent)


def _on_the_way(
    probes: Iterable[Observation], observations: Sequence[Observation]
) -> list[Observation]:
    """An answered ping to each node that these probes pass, furthest first."""
    passed = {name for seen in probes for name in seen.elements}
    pings = (seen for seen in observations if seen.kind == "ping" and seen.target in passed)
    usable = (seen for seen in pings if seen.is_dependable and seen.answered and not seen.gentle)
    by_length = sorted(usable, key=lambda seen: -sum(map(len, seen.legs)))
    return list({seen.target: seen for seen in by_length}.values())


def _elements_of(suspect: Suspect, paths: Paths) -> set[str]:
    """The nodes and links of its candidates."""
    causes = map(suspect.likeliest_in, suspect.candidates)
    return {element_of(part) for cause in causes for part in cause.parts(paths.topology)}


def _within_its_limit(planned: Planned, explanation: BestExplanation) -> Planned:
    """The same packets, gently if a rate limit at their responder would make them useless."""
    journey = planned.journey
    is_limited = any(c.kind.effect.by_pace and c.name == journey.target for c in explanation.causes)
    return planned._replace(journey=replace(journey, gentle=True)) if is_limited else planned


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


def _repeat(failed: Observation, packets: int) -> Planned:
    """A failed probe again, with enough packets for some answers too, in case they stop."""
    if failed.answered:
        for_answers = math.ceil(DROPS_PER_LOOK * failed.sent / failed.answered)
        packets = max(packets, min(for_answers, MAX_REPEATED))
    return Planned(replace(failed, gentle=False), packets)


def _merged(planned: list[Planned]) -> list[Planned]:
    """Each probe once, and nothing else for a router that is being asked gently."""
    spared = {journey.target for journey, _ in planned if journey.gentle}
    kept = (each for each in planned if each.journey.gentle or each.journey.target not in spared)
    largest_last = sorted(map(_within_a_stage, kept), key=lambda each: each.packets)
    return list({each.journey.probe: each for each in largest_last}.values())


def _within_a_stage(planned: Planned) -> Planned:
    is_slow = planned.journey.probe.protocol == "udp"
    return planned._replace(packets=min(planned.packets, MAX_UDP)) if is_slow else planned
