"""Where each node of a scenario sends a packet: by its LAN, by OSPF, or by a default route."""

from collections.abc import Callable
from functools import cached_property, lru_cache

from agent.testbed.addresses import elements_by_address
from agent.testbed.hops import Path
from agent.testbed.lans import Lans
from agent.testbed.ospf_routes import OspfRoutes
from agent.testbed.scenario import INITIAL_TTL, Scenario, StagedFault
from agent.testbed.switching import adjacencies

Pick = Callable[[int], int | None]
"""Which of so many next hops a per-packet balancer takes, or None to go by the flow."""

_TABLES_KEPT = 256


class Routing:
    """Every node's next hops, around the `dead` elements that routing has noticed."""

    def __init__(
        self,
        scenario: Scenario,
        dead: frozenset[str] = frozenset(),
        wrong_routes: tuple[StagedFault, ...] = (),
    ) -> None:
        self.wrong_routes = wrong_routes
        self._wrong = {(f.router, node): f for f in wrong_routes for node in f.destinations}
        self.topology = topology = scenario.topology
        members = frozenset(member for lan in scenario.lans for member in lan.members)
        self.ospf = OspfRoutes(topology, dead, members)
        self.lans = Lans(scenario.lans, self.ospf)
        self.owner_of = topology.owner_of | self.lans.virtual_owners
        """The node that has each address, virtual ones included."""
        self.unrouted = scenario.unrouted_links
        self._per_packet = scenario.per_packet
        self._element_of = elements_by_address(topology)
        self._table = lru_cache(_TABLES_KEPT)(self.ospf.table)

    def knows(self, address: str) -> bool:
        """Whether the address is in the network. Packets to any other vanish."""
        return address in self._element_of or address in self.lans.virtual_owners

    def next_hops(self, node: str, address: str) -> list[Path]:
        """A node's equal-cost next hops to another's address, each as the links to it."""
        if node in self.lans.of_member:
            return self._from_member(node, address)
        if address in self.lans.of_address:
            hops = self._into_lan(node, address)
        else:
            hops = self._advertised(node, address)
        return hops or (self.default_route if node == self.topology.station else [])

    def wrong_route(self, node: str, address: str) -> StagedFault | None:
        """The fault that overrides a node's `next_hops` to an address, if one does."""
        return self._wrong.get((node, self.owner_of.get(address, "")))

    def way_back(self, loop: StagedFault) -> Path:
        """The hop by which a loop's router returns its packets."""
        link = self.topology.links[loop.element]
        return (self.ospf.hops[link.name, link.other_end(loop.router)],)

    def path(self, start: str, address: str, flow: int, pick: Pick) -> tuple[Path, bool]:
        """The hops of a packet whose headers hash to `flow`, and whether they reach the address.

        If not, they end at the node that has no route.
        """
        if not self.knows(address):
            return (), False
        is_plain = not (self.lans.of_member or self._per_packet or self._wrong)
        if is_plain and self._element_of[address] not in self.unrouted:
            path = self.ospf.path(start, address, flow)
            if path is not None:
                return path, True
            if start != self.topology.station:
                return (), False
        return self._walk(start, address, flow, pick)

    def _walk(self, node: str, address: str, flow: int, pick: Pick) -> tuple[Path, bool]:
        path: Path = ()
        for _ in range(INITIAL_TTL + 1):
            if node == self.owner_of[address]:
                return path, True
            if fault := self.wrong_route(node, address):
                choices = [self.way_back(fault)] if fault.reason == "loop" else []
            else:
                choices = self.next_hops(node, address)
            if not choices:
                break
            index = pick(len(choices)) if node in self._per_packet and choices[1:] else None
            path += choices[self.ospf.hashed(node, flow, len(choices)) if index is None else index]
            node = path[-1].to
        return path, False

    def _from_member(self, member: str, address: str) -> list[Path]:
        if self.lans.of_address.get(address) == self.lans.of_member[member]:
            return _listed(self.lans.path(member, self.owner_of[address], address))
        return _listed(self.lans.path(member, self.lans.gateway_of(member)))

    def _into_lan(self, node: str, address: str) -> list[Path]:
        """A router on the LAN has a connected route. All others head for the gateway."""
        lan, owner = self.lans.of_address[address], self.owner_of[address]
        if node in self.lans.routers[lan]:
            return _listed(self.lans.path(node, owner, address))
        member = owner if owner in lan.members else min(lan.members)
        return self._toward(node, self.lans.gateway_of(member))

    def _advertised(self, node: str, address: str) -> list[Path]:
        element = self._element_of[address]
        if element in self.topology.links and node in self.ospf.advertisers(element):
            return [(self.ospf.hops[element, self.owner_of[address]],)]
        return [] if element in self.unrouted else self._toward(node, element)

    def _toward(self, node: str, element: str) -> list[Path]:
        if node == self.topology.station:  # It is asked about every address, so tables would cost.
            return self.ospf.first_hops(element)
        table = self._table(element)
        return adjacencies(node, table.__getitem__, self.ospf.switches) if node in table else []

    @cached_property
    def default_route(self) -> list[Path]:
        """A station that has just one router leaves it to that one to have no route."""
        station = self.topology.station
        routers = self.lans.routers_around(station)
        return _listed(self.lans.path(station, routers[0])) if len(routers) == 1 else []


def _listed(path: Path | None) -> list[Path]:
    return [path] if path else []
