"""The maps of a page: the whole network and, where that is large, each fault's neighbourhood."""

from collections.abc import Iterator, Sequence
from heapq import heappop, heappush
from itertools import islice

from msgspec import Struct

from agent.page.layout import layout
from planner.judgement.result import Fault
from planner.network.parts import nodes_of
from planner.network.topology import Topology

NEIGHBOURHOOD = 16
"""As many nodes as a phone shows with their names."""
MOST_SUSPECTS = 40
MOST_NEIGHBOURHOODS = 12


class View(Struct, frozen=True):
    """One map: some nodes by number, and where each is drawn."""

    around: str | None
    """The fault's likeliest candidate, or None for the whole network."""
    nodes: list[int]
    points: list[list[float]]


def views_of(topology: Topology, faults: Sequence[Fault]) -> list[View]:
    """The neighbourhood of each of the first faults in a large network, then the whole."""
    large = len(topology.nodes) > 2 * NEIGHBOURHOOD
    near = (
        _view(topology, fault.candidates[0].name, nodes)
        for fault in faults[: MOST_NEIGHBOURHOODS * large]
        if (nodes := _neighbourhood(topology, fault))
    )
    return [*near, _view(topology, None, list(topology.nodes))]


def _view(topology: Topology, around: str | None, nodes: list[str]) -> View:
    numbers = {name: number for number, name in enumerate(topology.nodes)}
    # What is nearest to the station comes first, so that every map reads from left to right.
    ranks = {name: rank for rank, name in enumerate(_outward(topology, [topology.station]))}
    nodes = sorted(nodes, key=lambda name: ranks.get(name, len(ranks)))
    place = {name: index for index, name in enumerate(nodes)}
    ends = (link.ends for link in topology.links.values())
    edges = tuple((place[a], place[b]) for a, b in ends if a in place and b in place)
    points = layout(len(nodes), edges).round(2).tolist()
    return View(around, [numbers[name] for name in nodes], points)


def _neighbourhood(topology: Topology, fault: Fault) -> list[str]:
    named = (name for each in fault.candidates for name in (each.name, *each.members))
    ends = (end for name in named for end in sorted(nodes_of([name], topology)))
    suspects = [name for name in dict.fromkeys(ends) if name in topology.nodes][:MOST_SUSPECTS]
    return list(islice(_outward(topology, suspects), max(NEIGHBOURHOOD, len(suspects) + 6)))


def _outward(topology: Topology, starts: list[str]) -> Iterator[str]:
    """Nodes, nearest first. A router's hosts count as ever further, lest they fill the map."""
    seen = set()
    frontier = [(0.0, name) for name in sorted(starts)]
    while frontier:
        distance, name = heappop(frontier)
        if name not in seen:
            seen.add(name)
            yield name
            others = {link.other_end(name) for link in topology.links_at[name]} - seen
            hosts = {other for other in others if len(topology.links_at[other]) == 1}
            for group, step in ((others - hosts, 0.05), (hosts, 0.4)):
                for rank, other in enumerate(sorted(group)):
                    heappush(frontier, (distance + 1 + rank * step, other))
