"""Further flows for the equal-cost branches that no link address pins."""

import math
from collections.abc import Collection, Iterator, Sequence
from itertools import islice

from planner.network.parts import arc
from planner.network.steps import Step
from planner.paths.estimate import Paths
from planner.paths.flows import Flow

FLOWS_PER_BRANCH = 5
"""With this many flows for each equal-cost branch, a given branch is taken with 99% chance."""
_ENDS = 2


def spread_flows(paths: Paths, *, ways_back: bool = False) -> list[Flow]:
    """Flows to each node with such branches, and to a host behind it, in case one ignores them.

    An address pins only the way in, so for `ways_back` every such node gets flows.
    """
    found: list[Flow] = []
    for node in () if paths.costs_are_wrong else paths.expected.hop_limit:
        branches = len(paths.expected.inbound[node])
        if (
            branches > 1
            and node in paths.flows.scope
            and not _are_all_pinned(paths, node, ways_back)
        ):
            ends = list(islice(_ends_behind(paths, node), _ENDS))
            for end in ends:
                numbers = range(1, 1 + math.ceil(FLOWS_PER_BRANCH * branches / len(ends)))
                found += paths.hashed_anew(end, numbers)
    return [flow for flow in dict.fromkeys(found) if not paths.flows.is_main(flow)]


def _are_all_pinned(paths: Paths, node: str, ways_back: bool) -> bool:
    """Whether some probe is known to cross each branch. A LAN has one gateway at a time."""
    if paths.segments.segment_of(node):
        return True
    if ways_back:
        return False
    flows = filter(paths.ways.is_answered, paths.flows.to(node))
    pinned = {
        p for each in map(paths.journey, flows) for p in each.pinned if each.chance_of(p) == 1
    }
    steps = paths.expected.inbound[node]
    return all(step.link and arc(step.link.name, node) in pinned for step in steps)


def _ends_behind(paths: Paths, node: str) -> Iterator[Flow]:
    """The main flows of the node and of what lies behind it, unless those ignore probes.

    Hosts come before routers, and nothing comes from further on than is needed.
    """
    topology, main, inbound = paths.topology, paths.flows.main, paths.expected.inbound
    found, level = 0, [node]
    while level and found < _ENDS:
        usable = [n for n in level if n in main and n not in paths.silent.forwarding]
        yield from (main[name] for name in sorted(usable, key=topology.may_route))
        found += len(usable)
        beside = dict.fromkeys(n for each in level for n in topology.neighbours_of(each))
        level = [n for n in beside if n not in level and _follows(inbound.get(n, ()), level)]


def _follows(ways_in: Sequence[Step], nodes: Collection[str]) -> bool:
    return any(step.link and not set(step.link.ends).isdisjoint(nodes) for step in ways_in)
