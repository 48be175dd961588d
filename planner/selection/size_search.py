"""The search for the largest packet that a path passes."""

import math
from collections import Counter

LARGE = 1500
"""Ethernet's MTU, which hosts count on."""
SMALL = 576
"""Every IPv4 link carries this much. A path that does not is a filter on padded probes."""
FIREWALL_LIMITS = range(1024, 1024 + 49)
"""Firewalls' rules against large pings draw the line at 1,024 bytes, with or without headers."""

_SIZES_AT_ONCE = 9
_BY_CHANCE = 1e-5
_MOST_PACKETS = 60


def packets_to_rule_out_loss(delivery: float) -> int:
    """So many are not all lost by chance, on a path that delivers this share."""
    return min(_MOST_PACKETS, math.ceil(math.log(_BY_CHANCE) / math.log(1 - delivery)))


class SizeSearch:
    """Narrows the gap between a size that has passed and one that has only failed."""

    def __init__(self, failing: int, delivery: float) -> None:
        self.largest = SMALL
        """That has passed."""
        self._failures = Counter({failing: 0})
        self._needed = packets_to_rule_out_loss(delivery)

    @property
    def is_refuted(self) -> bool:
        """Whether the size that failed at first has passed after all."""
        return self.largest >= max(self._failures)

    def next_sizes(self) -> dict[int, int]:
        """How many packets to send of which size. It is empty once the limit is certain."""
        if self.is_refuted or self._failures[self.largest + 1] >= self._needed:
            return {}
        failing = min(size for size in self._failures if size > self.largest)
        step = math.ceil((failing - self.largest) / _SIZES_AT_ONCE)
        sizes = range(failing, self.largest, -step)
        return dict.fromkeys(
            sizes, self._needed if len(sizes) == 1 else math.ceil(self._needed / 3)
        )

    def record(self, size: int, lost: int, *, has_passed: bool) -> None:
        if has_passed:
            self.largest = max(self.largest, size)
        else:
            self._failures[size] += lost
