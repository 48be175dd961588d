"""A packet's way from waypoint to waypoint, and the NATs that rewrite it on the way."""

from itertools import chain
from typing import NamedTuple
from zlib import crc32

from agent.testbed.addresses import interface_address, is_ipv6, own_address
from agent.testbed.hops import Hop, Path
from agent.testbed.routing import Pick, Routing
from agent.testbed.scenario import INITIAL_TTL, Scenario
from planner.measurements.probes import Probe


class Itinerary(NamedTuple):
    """Where a packet goes in one direction."""

    path: Path
    legs: list[Path]
    """The path to each waypoint. Unless the packet arrived, the last is unfinished or empty."""
    arrived: bool
    translations: tuple[tuple[int, str], ...] = ()
    """For each NAT, the number of links before it and the source address that it gives."""
    port_forwarded_after: int | None = None
    """The number of links before a router that passes the packet on to a host."""

    @property
    def is_port_forwarded(self) -> bool:
        after = self.port_forwarded_after
        return after is not None and after <= len(self.path)

    def cut(self, links: int) -> "Itinerary":
        """That of a packet which gets across only so many links."""
        legs, left = [], links
        for leg in self.legs:
            legs.append(leg[:left])
            if (left := left - len(leg)) < 0:
                break
        translations = tuple(each for each in self.translations if each[0] < links)
        return Itinerary(self.path[:links], legs, False, translations, self.port_forwarded_after)


class Itineraries:
    """Routes packets to their waypoints, through a scenario's NATs and port forwards."""

    def __init__(self, scenario: Scenario, routing: Routing) -> None:
        self._scenario = scenario
        self._routing = routing
        self._forwarded = scenario.forwarded_addresses()

    def outward(self, probe: Probe, source: str, entropy: int, pick: Pick) -> Itinerary:
        """The way of a probe. No NAT rewrites a steered one."""
        station = self._scenario.topology.station
        if probe.via or not (self._scenario.nat or self._forwarded):
            return self.follow(station, source, (*probe.via, probe.target), entropy, pick)
        way = self._onward(Itinerary((), [], True), probe.target, source, entropy, pick)
        if way.arrived and way.path and (host := self._forwarded.get(probe.target)):
            way = way._replace(port_forwarded_after=len(way.path))
            way = self._onward(way, host, source, entropy, pick)
        return way._replace(legs=[way.path])

    def follow(
        self, node: str, source: str, waypoints: tuple[str, ...], entropy: int, pick: Pick
    ) -> Itinerary:
        """The way to each waypoint in turn, for as long as there is a route."""
        legs, arrived = [], True
        for waypoint in waypoints:
            leg, arrived = self._path(node, source, waypoint, entropy, pick)
            legs.append(leg)
            if not arrived:
                break
            node = self._routing.owner_of[waypoint]
        path = legs[0] if len(legs) == 1 else tuple(chain.from_iterable(legs))
        return Itinerary(path, legs, arrived)

    def _path(
        self, node: str, source: str, address: str, entropy: int, pick: Pick
    ) -> tuple[Path, bool]:
        flow = crc32(f"{source} {address} {entropy}".encode())
        return self._routing.path(node, address, flow, pick)

    def _onward(
        self, way: Itinerary, address: str, source: str, entropy: int, pick: Pick
    ) -> Itinerary:
        """The way extended to an address. Past each NAT, routers hash the new source."""
        scenario, path, translations = self._scenario, way.path, way.translations
        while True:
            node = path[-1].to if path else scenario.topology.station
            source = translations[-1][1] if translations else source
            rest, arrived = self._path(node, source, address, entropy, pick)
            leaving = (n for n, hop in enumerate(rest) if hop.origin in scenario.nat)
            index = next((n for n in leaving if n or path), None)
            if index is None or len(path) > INITIAL_TTL:
                return way._replace(path=path + rest, arrived=arrived, translations=translations)
            translations += ((len(path) + index, self._outside(rest[index], is_ipv6(address))),)
            switches = self._routing.ospf.switches
            routed = (n for n, hop in enumerate(rest, 1) if n > index and hop.to not in switches)
            path += rest[: next(routed, len(rest))]

    def _outside(self, departure: Hop, ipv6: bool) -> str:
        """A NAT's address on the outgoing link, or its own if nobody could answer to that."""
        topology, router = self._scenario.topology, departure.origin
        if departure.link.name in self._scenario.unrouted_links:
            return own_address(topology, router, ipv6) or ""
        return interface_address(topology, departure.link, router, ipv6) or ""
