"""Every node's routes and neighbour entries, as input for `ip -batch`."""

from collections.abc import Iterator
from functools import cache
from ipaddress import ip_network
from typing import NamedTuple

from agent.testbed.address_plan import AddressPlan
from agent.testbed.addresses import is_ipv6
from agent.testbed.hops import Path
from agent.testbed.lab.router import neighbour
from agent.testbed.next_hops import next_hop_address
from agent.testbed.routing import Routing
from agent.testbed.scenario import Scenario

PACKET_MARKS = 24
"""A per-packet balancer gives each packet one of so many marks, and has a table for each."""

_FIRST_TABLE = 1000
_ROUTE_TYPES = {"no-route": "throw", "filtered": "prohibit", "silent": "blackhole"}


class Route(NamedTuple):
    """A node's way to one prefix."""

    address: str
    """An address in the prefix."""
    paths: list[Path]
    """The equal-cost next hops, each as the links that lead to it. Empty without a route."""
    is_default: bool
    """Whether the station sends it to its router only for lack of a better route."""


Table = dict[str, Route]
"""One node's routes by prefix."""


def tables_of(plan: AddressPlan, routing: Routing) -> dict[str, Table]:
    """Each node's routes. It needs none to its own addresses, nor to its direct links."""
    tables: dict[str, Table] = {node: {} for node in plan.topology.nodes}
    for prefix, address, connected in _destinations(plan, routing):
        for node in tables.keys() - connected:
            paths = routing.next_hops(node, address)
            tables[node][prefix] = Route(address, paths, paths is routing.default_route)
    return tables


def _destinations(plan: AddressPlan, routing: Routing) -> Iterator[tuple[str, str, set[str]]]:
    """Each prefix, an address in it, and the nodes that need no route to it."""
    yield from (_host(routing, address, set()) for address in routing.lans.of_address)
    for element in plan.topology.elements:
        link = plan.topology.links.get(element)
        is_direct = link and plan.bridges.keys().isdisjoint(link.ends)
        ends = set(link.ends) if link and is_direct and routing.ospf.advertisers(element) else set()
        for ipv6 in plan.families:
            held = [a for a in plan.addresses(element, ipv6) if a not in routing.lans.of_address]
            subnet = plan.subnet(element, ipv6)
            if subnet and ends and len(held) == 2:
                yield subnet, held[0], ends
            else:
                yield from (_host(routing, address, ends) for address in held)


def _host(routing: Routing, address: str, ends: set[str]) -> tuple[str, str, set[str]]:
    return str(ip_network(address)), address, {routing.owner_of[address], *ends}


def balancing_rules() -> Iterator[str]:
    """The commands that make a packet's mark choose its table, whether it is sent or forwarded."""
    for mark in range(PACKET_MARKS):
        for selector in ("preference 5 iif lo", "preference 30"):
            yield f"rule add {selector} fwmark {mark}/0xffff lookup {_FIRST_TABLE + mark}"


class RouteWriter:
    """Writes one node's routes as the arguments of `ip route add`."""

    def __init__(self, scenario: Scenario, plan: AddressPlan, node: str) -> None:
        self._plan = plan
        self._node = node
        self._direct_ports = plan.direct_ports(node)
        self._is_per_packet = node in scenario.per_packet
        self._sends_errors = node != scenario.topology.station and node not in plan.bridges
        self.sources = {ipv6: _source(scenario, plan, node, ipv6) for ipv6 in plan.families}
        """By whether the family is IPv6, the source address that the routes prefer."""
        self._ends_of = cache(plan.ends_of)

    def connected(self, routing: Routing) -> Iterator[str]:
        """The routes to the node's direct links and to the neighbours on them."""
        plan = self._plan
        for port in self._direct_ports:
            for ipv6 in plan.families if routing.ospf.advertisers(port.link.name) else ():
                prefixes = plan.prefixes(port.link.name, ipv6)
                yield from (f"{self._head(prefix, 2)} dev {port.name}" for prefix in prefixes)
                gateway = plan.gateway(plan.peer(port), ipv6)
                if not ipv6 and gateway not in plan.addresses(port.link.name, ipv6):
                    # A daemon's routes need a way to the gateway, which must lose to any other.
                    yield f"{self._head(gateway, 1000 + port.index)} dev {port.name}"

    def remote(self, routing: Routing, table: Table, with_daemon: bool) -> Iterator[str]:
        """The routes of the node's table, less those that a routing daemon installs."""
        for prefix, route in table.items():
            if route.paths and (route.is_default or not with_daemon):
                yield f"{self._head(prefix, 20)} {' '.join(self._next_hops(routing, route))}"

    def missing(self, table: Table) -> Iterator[str]:
        """Routes that end the lookup short of the default one, so that the sender gets an error."""
        for prefix, route in table.items() if self._sends_errors else ():
            if not route.paths:
                # It loses to a daemon's route, and beats the one to an unnumbered neighbour.
                yield f"throw {prefix} metric 100"

    def wrong(self, routing: Routing) -> Iterator[str]:
        """The routes by which the node blocks some addresses, or sends their packets back."""
        for fault in (each for each in routing.wrong_routes if each.router == self._node):
            for address in (
                a for n in fault.destinations for a in routing.topology.addresses_of(n)
            ):
                prefix = str(ip_network(address))
                if route_type := _ROUTE_TYPES.get(fault.reason or ""):
                    yield f"{route_type} {prefix} metric 1"
                else:
                    back = Route(address, [routing.way_back(fault)], is_default=False)
                    yield f"{self._head(prefix, 1)} {' '.join(self._next_hops(routing, back))}"

    def balancing(self, routing: Routing, table: Table) -> Iterator[str]:
        """For a per-packet balancer, each mark's one of the equal-cost next hops."""
        for prefix, route in table.items() if self._is_per_packet else ():
            hops = self._next_hops(routing, route)
            for mark in range(PACKET_MARKS) if len(hops) > 1 else ():
                head = f"{self._head(prefix, 20)} table {_FIRST_TABLE + mark}"
                yield f"{head} {hops[mark % len(hops)]}"

    def neighbours(self, routing: Routing, table: Table) -> set[str]:
        """The commands that add a neighbour entry for each next hop."""
        return {
            neighbour(self._named(routing, route, path), far.mac, near)
            for route in table.values()
            for path in route.paths
            for near, far in [self._ends_of(path)]
        }

    def _next_hops(self, routing: Routing, route: Route) -> list[str]:
        named = [self._named(routing, route, path) for path in route.paths]
        devices = [self._ends_of(path)[0].name for path in route.paths]
        if named == [route.address]:
            return [f"dev {devices[0]}"]
        return [
            f"nexthop via {address} dev {device}{'' if address.startswith('fe80:') else ' onlink'}"
            for address, device in zip(named, devices, strict=True)
        ]

    def _named(self, routing: Routing, route: Route, path: Path) -> str:
        return next_hop_address(self._plan, routing, route.paths, path, route.address)

    def _head(self, prefix: str, metric: int) -> str:
        source = self.sources[is_ipv6(prefix)]
        return f"{prefix} metric {metric}" + (f" src {source}" if source else "")


def _source(scenario: Scenario, plan: AddressPlan, node: str, ipv6: bool) -> str | None:
    # IPv6 errors come from the inbound interface exactly when the route prefers no source.
    if ipv6 and scenario.inbound_replies and node != scenario.topology.station:
        return None
    return plan.source(node, ipv6)
