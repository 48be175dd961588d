"""The ways in which a probe's packets can meet a set of parts."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from planner.measurements.observations import Journey
from planner.network.parts import Leg, arc, parts_of, way_back
from planner.network.segments import shared_subnets
from planner.network.topology import Topology


@dataclass(frozen=True, eq=False)
class PartSets:
    """A family of named sets of parts, such as the links, each of which is two directions."""

    noun: str
    """What a result calls one of them."""
    of: Callable[[Topology], Iterable[tuple[str, Sequence[str]]]]
    """Lists the name and the parts of each set in a topology."""

    def members(self, topology: Topology) -> Mapping[str, Sequence[str]]:
        """The parts of each set."""
        return _members(self, topology)

    def holding(self, topology: Topology) -> Mapping[str, Sequence[str]]:
        """The names of the sets that hold each part."""
        return _holding(self, topology)


@dataclass(frozen=True, eq=False)
class Packets:
    """Which packets meet a part, and where."""

    at: Callable[[Journey], Leg | None] | None = None
    """The chance that a journey meets each part. Without it, all that cross a part meet it."""
    only: Callable[[Journey], bool] | None = None
    """Picks the journeys that can meet anything at all."""

    def include(self, journey: Journey) -> bool:
        return self.only is None or self.only(journey)


class Exposure(NamedTuple):
    """Some packets meeting a family of sets of parts."""

    parts: PartSets
    packets: Packets


Column = tuple[Exposure, str]
"""An exposure to one named set of parts."""

NODES = PartSets("node", lambda topology: ((name, (name,)) for name in topology.nodes))
LINKS = PartSets(
    "link",
    lambda topology: (
        (name, (arc(name, link.ends[0]), arc(name, link.ends[1])))
        for name, link in topology.links.items()
    ),
)
DIRECTIONS = PartSets(
    "link",
    lambda topology: ((way, (way,)) for both in LINKS.members(topology).values() for way in both),
)
SUBNETS = PartSets(
    "subnet",
    lambda topology: (
        (name, sorted(parts_of(topology, [link.name for link in links])))
        for name, links in shared_subnets(topology)
    ),
)
GROUPS = PartSets(
    "group",
    lambda topology: (
        (name, sorted(parts_of(topology, members))) for name, members in topology.groups.items()
    ),
)
WAYS_BACK = PartSets(
    "way-back", lambda topology: ((way, (way,)) for way in map(way_back, topology.nodes))
)

CROSSING = Packets()
ELEMENT_CROSSINGS = _NODE_CROSSINGS, _LINK_CROSSINGS = (
    Exposure(NODES, CROSSING),
    Exposure(LINKS, CROSSING),
)


def crossing_of(element: str, topology: Topology) -> Column:
    """The column of all the packets that cross a node or a link."""
    return _LINK_CROSSINGS if element in topology.links else _NODE_CROSSINGS, element


@lru_cache(maxsize=16)
def _members(sets: PartSets, topology: Topology) -> dict[str, Sequence[str]]:
    return dict(sets.of(topology))


@lru_cache(maxsize=16)
def _holding(sets: PartSets, topology: Topology) -> dict[str, tuple[str, ...]]:
    holding: dict[str, tuple[str, ...]] = {}
    for name, parts in sets.of(topology):
        for part in parts:
            holding[part] = (*holding.get(part, ()), name)
    return holding
