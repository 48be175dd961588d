"""Layer 2: the segments that switches form, and the subnets that stand in for unseen ones."""

from collections.abc import Iterator
from functools import lru_cache
from ipaddress import ip_address, ip_network

from planner.network.shortest_paths import shortest_paths
from planner.network.steps import Step, Steps
from planner.network.topology import Link, Topology

_LAN_PREFIXES = {4: (24, 26, 28), 6: (64,)}
"""The usual length first, and then those of smaller LANs."""
_MOST_VLANS = 4


@lru_cache(maxsize=4)
def segments_of(topology: Topology) -> "Segments":
    return Segments(topology)


class Segments:
    """The groups of switches that are joined at layer 2, and the routers on each."""

    def __init__(self, topology: Topology) -> None:
        self._topology = topology
        self._segment: dict[str, str] = {}
        self._routers: dict[str, set[str]] = {}
        self._one_hop_from: dict[str, Steps] = {}
        for name in filter(topology.is_switch, topology.nodes):
            if name not in self._segment:
                self._add_segment(name)

    def segment_of(self, node: str) -> str | None:
        """The segment of a switch, or of a host on one. It goes by the name of its first switch."""
        match self._topology.links_at[node] if self._segment else None:
            case [link] if node not in self._segment and not self._topology.may_route(node):
                return self._segment.get(link.other_end(node))
        return self._segment.get(node)

    def routers_beside(self, node: str) -> set[str]:
        """The routers that are one hop from a node. The station counts as one."""
        near = self._topology.neighbours_of(node)
        segments = {self._segment[name] for name in (node, *near) if name in self._segment}
        direct = set(filter(self._topology.may_route, near))
        return direct.union(*(self._routers[each] for each in segments)) - {node}

    def steps_between(self, node: str, neighbour: str) -> list[Step]:
        """The best ways by which a router one hop away reaches a node. None, if it is further."""
        links_at = self._topology.links_at
        fewer = min(links_at[node], links_at[neighbour], key=len)
        if links := [link for link in fewer if node in link.ends and neighbour in link.ends]:
            ranks = {link: (link.standby, link.cost_from(neighbour)) for link in links}
            return [Step(neighbour, (k,)) for k in links if ranks[k] == min(ranks.values())]
        if not self._segment:
            return []
        if neighbour not in self._one_hop_from:
            _, steps = shortest_paths(self._topology, neighbour, outward=True, one_hop=True)
            self._one_hop_from[neighbour] = steps
        return self._one_hop_from[neighbour].get(node, [])

    def _add_segment(self, first: str) -> None:
        topology, switches = self._topology, [first]
        self._segment[first], self._routers[first] = first, set()
        for switch in switches:
            for name in topology.neighbours_of(switch):
                if topology.may_route(name):
                    self._routers[first].add(name)
                elif topology.is_switch(name) and name not in self._segment:
                    self._segment[name] = first
                    switches.append(name)


def subnet_of(address: str) -> str:
    """The /24 or /64 around an address: the usual size of one LAN."""
    return _subnets_of(address)[0]


def host_links(topology: Topology) -> Iterator[tuple[str, str, Link]]:
    """Each router, host and link where nothing says what lies between the two. A switch may."""
    for name, node in topology.nodes.items():
        links = topology.links_at[name]
        if len(links) == 1 and node.address and name != topology.station:
            router = links[0].other_end(name)
            may_be_switch = (
                topology.is_untraceable(router) and topology.nodes[router].role != "router"
            )
            if not (any(links[0].addresses) or may_be_switch):
                yield router, name, links[0]


def shared_subnets(topology: Topology) -> Iterator[tuple[str, list[Link]]]:
    """Each subnet whose hosts hang off one router with no switch in sight, and their links."""
    members: dict[tuple[str, str], list[Link]] = {}
    for router, host, link in host_links(topology):
        for subnet in _subnets_of(topology.nodes[host].address or host):
            members.setdefault((subnet, router), []).append(link)
    # The station's gateway is on the same segment as its neighbours.
    own = next(topology.addresses_of(topology.station), "")
    if (key := (subnet_of(own), topology.station)) in members:
        members[key] = [link for link in topology.links_at[key[1]] if not link.address_at(key[1])]
    members |= _lans_together(topology)
    routers: dict[str, int] = {}
    distinct: dict[tuple[Link, ...], tuple[str, str]] = {}
    for key, links in members.items():
        if len(links) > 1 and distinct.setdefault(tuple(links), key) == key:
            routers[key[0]] = routers.get(key[0], 0) + 1
    for shared, (subnet, router) in distinct.items():
        yield subnet if routers[subnet] == 1 else f"{subnet} behind {router}", list(shared)


def _lans_together(topology: Topology) -> dict[tuple[str, str], list[Link]]:
    """All hosts of each router that has a few subnets, which are often VLANs of one switch."""
    hosts: dict[str, dict[Link, str]] = {}
    for router, host, link in host_links(topology):
        hosts.setdefault(router, {})[link] = subnet_of(topology.nodes[host].address or host)
    return {
        (" and ".join(subnets), router): list(own)
        for router, own in hosts.items()
        if 1 < len(subnets := sorted(set(own.values()))) <= _MOST_VLANS
    }


@lru_cache(maxsize=2**16)
def _subnets_of(address: str) -> list[str]:
    try:
        parsed = ip_address(address)
    except ValueError:  # A host name that has not been looked up.
        return [address]
    return [str(ip_network((parsed, n), strict=False)) for n in _LAN_PREFIXES[parsed.version]]
