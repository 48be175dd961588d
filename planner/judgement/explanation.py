"""The most probable explanation of a round, and what else could stand in for each part of it."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.sparse import csc_array

from diagnosis.model import Floats
from diagnosis.mpe import solve
from diagnosis.posteriors import conditional_log_odds
from planner.judgement.background import QUIET_BACKGROUND, fit_background
from planner.judgement.causes import DROPS_ALL, IGNORING, Cause
from planner.judgement.count_model import CountModel, Habits
from planner.judgement.encoding import Encoding
from planner.judgement.evidence import Evidence
from planner.judgement.pace import pace_log_odds
from planner.judgement.parsimony import simplest
from planner.judgement.refinement import Refinement
from planner.judgement.rivals import Rivals
from planner.judgement.suspect import Suspect
from planner.judgement.thresholds import (
    DISMISSED,
    NEGLIGIBLE,
    OUR_OWN_PACE,
    needed_to_report,
)
from planner.measurements.incidence import Indexes
from planner.measurements.observations import Observation

_EXPLAINS = 0.05
"""A cause explains a failed signal if it makes that at least this likely."""


class BestExplanation:
    """The likeliest set of causes, and a `Suspect` for each fault among them."""

    def __init__(self, evidence: Evidence, dispersion: float) -> None:
        self.evidence = evidence
        self._needed = needed_to_report(len(evidence.topology.elements), evidence.parameters)
        self.encoding, present, self.masked = _best_encoding(evidence)
        """`masked` is a fault that would fit as well as this much background loss does, if any."""
        self._present = simplest(self.encoding, present, self._needed)
        found = {self.encoding.causes[column]: column for column in self._present}
        self._outages = {c: column for c, column in found.items() if c.kind.effect is DROPS_ALL}
        losses = [cause for cause in found if cause not in self._outages]
        model = CountModel(evidence, self.encoding.background, Habits(dispersion))
        self.refinement = Refinement(model, list(self._outages), losses)
        self.causes = [*self._outages, *self.refinement.rivals]
        self.pace_log_odds = pace_log_odds(evidence.observations, dispersion)
        self.suspects = self._suspects()

    @cached_property
    def delivery(self) -> Floats:
        """The share of each observation's packets that the lossy causes let through."""
        return self.refinement.delivery()

    def failures(self, suspect: Suspect) -> list[Observation]:
        """The counted probes that only the suspect explains, those surest to show it first."""
        own = (self.evidence.observations[index] for index in suspect.own_failures)
        name = suspect.likeliest.name
        return sorted(
            (seen for seen in own if seen.counts_packets),
            key=lambda seen: (seen.kind == "hop", -seen.chance_of(name), -seen.lost),
        )

    def unexplained(self, smallest_loss: float) -> Indexes:
        """The observations with losses that point, however weakly, to a fault not yet suspected."""
        encoding = self.encoding
        prior = encoding.model.prior
        settled = np.array(list(self._outages.values()), np.intp)
        favoured = self._log_odds(settled) > np.log(prior)
        sought = [cause.is_fault and cause.loss >= smallest_loss for cause in encoding.causes]
        hinted = self._explained_by(np.flatnonzero(favoured & np.array(sought, np.bool_)))
        explained = (rivals.explained for rivals in self.refinement.rivals.values())
        return np.setdiff1d(hinted, np.concatenate([self._explained_by(settled), *explained]))

    def _suspects(self) -> list[Suspect]:
        by_element: dict[str, list[int]] = {}
        for cause, column in self._outages.items():
            if cause.is_fault:
                by_element.setdefault(cause.element, []).append(column)
        outages = ((name, self._weigh(np.array(own))) for name, own in by_element.items())
        losses = ((cause.element, rivals) for cause, rivals in self.refinement.rivals.items())
        weighed = [
            (self._suspect(rivals), name)
            for name, rivals in (*outages, *losses)
            if any(cause.is_fault for cause in rivals.log_odds)
        ]
        ranked = sorted(weighed, key=lambda each: -each[0].fault_log_odds)
        suspects: list[Suspect] = []
        named: set[str] = set()
        for suspect, name in ranked:
            # One element at two loss levels, or under two names that no probe separates, is one.
            if name not in named and (rest := suspect.without(named)):
                suspects.append(rest)
                named.update(rest.candidates)
        return suspects

    def _weigh(self, columns: Indexes) -> Rivals:
        """What could stand in for these present causes."""
        others = np.setdiff1d(np.union1d(self._present, self._commonplace), columns)
        explained = self._explained_by(columns)
        own_failures = np.setdiff1d(explained, self._explained_by(others))
        own_failures = own_failures if len(own_failures) else explained
        rivals = np.union1d(self._linked_to(own_failures), columns)
        rivals = np.setdiff1d(rivals, others)
        odds = self._log_odds(others)[rivals]
        ranked = np.argsort(-odds, kind="stable")[: np.sum(odds > odds.max() - NEGLIGIBLE)]
        log_odds = {self.encoding.causes[rivals[i]]: float(odds[i]) for i in ranked}
        is_lossy = any(cause.is_fault for cause in self.refinement.rivals)
        delivery = self.delivery[own_failures].mean() if is_lossy and len(own_failures) else 1
        return Rivals(log_odds, own_failures, explained, float(delivery))

    def _suspect(self, rivals: Rivals) -> Suspect:
        failed = (self.evidence.observations[index] for index in rivals.own_failures)
        by_pace = (self.pace_log_odds.get(seen.probe, 0) for seen in failed if not seen.gentle)
        odds, own_failures, explained, delivery, _ = rivals
        follows_pace = sum(by_pace) < -OUR_OWN_PACE
        return Suspect(odds, own_failures, explained, delivery, self._needed, follows_pace)

    @cached_property
    def _commonplace(self) -> Indexes:
        """The harmless causes that any rival may count on, although this explanation needs none."""
        return np.flatnonzero([c.kind is IGNORING for c in self.encoding.causes])

    def _log_odds(self, present: Indexes) -> Floats:
        return conditional_log_odds(self.encoding.model, self.encoding.signals, present)

    @cached_property
    def _explains(self) -> csc_array:
        """Which causes (columns) make each observation's losses (rows) much likelier."""
        model, failing = self.encoding.model, self.encoding.failing
        links = slice(model.indptr[-2])
        signal = model.signals[links]
        matters = 1 - model.q[links] > np.minimum(_EXPLAINS, model.leak[signal] / _EXPLAINS)
        entries = (failing[signal[matters]], model.causes[links][matters])
        shape = (len(self.evidence.observations), len(model.prior))
        return csc_array((matters[matters], entries), shape=shape)

    def _explained_by(self, columns: Indexes) -> Indexes:
        return np.unique(self._explains[:, columns].indices).astype(np.intp)

    def _linked_to(self, observations: Indexes) -> Indexes:
        chosen = np.zeros(self._explains.shape[0], np.bool_)
        chosen[observations] = True
        return np.flatnonzero(chosen @ self._explains)


def _best_encoding(evidence: Evidence) -> tuple[Encoding, Indexes, Cause | None]:
    """The encoding at the best background loss, its best causes, and any that it may be masking.

    A slight fault near the station looks like background, so a quiet background is tried as well.
    """
    fitted = Encoding(evidence, fit_background(evidence))
    best, masked = solve(fitted.model, fitted.signals), None
    if fitted.background > 4 * QUIET_BACKGROUND:
        quiet = Encoding(evidence, fitted.background / 4)
        score, added = _with_one_more(quiet, [fitted.causes[column] for column in best.causes])
        if score > best.log_joint:
            rival = solve(quiet.model, quiet.signals)
            if rival.log_joint > best.log_joint:
                return quiet, np.asarray(rival.causes, np.intp), None
        elif (
            added is not None
            and score - np.log(quiet.model.prior[added]) > best.log_joint - DISMISSED
        ):
            masked = quiet.causes[added]
    return fitted, np.asarray(best.causes, np.intp), masked


def _with_one_more(encoding: Encoding, causes: Sequence[Cause]) -> tuple[float, int | None]:
    """The score of these causes with the best addition, if one gains. It saves a search."""
    wanted = set(causes)
    present = np.flatnonzero([cause in wanted for cause in encoding.causes])
    odds = conditional_log_odds(encoding.model, encoding.signals, present)
    odds[present] = -np.inf
    score = float(encoding.model.log_joint(encoding.signals, present))
    if not len(odds) or odds.max() < -DISMISSED:
        return score, None
    return score + max(0.0, float(odds.max())), int(odds.argmax())
