"""Which of a result's causes each probe met, and so whose lost packets they are."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array

from diagnosis.model import Bools, Floats, Ints
from planner.judgement.causes import Cause
from planner.judgement.result import Fault, HarmlessCause, Result
from planner.measurements.coverage import LIKELY
from planner.measurements.exposures import ELEMENT_CROSSINGS, Exposure
from planner.measurements.incidence import Incidence, look_alikes
from planner.measurements.observations import Journey
from planner.network.topology import Topology

RoundCounts = tuple[Ints, Ints, Ints]
"""A round's probes, by their place among the journeys, and their sent and answered packets."""


class Reach(NamedTuple):
    """A cause of a result, and the probes whose losses it explains."""

    cause: Fault | HarmlessCause
    probes: Bools


class Attribution:
    """Some probes, held against the result of any round that sent some of them."""

    def __init__(self, topology: Topology, journeys: Sequence[Journey]) -> None:
        self._topology = topology
        self._journeys = journeys
        self._incidence = Incidence(topology, journeys, ELEMENT_CROSSINGS)
        self._incidences = dict.fromkeys(ELEMENT_CROSSINGS, self._incidence)
        self._signals = np.array([each.signal for each in journeys], np.str_)
        self.counts_packets = np.array([each.counts_packets for each in journeys], np.bool_)

    @cached_property
    def likely(self) -> csc_array:
        """Probes by the topology's elements, true where a probe is likely to cross one."""
        return self._incidence.crossings(least_chance=LIKELY)

    def reaches(self, result: Result) -> list[Reach]:
        """What each cause explains. On a dead path, nothing milder than the outage has a share."""
        passable = ~self.blocked(result)
        found = []
        for fault in result.faults:
            causes = (c for each in fault.candidates for c in fault.causes(each, self._topology))
            met = self._meet_any(causes)
            found.append(Reach(fault, met if fault.status == "down" else met & passable))
        for harmless in result.harmless:
            found.append(Reach(harmless, self._meet_any(harmless.causes) & passable))
        return found

    def blocked(self, result: Result) -> Bools:
        """The probes whose path is dead. One that is answered went another way."""
        dead = (fault.candidates[0] for fault in result.faults if fault.mode == "down")
        names = [each.name for each in dead if not each.direction]
        return np.asarray(self._incidence.crossings(names, LIKELY).sum(axis=1) > 0)

    def look_alikes(self, result: Result, probes: Ints, answered: Ints) -> list[list[str]]:
        """Groups of elements that the same probes crossed, of those that anyone would answer."""
        in_vain = np.zeros(len(probes), np.bool_)
        for cause, explained in self.reaches(result):
            in_vain |= explained[probes] & (answered == 0) & isinstance(cause, HarmlessCause)
        return look_alikes(self._topology, self._possible[probes[~in_vain], :])

    def uncrossed(self, probes: Ints) -> set[str]:
        """The elements that none of these probes can have crossed."""
        return set(compress(self._topology.elements, self._possible[probes, :].sum(axis=0) == 0))

    def packets_by_element(self, result: Result, rounds: Iterable[RoundCounts]) -> Floats:
        """Each element's sent and lost packets, over some rounds that had the same causes.

        A probe that one fault explains counts for that fault's candidates alone. One that has
        another cause, or two, counts for nothing.
        """
        by_probe = self._packets_on_their_path(result, rounds)
        reaches = self.reaches(result)
        causes_met = np.sum([np.zeros(len(by_probe)), *(each.probes for each in reaches)], axis=0)
        total: Floats = self.likely.T @ (by_probe * (causes_met == 0)[:, None])
        for cause, probes in reaches:
            if isinstance(cause, Fault):
                own = [self._numbers[name] for name in cause.names if name in self._numbers]
                alone = probes & (causes_met == 1)
                total[own] += self.likely[:, own].T @ (by_probe * alone[:, None])
        return total

    def _meet_any(self, causes: Iterable[Cause]) -> Bools:
        met = np.zeros(len(self._journeys), np.bool_)
        for cause in causes:
            exposed = self._incidence_of(cause.kind.exposure).meets_any([cause.column])
            met |= exposed & (self._signals == cause.kind.signal)
        return met

    def _incidence_of(self, exposure: Exposure) -> Incidence:
        """Built when a result needs it, since most need few of the table's exposures."""
        if exposure not in self._incidences:
            self._incidences[exposure] = Incidence(self._topology, self._journeys, [exposure])
        return self._incidences[exposure]

    def _packets_on_their_path(self, result: Result, rounds: Iterable[RoundCounts]) -> Floats:
        blocked, by_probe = self.blocked(result), np.zeros((len(self.counts_packets), 2))
        for probes, sent, answered in rounds:
            usable = self.counts_packets[probes] & ~(blocked[probes] & (answered > 0))
            for column, packets in enumerate((sent, sent - answered)):
                by_probe[:, column] += np.bincount(probes, packets * usable, len(by_probe))
        return by_probe

    @cached_property
    def _possible(self) -> csc_array:
        return self._incidence.crossings()

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self._topology.elements)}
