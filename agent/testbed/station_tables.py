"""What the staged station's routing and neighbour tables say."""

from functools import cache

from agent.testbed.address_plan import VOID_GATEWAYS, VOID_MAC, AddressPlan
from agent.testbed.addresses import is_ipv6
from agent.testbed.next_hops import next_hop_address
from agent.testbed.routing import Routing


class StationTables:
    """The simulator's view of the tables that the lab gives its station."""

    def __init__(self, routing: Routing) -> None:
        self._routing = routing
        self._plan = AddressPlan(routing.topology)
        self._station = routing.topology.station
        self._next_hops = cache(self._find_next_hops)

    def gateways(self, address: str) -> tuple[str, ...] | None:
        """The next hops to an address: none if it is on-link, and None if there is no route."""
        routing, ipv6 = self._routing, is_ipv6(address)
        if routing.owner_of.get(address) == self._station:
            return ()
        if not self._plan.source(self._station, ipv6):
            return None
        named = [hop for hop, _ in self._next_hops(address)]
        if named == [address]:
            return ()
        return tuple(dict.fromkeys(named)) or (VOID_GATEWAYS[ipv6],)

    def neighbours(self) -> dict[str, str]:
        """The MAC of each next hop and on-link address. The entries are static."""
        plan, routing, station = self._plan, self._routing, self._station
        macs = {VOID_GATEWAYS[v6]: VOID_MAC for v6 in plan.families if plan.source(station, v6)}
        for port in plan.direct_ports(station):
            for ipv6 in plan.families:
                macs |= dict.fromkeys(plan.peer_addresses(port, ipv6), plan.peer(port).mac)
        for address, owner in routing.owner_of.items():
            if owner != station:
                macs.update(self._next_hops(address))
        return macs

    def _find_next_hops(self, address: str) -> list[tuple[str, str]]:
        """The address and the MAC of each."""
        plan, routing = self._plan, self._routing
        paths = routing.next_hops(self._station, address) if routing.knows(address) else []
        return [
            (next_hop_address(plan, routing, paths, path, address), plan.ends_of(path)[1].mac)
            for path in paths
        ]
