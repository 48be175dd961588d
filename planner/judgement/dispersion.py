"""How much a probe's loss varies from stage to stage: with bursts, with load or with our pace."""

from collections import defaultdict
from collections.abc import Container

from planner.measurements.counts import Counts
from planner.measurements.probes import Outcome, Probe
from planner.parameters import USUAL_DISPERSION

_LEAST_PACKETS = 10
_LEAST_OF_EACH = 4
"""Lost packets, and answered ones, for a probe's counts to show their variance."""
_ASSUMED_COUNTS = 4


def dispersion_of(counts: Counts, paced: Container[str]) -> float:
    """Pearson's chi-squared over its degrees of freedom, without the `paced` nodes' answers."""
    stages: defaultdict[Probe, list[Outcome]] = defaultdict(list)
    for journey, outcomes in counts.timelines():
        if journey.target not in paced and any(each.lost for each in outcomes):
            stages[journey.probe] += (each for each in outcomes if each.sent >= _LEAST_PACKETS)
    squares, freedom = USUAL_DISPERSION * _ASSUMED_COUNTS, _ASSUMED_COUNTS
    for outcomes in stages.values():
        sent, answered = (
            sum(each.sent for each in outcomes),
            sum(each.answered for each in outcomes),
        )
        if min(answered, sent - answered) >= _LEAST_OF_EACH:
            share = answered / sent
            spread = sum((each.answered - each.sent * share) ** 2 / each.sent for each in outcomes)
            squares, freedom = squares + spread / (share * (1 - share)), freedom + len(outcomes) - 1
    return max(1.0, squares / freedom)
