"""The exact chance of the packet counts, given some causes.

The noisy-AND encoding is exact for one loss on a path. Here losses add up along a path, at any
rate, so that two in a row can be told from one.
"""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from diagnosis.model import Bools, Floats
from planner.judgement.causes import POLICING, Cause
from planner.judgement.count_model import RATES, CountModel
from planner.judgement.likelihood import hazard_of, loss_of
from planner.measurements.incidence import Indexes, Pairs
from planner.parameters import UNANSWERED_KIND

_MOST_NATS = 600
_NEGLIGIBLE_NATS = 12
_MOST_CASES = 12
_REFITS = 6
_UNNOTICED_POLICING = POLICING.prior
"""The chance that a rate limit adds to one probe's losses, without being among the causes."""
_TINY = 1e-300


class Hypothesis:
    """Some causes, and the cases that they leave open for each of some probes.

    A case is one way of meeting all the lossy causes.
    """

    def __init__(self, model: CountModel, causes: Sequence[Cause], probes: Bools) -> None:
        self._model, self._causes = model, causes
        evidence = model.evidence
        self._lost, self._sent = evidence.lost * model.weight, evidence.sent * model.weight
        self._passable = np.where(evidence.is_doubted, 1 - UNANSWERED_KIND, 1.0)
        self._policed = np.zeros(len(probes))
        self._probe = np.flatnonzero(probes)
        self._chance = np.ones(len(self._probe))
        self._crossings = np.zeros((len(self._probe), 0))
        self._lossy: list[Cause] = []
        for cause in causes:
            pairs = model.pairs_of(cause)
            if probes[pairs.probe].any():
                self._add(cause, pairs)

    def log_chances(self, *, or_policed: bool = True) -> Floats:
        """For each probe, beside the best that any loss could give. It is 0 for other probes."""
        probes, chances = np.unique(self._probe), np.zeros(len(self._lost))
        unharmed = np.ones((len(probes), 1))
        chances[probes] = np.log(self._chances(probes, unharmed, self._policing(or_policed)))[:, 0]
        return chances

    def delivery(self) -> Floats:
        """The share of each probe's packets that the lossy causes are expected to let through."""
        share = self._posterior(self._hazards)
        lost = np.bincount(self._probe, share * loss_of(self._hazards), len(self._lost))
        return np.asarray(1 - lost, np.float64)

    def gains(self, pairs: Pairs, columns: int, losses: Floats) -> Floats:
        """The log of how much likelier one more cause makes the counts, by column and loss."""
        packed = pairs.probe + pairs.chance.round(7) / 2 + 1j * pairs.times
        _, first, sort = np.unique(packed, return_index=True, return_inverse=True)
        sorts = pairs.where(first)
        chance, share, times = self._model.ways_to_meet(sorts)
        rows, ways = np.nonzero(chance > 0)
        probe, share, times = sorts.probe[rows], share[rows, ways], times[rows, ways]
        packed = probe + share.round(7) / 2 + 1j * times
        _, first, way = np.unique(packed, return_index=True, return_inverse=True)
        survival = _survival(share[first, None], times[first, None], losses)
        by_way = self._chances(probe[first], survival, self._policing())
        by_sort = csr_array((chance[rows, ways], (rows, way)), (len(chance), len(first))) @ by_way
        ratios = np.log(np.asarray(by_sort) + _TINY) - self.log_chances()[sorts.probe, None]
        members = csr_array((np.ones(len(sort)), (pairs.column, sort)), (columns, len(chance)))
        return np.asarray(members @ ratios)

    def policing_gains(self, pairs: Pairs, columns: int) -> Floats:
        """The same for a rate limit on the answers to each column's probes."""
        unharmed, always = np.ones((len(pairs.probe), 1)), np.ones(len(self._lost))
        ratios = np.log(self._chances(pairs.probe, unharmed, always))[:, 0]
        ratios -= self.log_chances()[pairs.probe]
        return np.asarray(np.bincount(pairs.column, ratios, columns), np.float64)

    def refitted(self) -> list[Cause]:
        """The causes, with the losses that fit these probes best together (Fisher scoring)."""
        own = hazard_of([cause.loss for cause in self._lossy])
        lost, sent, crossings = self._lost[self._probe], self._sent[self._probe], self._crossings
        is_free = np.array([cause.loss < 1 for cause in self._lossy], np.bool_)
        held, crossings = self._hazards - crossings @ (own * is_free), crossings * is_free
        for _ in range(_REFITS if is_free.any() else 0):
            hazards = held + crossings @ own
            loss = np.maximum(loss_of(hazards), 1e-9)
            trust = self._posterior(hazards, unpoliced=True)
            slope = crossings.T @ (trust * (lost - sent * loss) / loss)
            information = crossings.T @ ((trust * sent * (1 - loss) / loss)[:, None] * crossings)
            step = np.linalg.solve(information + np.eye(len(own)), slope)
            own = np.clip(np.clip(own + step, own / 2, own * 2), *hazard_of(RATES[[0, -1]]))
        fitted = dict(zip(self._lossy, np.where(is_free, loss_of(own), 1).tolist(), strict=True))
        return [cause._replace(loss=fitted.get(cause, cause.loss)) for cause in self._causes]

    @property
    def _hazards(self) -> Floats:
        own = hazard_of([cause.loss for cause in self._lossy])
        return self._model.background_hazard[self._probe] + self._crossings @ own

    def _add(self, cause: Cause, pairs: Pairs) -> None:
        if cause.kind.effect.by_pace:
            self._policed[pairs.probe] = 1
        elif cause.loss == 1 and not (cause.is_fault and self._model.habits.per_packet):
            self._passable[pairs.probe] *= 1 - pairs.chance
        else:
            self._split_cases(cause, pairs)

    def _split_cases(self, cause: Cause, pairs: Pairs) -> None:
        chance, share, times = self._model.ways_to_meet(pairs)
        survival = _survival(share, times, np.array(cause.loss))
        chances, crossings = np.zeros((2, len(self._lost), chance.shape[1]))
        chances[:, 0] = 1
        chances[pairs.probe] = chance
        crossings[pairs.probe] = hazard_of(1 - survival) / hazard_of(cause.loss)
        cases, ways = np.nonzero(chances[self._probe] > 0)
        self._probe = self._probe[cases]
        self._chance = self._chance[cases] * chances[self._probe, ways]
        self._crossings = np.column_stack([self._crossings[cases], crossings[self._probe, ways]])
        self._lossy.append(cause)
        self._drop_hopeless_cases()

    def _drop_hopeless_cases(self) -> None:
        """Keep for each probe the few cases that further causes could make the likeliest."""
        probe = self._probe
        delivered = 1 - self._lost[probe] / self._sent[probe]
        at_best = self._fit(probe, np.minimum(np.exp(-self._hazards), delivered))
        bound = np.log(self._chance) + at_best
        order = np.lexsort((-bound, probe))
        first = np.searchsorted(probe, probe)
        is_close = bound[order] > bound[order][first] - _NEGLIGIBLE_NATS
        kept = order[is_close & (np.arange(len(probe)) - first < _MOST_CASES)]
        self._probe, self._chance = probe[kept], self._chance[kept]
        self._crossings = self._crossings[kept]

    def _policing(self, or_unnoticed: bool = True) -> Floats:
        """The chance that a rate limit takes some of each probe's answers."""
        unnoticed = or_unnoticed * _UNNOTICED_POLICING * self._model.evidence.is_brisk
        return np.asarray(np.maximum(self._policed, unnoticed))

    def _posterior(self, hazards: Floats, *, unpoliced: bool = False) -> Floats:
        """The chance of each case, given its probe's count."""
        probe, survival = self._probe, np.exp(-hazards)
        policing, weight = self._policing()[probe], self._chance * self._passable[probe]
        plain = weight * (1 - policing) * np.exp(self._fit(probe, survival))
        either = plain + weight * policing * self._if_policed(probe, survival)
        total = np.bincount(probe, either, len(self._lost)) + self._blocked * unpoliced
        return np.asarray((plain if unpoliced else either) / (total[probe] + _TINY))

    @property
    def _blocked(self) -> Floats:
        """The chance that a probe's flow is dropped whole, if its count allows that."""
        return np.where(self._lost == self._sent, 1 - self._passable, 0)

    def _chances(self, probes: Indexes, survival: Floats, policing: Floats) -> Floats:
        """The chance of each probe's count, if only these further shares of it got through."""
        starts, ends = np.searchsorted(self._probe, [probes, probes + 1])
        bounds = np.append(0, np.cumsum(ends - starts))
        rows = np.repeat(np.arange(len(probes)), ends - starts)
        cases = starts[rows] + np.arange(len(rows)) - bounds[rows]
        probe = self._probe[cases, None]
        delivered = np.exp(-self._hazards)[cases, None] * survival[rows]
        fits = np.exp(self._fit(probe, delivered))
        fits += policing[probe] * (self._if_policed(probe, delivered, fits) - fits)
        weights = (self._chance * self._passable[self._probe])[cases]
        mixture = csr_array((weights, np.arange(len(rows)), bounds), (len(probes), len(rows)))
        return np.asarray(mixture @ fits + self._blocked[probes, None] + _TINY)

    def _fit(self, probe: Indexes, delivered: Floats) -> Floats:
        """The log chance of each count at this delivery, less that at the count's own."""
        lost, passed = self._lost[probe], self._sent[probe] - self._lost[probe]

        def log_chance(share: Floats) -> Floats:
            share = np.clip(share, 1e-12, 1 - 1e-12)
            return lost * np.log1p(-share) + passed * np.log(share)

        return np.maximum(log_chance(delivered) - log_chance(passed / (lost + passed)), -_MOST_NATS)

    def _if_policed(self, probe: Indexes, delivered: Floats, fits: Floats | None = None) -> Floats:
        """The chance of each count if a rate limit takes any further share, mostly a large one."""
        sent, loss = self._sent[probe], self._lost[probe] / self._sent[probe]
        width = np.minimum(np.sqrt((2 * np.pi * loss * (1 - loss) + 1 / sent) / sent), 0.5)
        taken = np.maximum(1 - (1 - loss) / np.maximum(delivered, 1e-12), 0)
        fits = np.exp(self._fit(probe, delivered)) if fits is None else fits
        return np.asarray(width * (2 * taken + width * fits))


def _survival(share: Floats, times: Floats, loss: Floats) -> Floats:
    """What gets through, if this share of the packets meets a loss so many times on average."""
    fewer, once_more = np.divmod(times, 1)
    return np.asarray(1 - share * (1 - (1 - loss) ** fewer * (1 - once_more * loss)))
