"""How far each probe's count can be trusted, and the ways in which its flow can meet a cause."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from diagnosis.model import Bools, Floats
from planner.judgement.causes import Cause, CauseKind
from planner.judgement.evidence import FIRM, Evidence
from planner.judgement.likelihood import hazard_of
from planner.measurements.exposures import DIRECTIONS
from planner.measurements.incidence import Indexes, Pairs
from planner.parameters import OTHER_WAY

RATE_STEP = 0.06
RATES = expit(np.arange(-8, 4.5, RATE_STEP))
"""The losses that are compared, evenly spaced in their log odds."""

_MOST_PACKETS = 1000
"""No count weighs more than so many, since no real loss keeps one rate that precisely."""


class Habits(NamedTuple):
    """How the network's losses depart from independent drops on fixed paths."""

    dispersion: float = 1.0
    """The variance of a count, over that of independent packets. Bursts raise it."""
    per_packet: float = 0.0
    """The share of flows whose packets each choose among equal-cost paths."""


class CountModel:
    """The packets of each probe, weighted for how much they can be trusted."""

    def __init__(self, evidence: Evidence, background: float, habits: Habits) -> None:
        self.evidence, self.habits, self._background = evidence, habits, background
        self.weight = 1 / (habits.dispersion + evidence.sent / _MOST_PACKETS)
        self.weight[~evidence.counts_packets] = 1
        self.background_hazard = hazard_of(evidence.path_loss(background))
        self._pairs: dict[tuple[CauseKind, str], Pairs] = {}

    def with_habits(self, **habits: float) -> "CountModel":
        other = CountModel(self.evidence, self._background, self.habits._replace(**habits))
        other._pairs = self._pairs
        return other

    def pairs_of(self, cause: Cause) -> Pairs:
        """The probes that may meet a cause."""
        if (key := (cause.kind, cause.name)) not in self._pairs:
            place = self.evidence.incidence.place_of(cause.column)
            columns = np.array([] if place is None else [place], np.intp)
            self._pairs[key] = self.exposed([cause.kind] * len(columns), columns)
        return self._pairs[key]

    def met_by(self, causes: Iterable[Cause]) -> Bools:
        """Whether each probe may meet any of these."""
        met = np.zeros(len(self.weight), np.bool_)
        for cause in causes:
            met[self.pairs_of(cause).probe] = True
        return met

    def exposed(self, kinds: Sequence[CauseKind], columns: Indexes) -> Pairs:
        """The probes that meet these columns, whose kinds of cause all have one effect."""
        pairs = self.evidence.exposed(kinds, columns)
        if not (kinds and kinds[0].effect.is_partial):
            return pairs
        # A trace was repeated until it was answered, so it says nothing of a rate.
        pairs = pairs.where(self.evidence.counts_packets[pairs.probe])
        is_two_way = np.array([kind.parts is not DIRECTIONS for kind in kinds])[pairs.column]
        may_return = is_two_way & (pairs.times == 1) & (pairs.chance < FIRM**2)
        return pairs._replace(
            times=pairs.times + OTHER_WAY * (1.0 * may_return - (pairs.times == 2))
        )

    def ways_to_meet(self, pairs: Pairs) -> tuple[Floats, Floats, Floats]:
        """For each pair, the ways: their chances, the share of packets exposed, and how often.

        A flow misses the cause, or meets it some whole number of times or once more. Or else its
        packets spread over all those ways, in both directions or in one.
        """
        fewer, once_more = np.divmod(pairs.times, 1)
        spread = self.habits.per_packet * pairs.is_on_a_branch
        met, none = (1 - spread) * pairs.chance, np.zeros(len(fewer))
        ways = [
            (1 - spread - met, none, none),
            (met * (1 - once_more), none + 1, fewer),
            (met * once_more, none + 1, fewer + 1),
            (spread / 2, pairs.chance, pairs.times),
            (spread / 2, 1 - np.sqrt(1 - pairs.chance), fewer),
        ]
        chance, share, times = np.array(ways).transpose(1, 2, 0)
        return chance, share, times
