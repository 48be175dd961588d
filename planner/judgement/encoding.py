"""Evidence as a noisy-AND problem.

A flow that lost k packets becomes two binary signals: "at most k were lost", which passed, and
"at most k - 1 were lost", which failed. Their product is the chance of exactly k. Unlike one signal
per packet, this stays right when the path is uncertain, since all of a flow's packets share it.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from diagnosis.model import Bools, Floats, Model, Observations
from planner.judgement.background import OUTLIER
from planner.judgement.causes import DROPS_ALL, Cause, CauseKind, Effect
from planner.judgement.evidence import Evidence
from planner.judgement.likelihood import at_most, log_exactly
from planner.measurements.exposures import CROSSING
from planner.measurements.incidence import Indexes, Pairs

MAX_LOST = 30
"""Counts are scaled down to this many losses, the precision that the grid of levels can fit."""
MIN_LEAK = 1e-12
_OUTAGE_PACKETS = 300
"""An element that this many packets die on for each that passes is beyond every loss level."""
_PAIRS_AT_ONCE = 200_000
_PASSED_WEIGHT = 1e4
"""All passed signals multiply into one. Its q is stored as this root, against underflow."""


class _Block(NamedTuple):
    """Some of the model's causes, with their links to signals."""

    causes: list[Cause]
    prior: Floats
    log_passed: Floats
    """For each cause, the log of the product of its q over all passed signals."""
    cause: Indexes
    probe: Indexes
    q: Floats
    """With `cause` and `probe`, the links to failed signals."""


_NO_CAUSES = _Block(
    [], np.zeros(0), np.zeros(0), np.zeros(0, np.intp), np.zeros(0, np.intp), np.zeros(0)
)


class Encoding:
    """The model at one level of background loss, over the causes that the evidence favours at all.

    Signal j is the failed one of observation `failing[j]`. The last stands for all passed ones.
    """

    def __init__(self, evidence: Evidence, background: float) -> None:
        self.evidence = evidence
        self.background = background
        self.failing = np.flatnonzero(evidence.lost)
        scale = MAX_LOST / np.maximum(evidence.lost, MAX_LOST)
        self._lost = np.rint(evidence.lost * scale)
        self._sent = self._lost + np.ceil((evidence.sent - evidence.lost) * scale)
        self._path_loss = evidence.path_loss(background)
        self._passes = np.maximum(at_most(self._lost, self._sent, self._path_loss), 1e-300)
        self._leak = self._failed_leaks()
        self._outliers = evidence.tail_chance(background) < OUTLIER

        effects = dict.fromkeys(kind.effect for kind in evidence.kinds)
        blocks = [_NO_CAUSES, *(block for each in effects for block in self._blocks_with(each))]
        self.causes = [cause for block in blocks for cause in block.causes]
        self.model = self._model(blocks)
        failed = np.append(np.ones(len(self.failing)), 0)
        self.signals = Observations((1 - failed) * _PASSED_WEIGHT, failed)

    def _failed_leaks(self) -> Floats:
        """The chance that each probe's failed signal fails with no cause present."""
        leak = np.exp(log_exactly(self._lost, self._sent, self._path_loss)) / self._passes
        leak[~self.evidence.counts_packets] = 0
        return np.clip(leak, MIN_LEAK, 1 - MIN_LEAK)

    def _blocks_with(self, effect: Effect) -> Iterator[_Block]:
        """The causes that have one effect, wherever the losses could be theirs."""
        evidence = self.evidence
        silent = evidence.lost == evidence.sent
        # Flows that ran into an outage say nothing of loss elsewhere, and during one most do.
        ignored = silent & self._meet_an_outage() if effect.is_partial else np.zeros_like(silent)
        counted = ~ignored
        kind_of, columns = evidence.possible_with(effect, self._lose_too_much(counted))
        for portion in self._portions(columns):
            yield from self._blocks(kind_of[portion], columns[portion], effect, counted)

    def _meet_an_outage(self) -> Bools:
        """Whether each probe crosses something that hardly any packet gets past."""
        incidence = self.evidence.incidence
        hopeless = incidence.per_column(self.evidence.lost) >= _OUTAGE_PACKETS * (
            1 + self.evidence.answers
        )
        outages = np.zeros(len(hopeless))
        dead = (kind for kind in self.evidence.kinds if kind.effect is DROPS_ALL)
        for kind in (kind for kind in dead if kind.packets is CROSSING):
            outages[incidence.spans[kind.exposure]] = hopeless[incidence.spans[kind.exposure]]
        return incidence.per_probe(outages) >= 1

    def _lose_too_much(self, counted: Bools) -> Bools:
        """Whether each column's probes, of those counted, lost more than the background would."""
        evidence, per_column = self.evidence, self.evidence.incidence.per_column
        lost = per_column(counted * evidence.lost)
        expected = per_column(counted * evidence.sent * self._path_loss)
        has_outlier = per_column(1.0 * (counted & self._outliers)) > 0
        return has_outlier | (lost > expected + np.sqrt(expected) / 2)

    def _portions(self, columns: Indexes) -> Iterator[slice]:
        """Few enough columns at a time that memory does not grow with the size of an outage."""
        if len(columns):
            pairs = self.evidence.incidence.per_column(np.ones(len(self._lost)))[columns].cumsum()
            cuts = np.flatnonzero(np.diff(pairs // _PAIRS_AT_ONCE)) + 1
            yield from map(slice, [0, *cuts], [*cuts, None])

    def _blocks(
        self, kinds: Sequence[CauseKind], columns: Indexes, effect: Effect, counted: Bools
    ) -> Iterator[_Block]:
        """For each of the effect's losses, the causes that make the observations likelier."""
        names = [self.evidence.incidence.columns[column][1] for column in columns]
        parameters = self.evidence.parameters
        prior = np.array([k.prior_of(n, parameters) for k, n in zip(kinds, names, strict=True)])
        pairs = self.evidence.exposed(kinds, columns)
        pairs = pairs.where(counted[pairs.probe])
        needs_counts = (self._lost[pairs.probe] > 0) | bool(effect.by_pace)
        clean, lossy = pairs.where(~needs_counts), pairs.where(needs_counts)
        log_clean = self._log_clean(clean, len(names), effect.losses)
        leak = self._leak[lossy.probe]
        for level, ratios in enumerate(self._count_ratios(lossy, effect)):
            within, below = 1 - lossy.chance * (1 - ratios)
            q = np.where(self._lost[lossy.probe] > 0, np.minimum(below / within, 1), 1)
            log_passed = log_clean[:, level] + np.bincount(lossy.column, np.log(within), len(names))
            gain = np.bincount(lossy.column, np.log1p((1 - leak) * (1 - q) / leak), len(names))
            favoured, loss = gain + log_passed > 0, effect.losses[level]
            linked = favoured[lossy.column] & (q < 1 - MIN_LEAK)
            yield _Block(
                causes=[Cause(kinds[i], names[i], loss) for i in np.flatnonzero(favoured).tolist()],
                prior=prior[favoured],
                log_passed=np.minimum(log_passed[favoured], 0),
                cause=(np.cumsum(favoured) - 1)[lossy.column[linked]],
                probe=lossy.probe[linked],
                q=q[linked],
            )

    def _log_clean(self, pairs: Pairs, columns: int, losses: Sequence[float]) -> Floats:
        """For each column and loss, the log chance that the flows which lost nothing would not."""
        # Most pairs are alike, so work out each sort once. One complex number holds all three.
        packed = self._sent[pairs.probe] + pairs.chance.round(7) / 2 + 1j * pairs.times
        sorts, sort = np.unique(packed, return_inverse=True)
        sent, half_chance = np.divmod(sorts.real[:, None], 1)
        times, once_more = np.divmod(sorts.imag[:, None], 1)
        once = (1 - np.array(losses)) ** sent
        log_clean = np.log1p(-2 * half_chance * (1 - once**times * (1 - once_more * (1 - once))))
        members = csr_array((np.ones(len(sort)), (pairs.column, sort)), (columns, len(sorts)))
        return np.asarray(members @ log_clean)

    def _count_ratios(self, pairs: Pairs, effect: Effect) -> Iterator[Floats]:
        """Per loss: how much less likely it makes losing at most k packets, and at most k - 1."""
        counts = np.stack([self._lost, self._lost - 1])
        if effect.by_pace:
            yield effect.by_pace(counts[:, pairs.probe], self._sent[pairs.probe])
            return
        fewer, once_more = np.divmod(pairs.times, 1)
        stride = int(fewer.max(initial=0)) + 2
        keys = pairs.probe * stride + np.stack([fewer, np.ceil(pairs.times)]).astype(np.intp)
        distinct, spread = np.unique(keys, return_inverse=True)
        with_fewer, with_more = spread.reshape(keys.shape)
        probe, times = np.divmod(distinct, stride)
        counts, sent, path_loss = counts[:, probe], self._sent[probe], self._path_loss[probe]
        healthy = np.maximum(at_most(counts, sent, path_loss), 1e-300)
        for loss in effect.losses:
            ratio = at_most(counts, sent, 1 - (1 - path_loss) * (1 - loss) ** times) / healthy
            yield ratio[:, with_fewer] * (1 - once_more) + ratio[:, with_more] * once_more

    def _model(self, blocks: Sequence[_Block]) -> Model:
        starts = np.cumsum([0, *(len(block.causes) for block in blocks)])
        cause = np.concatenate([b.cause + start for b, start in zip(blocks, starts, strict=False)])
        signal = np.searchsorted(self.failing, np.concatenate([block.probe for block in blocks]))
        q = np.concatenate([block.q for block in blocks])
        failed = csr_array((q, (signal, cause)), shape=(len(self.failing), starts[-1]))
        log_passed = np.concatenate([block.log_passed for block in blocks])
        return Model(
            prior=np.concatenate([block.prior for block in blocks]),
            leak=np.append(
                self._leak[self.failing], -np.expm1(np.log(self._passes).sum() / _PASSED_WEIGHT)
            ),
            indptr=np.append(failed.indptr, failed.nnz + starts[-1]),
            causes=np.append(failed.indices, np.arange(starts[-1])),
            q=np.append(failed.data, np.exp(log_passed / _PASSED_WEIGHT)),
        )
