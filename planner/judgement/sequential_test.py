"""A sequential likelihood ratio test of one element that may be losing packets."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from planner.judgement.causes import Cause
from planner.judgement.count_model import CountModel, Habits
from planner.judgement.evidence import Evidence
from planner.judgement.result import Fault
from planner.judgement.severity import loss_gains
from planner.judgement.thresholds import CONFIRMED_OVER_ROUNDS, DISMISSED
from planner.measurements.coverage import LIKELY
from planner.measurements.observations import Observation
from planner.network.topology import Topology

_SIMILAR_LOSS = 3
_MOSTLY = 2 / 3
_FADING = 0.97


@dataclass(eq=False)
class SequentialTest:
    """The running odds that a fault's likeliest candidate drops packets, against none dropped."""

    fault: Fault
    cause: Cause
    parts: set[str]
    """What a probe has to cross to meet the cause."""
    support: float = 0.0
    """The lost packets that `fault` rests on. It fades, so that newer verdicts get their turn."""
    confirmed: bool = False
    log_odds: float = 0.0
    """Capped, so that a long fault does not delay its repair."""
    idle_rounds: int = 0
    """How many rounds in a row have sent nothing across it."""

    @classmethod
    def of(cls, fault: Fault, topology: Topology) -> Self | None:
        """A test that has seen no packets yet, unless the element has left the topology."""
        causes = fault.causes(fault.candidates[0], topology)
        return cls(fault, causes[0], causes[0].parts(topology)) if causes else None

    @property
    def is_over(self) -> bool:
        """Whether the suspicion is dismissed or, once confirmed, the fault is shown repaired."""
        return self.log_odds <= (0 if self.confirmed else -DISMISSED)

    def confirm(self) -> None:
        """Take a round that proved the fault by itself."""
        self._add(CONFIRMED_OVER_ROUNDS)

    def weigh(
        self, evidence: Evidence, background: float, others: Sequence[Cause], least_loss: float
    ) -> None:
        """Take a round's packets, given the other faults that are known."""
        model = CountModel(evidence, background, Habits())
        if not (model.pairs_of(self.cause).chance >= LIKELY).any():
            self._add(None)
            return
        loss = np.array([max(self.fault.proven_loss, least_loss)])
        self._add(float(loss_gains(model, self.cause, others, loss)[0]))

    def revise(self, newer: "SequentialTest") -> None:
        """Test a newer account of the same fault, unless that rests on fewer packets."""
        if newer.support >= self.support:
            self.fault, self.cause, self.parts = newer.fault, newer.cause, newer.parts
            self.support = newer.support

    def is_rival_of(self, other: "SequentialTest", observations: Sequence[Observation]) -> bool:
        """Whether the two are blamed for much the same lost packets, as a link and its end are."""
        smaller, larger = sorted((self.fault.loss, other.fault.loss))
        both = either = 0
        for seen in (seen for seen in observations if seen.lost):
            met = (seen.crosses(self.parts), seen.crosses(other.parts))
            both, either = both + seen.lost * all(met), either + seen.lost * any(met)
        return larger < _SIMILAR_LOSS * smaller and both > _MOSTLY * either

    def _add(self, log_ratio: float | None) -> None:
        self.support *= _FADING
        self.idle_rounds = self.idle_rounds + 1 if log_ratio is None else 0
        self.log_odds = min(self.log_odds + (log_ratio or 0), CONFIRMED_OVER_ROUNDS)
        self.confirmed |= self.log_odds == CONFIRMED_OVER_ROUNDS
