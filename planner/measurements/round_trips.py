"""A probe's round-trip times in brief."""

from collections.abc import Sequence
from statistics import median, quantiles
from typing import NamedTuple, Self

MIN_FOR_JITTER = 5


class RttSummary(NamedTuple):
    """In seconds. No one packet moves any of these but the least, so a stall does not either."""

    packets: int
    least: float
    median: float
    jitter: float | None
    """What the middle half of them span, if there are enough to tell."""

    @classmethod
    def of(cls, rtts: Sequence[float]) -> Self:
        if len(rtts) < MIN_FOR_JITTER:
            return cls(len(rtts), min(rtts), median(rtts), None)
        low, middle, high = quantiles(rtts, method="inclusive")
        return cls(len(rtts), min(rtts), middle, high - low)

    def varies_by(self, delay: float) -> bool:
        """Whether they swing as behind a queue that comes and goes by this much."""
        return self.jitter is not None and min(self.jitter, self.median - self.least) >= delay / 2
