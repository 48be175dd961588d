"""Round trips as a signal: which probes are late, which are on time, and which tell neither."""

from collections.abc import Collection, Sequence
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from planner.measurements.observations import Journey, Observation
from planner.measurements.round_trips import RoundTrips
from planner.paths.usual_delay import UsualDelay

_MORE_THAN_TWICE = 2.3
"""A probe may cross a known delay out and back, so only so many times that is another fault."""
_CLEARLY_LESS = 3


class Timing(NamedTuple):
    """A probe's round trips, and what they are to be held against."""

    journey: Journey
    rtts: Sequence[float]
    seen: RoundTrips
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
        has_risen = self.usual is not None and self.usual.has_risen(self.seen, smallest)
        return has_risen or (self.seen.varies_by(smallest) and not self._may_take_several_ways)

    def is_on_time(self, least_added: float, least_jitter: float) -> bool:
        """Whether it cannot have met a delay of this much, or one that varies by this much."""
        most_added = self.seen.median - (self.usual.rtt if self.usual else 0)
        jitter = self.seen.jitter
        is_steadier = jitter is not None and jitter < least_jitter / _CLEARLY_LESS
        return bool(self.known_delay) or most_added < least_added / 2 or is_steadier

    @property
    def _may_take_several_ways(self) -> bool:
        """Whether its times fall in a few clusters, as on branches of different lengths."""
        if self.journey.has_one_path:
            return False
        spacing = median(later - earlier for earlier, later in pairwise(sorted(self.rtts)))
        return spacing * len(self.rtts) < (self.seen.jitter or 0) / _CLEARLY_LESS


def on_time(
    timings: Collection[Timing], late: Collection[Timing], smallest: float
) -> list[Observation]:
    """Those probes that cannot have crossed what delays the late ones, as answered observations."""
    least_added = max(smallest, min((each.added for each in late), default=0))
    least_jitter = min((each.seen.jitter or 0 for each in late), default=0)
    least_jitter *= least_jitter > smallest / 4
    return [
        observed(each, each.seen.packets)
        for each in timings
        if not each.is_late(smallest) and each.is_on_time(least_added, least_jitter)
    ]


def observed(timing: Timing, packets_on_time: int) -> Observation:
    seen = timing.seen
    times = {"rtt": seen.median, "rtt_min": seen.least, "rtt_max": max(timing.rtts)}
    return timing.journey.observed(seen.packets, packets_on_time, **times)
