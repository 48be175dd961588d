"""How fast to send past a policer, judging by how many answers have got through it."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from planner.measurements.observations import Journey
from planner.measurements.probes import ICMP_ERROR_BURST, Batch, Outcome

SLOWEST, FASTEST = 0.9, 50.0
"""The bounds of a gentle pace, in packets a second. Linux sends one ICMP error a second."""
HOP_PACE, HOP_PACKETS = 10.0, 30
"""For packets that expire. So many show whether a router is one that sends only a few errors."""
_POLICER_BURST = 5
_FEW_ERRORS = 2
"""A second."""


def may_have_run_out(outcome: Outcome, seconds: float) -> bool:
    """Whether a hop's losses may be those of a router that sends only a few ICMP errors."""
    return bool(outcome.lost) and outcome.expired <= ICMP_ERROR_BURST + _FEW_ERRORS * seconds


class _Asked(NamedTuple):
    """A responder, and whether its probes carry a source route, which has policers of its own."""

    node: str
    is_steered: bool

    @classmethod
    def by(cls, journey: Journey) -> "_Asked":
        return cls(journey.target, bool(journey.probe.via))


class _Stage(NamedTuple):
    seconds: float
    asked: Counter[_Asked]
    answers: Counter[_Asked]


class AnswerRates:
    """The packets and answers of each responder, in each stage that was sent at the usual pace."""

    def __init__(self) -> None:
        self._stages: list[_Stage] = []

    def add(self, batches: Sequence[Batch], outcomes: Sequence[Outcome], seconds: float) -> None:
        stage = _Stage(seconds, Counter(), Counter())
        for batch, outcome in zip(batches, outcomes, strict=True):
            if not batch.gap:
                node = _Asked(batch.responder, bool(batch.probe.via))
                stage.asked[node] += outcome.sent
                stage.answers[node] += outcome.answered + outcome.expired
        self._stages.append(stage)

    def gentle_pace(self, journey: Journey) -> float:
        """Well below the rate of its target's answers so far, and lower if most were lost."""
        node = _Asked.by(journey)
        stages = [stage for stage in self._stages if stage.asked[node]]
        answers = sum(stage.answers[node] for stage in stages)
        if not answers:
            return SLOWEST
        # The first few answers say nothing of a rate: a policer saves up for them between stages.
        rate = (answers - 2 * _POLICER_BURST) / sum(stage.seconds for stage in stages)
        share = answers / sum(stage.asked[node] for stage in stages)
        limited = [stage for stage in stages if stage.answers[node] < stage.asked[node] - 1]
        sustained = (_sustained_rate(stage, [node]) / 2 for stage in limited[-1:])
        return min(FASTEST, max(SLOWEST, rate * share / 2, *sustained))

    def shared_pace(self, journeys: Collection[Journey]) -> float:
        """Half the rate of answers from all that lost any, when these targets were asked most."""
        nodes = {_Asked.by(journey): journey for journey in journeys}
        busiest = max(self._stages, key=lambda stage: sum(stage.asked[node] for node in nodes))
        losing = [node for node, asked in busiest.asked.items() if busiest.answers[node] < asked]
        return max(_sustained_rate(busiest, losing) / 2, *map(self.gentle_pace, nodes.values()))


def _sustained_rate(stage: _Stage, nodes: Collection[_Asked]) -> float:
    """These nodes' answers a second, less those that a policer lets through at once."""
    return (sum(stage.answers[node] for node in nodes) - _POLICER_BURST) / stage.seconds
