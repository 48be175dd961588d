"""Link costs that make the measured paths the shortest ones."""

from collections.abc import Collection, Mapping

import networkx as nx
from msgspec.structs import replace

from agent.topology.file import MAX_COST
from planner.network.topology import Link, Topology


def with_fitted_costs(
    topology: Topology, old: Collection[str] = (), absent: Collection[str] = ()
) -> Topology:
    """The topology with a cost for each link but the `old` ones.

    Those links must point away from the station. Each node gets a distance, and each link the
    difference between its ends, so all measured paths to a node tie. A link is a detour, and costs
    more, if it leads to an old node whose own ways in are all `absent`: the old path stays the
    expected one.
    """
    new = [link for name, link in topology.links.items() if name not in old]
    known = _distances(topology, old)
    distance = _with_new_nodes(known, new)
    in_use = {
        end
        for name in set(old).difference(absent)
        for end in topology.links[name].ends
        if _leads_to(topology.links[name], end, known)
    }
    links = dict(topology.links)
    for link in new:
        near, far = link.ends
        step = distance.get(far, 0) - distance.get(near, 0)
        ties = step > 0 and (far in in_use or far not in known)
        cost = min(step if ties else abs(step) + 1, MAX_COST)
        links[link.name] = replace(link, cost=(cost, cost))
    return replace(topology, links=links)


def _distances(topology: Topology, links: Collection[str]) -> dict[str, float]:
    """Each node's least cost from the station, over these links."""
    graph: nx.MultiDiGraph[str] = nx.MultiDiGraph()
    graph.add_node(topology.station)
    for link in map(topology.links.__getitem__, links):
        if not link.standby:
            graph.add_weighted_edges_from(
                (e, link.other_end(e), link.cost_from(e)) for e in link.ends
            )
    return dict(nx.single_source_dijkstra_path_length(graph, topology.station))


def _leads_to(link: Link, end: str, distance: Mapping[str, float]) -> bool:
    """Whether a shortest path to `end` arrives over this link."""
    near = link.other_end(end)
    return near in distance and distance[near] + link.cost_from(near) == distance.get(end)


def _with_new_nodes(known: Mapping[str, float], links: list[Link]) -> dict[str, float]:
    """The distances, with each new node one step beyond the farthest that leads to it."""
    graph = nx.DiGraph(link.ends for link in links if link.ends[1] not in known)
    distance = dict(known)
    # Reverse postorder is a topological order that ignores the links which close a loop.
    for node in reversed(list(nx.dfs_postorder_nodes(graph))):
        if node not in known:
            before = (distance[near] for near in graph.predecessors(node) if near in distance)
            distance[node] = max(before, default=0.0) + 1
    return distance
