"""A local search that moves, adds and drops lossy causes by their exact odds."""

import heapq
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import logit, logsumexp

from diagnosis.model import Bools, Floats
from planner.judgement.causes import DROPS_SOME, KINDS, Cause, CauseKind
from planner.judgement.count_model import RATE_STEP, RATES, CountModel, Hypothesis
from planner.judgement.thresholds import DISMISSED, NEGLIGIBLE
from planner.measurements.incidence import Indexes
from planner.network.parts import with_their_links
from planner.parameters import PER_PACKET

_MAX_SWEEPS = 3
_MAX_ADDED = 3
_MAX_SCREENED = 24
_SHARE_OF_LOSSES = 0.15
"""A rival has to be on the way of this share of a cause's lost packets."""
_WORTH_TRYING = 1.5
"""Nats. An addition gains more than it shows at first, once the other losses make room for it."""
_PROMISING = 1.8
"""Standard deviations by which a column's probes have to lose more than expected."""
_SHARE_PER_PACKET = 0.7
_MISFIT = 1.3
_MAX_REFITTED = 6
_COARSE = 4
_ENOUGH = 4
"""Lost packets, and answered ones, for a count to show its variance."""
_ASSUMED_COUNTS = 3
_LEVEL_STEP = float(np.diff(logit(DROPS_SOME.losses)).mean())


class Rivals(NamedTuple):
    """What could stand in one cause's place, given all the others."""

    log_odds: dict[Cause, float]
    """Of each, against none. Likeliest first."""
    own_failures: Indexes
    explained: Indexes
    delivery: float
    """The share of its failed probes' packets that the other causes let through."""
    closest: Sequence[Cause] = ()
    """The likeliest few losses, however far behind."""


def refined(model: CountModel, fixed: Sequence[Cause], start: Sequence[Cause]) -> "Refinement":
    """The best causes near a start, under the habits that fit the counts best."""
    best, observations = Refinement(model, fixed, start), model.evidence.observations
    failed = (index for rivals in best.rivals.values() for index in rivals.own_failures)
    if not all(observations[index].has_one_path for index in failed):
        spread = Refinement(model.with_habits(per_packet=_SHARE_PER_PACKET), fixed, [*best.rivals])
        best = spread if spread.score + np.log(PER_PACKET) > best.score else best
    best.add_hidden_losses()
    # Where even the best causes fit badly, the losses come in bursts or the paths are wrong.
    if best.rivals and (dispersion := best.dispersion) > _MISFIT * model.habits.dispersion:
        hints = best.hints
        best = Refinement(best.model.with_habits(dispersion=dispersion), fixed, [*best.rivals])
        best.hints = hints
    best.let_the_others_give_way()
    return best


class Refinement:
    """The best causes near a start. The `fixed` ones stay as they are."""

    def __init__(self, model: CountModel, fixed: Sequence[Cause], start: Sequence[Cause]) -> None:
        self.model, self._evidence, self._fixed = model, model.evidence, fixed
        self._everything = np.ones(len(model.weight), np.bool_)
        self.hints: dict[Cause, float] = {}
        """The log odds of the additions that were tried and fell short."""
        self.rivals = self._settled(start)
        """For each of the causes that were not fixed."""

    def add_hidden_losses(self) -> None:
        """Look for further losses on the paths of those that were found."""
        for _ in range(_MAX_ADDED if any(cause.is_fault for cause in self.rivals) else 0):
            if not (added := self._best_addition()):
                break
            before = self.score
            odds = self._score([*self.rivals, added]) - before
            trial = self._settled([*self.rivals, added]) if odds > -DISMISSED else {}
            if not trial or self._score(trial) <= before:
                self.hints[added] = odds
                break
            self.rivals = trial

    def let_the_others_give_way(self) -> None:
        """Weigh the closest rivals of each loss again, with the losses on its paths refitted.

        A lossy router before a lossy link can look just like two lossy links at other rates.
        """
        for cause, rivals in self.rivals.items():
            others = [each for each in self.rivals if each is not cause]
            if not (cause.kind.effect.is_partial and self._sharing(cause, others)):
                continue
            odds = rivals.log_odds
            base = odds[cause] - self.score
            for rival in rivals.closest:
                refitted = base + self._score([*others, rival])
                odds = odds | {rival: max(refitted, odds.get(rival, -np.inf))}
            self.rivals[cause] = rivals._replace(log_odds=_ranked(odds))

    @property
    def dispersion(self) -> float:
        """The variance of the lossy counts around what the causes predict, in binomial units."""
        evidence, model, faults = self._evidence, self.model, [c for c in self.rivals if c.is_fault]
        usable = self._met_by(faults) & ~self._met_by([c for c in self.rivals if not c.is_fault])
        usable &= (evidence.lost >= _ENOUGH) & (evidence.sent - evidence.lost >= _ENOUGH)
        delivery = self.given(list(self.rivals), usable).delivery()[usable]
        sent, answered = evidence.sent[usable], (evidence.sent - evidence.lost)[usable]
        squares = (answered - sent * delivery) ** 2 / (sent * delivery * (1 - delivery) + 1)
        misfit = (squares * model.weight[usable]).sum() + _ASSUMED_COUNTS
        return model.habits.dispersion * float(misfit / (len(sent) + _ASSUMED_COUNTS))

    @property
    def score(self) -> float:
        """The log of the joint chance of the causes and the counts, up to a constant."""
        return self._score(self.rivals)

    def given(self, causes: Sequence[Cause], probes: Bools | None = None) -> Hypothesis:
        """These causes and the fixed ones."""
        probes = self._everything if probes is None else probes
        return Hypothesis(self.model, [*self._fixed, *causes], probes)

    def _score(self, causes: Sequence[Cause] | dict[Cause, Rivals]) -> float:
        fitted = self._refitted(list(causes))
        priors = (each.kind.prior_of(each.name, self._evidence.parameters) for each in fitted)
        chances = self.given(fitted).log_chances(or_policed=False)
        return float(chances.sum() + sum(map(np.log, priors)))

    def _refitted(self, causes: Sequence[Cause]) -> list[Cause]:
        return self.given(causes, self._met_by(causes)).refitted()[len(self._fixed) :]

    def _met_by(self, causes: Sequence[Cause]) -> Bools:
        met = ~self._everything
        for cause in causes:
            met[self.model.pairs_of(cause).probe] = True
        return met

    def _settled(self, start: Sequence[Cause]) -> dict[Cause, Rivals]:
        """The causes after each has given way to its best rival, or to none, until none does."""
        causes, settled = list(start), dict[Cause, Rivals]()
        for _ in range(_MAX_SWEEPS):
            waiting, settled = self._refitted(causes), {}
            while waiting:
                cause, *waiting = waiting
                if rivals := self._rivals_of(cause, [*settled, *waiting]):
                    settled[_kept_if_level(cause, rivals.log_odds)] = rivals
            if (len(settled) < 2 and len(causes) < 2) or _places(settled) == _places(causes):
                break
            causes = list(settled)
        return settled

    def _rivals_of(self, cause: Cause, others: Sequence[Cause]) -> Rivals | None:
        """None if the other causes do better without it, and without any rival."""
        evidence, met = self._evidence, self._met_by([cause])
        without, beside = self.given(others, met), self.given([*others, cause], met)
        gain = beside.log_chances(or_policed=False) - without.log_chances(or_policed=False)
        failed = met & (evidence.lost > 0)
        own = failed & (gain > 0.2)
        own = own if own.any() else failed
        lost = evidence.incidence.per_column(own * evidence.lost)
        columns = lost >= max(_SHARE_OF_LOSSES * evidence.lost[own].sum(), 1e-9)
        taken = self._taken(others)
        rates = _rates_near(
            cause.loss
            if cause.loss < 1
            else evidence.lost[own].sum() / (evidence.sent[own].sum() + 1)
        )
        odds = self._log_odds(columns, others, rates, -self._gain_of_refitting(cause, others))
        odds = {c: each for c, each in odds.items() if not (c.is_fault and c.element in taken)}
        # Gains are against an unnoticed rate limit, where that fits better than no cause at all.
        unnoticed = float((gain - beside.log_chances() + without.log_chances()).sum())
        odds = {c: each + max(0.0, unnoticed) for c, each in odds.items()}
        if not odds or logsumexp(list(odds.values())) < 0:
            return None
        losses = (each for each in odds if each.kind.effect.is_partial)
        closest = heapq.nlargest(_MAX_REFITTED, losses, key=odds.__getitem__)
        delivery = (
            np.average(without.delivery()[own], weights=evidence.lost[own]) if own.any() else 1
        )
        return Rivals(
            _ranked(odds), np.flatnonzero(own), np.flatnonzero(failed), float(delivery), closest
        )

    def _sharing(self, cause: Cause, others: Sequence[Cause]) -> list[Cause]:
        """The other losses that some of a cause's probes meet."""
        met = self._met_by([cause])
        return [c for c in others if c.loss < 1 and met[self.model.pairs_of(c).probe].any()]

    def _gain_of_refitting(self, cause: Cause, others: Sequence[Cause]) -> float:
        """How much of a cause's loss the others on its paths could take over, in nats."""
        if not (sharing := self._sharing(cause, others)):
            return 0.0
        near = self._met_by([cause, *sharing])
        held = self.given(others, near)
        refitted = Hypothesis(self.model, held.refitted(), near)
        return max(0.0, float((refitted.log_chances() - held.log_chances()).sum()))

    def _best_addition(self) -> Cause | None:
        """The likeliest further loss, of those whose probes lose the most beyond expectation."""
        evidence, present = self._evidence, list(self.rivals)
        delivery = self.given(present).delivery().clip(1e-6, 1 - 1e-6)
        outages = [c for c in (*self._fixed, *present) if c.loss == 1]
        usable = evidence.counts_packets & ~(
            self._met_by(outages) & (evidence.lost == evidence.sent)
        )
        sent = usable * self.model.weight * evidence.sent
        excess = (usable * self.model.weight * evidence.lost - sent * (1 - delivery)) / (
            1 - delivery
        )
        information = evidence.incidence.per_column(sent * delivery / (1 - delivery))
        promise = evidence.incidence.per_column(excess) / np.sqrt(information + 1)
        behind = evidence.incidence.per_column(1.0 * self._met_by(present) * (evidence.lost > 0))
        promise[~self._can_be_lossy() | (behind == 0)] = 0
        columns = promise > max(_PROMISING, np.sort(promise)[-_MAX_SCREENED:][0])
        if not columns.any():
            return None
        taken = self._taken(present)
        parameters = evidence.parameters
        for cause, odds in _ranked(self._log_odds(columns, present, RATES[::_COARSE], 0)).items():
            gain = odds - np.log(cause.kind.prior_of(cause.name, parameters))
            if cause.is_fault and cause.element not in taken and gain > _WORTH_TRYING:
                return cause
        return None

    def _taken(self, causes: Sequence[Cause]) -> set[str]:
        """The elements that have a fault already, or end at a dead node."""
        faults = [each for each in (*self._fixed, *causes) if each.is_fault]
        dead = (each.element for each in faults if each.loss == 1)
        return with_their_links(dead, self._evidence.topology) | {each.element for each in faults}

    def _can_be_lossy(self) -> Bools:
        incidence = self._evidence.incidence
        chosen = np.zeros(len(incidence.columns), np.bool_)
        for kind in (kind for kind in KINDS if kind.effect.is_partial):
            chosen[incidence.spans[kind.exposure]] = True
        return chosen

    def _log_odds(
        self, columns: Bools, others: Sequence[Cause], rates: Floats, offset: float
    ) -> dict[Cause, float]:
        """The odds of each kind of cause in these columns, at its best rate and summed over all."""
        evidence = self._evidence
        found = [(effect, kinds, at) for effect, kinds, at in evidence.possible(columns) if len(at)]
        pairs = [self.model.exposed(kinds, at) for _, kinds, at in found]
        probes = ~self._everything
        for each in pairs:
            probes[each.probe] = True
        rest, odds = self.given(others, probes), {}
        log_levels = np.log((logit(rates[1]) - logit(rates[0])) / _LEVEL_STEP)
        for (effect, kinds, at), exposed in zip(found, pairs, strict=True):
            losses = rates if effect.is_partial else np.ones(1)
            if effect.by_pace:
                gains = rest.policing_gains(exposed, len(at))[:, None]
            else:
                gains = rest.gains(exposed, len(at), losses)
            totals = logsumexp(gains, axis=1) + effect.is_partial * log_levels
            best = losses[gains.argmax(axis=1)].tolist()
            for kind, column, loss, total in zip(kinds, at, best, totals.tolist(), strict=True):
                name = evidence.incidence.columns[column][1]
                prior = np.log(kind.prior_of(name, evidence.parameters))
                odds[Cause(kind, name, loss)] = float(total + prior + offset)
        return odds


def _rates_near(loss: float) -> Floats:
    """Those of a rival that is crossed twice as often, up to one on a branch of several."""
    middle = int(np.clip(np.searchsorted(RATES, loss), 0, len(RATES) - 1))
    return RATES[max(0, middle - round(1.5 / RATE_STEP)) : middle + round(2.5 / RATE_STEP)]


def _ranked(log_odds: dict[Cause, float]) -> dict[Cause, float]:
    """The causes that are not negligible beside the best, likeliest first."""
    least = max(log_odds.values(), default=0) - NEGLIGIBLE
    ranked = sorted(log_odds.items(), key=lambda each: -each[1])
    return {cause: odds for cause, odds in ranked if odds > least}


def _kept_if_level(cause: Cause, log_odds: dict[Cause, float]) -> Cause:
    """The best rival, unless it is hardly better than the cause itself."""
    best, most = next(iter(log_odds.items()))
    same = (c for c, odds in log_odds.items() if c[:2] == cause[:2] and odds > most - 0.5)
    return next(same, best)


def _places(causes: Sequence[Cause] | dict[Cause, Rivals]) -> set[tuple[CauseKind, str]]:
    return {(cause.kind, cause.name) for cause in causes}
