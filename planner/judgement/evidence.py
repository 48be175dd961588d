"""A set of observations as arrays, with the loss that a healthy network would give each."""

from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from itertools import chain, islice, product

import numpy as np

from diagnosis.model import Bools, Floats
from planner.judgement.causes import (
    ADDRESSED_BRISKLY,
    DROPS_ALL,
    CauseKind,
    Effect,
    kinds_of,
)
from planner.judgement.likelihood import at_most, hazard_of, loss_of
from planner.measurements.exposures import (
    CROSSING,
    DIRECTIONS,
    ELEMENT_CROSSINGS,
    Exposure,
    crossing_of,
)
from planner.measurements.incidence import Incidence, Indexes, Pairs
from planner.measurements.observations import Observation, Signal
from planner.network.parts import arc, element_of
from planner.network.topology import Topology
from planner.parameters import Parameters

_DIRECTION_CROSSINGS = Exposure(DIRECTIONS, CROSSING)
FIRM = 1 - 1e-6
"""The chance of exposure where no doubt about the path dilutes it."""
_LEAST_LOSS = 1e-12
_SIGNS_OF_LIFE = 3
"""More answers than a round's first pings draw, as the node may have died just after those."""


class Evidence:
    """Observations by causes. `background` is always a factor on the calibrated background loss."""

    def __init__(
        self,
        topology: Topology,
        observations: Sequence[Observation],
        parameters: Parameters,
        signal: Signal = "delivery",
    ) -> None:
        self.kinds = kinds_of(signal)
        self.topology = topology
        self.observations = observations
        self.parameters = parameters
        exposures = dict.fromkeys(kind.exposure for kind in self.kinds)
        self.incidence = incidence = Incidence(topology, observations, exposures)
        self.sent = np.array([seen.sent for seen in observations], np.float64)
        self.lost = self.sent - [seen.answered for seen in observations]
        self.counts_packets = np.array([seen.counts_packets for seen in observations], np.bool_)
        element_loss = np.zeros(len(incidence.columns))
        for columns in map(incidence.spans.__getitem__, ELEMENT_CROSSINGS):
            element_loss[columns] = [
                parameters.element_loss.get(name, parameters.background_loss)
                for _, name in incidence.columns[columns]
            ]
        hazard = hazard_of(element_loss)
        # A factor on a link's own leak would take a fault there for a noisy round.
        common = np.minimum(hazard, hazard_of(parameters.background_loss))
        self._usual_hazard = incidence.per_probe(common)
        self._own_hazard = incidence.per_probe(hazard - common)

    @cached_property
    def is_doubted(self) -> Bools:
        """Whether each probe is of a kind that its target or a router may ignore."""
        return np.array([bool(seen.doubted) for seen in self.observations], np.bool_)

    @cached_property
    def is_brisk(self) -> Bools:
        """Whether each probe was sent fast enough for a rate limit on its answers."""
        return np.array(list(map(ADDRESSED_BRISKLY.include, self.observations)), np.bool_)

    def possible(self, columns: Bools) -> Iterator[tuple[Effect, list[CauseKind], Indexes]]:
        """For each effect, its kinds of cause in those of these columns that could have them."""
        for effect in dict.fromkeys(kind.effect for kind in self.kinds):
            yield effect, *self.possible_with(effect, columns)

    def possible_with(self, effect: Effect, columns: Bools) -> tuple[list[CauseKind], Indexes]:
        """A loss needs some answers to show, and an outage some silent flow and no sign of life."""
        kinds = [kind for kind in self.kinds if kind.effect is effect]
        if effect.is_partial or effect.by_pace:
            columns = columns & (self.answers > 0)
        else:
            columns = columns & self._may_be_dead
        spans = [self.incidence.spans[kind.exposure] for kind in kinds]
        found = [span.start + np.flatnonzero(columns[span]) for span in spans]
        kind_of = [kind for kind, own in zip(kinds, found, strict=True) for _ in own]
        return kind_of, np.concatenate(found)

    @cached_property
    def answers(self) -> Floats:
        """The answered packets that met each column."""
        return self.incidence.per_column(self.sent - self.lost)

    def exposed(self, kinds: Sequence[CauseKind], columns: Indexes) -> Pairs:
        """The probes that meet each column, less the chance of escaping its fault."""
        pairs = self.incidence.pairs(columns)
        can_escape = np.array([bool(kind.mode) for kind in kinds], np.bool_)[pairs.column]
        # If silence left a doubt too, thousands of silent flows would call for a second cause.
        can_escape &= self.lost[pairs.probe] < self.sent[pairs.probe]
        numbers = columns[pairs.column] * len(self.sent) + pairs.probe
        can_escape &= self._unavoidable[np.searchsorted(self._unavoidable, numbers)] != numbers
        firmness = np.where(can_escape, 1 - self.parameters.escape, FIRM)
        return pairs._replace(chance=pairs.chance * firmness)

    @cached_property
    def _unavoidable(self) -> Indexes:
        """The pairs that no unknown path leads round, each as one number.

        Those are a probe's pinned parts, the station's next hop, and a host's link and neighbour.
        """
        topology, incidence = self.topology, self.incidence

        @cache
        def places(part: str) -> list[int]:
            columns = crossing_of(element_of(part), topology), (_DIRECTION_CROSSINGS, part)
            return [place for place in map(incidence.place_of, columns) if place is not None]

        numbers = []
        for row in np.flatnonzero(self.sent - self.lost >= _SIGNS_OF_LIFE).tolist():
            seen = self.observations[row]
            parts = [*seen.pinned, *islice(chain.from_iterable(seen.legs), 3)]
            if len(links := topology.links_at.get(seen.target, [])) == 1:
                parts += arc(links[0].name, seen.target), links[0].other_end(seen.target)
            numbers += [place * len(self.sent) + row for part in parts for place in places(part)]
        return np.unique(np.array([*numbers, np.iinfo(np.intp).max], np.intp))

    @cached_property
    def _may_be_dead(self) -> Bools:
        """Whether each column has a silent flow, and is no fault of a node that surely lives.

        A flow may miss a fault by an unknown path, but it cannot miss the node that answers it,
        nor that node's only neighbour, unless a trace has shown another way in.
        """
        alive = set()
        for seen in self.observations:
            if seen.counts_packets and not seen.lost and seen.answered >= _SIGNS_OF_LIFE:
                alive.add(seen.target)
                if len(links := self.topology.links_at.get(seen.target, [])) == 1:
                    only = links[0].other_end(seen.target)
                    if seen.chance_of(only) == 1:
                        alive.add(only)
        faults = (kind for kind in self.kinds if kind.mode and kind.effect is DROPS_ALL)
        outages = {kind.exposure for kind in faults if not kind.reason}
        places = map(self.incidence.place_of, product(outages, alive))
        possible = self.incidence.per_column(1.0 * (self.lost == self.sent)) > 0
        possible[[place for place in places if place is not None]] = False
        return possible

    def path_loss(self, background: float) -> Floats:
        """The share of each probe's packets that a healthy network drops."""
        return np.maximum(loss_of(background * self._usual_hazard + self._own_hazard), _LEAST_LOSS)

    def tail_chance(self, background: float) -> Floats:
        """The chance of each probe losing as many packets as it did, or more, with no fault."""
        fewer = at_most(self.lost - 1, self.sent, self.path_loss(background))
        return np.where(self.counts_packets, 1 - fewer, self.lost == 0)
