"""Round trips as a signal: which probes are late, which are on time, and which tell neither."""

from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import NamedTuple

from planner.measurements.observations import Journey, Observation
from planner.measurements.round_trips import RttSummary
from planner.paths.usual_delay import UsualDelay

_MORE_THAN_TWICE = 2.3
"""A probe may cross a known delay out and back, so only so many times that is another fault."""
_MANY = 7
_GAPS_IN_THE_RANGE = 60
_QUEUE_GAPS = 4
"""Two branches out and two back part their times by three gaps."""
_CLUSTER_SECONDS = 0.0015
"""How far the times of one healthy branch may lie apart."""


class _Delay(NamedTuple):
    added: float
    at_best: float
    jitter: float


class Timing(NamedTuple):
    """A probe's round trips, and what they are to be held against."""

    journey: Journey
    rtts: Sequence[float]
    seen: RttSummary
    usual: UsualDelay | None
    known_delay: float = 0.0
    """That of the slow faults which it crosses, and which have been found already."""

    @property
    def added(self) -> float:
        """The delay that it surely has: above the usual, or else above its own quickest."""
        return self.seen.median - min(self.seen.least, self.usual.rtt if self.usual else 1e9)

    def is_late(self, smallest: float) -> bool:
        if self.known_delay:
            return self.added > _MORE_THAN_TWICE * self.known_delay + smallest
        seen, usual = self.seen, self.usual
        has_risen = usual is not None and usual.has_risen(seen, smallest)
        if not (has_risen or seen.varies_by(smallest)):
            return False
        at_its_best = seen._replace(median=seen.least)
        return (usual is not None and usual.has_risen(at_its_best, smallest)) or self._is_a_queue

    @property
    def added_at_best(self) -> float:
        """The delay of its quickest packet. With no history, that is a guess."""
        return self.seen.least - self.usual.rtt if self.usual else self.added / 3

    def is_on_time(self, mildest: _Delay) -> bool:
        """Whether it cannot have met such a delay."""
        most_added = self.seen.median - (self.usual.rtt if self.usual else 0)
        if self.known_delay:
            return True
        if self.seen.jitter is None:  # Its few packets may have found the queue at its shortest.
            return most_added < mildest.at_best / 2
        if not mildest.jitter:
            return most_added < mildest.added / 2
        # Among many packets, one straggler is forgiven.
        swing = sorted(self.rtts)[-1 - (len(self.rtts) > _MANY)] - self.seen.least
        return swing < mildest.jitter / 2 or max(most_added, swing) < mildest.added / 2

    @property
    def _is_a_queue(self) -> bool:
        """Whether its times are spread out. On branches of a few lengths, they fall in clusters."""
        rtts, has_branches = sorted(self.rtts), not self.journey.has_one_path
        least_gap = max((rtts[-1] - rtts[0]) / _GAPS_IN_THE_RANGE, _CLUSTER_SECONDS * has_branches)
        gaps = sum(later - earlier > least_gap for earlier, later in pairwise(rtts))
        return gaps >= min(len(rtts) // 2, _QUEUE_GAPS + has_branches)


def on_time(
    timings: Collection[Timing], late: Collection[Timing], smallest: float
) -> list[Observation]:
    """Those probes that cannot have crossed what delays the late ones, as answered observations."""
    added = max(smallest, min((each.added for each in late), default=0))
    at_best = min((each.added_at_best for each in late), default=smallest)
    jitter = min((each.seen.jitter or 0 for each in late), default=0)
    mildest = _Delay(added, at_best, jitter * (jitter > smallest / 4))
    prompt = (each for each in timings if not each.is_late(smallest) and each.is_on_time(mildest))
    return [observed(each, each.seen.packets) for each in prompt]


def observed(timing: Timing, packets_on_time: int) -> Observation:
    seen = timing.seen
    times = {"rtt": seen.median, "rtt_min": seen.least, "rtt_max": max(timing.rtts)}
    return timing.journey.observed(seen.packets, packets_on_time, **times)
