"""Made-up addresses for topologies that have none, so that they can be planned and staged."""

from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import Literal

from msgspec.structs import replace

from planner.network.topology import Topology

Family = Literal["ipv4", "ipv6"]

# The first node and link addresses, in the ranges set aside for benchmarks (RFC 2544, RFC 5180).
_FIRST_ADDRESSES = {
    "ipv4": ("198.18.0.1", "198.19.0.0"),
    "ipv6": ("2001:2::1", "2001:2:0:1::"),
}


def with_addresses(topology: Topology, family: Family = "ipv4") -> Topology:
    """A copy with addresses for every node, and for every link that is not at a switch.

    A topology that already has an address gets only what its station needs in order to send.
    """
    if topology.owner_of:
        return _with_station_address(topology)
    first_node, first_link = map(ip_address, _FIRST_ADDRESSES[family])
    nodes = {
        name: replace(node, address=str(first_node + index))
        for index, (name, node) in enumerate(topology.nodes.items())
    }
    links = {
        name: replace(
            link, addresses=(str(first_link + 2 * index), str(first_link + 2 * index + 1))
        )
        for index, (name, link) in enumerate(topology.links.items())
        if all(nodes[end].spends_hop_limit for end in link.ends)
    }
    return replace(topology, nodes=nodes, links=topology.links | links)


def _with_station_address(topology: Topology) -> Topology:
    station = topology.nodes[topology.station]
    if any(topology.addresses_of(station.name)):
        return topology
    own, *aliases = (
        _first_free(ip_address(first), topology)
        for first, _ in _FIRST_ADDRESSES.values()
        if any((":" in address) == (":" in first) for address in topology.owner_of)
    )
    addressed = replace(station, address=own, aliases=tuple(aliases))
    return replace(topology, nodes=topology.nodes | {station.name: addressed})


def _first_free(address: IPv4Address | IPv6Address, topology: Topology) -> str:
    while str(address) in topology.owner_of:
        address += 1
    return str(address)
