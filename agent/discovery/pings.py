"""Which addresses answer, and on which flow, even through heavy loss or a policer."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from agent.backends import Backend
from planner.measurements.probes import Batch, IcmpError, Outcome, Probe

# Each first ping has a flow of its own, as a NAT may hold a stale session for one.
_FIRST_FLOWS = range(3)
_LATER_FLOWS = range(3, 7)
_PINGS_PER_RETRY = 128
_MOST_PINGS_PER_FLOW = 8


class Answer(NamedTuple):
    """A flow that reaches its target, and how it did."""

    flow: Probe
    outcome: Outcome


class Pinged(NamedTuple):
    """By address: the answer of each that gives one, and any ICMP error for the others."""

    answers: dict[str, Answer]
    errors: dict[str, IcmpError]


def ping(
    probes: Collection[Probe], backend: Backend, timeout: float, expected: Collection[str]
) -> Pinged:
    """Ask each address on a few flows.

    Silent addresses are asked again, slowly, for as long as that finds more. Where nothing points
    to loss, only the `expected` ones are.
    """
    pings = _Pings(backend, timeout)
    pings.send([Batch(replace(probe, flow=flow)) for probe in probes for flow in _FIRST_FLOWS])
    waiting, found = list(probes), -1
    while len(pings.answers) > found:
        found = len(pings.answers)
        waiting = [probe for probe in waiting if pings.is_silent(probe.target)]
        due = [probe for probe in waiting if probe.target in expected or pings.saw_loss]
        pings.send(_retries(due[:_PINGS_PER_RETRY]))
        waiting = waiting[_PINGS_PER_RETRY:] + waiting[:_PINGS_PER_RETRY]
    answers = {p.target: pings.answers[p.target] for p in probes if p.target in pings.answers}
    return Pinged(answers, {each: e for each, e in pings.errors.items() if each not in answers})


class _Pings:
    def __init__(self, backend: Backend, timeout: float) -> None:
        self.answers: dict[str, Answer] = {}
        self.errors: dict[str, IcmpError] = {}
        self._backend = backend
        self._timeout = timeout
        self._lost: set[str] = set()
        self._refused: set[str] = set()
        self.saw_loss = False

    def is_silent(self, address: str) -> bool:
        return address not in self.answers and address not in self._refused

    def send(self, batches: Sequence[Batch]) -> None:
        outcomes = self._backend.exchange(batches, self._timeout) if batches else ()
        for batch, outcome in zip(batches, outcomes, strict=True):
            address = batch.probe.target
            if outcome.answered:
                self.answers.setdefault(address, Answer(batch.probe, outcome))
            elif outcome.errors or outcome.not_sent:
                self._refused.add(address)
            if outcome.errors:
                self.errors[address] = outcome.errors[0]
            if outcome.lost:
                self._lost.add(address)
        self.saw_loss = not self._lost.isdisjoint(self.answers)


def _retries(probes: Collection[Probe]) -> list[Batch]:
    """Batches that share one responder, so that together they keep to the rate for one node."""
    each = _PINGS_PER_RETRY // max(len(probes), 1)
    flows: Iterable[int] = _LATER_FLOWS[:each]
    count = min(max(each // len(_LATER_FLOWS), 1), _MOST_PINGS_PER_FLOW)
    return [
        Batch(replace(probe, flow=flow), count, "retries") for flow in flows for probe in probes
    ]
