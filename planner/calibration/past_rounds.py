"""Past rounds, summed into blocks so that a day of them fits in little memory."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import groupby
from statistics import median
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from diagnosis.model import Bools, Ints
from planner.judgement.result import Fault, Result

BLOCK_ROUNDS = 10
MAX_OUTAGES = 100
_FAILING = 3
"""A probe that loses this many packets, and most of those it sent, has met more than a leak."""


class PastRound(NamedTuple):
    """A round's verdict, and the packets of each of its probes."""

    number: int
    result: Result
    probe_ids: Ints
    sent: Ints
    answered: Ints


@dataclass(frozen=True)
class Block:
    """The packets of some rounds in a row, by probe, without those that met an outage."""

    number: int
    rounds: int
    probe_ids: Ints
    sent: NDArray[np.float32]
    lost: NDArray[np.float32]
    faulty: frozenset[str]
    """Candidates of the faults that were at least as large as the smallest loss looked for."""
    silent: frozenset[str]


class History:
    """Past rounds in blocks, and their outages. It takes them newest first, and reads each once."""

    def __init__(self, rounds: Iterable[PastRound], smallest_loss: float) -> None:
        self.outages: dict[str, tuple[Fault, PastRound]] = {}
        """One round for each element that was down, however long it stayed so."""
        self.blocks: list[Block] = []
        judged = (each for each in rounds if each.result.status != "unknown")
        for number, group in groupby(judged, lambda each: each.number // BLOCK_ROUNDS):
            together = list(group)
            self.blocks.append(_block(number, together, smallest_loss))
            self._note_outages(together)

    @property
    def probe_ids(self) -> Ints:
        """The ids of all probes, sorted."""
        return reduce(np.union1d, (each.probe_ids for each in self.blocks), np.zeros(0, np.int64))

    def _note_outages(self, rounds: list[PastRound]) -> None:
        for past in rounds:
            for fault in past.result.faults:
                if fault.mode == "down" and len(self.outages) < MAX_OUTAGES:
                    self.outages.setdefault(min(fault.names), (fault, past))


def _block(number: int, rounds: list[PastRound], smallest_loss: float) -> Block:
    ids = np.concatenate([each.probe_ids for each in rounds])
    sent = np.concatenate([each.sent for each in rounds])
    lost = sent - np.concatenate([each.answered for each in rounds])
    distinct, place = np.unique(ids, return_inverse=True)
    working = _is_working(sent, lost)
    sums = np.array([np.bincount(place, each * working) for each in (sent, lost)], np.float32)
    sums *= _is_working(*sums)
    results = [each.result for each in rounds]
    faulty = frozenset(_faulty(results, smallest_loss))
    silent = frozenset(name for result in results for name in result.not_answering)
    return Block(number, len(rounds), distinct, sums[0], sums[1], faulty, silent)


def _is_working(sent: NDArray[np.number], lost: NDArray[np.number]) -> Bools:
    return (lost < _FAILING) | (2 * lost <= sent)


def _faulty(results: list[Result], smallest_loss: float) -> Iterator[str]:
    """The candidates whose median loss is a fault's. One unlucky round must not hide a leak."""
    losses: dict[str, list[float]] = defaultdict(list)
    for fault in (fault for result in results for fault in result.faults if fault.loss):
        for name in fault.names:
            losses[name].append(fault.proven_loss)
    return (name for name, each in losses.items() if median(each) >= smallest_loss)
