"""Whether a fault began or ended while a round was probing.

Evidence from before and after fits no one network. So at each break between stages, "every path
has had one loss throughout" is weighed against "some have turned healthy, lossy or dead".
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import permutations

import numpy as np
from msgspec.structs import replace

from diagnosis.model import Floats, Ints
from planner.judgement.causes import DROPS_SOME
from planner.judgement.thresholds import CHANGED
from planner.measurements.counts import Counts
from planner.measurements.observations import Observation
from planner.measurements.probes import Outcome, Probe
from planner.paths.flows import FIRST_FRESH_FLOW

_LOSSES = np.array([*DROPS_SOME.losses, 1 - 1e-9])
"""What a whole path may lose."""
_FROM, _TO = np.array(list(permutations(range(3), 2))).T
"""Every change among the three states of `_states`."""
_REFITS = 40
_ENOUGH_PACKETS = 3
_UNLIKELY_SILENCE = 0.06


def has_changed(counts: Counts, paced: Collection[str]) -> bool:
    """Whether the stages disagree. The `paced` nodes' losses follow our pace, short of silence."""
    timelines = [
        outcomes
        for journey, outcomes in counts.timelines()
        if journey.kind != "hop" and (journey.target not in paced or not outcomes[-1].answered)
    ]
    if not any(map(_has_losses_and_answers, timelines)):
        return False
    packets = _packets_by_stage(timelines, counts.times)
    distinct, probes = np.unique(packets, axis=0, return_counts=True)
    *earlier, total = distinct.cumsum(axis=1).swapaxes(0, 1)
    return any(_gain(before, total - before, probes) > CHANGED for before in earlier)


def has_stale_flow(observations: Sequence[Observation]) -> bool:
    """Whether old flows are silent where all fresh ones get through, as behind a NAT.

    A dead equal-cost branch would take some of the fresh flows too.
    """
    by_address: defaultdict[Probe, list[Observation]] = defaultdict(list)
    for seen in (each for each in observations if not each.stop):
        if seen.kind == "ping" and (seen.lost == seen.sent or seen.probe.flow >= FIRST_FRESH_FLOW):
            by_address[replace(seen.probe, flow=0)].append(seen)
    is_stale = has_dead_branch = False
    for probe, flows in by_address.items():
        fresh = [seen for seen in flows if seen.probe.flow >= FIRST_FRESH_FLOW]
        if passing := [seen for seen in fresh if seen.answered]:
            lost, sent = sum(each.lost for each in passing), sum(each.sent for each in passing)
            loss = (lost + 0.2) / (sent + 1)
            silent = [s for s in flows if not s.answered and loss**s.sent < _UNLIKELY_SILENCE]
            if any(seen in fresh for seen in silent):
                has_dead_branch = True
            elif any(seen.sent > _ENOUGH_PACKETS for seen in silent):
                is_stale = True
                if probe.protocol == "icmp" and ":" not in probe.target:
                    return True  # All its flows take one path.
    return is_stale and not has_dead_branch


def _has_losses_and_answers(outcomes: Sequence[Outcome]) -> bool:
    answered = sum(each.answered for each in outcomes) if len(outcomes) > 1 else 0
    return answered > 0 and any(each.failed for each in outcomes)


def _packets_by_stage(timelines: Sequence[Sequence[Outcome]], times: Sequence[float]) -> Floats:
    """Lost and answered packets, by probe and by stage."""
    stage_at = {at: stage for stage, at in enumerate(times)}
    packets = np.zeros((len(timelines), len(times), 2))
    for row, outcomes in enumerate(timelines):
        for each in outcomes:
            packets[row, stage_at[each.at]] = each.sent - each.answered, each.answered
    return packets


def _gain(before: Floats, after: Floats, probes: Ints) -> float:
    """How much better, in nats, these packets fit if some paths changed between them."""
    # A probe that is new was aimed at a suspect, so its losses are no sign of a change.
    old = before.any(axis=1)
    first, then = (packets[old] @ np.log([_LOSSES, 1 - _LOSSES]) for packets in (before, after))
    steady = first + then
    changed = _states(first)[:, _FROM] + _states(then)[:, _TO]
    if not (changed.max(axis=1) > steady.max(axis=1))[after[old].any(axis=1)].any():
        return 0.0  # No probe by itself looks changed, which spares the fits.
    # Both fits go on from one start. Otherwise, over thousands of probes, the faster one would win.
    probes = probes[old]
    _, shares = _best_fit(steady, probes, np.ones(steady.shape[1]))
    with_changes = np.append(shares, np.full(changed.shape[1], 1 / probes.sum()))
    rival, _ = _best_fit(np.hstack([steady, changed]), probes, with_changes)
    return rival - _best_fit(steady, probes, shares)[0]


def _states(by_loss: Floats) -> Floats:
    """Each probe's log chance on a healthy, a lossy and a dead path, given that at each loss."""
    lossy = np.logaddexp.reduce(by_loss, axis=1) - np.log(len(_LOSSES))
    return np.column_stack([by_loss[:, 0], lossy, by_loss[:, -1]])


def _best_fit(log_chances: Floats, probes: Ints, shares: Floats) -> tuple[float, Floats]:
    """The log likelihood of probes (rows) in states (columns), and the states' shares, by EM."""
    best = log_chances.max(axis=1)
    chances = np.exp(log_chances - best[:, None])
    for _ in range(_REFITS):
        shares = shares * ((probes / (chances @ shares)) @ chances) / probes.sum()
    return float(probes @ (np.log(chances @ shares) + best)), shares
