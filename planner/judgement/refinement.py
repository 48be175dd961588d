"""A local search that moves, adds and drops lossy causes by their exact odds."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from diagnosis.model import Floats
from planner.judgement.causes import Cause, CauseKind
from planner.judgement.count_model import CountModel
from planner.judgement.rivals import Rivals, Weighing, ranked
from planner.judgement.thresholds import DISMISSED
from planner.parameters import PER_PACKET, SHARE_PER_PACKET

_MAX_SWEEPS = 3
_MAX_ADDED = 3
_MAX_SPREAD_LOSSES, _MAX_SPREAD_PROBES = 3, 500
"""Balancing per packet multiplies each probe's cases, so it is tried for few of them only."""
_LEVEL = 0.5
"""Nats by which a rival has to lead, to take a cause's place."""
_MISFIT = 1.3
"""The factor by which the counts' variance may pass the assumed one, before it is taken."""
_LEAST_OF_EACH = 4
"""Lost packets, and answered ones, for a count to show its variance."""
_ASSUMED_COUNTS = 3


class Refinement:
    """The best causes near a start, under the habits that fit the counts best."""

    def __init__(self, model: CountModel, fixed: Sequence[Cause], start: Sequence[Cause]) -> None:
        self._weighing = Weighing(model, fixed)
        self.rivals = _settled(self._weighing, start)
        """For each of the causes, but for the `fixed` ones."""
        self.hint: tuple[Cause, float] | None = None
        """A further loss that was tried and fell short, with its log odds."""
        if self.rivals:
            self._try_balancing_per_packet()
        if any(cause.is_fault for cause in self.rivals):
            self._add_hidden_losses()
            self._allow_for_misfit()
            self.rivals = {cause: self._with_others_refitted(cause) for cause in self.rivals}

    @property
    def model(self) -> CountModel:
        return self._weighing.model

    def delivery(self, without: Iterable[str] = ()) -> Floats:
        """The share of each probe's packets that the losses let through, less some elements'."""
        gone = set(without)
        return self._weighing.given([c for c in self.rivals if c.element not in gone]).delivery()

    def _try_balancing_per_packet(self) -> None:
        observations, causes = self.model.evidence.observations, list(self.rivals)
        failed = [observations[i] for each in self.rivals.values() for i in each.own_failures]
        is_few = sum(cause.is_fault for cause in causes) <= _MAX_SPREAD_LOSSES
        if (
            is_few
            and len(failed) <= _MAX_SPREAD_PROBES
            and not all(seen.has_one_path for seen in failed)
        ):
            weighing = self._with_habits(per_packet=SHARE_PER_PACKET)
            rivals = _settled(weighing, causes)
            if weighing.score(list(rivals)) + np.log(PER_PACKET) > self._weighing.score(causes):
                self._weighing, self.rivals = weighing, rivals

    def _add_hidden_losses(self) -> None:
        weighing = self._weighing
        for _ in range(_MAX_ADDED):
            if not (added := weighing.best_addition(causes := list(self.rivals))):
                return
            before = weighing.score(causes)
            odds = weighing.score([*causes, added]) - before
            rivals = _settled(weighing, [*causes, added]) if odds > -DISMISSED else {}
            if not rivals or weighing.score(list(rivals)) <= before:
                self.hint = added, odds
                return
            self.rivals = rivals

    def _allow_for_misfit(self) -> None:
        """Where even the best causes fit badly, the paths are wrong, so trust the counts less."""
        model, causes = self.model, list(self.rivals)
        sent, lost = model.evidence.sent, model.evidence.lost
        usable = model.met_by(cause for cause in causes if cause.is_fault)
        usable &= ~model.met_by(cause for cause in causes if not cause.is_fault)
        usable &= np.minimum(lost, sent - lost) >= _LEAST_OF_EACH
        loss = 1 - self._weighing.given(causes, usable).delivery()
        squares = model.weight * (lost - sent * loss) ** 2 / (sent * loss * (1 - loss) + 1)
        misfit = (squares[usable].sum() + _ASSUMED_COUNTS) / (usable.sum() + _ASSUMED_COUNTS)
        if misfit > _MISFIT:
            self._weighing = self._with_habits(dispersion=model.habits.dispersion * misfit)
            self.rivals = _settled(self._weighing, causes)

    def _with_others_refitted(self, cause: Cause) -> Rivals:
        """A loss's rivals, of which the closest may move the other losses on its paths.

        A lossy router before a lossy link can look just like two lossy links at other rates.
        """
        weighing, rivals = self._weighing, self.rivals[cause]
        others = [each for each in self.rivals if each is not cause]
        if not (cause.kind.effect.is_partial and weighing.sharing(cause, others)):
            return rivals
        odds = dict(rivals.log_odds)
        offset = odds[cause] - weighing.score([*others, cause])
        for rival in rivals.closest:
            odds[rival] = max(offset + weighing.score([*others, rival]), odds.get(rival, -np.inf))
        return rivals._replace(log_odds=ranked(odds))

    def _with_habits(self, **habits: float) -> Weighing:
        return Weighing(self.model.with_habits(**habits), self._weighing.fixed)


def _settled(weighing: Weighing, start: Sequence[Cause]) -> dict[Cause, Rivals]:
    """The causes after each has given way to its best rival, or to none, until none does."""
    causes, settled = list(start), dict[Cause, Rivals]()
    for _ in range(_MAX_SWEEPS if causes else 0):
        waiting, settled = weighing.refitted(causes), {}
        while waiting:
            cause, *waiting = waiting
            if rivals := weighing.rivals_of(cause, [*settled, *waiting]):
                settled[_best_for(cause, rivals.log_odds)] = rivals
        if len(causes) < 2 or _places(settled) == _places(causes):
            break
        causes = list(settled)
    return settled


def _best_for(cause: Cause, log_odds: Mapping[Cause, float]) -> Cause:
    """The best rival, unless it is hardly better than the cause itself at its best loss."""
    best, most = next(iter(log_odds.items()))
    level = (each for each, odds in log_odds.items() if odds > most - _LEVEL)
    return next((each for each in level if _places([each]) == _places([cause])), best)


def _places(causes: Iterable[Cause]) -> set[tuple[CauseKind, str]]:
    return {(cause.kind, cause.name) for cause in causes}
