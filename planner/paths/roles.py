"""Which of the nodes without a role are switches, and which are routers."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain, pairwise

from msgspec.structs import replace

from planner.network.segments import segments_of
from planner.network.topology import Topology
from planner.paths.measured_hops import MeasuredHops


def with_measured_roles(measured: MeasuredHops, remembered: frozenset[str]) -> Topology:
    """The topology in which each node that was seen to spend no hop limit is a switch."""
    topology = measured.flows.topology
    if not (unknown := _possible_switches(topology)):
        return topology
    gateways = (address for each in set(measured.facts.gateways.values()) for address in each)
    routers = {*measured.heard, *filter(None, map(topology.owner_of.get, gateways))}
    unknown -= routers
    switches = {*_as_far_as_those_behind(measured, unknown), *_skipped_by_traces(measured, unknown)}
    switches |= unknown.intersection(remembered) | _without_room(measured, unknown)
    switches |= _beside_the_station(measured, unknown, switches)
    if switches:
        switches |= _like_the_others(topology, unknown)
    return _with_roles(topology, frozenset(switches), frozenset())


def with_routers(topology: Topology, routers: Iterable[str]) -> Topology:
    """The topology in which these nodes are routers, even if they have a single link."""
    on_a_stick = frozenset(node for node in routers if not topology.may_route(node))
    return _with_roles(topology, frozenset(), on_a_stick)


@lru_cache(maxsize=4)
def _possible_switches(topology: Topology) -> frozenset[str]:
    """The nodes without a role that lie between others, and have no address on any link."""
    return frozenset(
        name
        for name, links in topology.links_at.items()
        if len(links) > 1 and topology.nodes[name].role is None and name != topology.station
        if not any(link.address_at(name) for link in links)
    )


def _as_far_as_those_behind(measured: MeasuredHops, unknown: frozenset[str]) -> Iterator[str]:
    """Whatever has no way out but through a router is further away than that."""
    distance, further = measured.distance, defaultdict(list)
    for node, parent in only_ways_out(measured.flows.topology).items():
        if parent in unknown and node in distance and parent in distance:
            further[parent].append(distance[node] > distance[parent])
    return (parent for parent, each in further.items() if not any(each))


def _beside_the_station(
    measured: MeasuredHops, unknown: frozenset[str], known: set[str]
) -> set[str]:
    """Those on the station's one cable or its switches, and yet further than one hop from it."""
    topology = measured.flows.topology
    found, nodes = set(), topology.neighbours_of(topology.station)
    for node in nodes if len(nodes) == 1 else ():
        if node in unknown and measured.lengths.get(node, 0) > 1 < measured.distance.get(node, 0):
            found.add(node)
        if node in found or node in known or topology.is_switch(node):
            nodes += set(topology.neighbours_of(node)).difference(nodes)
    return found


def _without_room(measured: MeasuredHops, unknown: frozenset[str]) -> set[str]:
    """The nodes without an address, if answers come from too near for them all to be routers."""
    routes = measured.flows.routes
    unnamed = set(filter(routes.topology.is_untraceable, unknown))
    too_near = (n for n, hops in measured.distance.items() if hops < routes.hop_limit.get(n, 0))
    return (
        unnamed
        if unnamed and any(unnamed & routes.out(node).keys() for node in too_near)
        else set()
    )


@lru_cache(maxsize=4)
def only_ways_out(topology: Topology) -> dict[str, str]:
    """For each node of a tree that hangs off the network, its neighbour toward the station."""
    neighbours = {node: set(topology.neighbours_of(node)) for node in topology.nodes}
    leaves = [node for node in neighbours if len(neighbours[node]) == 1]
    parents = {}
    for leaf in leaves:
        if leaf != topology.station and neighbours[leaf]:
            parent = parents[leaf] = neighbours[leaf].pop()
            neighbours[parent].discard(leaf)
            leaves += [parent] if len(neighbours[parent]) == 1 else []
    return parents


@lru_cache(maxsize=4)
def tree_roots(topology: Topology) -> dict[str, str]:
    """For each of those nodes, the one that its tree hangs off."""
    roots: dict[str, str] = {}
    for node, parent in reversed(only_ways_out(topology).items()):
        roots[node] = roots.get(parent, parent)
    return roots


def _skipped_by_traces(measured: MeasuredHops, unknown: frozenset[str]) -> set[str]:
    """The nodes between two hops in a row, if all of them can be switches.

    Of several ways between the two, none counts if one is known to be switched anyway.
    """
    segments = segments_of(_with_roles(measured.flows.topology, unknown, frozenset()))
    gaps = [
        [unknown.intersection(step.nodes_from(node)) - {before} for step in steps]
        for before, node in set(_hops_in_a_row(measured))
        if (steps := segments.steps_between(node, before))
    ]
    certain = {node for first, *others in gaps for node in first.intersection(*others)}
    unexplained = (ways for ways in gaps if not any(way <= certain for way in ways))
    return certain.union(*chain.from_iterable(unexplained))


def _hops_in_a_row(measured: MeasuredHops) -> Iterator[tuple[str, str]]:
    station = measured.flows.topology.station
    for flow in map(measured.flows.of, measured.facts.traces):
        stops = [(0, station), *measured.waypoints(flow), (measured.trace(flow).length, flow.node)]
        yield from ((a, b) for (ttl, a), (later, b) in pairwise(stops) if ttl == (later or 0) - 1)
    yield from ((station, flow.node) for flow in measured.flows if measured.is_on_link(flow))


def _like_the_others(topology: Topology, unknown: frozenset[str]) -> set[str]:
    """Where some are switches, so are those with no address, and all if routers' links have any."""
    has_numbered_links = any(any(link.addresses) for link in topology.links.values())
    return {node for node in unknown if has_numbered_links or topology.is_untraceable(node)}


@lru_cache(maxsize=4)
def _with_roles(topology: Topology, switches: frozenset[str], routers: frozenset[str]) -> Topology:
    if not (switches or routers):
        return topology
    roles = dict.fromkeys(switches, "switch") | dict.fromkeys(routers, "router")
    nodes = {name: replace(topology.nodes[name], role=role) for name, role in roles.items()}
    return replace(topology, nodes=topology.nodes | nodes)
