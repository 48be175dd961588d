"""Probes for the faults that are no suspects yet: too slight, or hidden by other losses."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress, islice

import numpy as np

from planner.judgement.explanation import BestExplanation
from planner.judgement.suspect import Suspect
from planner.judgement.thresholds import RULED_OUT
from planner.measurements.coverage import Coverage
from planner.measurements.exposures import crossing_of
from planner.measurements.observations import Observation
from planner.network.parts import element_of
from planner.paths.estimate import Paths
from planner.paths.steering import Steering
from planner.selection.first_plan import Planned, plan_around, plan_through
from planner.selection.sizing import MAX_REPEATED, MAX_SHARPENING, within_its_limit

WORTH_A_LOOK = 8
"""Nats by which a hidden loss may trail. Its prior alone costs about ten."""
LOOKS_AT_HINTS = 2
PROBES_ACROSS = 4
BACKGROUND_LOOKS = 6
PATHS_TO_MASKED = 12
SHORTEST_PROBES = 3
MAX_UNLUCKY = 200


class HiddenFaults:
    """The search for them in one attempt at a verdict."""

    def __init__(self, steering: Steering, detect_loss: float, crossings: int) -> None:
        self._steering = steering
        self._detect_loss = detect_loss
        self._crossings = crossings
        self._looks_at_hints = self._background_looks = 0
        self.known_faulty: set[str] = set()
        """The elements that have been looked behind."""

    def probes(
        self, explanation: BestExplanation, paths: Paths, confirmed: Sequence[Suspect]
    ) -> list[Planned]:
        """The next stage's, given the suspects that are beyond doubt."""
        return [
            *self._at_slight_losses(explanation),
            *self._at_hint(explanation),
            *_unlucky(explanation),
            *self._past_background(explanation),
            *self._behind(explanation, paths, confirmed),
        ]

    def _at_slight_losses(self, explanation: BestExplanation) -> list[Planned]:
        observations = explanation.evidence.observations
        hinting = (observations[i] for i in explanation.unexplained(self._detect_loss / 2))
        return [Planned(s, self._crossings) for s in hinting if s.counts_packets and not s.gentle]

    def _at_hint(self, explanation: BestExplanation) -> list[Planned]:
        """More packets across a loss that may be hiding among those of a suspect, and before it."""
        if not explanation.refinement.hint or self._looks_at_hints == LOOKS_AT_HINTS:
            return []
        cause, odds = explanation.refinement.hint
        if odds < -WORTH_A_LOOK or cause.loss < self._detect_loss:
            return []
        self._looks_at_hints += 1
        observations = explanation.evidence.observations
        pairs = explanation.refinement.model.pairs_of(cause)
        surest_first = (observations[i] for i in pairs.probe[np.argsort(-pairs.chance)])
        across = [seen for seen in surest_first if seen.is_dependable and seen.answered]
        chosen = across[:PROBES_ACROSS] + _on_the_way(across[:1], observations)
        return [within_its_limit(Planned(seen, MAX_SHARPENING), explanation) for seen in chosen]

    def _past_background(self, explanation: BestExplanation) -> list[Planned]:
        """The shortest probes on the way to a fault that may pass for background.

        Background loss grows with a path's length, so these lose either far less or as much.
        """
        masked, evidence = explanation.masked, explanation.evidence
        is_sought = masked and masked.is_fault and masked.loss >= self._detect_loss / 2
        if not (masked and is_sought) or self._background_looks == BACKGROUND_LOOKS:
            return []
        self._background_looks += 1
        across = compress(evidence.observations, evidence.incidence.meets_any([masked.column]))
        on_the_way = _on_the_way(islice(across, PATHS_TO_MASKED), evidence.observations)
        return [Planned(seen, self._crossings) for seen in on_the_way[-SHORTEST_PROBES:]]

    def _behind(
        self, explanation: BestExplanation, paths: Paths, confirmed: Sequence[Suspect]
    ) -> list[Planned]:
        """Probes that reach what the confirmed faults hide, whenever those have changed."""
        losses = {name: s.likeliest.loss for s in confirmed for name in _elements_of(s, paths)}
        if losses.keys() == self.known_faulty:
            return []
        self.known_faulty = faulty = set(losses)
        evidence = explanation.evidence
        crossings = (crossing_of(name, paths.topology) for name in faulty)
        is_clear = ~evidence.incidence.meets_any(crossings)
        clear = Coverage(paths.topology, compress(evidence.observations, is_clear)).crossings
        done = Coverage(paths.topology, evidence.observations).crossings
        sent = {seen.probe: seen.sent for seen in evidence.observations if not seen.gentle}
        around = plan_around(paths, self._steering, self._crossings, faulty, clear)
        return around + plan_through(paths, self._crossings, losses, clear, done, sent)


def _unlucky(explanation: BestExplanation) -> Iterator[Planned]:
    """The silent pings that have had too few packets for the loss that may be on their way."""
    observations = explanation.evidence.observations
    lossy = [each for each in explanation.suspects if each.likeliest.loss < 1]
    failures = (seen for each in lossy for seen in explanation.failures(each)[:1])
    at_worst = {name: seen.answered / seen.sent for seen in failures for name in seen.elements}
    silent = (i for i, seen in enumerate(observations) if seen.kind == "ping" and not seen.answered)
    for index in islice(silent, MAX_UNLUCKY if lossy else 0):
        seen = observations[index]
        delivery = min(explanation.delivery[index], at_worst.get(seen.target) or 1)
        needed = min(
            MAX_REPEATED, math.ceil(RULED_OUT / -math.log(np.clip(1 - delivery, 1e-9, 0.999)))
        )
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
