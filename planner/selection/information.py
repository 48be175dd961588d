"""Ranking probes by what they are expected to tell about rival causes."""

import math
from collections.abc import Iterator, Mapping, Sequence
from operator import itemgetter

import numpy as np
from scipy.special import entr, softmax

from diagnosis.model import Floats
from planner.judgement.causes import Cause
from planner.judgement.likelihood import hazard_of, loss_of
from planner.judgement.thresholds import RULED_OUT
from planner.measurements.coverage import LIKELY
from planner.measurements.exposures import Column
from planner.measurements.incidence import Incidence, Indexes
from planner.measurements.observations import Journey
from planner.measurements.probes import Probe
from planner.network.topology import Topology
from planner.parameters import RULED_OUT_BRANCH
from planner.selection.first_plan import Planned
from planner.selection.sizing import MAX_SHARPENING

MAX_PICKS = 4
MAX_CAUSES = 36
MIN_NATS = 0.02
"""A probe that is expected to tell less is not sent."""
_SHARES = (0.3, 0.6, 1.0)
"""Of the most packets that a probe may get: the numbers that are compared."""
_TEMPER = 0.5
"""Flattens the odds, so that a trailing rival is still worth a probe that could rule it out."""


def most_informative(
    topology: Topology,
    options: Sequence[Journey],
    sent: Mapping[Probe, int],
    log_odds: Mapping[Cause, float],
    most_packets: int,
) -> list[Planned]:
    """The few probes that best tell some rival causes apart, which are given likeliest first.

    They get the number of packets that is expected to tell the most for each packet of the stage.
    `sent` has the packets that probes have had already.
    """
    if not options:
        return []
    likeliest: dict[Column, Cause] = {}
    for cause in log_odds:
        likeliest.setdefault(cause.column, cause)
    causes = list(likeliest.values())[:MAX_CAUSES]
    # Faults in one node, or in the same directions of one link, need no telling apart.
    subjects = [c.name if c.is_fault else f"{c.kind.name}\t{c.name}" for c in causes]
    subject = np.unique(subjects, return_inverse=True)[1]
    odds = np.array([log_odds[cause] for cause in causes])
    weight = softmax(_TEMPER * odds)
    chance, hazard = _exposures(topology, options, causes)
    earlier = np.array([sent.get(each.probe, 0) for each in options])
    # A flow keeps its path. Where that is uncertain, it tells only until it has shown whether it
    # meets the fault. On a known path, more packets go on sharpening its loss.
    is_known = np.array([each.has_one_path for each in options]) & (causes[0].loss < 1)
    yet_to_show = (1 - causes[0].loss) ** earlier
    plans = []
    for packets in sorted({math.ceil(most_packets * share) for share in _SHARES}):
        news = np.where(is_known, packets / (packets + earlier), yet_to_show)
        picks = list(_picks(chance * loss_of(packets * hazard), news, weight, subject))
        # Each stage also repeats a failed probe with `most_packets`.
        rate = picks[0][1] / (packets + most_packets) if picks else 0
        plans.append((rate, [Planned(options[row], packets) for row, _ in picks]))
    return max(plans, key=itemgetter(0))[1]


def sharpening(
    topology: Topology,
    options: Sequence[Journey],
    delivery: Floats,
    log_odds: Mapping[Cause, float],
) -> list[Planned]:
    """For each close rival of a loss, the probe whose share of answers differs most under the two.

    So a router, whose own pings cross it once, is told from its link. `delivery` is the share that
    the other causes leave each probe.
    """
    best, *rivals = [cause for cause in log_odds if cause.is_fault][:MAX_CAUSES]
    rivals = [c for c in rivals if log_odds[c] > log_odds[best] - RULED_OUT]
    if not (options and rivals):
        return []
    chance, hazard = _exposures(topology, options, [best, *rivals])
    # On this scale every count has the same variance.
    angle = 2 * np.arcsin(np.sqrt(delivery[:, None] * np.exp(-hazard * (chance >= LIKELY))))
    is_open = (chance > RULED_OUT_BRANCH) & (chance < LIKELY)
    nats = (angle[:, 1:] - angle[:, :1]) ** 2 / 2 * ~(is_open[:, 1:] | is_open[:, :1])
    rows, packets = nats.argmax(axis=0), 2 * RULED_OUT / np.maximum(nats.max(axis=0), 1e-9)
    return [
        Planned(options[row], math.ceil(min(count, MAX_SHARPENING)))
        for row, count in zip(rows, packets, strict=True)
        if count < 4 * MAX_SHARPENING
    ]


def _exposures(
    topology: Topology, probes: Sequence[Journey], causes: Sequence[Cause]
) -> tuple[Floats, Floats]:
    """The chance that each probe (row) meets each cause (column), and a packet's hazard if so."""
    incidence = Incidence(topology, probes, dict.fromkeys(cause.kind.exposure for cause in causes))
    places = [incidence.place_of(cause.column) for cause in causes]
    met = np.flatnonzero([place is not None for place in places])
    pairs = incidence.pairs(np.array([place for place in places if place is not None], np.intp))
    chance, times = np.zeros((2, len(probes), len(causes)))
    chance[pairs.probe, met[pairs.column]] = pairs.chance
    times[pairs.probe, met[pairs.column]] = pairs.times
    return chance, times * hazard_of([cause.loss for cause in causes])


def _picks(
    fails: Floats, news: Floats, weight: Floats, subject: Indexes
) -> Iterator[tuple[int, float]]:
    """Rows with their nats, each the best at splitting what the earlier ones left together.

    `fails` is the chance that a probe loses a packet under each cause, and `news` the share of its
    outcome that is not known yet.
    """
    group, news = np.zeros(len(weight), np.intp), news.copy()
    for _ in range(MAX_PICKS):
        refined = group * len(weight) + subject
        gain = news * (
            _entropy_given(group, fails, weight) - _entropy_given(refined, fails, weight)
        )
        best = int(gain.argmax())
        if gain[best] < MIN_NATS:
            return
        yield best, float(gain[best])
        news[best] = 0
        group = 2 * group + (fails[best] > 0.9)


def _entropy_given(label: Indexes, fails: Floats, weight: Floats) -> Floats:
    """Each probe's outcome entropy, once it is known which label the true cause has."""
    members = (label[:, None] == np.unique(label)) * weight[:, None]
    mass = members.sum(axis=0)
    chance = np.clip(fails @ members / mass, 0, 1)
    return np.asarray((entr(chance) + entr(1 - chance)) @ mass)
