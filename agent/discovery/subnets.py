"""Which addresses of the subnets among the targets are in use."""

from collections.abc import Container, Sequence
from ipaddress import ip_network

import networkx as nx
from msgspec.structs import replace

from agent.backends import Backend
from agent.discovery.endpoints import Endpoint
from agent.discovery.own_addresses import is_own
from agent.discovery.pings import ping
from agent.settings.options import Options
from planner.network.topology import Topology


class Subnets:
    """Pings every address of the subnets, except this host's own."""

    def __init__(self, endpoints: Sequence[Endpoint], backend: Backend, options: Options) -> None:
        self._endpoints = endpoints
        by_address = {endpoint.address: endpoint for endpoint in endpoints}
        self._members = {
            subnet: [
                by_address[address]
                for address in map(str, ip_network(subnet))
                if address in by_address and not is_own(address, options)
            ]
            for subnet in dict.fromkeys(each.target.subnet for each in endpoints)
            if subnet
        }
        probes = {each.probe(options): None for group in self._members.values() for each in group}
        self._answering = ping(probes, backend, options.timeout, expected=()).answers.keys()

    def is_absent(self, endpoint: Endpoint) -> bool:
        """Whether it is only a target as part of a subnet, and does not answer."""
        return bool(endpoint.target.subnet) and endpoint.address not in self._answering

    def in_use(self, earlier: Container[str] = ()) -> list[Endpoint]:
        """The endpoints, less the subnets' addresses that answer neither now nor did `earlier`."""
        return [e for e in self._endpoints if not self.is_absent(e) or e.address in earlier]

    def unused(self, earlier: Container[str] = ()) -> list[Endpoint]:
        """For each subnet with no address in use, its first one under the subnet's name."""
        return [
            members[0]._replace(name=subnet, target=members[0].target._replace(subnet=""))
            for subnet, members in self._members.items()
            if members
            if not any(e.address in self._answering or e.address in earlier for e in members)
        ]

    def with_optional_nodes(self, topology: Topology) -> Topology:
        """The topology in which an absent address is optional, if another of its subnet answers.

        A nearer one does not count, since a gateway still answers when its whole LAN is dark.
        """
        if not self._members:
            return topology
        graph = nx.Graph(link.ends for link in topology.links.values())
        graph.add_node(topology.station)
        hops = nx.single_source_shortest_path_length(graph, topology.station)
        nodes = dict(topology.nodes)
        for members in self._members.values():
            named = {each: topology.owner_of.get(each.address) for each in members}
            present = {each: name for each, name in named.items() if name in hops}
            answering = (name for each, name in present.items() if each.address in self._answering)
            farthest = max(map(hops.__getitem__, answering), default=0)
            for each, name in present.items():
                if name and self.is_absent(each) and hops[name] <= farthest:
                    nodes[name] = replace(nodes[name], optional=True)
        return replace(topology, nodes=nodes)
