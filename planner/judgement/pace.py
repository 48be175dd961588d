"""Whether a loss is of our own making. Only a policer drops less at a gentler pace."""

import math
from collections.abc import Iterable

from planner.measurements.observations import Observation
from planner.measurements.probes import Probe

_SPARED = 6
"""Under a policer, the gentle pace loses at most the brisk pace's share divided by this."""


def pace_log_odds(observations: Iterable[Observation], dispersion: float) -> dict[Probe, float]:
    """For each probe that was sent at both paces, the log odds that it loses alike at both."""
    brisk, gentle = {}, {}
    for seen in observations:
        if seen.gentle:
            gentle[seen.probe] = seen
        elif seen.lost and seen.counts_packets:
            brisk[seen.probe] = seen
    return {
        probe: _log_odds(brisk[probe], seen, dispersion)
        for probe, seen in gentle.items()
        if probe in brisk
    }


def _log_odds(brisk: Observation, gentle: Observation, dispersion: float) -> float:
    loss = brisk.lost / (brisk.sent + 1)
    passing = math.log1p(-loss) - math.log1p(-loss / _SPARED)
    odds = gentle.lost * math.log(_SPARED) + gentle.answered * passing
    # Bursts make a lull likely, but a policer disperses the counts too, and spares every packet.
    return odds / dispersion if odds < 0 and gentle.lost > 1 else odds
