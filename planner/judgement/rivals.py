"""The exact odds of all that could stand in a lossy cause's place, or beside it."""

import heapq
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import logit, logsumexp

from diagnosis.model import Bools, Floats
from planner.judgement.causes import DROPS_SOME, Cause
from planner.judgement.count_model import RATE_STEP, RATES, CountModel
from planner.judgement.hypothesis import Hypothesis
from planner.judgement.thresholds import NEGLIGIBLE
from planner.measurements.incidence import Indexes
from planner.network.parts import with_their_links

_OWN_FAILURE = 0.2
"""Nats by which a cause has to make a probe's count likelier, for the losses to be its own."""
_SHARE_OF_LOSSES = 0.15
"""A rival has to be on the way of this share of those lost packets."""
_MAX_CLOSEST = 6
_MAX_SCREENED = 24
_PROMISING = 1.8
"""Standard deviations by which the probes of a further loss have to lose more than expected."""
_WORTH_TRYING = 1.5
"""Nats. A further loss gains more than it shows at first, once the others make room for it."""
_COARSE_RATES = RATES[::4]
_LEVEL_STEP = float(np.diff(logit(DROPS_SOME.losses)).mean())
"""In log odds, between the losses that each have a cause's prior."""


class Rivals(NamedTuple):
    """What could stand in one cause's place, given all the others."""

    log_odds: dict[Cause, float]
    """Of each, against none. Likeliest first."""
    own_failures: Indexes
    """The observations whose losses it alone accounts for."""
    explained: Indexes
    """Those too that it shares with other causes."""
    delivery: float
    """The share of its own failed probes' packets that the other causes let through."""
    closest: Sequence[Cause] = ()
    """The likeliest few losses, however far behind."""


class Weighing:
    """Weighs causes by a model of the counts, always beside some `fixed` ones."""

    def __init__(self, model: CountModel, fixed: Sequence[Cause]) -> None:
        self.model, self.fixed, self._evidence = model, fixed, model.evidence

    def given(self, causes: Sequence[Cause], probes: Bools | None = None) -> Hypothesis:
        """These causes and the fixed ones, for some probes or for all."""
        probes = np.ones(len(self.model.weight), np.bool_) if probes is None else probes
        return Hypothesis(self.model, [*self.fixed, *causes], probes)

    def refitted(self, causes: Sequence[Cause]) -> list[Cause]:
        """These causes, at the losses that fit best together."""
        return self.given(causes, self.model.met_by(causes)).refitted()[len(self.fixed) :]

    def score(self, causes: Sequence[Cause]) -> float:
        """The log of the joint chance of the counts and the refitted causes, up to a constant."""
        chances = self.given(self.refitted(causes)).log_chances(or_policed=False)
        return float(chances.sum()) + sum(map(self._log_prior, causes))

    def sharing(self, cause: Cause, others: Sequence[Cause]) -> list[Cause]:
        """The other losses that some of a cause's probes meet."""
        met = self.model.met_by([cause])
        return [c for c in others if c.loss < 1 and met[self.model.pairs_of(c).probe].any()]

    def rivals_of(self, cause: Cause, others: Sequence[Cause]) -> Rivals | None:
        """None if the other causes do better without it, and without any rival."""
        evidence, met = self._evidence, self.model.met_by([cause])
        without, beside = self.given(others, met), self.given([*others, cause], met)
        gain = beside.log_chances(or_policed=False) - without.log_chances(or_policed=False)
        if not (failed := met & (evidence.lost > 0)).any():
            return None
        own = own if (own := failed & (gain > _OWN_FAILURE)).any() else failed
        lost, sent = evidence.lost[own].sum(), evidence.sent[own].sum()
        columns = evidence.incidence.per_column(own * evidence.lost) >= _SHARE_OF_LOSSES * lost
        rates = _rates_near(cause.loss if cause.loss < 1 else lost / (sent + 1))
        # Gains are against an unnoticed rate limit, where that fits better than no cause at all.
        unnoticed = max(0.0, (gain - beside.log_chances() + without.log_chances()).sum())
        offset = float(unnoticed) - self._gain_of_refitting(cause, others)
        odds = {c: each + offset for c, each in self._log_odds(columns, others, rates).items()}
        if not odds or logsumexp(list(odds.values())) < 0:
            return None
        losses = (each for each in odds if each.kind.effect.is_partial)
        return Rivals(
            log_odds=ranked(odds),
            own_failures=np.flatnonzero(own),
            explained=np.flatnonzero(failed),
            delivery=float(without.delivery()[own] @ evidence.lost[own] / lost),
            closest=heapq.nlargest(_MAX_CLOSEST, losses, key=odds.__getitem__),
        )

    def best_addition(self, present: Sequence[Cause]) -> Cause | None:
        """The likeliest further loss on the paths of the present ones, if one is worth trying."""
        excess = self._excess_loss(present)
        columns = excess > max(_PROMISING, np.sort(excess)[-_MAX_SCREENED:][0])
        odds = ranked(self._log_odds(columns, present, _COARSE_RATES)) if columns.any() else {}
        faults = (cause for cause in odds if cause.is_fault)
        return next((c for c in faults if odds[c] - self._log_prior(c) > _WORTH_TRYING), None)

    def _excess_loss(self, present: Sequence[Cause]) -> Floats:
        """For each column behind these causes, the score test of a further loss there."""
        evidence, model, per_column = (
            self._evidence,
            self.model,
            self._evidence.incidence.per_column,
        )
        outages = model.met_by(cause for cause in (*self.fixed, *present) if cause.loss == 1)
        weight = (
            model.weight * evidence.counts_packets * ~(outages & (evidence.lost == evidence.sent))
        )
        loss = 1 - self.given(present).delivery().clip(1e-6, 1 - 1e-6)
        excess = per_column(weight * (evidence.lost / loss - evidence.sent))
        information = per_column(weight * evidence.sent * (1 - loss) / loss)
        can_be_lossy = np.zeros(len(excess), np.bool_)
        for kind in (kind for kind in evidence.kinds if kind.effect.is_partial):
            can_be_lossy[evidence.incidence.spans[kind.exposure]] = True
        is_behind = per_column(evidence.lost * model.met_by(present)) > 0
        return np.asarray(can_be_lossy * is_behind * excess / np.sqrt(information + 1))

    def _gain_of_refitting(self, cause: Cause, others: Sequence[Cause]) -> float:
        """How much of a cause's loss the others on its paths could take over, in nats."""
        if not (sharing := self.sharing(cause, others)):
            return 0.0
        near = self.model.met_by([cause, *sharing])
        held = self.given(others, near)
        refitted = Hypothesis(self.model, held.refitted(), near)
        return max(0.0, float((refitted.log_chances() - held.log_chances()).sum()))

    def _log_odds(
        self, columns: Bools, others: Sequence[Cause], rates: Floats
    ) -> dict[Cause, float]:
        """The odds of each kind of cause in these columns, at its best rate and summed over all."""
        found = [each for each in self._evidence.possible(columns) if len(each[2])]
        pairs = [self.model.exposed(kinds, places) for _, kinds, places in found]
        probes = np.zeros(len(self.model.weight), np.bool_)
        for each in pairs:
            probes[each.probe] = True
        rest, taken, odds = self.given(others, probes), self._taken(others), dict[Cause, float]()
        log_levels = np.log((logit(rates[1]) - logit(rates[0])) / _LEVEL_STEP)
        for (effect, kinds, places), exposed in zip(found, pairs, strict=True):
            losses = rates if effect.is_partial else np.ones(1)
            if effect.by_pace:
                gains = rest.policing_gains(exposed, len(places))[:, None]
            else:
                gains = rest.gains(exposed, len(places), losses)
            totals = logsumexp(gains, axis=1) + effect.is_partial * log_levels
            names = (self._evidence.incidence.columns[place][1] for place in places)
            causes = map(Cause, kinds, names, losses[gains.argmax(axis=1)].tolist())
            odds |= {
                c: total + self._log_prior(c)
                for c, total in zip(causes, totals.tolist(), strict=True)
            }
        return {c: each for c, each in odds.items() if not (c.is_fault and c.element in taken)}

    def _taken(self, causes: Sequence[Cause]) -> set[str]:
        """The elements that have a fault already, or end at a dead node."""
        faults = [each for each in (*self.fixed, *causes) if each.is_fault]
        dead = (each.element for each in faults if each.loss == 1)
        return with_their_links(dead, self._evidence.topology) | {each.element for each in faults}

    def _log_prior(self, cause: Cause) -> float:
        return float(np.log(cause.kind.prior_of(cause.name, self._evidence.parameters)))


def ranked(log_odds: Mapping[Cause, float]) -> dict[Cause, float]:
    """The causes that are not negligible beside the best, likeliest first."""
    least = max(log_odds.values(), default=0) - NEGLIGIBLE
    in_order = sorted(log_odds.items(), key=lambda each: -each[1])
    return {cause: odds for cause, odds in in_order if odds > least}


def _rates_near(loss: float) -> Floats:
    """Those of a rival that is crossed twice as often, up to one on a branch of several."""
    middle = min(int(np.searchsorted(RATES, loss)), len(RATES) - 1)
    return RATES[max(0, middle - round(1.5 / RATE_STEP)) : middle + round(2.5 / RATE_STEP)]
