"""The one matrix of probes by sets of parts: how often each probe's packets meet each set."""

from collections.abc import Collection, Iterable, Sequence
from itertools import chain, compress, count, pairwise, repeat
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array, csr_array, eye_array

from diagnosis.model import Bools, Floats
from planner.measurements.exposures import Column, Exposure, Packets, crossing_of
from planner.measurements.observations import Journey
from planner.network.parts import Leg
from planner.network.topology import Topology
from planner.parameters import RULED_OUT_BRANCH

Indexes = NDArray[np.intp]


class Pairs(NamedTuple):
    """Each probe and column that meet, ordered by column."""

    probe: Indexes
    column: Indexes
    chance: Floats
    """That the probe's flow is exposed at all. A flow keeps its path, packet after packet."""
    times: Floats
    """How often each packet is exposed, if it is. 1.25 is once, or twice for a quarter of flows."""

    @property
    def is_on_a_branch(self) -> Bools:
        """Whether the exposure depends on a choice among equal-cost paths, out or back."""
        is_open = abs(self.chance - 0.5) < 0.5 - RULED_OUT_BRANCH
        return is_open | (abs(self.times % 1 - 0.5) < 0.5 - RULED_OUT_BRANCH)

    def where(self, chosen: Bools | Indexes) -> "Pairs":
        return Pairs(*(each[chosen] for each in self))  # type: ignore[arg-type]


class Incidence:
    """Probes by the columns that any of them meets. Parts that the topology lacks are left out.

    It is kept as two factors, probes by legs and legs by columns, since probes share most legs.
    """

    def __init__(
        self, topology: Topology, journeys: Sequence[Journey], exposures: Collection[Exposure]
    ) -> None:
        self._topology = topology
        self.columns: list[Column] = []
        self._columns_of: dict[Exposure, dict[str, int]] = {}
        self.spans: dict[Exposure, slice] = {}
        """The columns of each exposure."""
        probes, legs, chances, sets = _Entries(), 0, _Entries(), _Entries()
        for packets in dict.fromkeys(each.packets for each in exposures):
            rows, leg_numbers, distinct = _legs_met(journeys, packets)
            probes.add(rows, legs + leg_numbers)
            met = list(chain.from_iterable(distinct))
            parts = dict(zip(dict.fromkeys(met), count(sets.height)))
            chances.add(
                legs + _repeated(map(len, distinct)),
                _array(map(parts.__getitem__, met)),
                np.fromiter(chain.from_iterable(map(dict.values, distinct)), np.float64),
            )
            for exposure in (each for each in exposures if each.packets is packets):
                sets.add(*self._number_sets(exposure, parts))
            legs, sets.height = legs + len(distinct), sets.height + len(parts)
        self._probe_legs = probes.matrix(len(journeys), legs)
        by_part = chances.matrix(legs, sets.height)
        self._legs = by_part @ sets.matrix(sets.height, len(self.columns))
        np.minimum(self._legs.data, 1, out=self._legs.data)  # A leg meets a set once at most.
        self._column_legs, self._leg_probes = self._legs.T, self._probe_legs.T

    def place_of(self, column: Column) -> int | None:
        """The column's number, or None if no probe meets it."""
        exposure, name = column
        return self._columns_of[exposure].get(name)

    def per_probe(self, by_column: Floats) -> Floats:
        """For each probe, a value summed over its expected exposures."""
        return np.asarray(self._probe_legs @ (self._legs @ by_column))

    def per_column(self, by_probe: NDArray[np.floating]) -> Floats:
        """For each column, a value summed over its expected exposures."""
        return np.asarray(self._column_legs @ (self._leg_probes @ by_probe))

    def meets_any(self, columns: Iterable[Column]) -> Bools:
        """Whether each probe may meet one of these."""
        marked = np.zeros(len(self.columns))
        marked[[place for place in map(self.place_of, columns) if place is not None]] = 1
        return self.per_probe(marked) > 0

    def crossings(
        self, elements: Sequence[str] | None = None, least_chance: float = 0
    ) -> csc_array:
        """Probes by elements (by default all): whether a leg crosses each with this chance."""
        names = self._topology.elements if elements is None else elements
        chosen = self._legs @ self.selection([crossing_of(name, self._topology) for name in names])
        met = csr_array((chosen.data >= least_chance, chosen.indices, chosen.indptr), chosen.shape)
        met.eliminate_zeros()
        return csc_array(self._probe_legs.astype(np.bool_) @ met)

    def selection(self, columns: Sequence[Column]) -> csr_array:
        """The matrix that picks these columns in order. One that no probe meets stays empty."""
        spare = len(self.columns)
        places = _array(spare if each is None else each for each in map(self.place_of, columns))
        return csr_array(eye_array(spare, spare + 1, format="csc")[:, places])

    def pairs(self, columns: Indexes) -> Pairs:
        """The exposures to some columns, which are numbered by their place in `columns`."""
        sums = (self._probe_legs @ _with_log_miss(self._legs[:, columns])).tocsc()
        sums.sort_indices()
        chance = -np.expm1(sums.data.imag)
        return Pairs(
            probe=sums.indices.astype(np.intp),
            column=np.repeat(np.arange(len(columns)), np.diff(sums.indptr)),
            chance=chance,
            times=np.maximum(sums.data.real / chance, 1).round(3),
        )

    def _number_sets(self, exposure: Exposure, parts: dict[str, int]) -> tuple[Indexes, Indexes]:
        """Give each set that holds one of the parts a column, and pair the parts with those."""
        holding, first = exposure.parts.holding(self._topology), len(self.columns)
        by_part = list(map(holding.get, parts, repeat(())))
        names = list(chain.from_iterable(by_part))
        columns = self._columns_of[exposure] = dict(zip(dict.fromkeys(names), count(first)))
        self.columns += zip(repeat(exposure), columns)
        self.spans[exposure] = slice(first, len(self.columns))
        rows = _array(parts.values())[_repeated(map(len, by_part))]
        return rows, _array(map(columns.__getitem__, names))


def look_alikes(topology: Topology, crossings: csc_array) -> list[list[str]]:
    """Groups of crossed elements that exactly the same probes cross, given probes by elements."""
    crossings = crossings.sorted_indices()
    groups: dict[bytes, list[str]] = {}
    for name, (start, end) in zip(topology.elements, pairwise(crossings.indptr), strict=True):
        groups.setdefault(crossings.indices[start:end].tobytes(), []).append(name)
    return [group for probes, group in groups.items() if probes and len(group) > 1]


class _Entries:
    """A sparse matrix that is put together block by block."""

    def __init__(self) -> None:
        self.height = 0
        self._blocks = [(_array(()), _array(()), np.zeros(0))]

    def add(self, rows: Indexes, columns: Indexes, values: Floats | None = None) -> None:
        self._blocks.append((rows, columns, np.ones(len(rows)) if values is None else values))

    def matrix(self, height: int, width: int) -> csr_array:
        rows, columns, values = map(np.concatenate, zip(*self._blocks, strict=True))
        return csr_array((values, (rows, columns)), shape=(height, width))


def _legs_met(journeys: Sequence[Journey], packets: Packets) -> tuple[Indexes, Indexes, list[Leg]]:
    """Pairs of a journey and a leg on which its packets meet parts, and those legs."""
    rows = np.arange(len(journeys))
    if packets.only:
        chosen = list(map(packets.only, journeys))
        rows, journeys = rows[chosen], list(compress(journeys, chosen))
    if packets.at:
        own = list(map(packets.at, journeys))
        rows = rows[list(map(bool, own))]
        return rows, np.arange(len(rows)), list(filter(None, own))
    legs = [leg for journey in journeys for leg in journey.legs]
    shared = dict(zip(map(id, legs), legs, strict=True))
    numbers = dict(zip(shared, count()))
    rows = rows[_repeated(len(journey.legs) for journey in journeys)]
    return rows, _array(map(numbers.__getitem__, map(id, legs))), list(shared.values())


def _with_log_miss(chances: csr_array) -> csr_array:
    """The chances, with log(1 - chance) as an imaginary part, so that one product sums both."""
    data = chances.data + 1j * np.log1p(-np.minimum(chances.data, 1 - 1e-12))
    return csr_array((data, chances.indices, chances.indptr), shape=chances.shape)


def _array(numbers: Iterable[int]) -> Indexes:
    return np.fromiter(numbers, np.int32)


def _repeated(lengths: Iterable[int]) -> Indexes:
    """0, 1, 2 and so on, each as often as its length says."""
    each = _array(lengths)
    return np.repeat(np.arange(len(each), dtype=np.int32), each)
