"""The plain probes that a topology offers: a flow to each node and to both ends of each link."""

import math
from collections.abc import Collection, Iterable, Iterator
from itertools import chain
from typing import NamedTuple, TypeGuard

from msgspec.structs import replace

from planner.measurements.probes import PacketType, Probe
from planner.network.parts import element_of, nodes_of
from planner.network.routes import Routes, routes_of
from planner.network.topology import Link, Topology

SPREAD_PORT = 9
"""Routers take all IPv4 pings between two addresses one way. SYNs to this port they spread."""
FLOW_NUMBERS = 4096
FIRST_FRESH_FLOW = 1000
"""Follow-ups count from here, clear of the flows that a plan uses."""
_FLOWS_OF_A_PLAN = 100

_LINK_LOCAL = ("fe80:", "169.254.")


class Flow(NamedTuple):
    """An unsteered probe, and the node whose address it goes to."""

    probe: Probe
    node: str
    link: Link | None = None
    """The link that the address belongs to, if it is one end of a link."""

    def limited_to(self, ttl: int) -> Probe:
        """The same probe with a hop limit."""
        return replace(self.probe, ttl=ttl)


class Flows:
    """The flows that check some target nodes and links or, with no targets, a whole topology."""

    def __init__(
        self,
        topology: Topology,
        targets: Collection[str],
        packet: PacketType,
        sources: int = 1,
        first: int = 0,
    ) -> None:
        """Flows count up from `first`. `sources` counts the station's source addresses."""
        self.topology = topology
        self.packet = packet
        self.first = first
        self._targets, self._sources = targets, sources
        self.routes = routes_of(topology)
        """As computed from the costs."""
        self.scope = _scope(self.routes, targets)
        """The targets, and every element on the way there and back."""
        # Nearest nodes first, so that a packet limit cuts off the fringe and not the core.
        self._by_node = {node: list(self._flows_to(node)) for node in self.routes.hop_limit}
        self._by_address = {flow.probe.target: flow for flow in self}
        self.main: dict[str, Flow] = {}
        """The flow that stands for each node: to its own address, or else over its usual link."""
        for flow in self:
            usual_links = (step.link for step in self.routes.inbound[flow.node])
            if flow.node not in self.main and (flow.link is None or flow.link in usual_links):
                self.main[flow.node] = flow

    def __iter__(self) -> Iterator[Flow]:
        return chain.from_iterable(self._by_node.values())

    def with_packets(self, packet: PacketType, first: int) -> "Flows":
        """The flows to the same addresses, of another type or with other numbers."""
        return Flows(self.topology, self._targets, packet, self._sources, first)

    def to(self, node: str) -> list[Flow]:
        """The flows to a node's addresses."""
        return self._by_node[node]

    def of(self, probe: Probe) -> Flow:
        """The flow of any unsteered probe to one of these addresses."""
        first = self._by_address[probe.target]
        return first if first.probe == probe else first._replace(probe=probe)

    def first_to(self, address: str) -> Flow:
        return self._by_address[address]

    def is_main(self, flow: Flow) -> bool:
        return flow is self.main.get(flow.node)

    def is_spread(self, flow: Flow) -> bool:
        """Whether it is of another kind than its node is probed with, to take another path."""
        return flow.probe.protocol != self._by_address[flow.probe.target].probe.protocol

    def hashed_anew(self, flow: Flow, numbers: Iterable[int], *, by_ports: bool) -> list[Flow]:
        """Flows to the same address with another source, flow label or, if it counts, port."""
        probe, count = self._by_address[flow.probe.target].probe, FLOW_NUMBERS
        if ":" not in probe.target:
            if not by_ports or (probe.protocol == "icmp" and self._sources > 1):
                count = self._sources
            else:
                probe = with_ports(probe)
        distinct = dict.fromkeys(self.first + number % count for number in numbers)
        return [self.of(_numbered(probe, number)) for number in distinct]

    def opposite(self, flow: Flow) -> Flow | None:
        """The flow to the other end of the same link."""
        address = flow.link and flow.link.address_at(flow.link.other_end(flow.node))
        return self._by_address.get(address) if address else None

    def _flows_to(self, name: str) -> Iterator[Flow]:
        topology, routes = self.topology, self.routes
        if name == topology.station or name not in self.scope or not routes.reaches(name):
            return
        node, packet = topology.nodes[name], self.packet
        if node.probe:
            packet = replace(packet, protocol=node.probe[0], port=node.probe[1])
        on_links = {
            address: link
            for link in topology.links_at[name]
            if is_routable(address := link.address_at(name))
        }
        own = node.address or next(iter(node.aliases), None)
        if own and own not in on_links:
            yield Flow(packet.probe(own, flow=self.first), name)
        for address, link in on_links.items():
            usable = link.name in self.scope and not link.standby
            if (usable or address == own) and routes.reaches(link.other_end(name)):
                yield Flow(packet.probe(address, flow=self.first), name, link)


def next_first_flow(first: int) -> int:
    """Where to start counting so that no flow of a plan from `first` is used again."""
    return (first + _FLOWS_OF_A_PLAN) % FIRST_FRESH_FLOW


def is_routable(address: str | None) -> TypeGuard[str]:
    """Whether it is an address, and not a link-local one."""
    return address is not None and not address.startswith(_LINK_LOCAL)


def crossing_chance(routes: Routes, link: Link, end: str) -> float:
    """The chance that a packet for this end's address crosses the link.

    Both ends advertise the link's subnet, so the packet heads for whichever is nearer.
    """
    other = link.other_end(end)
    if routes.is_only_way_in(link, end):
        return 1.0
    if routes.topology.is_switch(other):  # The subnet is entered where the switch is reached from.
        entries = routes.hops_before(other)
        return 1.0 if end not in entries else 0.5 * (not routes.is_usual_way_in(link, other))
    if routes.is_only_way_in(link, other):
        return 0.0
    across = routes.distance[other] + link.cost_from(other)
    direct = routes.distance[end] + link.cost_from(end)
    return 0.5 if math.isclose(across, direct) else float(across < direct)


def with_ports(probe: Probe) -> Probe:
    """A SYN in place of a ping. It is bare, as only raw sockets can pad one."""
    is_ping = probe.protocol == "icmp"
    return replace(probe, protocol="tcp", port=SPREAD_PORT, size=0) if is_ping else probe


def _numbered(probe: Probe, number: int) -> Probe:
    """The probe on another flow. Every other IPv6 follow-up has ports, to vary the way back.

    An echo reply does not carry its request's flow label.
    """
    needs_ports = ":" in probe.target and number > FIRST_FRESH_FLOW and number % 2
    return replace(with_ports(probe) if needs_ports else probe, flow=number)


def _scope(routes: Routes, targets: Collection[str]) -> set[str]:
    if not targets:
        return set(routes.topology.elements)
    nodes = filter(routes.reaches, nodes_of(targets, routes.topology))
    legs = (leg for node in nodes for leg in routes.round_trip(node))
    return {*targets, *map(element_of, set().union(*legs))}
