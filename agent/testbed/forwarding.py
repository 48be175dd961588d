"""Where Linux routers would take a probe and its answer, if nothing were lost."""

from collections import deque
from typing import NamedTuple

from agent.testbed.addresses import interface_address, is_ipv6, own_address
from agent.testbed.hops import Hop, Path
from agent.testbed.itinerary import Itineraries, Itinerary
from agent.testbed.routing import Pick, Routing
from agent.testbed.scenario import INITIAL_TTL, MTU, Scenario
from planner.measurements.observations import StopReason
from planner.measurements.probes import ErrorKind, Probe

_MAX_WAYS = 1024
"""Beyond so many ways for one probe, the further per-packet balancers go by the flow."""


class RoundTrip(NamedTuple):
    """The paths of a probe and of its answer, and what the answer says."""

    out: Path
    back: Path = ()
    node: str = ""
    """The node that answers, or "" if no answer would come back."""
    responder: str = ""
    """The address that it answers from."""
    error: ErrorKind | None = None
    """The ICMP error that the answer is, unless it is the target's."""
    reply_ttl: int | None = None
    stamped: int = 0
    source: str = ""
    """The address that the node answers to: the station's, or a NAT's."""
    share: float = 1.0
    """The share of the probe's packets that go this way."""
    mtu: int | None = None
    """What a "too big" says would fit."""

    @property
    def expired(self) -> bool:
        """Whether the answer is a time-exceeded message."""
        return self.error == "time-exceeded"


class Forwarder:
    """Follows probes through a scenario's routers and switches."""

    def __init__(self, scenario: Scenario, routing: Routing) -> None:
        self._scenario = scenario
        self._topology = topology = scenario.topology
        self._routing = routing
        self._itineraries = Itineraries(scenario, routing)
        self._switches = routing.ospf.switches
        self._keeping_hop_limit = self._switches | scenario.transparent
        self._tracking = scenario.nat | scenario.stateful
        self._refusing_lsrr = {n for n in topology.nodes if not scenario.honours("lsrr", n)}

    def round_trips(self, probe: Probe, source: str) -> list[RoundTrip]:
        """Every way that the probe's packets can take. Only per-packet balancers make several."""
        if not self._scenario.per_packet:
            return [self._round_trip(probe, source, lambda _: None)]
        shares: dict[RoundTrip, float] = {}
        waiting = deque([_Choices((), 1.0)])
        tried = 1
        while waiting:
            choices = waiting.popleft()
            trip = self._round_trip(probe, source, choices.pick)
            if tried < _MAX_WAYS and (branches := choices.branches()):
                waiting += branches
                tried += len(branches) - 1
            else:
                shares[trip] = shares.get(trip, 0) + choices.share
        return [trip._replace(share=share) for trip, share in shares.items()]

    def _round_trip(self, probe: Probe, source: str, pick: Pick) -> RoundTrip:
        ipv6 = is_ipv6(probe.target)
        hashes_ports = self._scenario.hashing == "l4" and probe.protocol != "icmp"
        entropy = probe.flow if ipv6 or hashes_ports else 0
        there = self._itineraries.outward(probe, source, entropy, pick)
        there, error, mtu = self._until_an_error(probe, there)
        out = there.path
        if there.translations and probe.flow in self._scenario.stale_flows:
            return RoundTrip(out[: there.translations[0][0]])
        node = out[-1].to if out else self._topology.station
        if self._is_dropped(probe, there) or self._is_silent(probe, there, error):
            return RoundTrip(out)
        sender = self._error_source(out[-1], ipv6) if error else probe.target
        if not sender:
            return RoundTrip(out)
        retraced = self._recorded(there.legs)[::-1] if probe.via and not ipv6 else []
        waypoints = (*retraced, *(address for _, address in there.translations[::-1]), source)
        entropy = probe.flow if hashes_ports and not error else 0
        home = self._itineraries.follow(node, sender, waypoints, entropy, pick)
        back = home.path
        reply_ttl = INITIAL_TTL - self._hops_spent(back)
        if not home.arrived or reply_ttl <= 0 or self._is_dropped_back(out, back, bool(retraced)):
            return RoundTrip(out)
        if there.is_port_forwarded:
            sender = probe.target
        elif probe.protocol == "udp" and not error and back:
            sender = self._closed_port_source(back[0], ipv6) or sender
        stamped = self._stamped(probe.stamps, out, node, back) if probe.stamps else 0
        # An ordinary TCP socket does not tell the hop limit of a SYN's answer.
        seen_ttl = (
            reply_ttl if self._scenario.privileged or error or probe.protocol != "tcp" else None
        )
        return RoundTrip(out, back, node, sender, error, seen_ttl, stamped, waypoints[0], mtu=mtu)

    def _until_an_error(
        self, probe: Probe, there: Itinerary
    ) -> tuple[Itinerary, ErrorKind | None, int | None]:
        """The way as far as the probe gets, the error that it draws there, and that one's MTU."""
        error: ErrorKind | None = None
        if not there.arrived:
            error = "filtered" if self._reason(probe, there) == "filtered" else "no-route"
        if crossed := self._links_until_expiry(there.path, probe.ttl or INITIAL_TTL):
            there, error = there.cut(crossed), "time-exceeded"
        for crossed, hop in enumerate(there.path) if self._scenario.link_mtu else ():
            if probe.size > (mtu := self._scenario.link_mtu.get(hop.link.name, MTU)):
                return there.cut(crossed), "too-big", mtu
        return there, error, None

    def _reason(self, probe: Probe, there: Itinerary) -> StopReason | None:
        """That of the wrong route at which the probe's way ends, if it does."""
        fault = there.path and self._routing.wrong_route(there.path[-1].to, probe.target)
        return fault.reason if fault else None

    def _layer_3_hops(self, path: Path) -> Path:
        """The hops after which a node reads the IP header: all but those into a passed switch."""
        if not self._switches:
            return path
        return (*(hop for hop in path[:-1] if hop.to not in self._switches), *path[-1:])

    def _hops_spent(self, path: Path) -> int:
        if not self._keeping_hop_limit:
            return max(len(path) - 1, 0)
        return sum(hop.to not in self._keeping_hop_limit for hop in path[:-1])

    def _links_until_expiry(self, path: Path, ttl: int) -> int | None:
        """How far along the path a packet is when its hop limit runs out, if it does."""
        if ttl >= len(path):
            return None
        ends = [n for n, hop in enumerate(path[:-1], 1) if hop.to not in self._keeping_hop_limit]
        return ends[ttl - 1] if ttl <= len(ends) else None

    def _is_silent(self, probe: Probe, there: Itinerary, error: ErrorKind | None) -> bool:
        """Whether the node where the probe ends says nothing."""
        if not there.path:
            return bool(error)
        scenario, node = self._scenario, there.path[-1].to
        if node in scenario.mute:
            return True
        if not error:
            return probe.protocol in scenario.ignoring.get(node, ())
        return node in scenario.hidden or (error == "no-route" and self._vanishes(probe, there))

    def _vanishes(self, probe: Probe, there: Itinerary) -> bool:
        """Whether a packet that has no route vanishes without an error."""
        node, address = there.path[-1].to, (*probe.via, probe.target)[len(there.legs) - 1]
        if node in self._switches or node == self._topology.station:
            return True
        if self._reason(probe, there) == "silent":
            return True
        # Linux says nothing about a loose source route that it cannot follow.
        return bool(probe.via) and not (is_ipv6(address) and self._routing.knows(address))

    def _error_source(self, arrival: Hop, ipv6: bool) -> str | None:
        chosen = self._scenario.error_source.get(arrival.to)
        if chosen and is_ipv6(chosen) == ipv6:
            return chosen
        if self._scenario.inbound_replies and arrival.to != self._topology.station:
            return interface_address(self._topology, arrival.link, arrival.to, ipv6)
        return own_address(self._topology, arrival.to, ipv6)

    def _closed_port_source(self, departure: Hop, ipv6: bool) -> str | None:
        """The outgoing interface's address, if port unreachable comes from there (RFC 1812)."""
        if self._scenario.inbound_replies and self._routing.lans.is_router(departure.origin):
            return interface_address(self._topology, departure.link, departure.origin, ipv6)
        return None

    def _is_dropped(self, probe: Probe, there: Itinerary) -> bool:
        """Whether a node on the way out refuses the probe's steering."""
        if not probe.via:
            return False
        legs, out = there.legs, there.path
        if not legs[0]:
            return True  # A station does not steer a packet that it has addressed to itself.
        if any(leg[0].origin in self._switches for leg in legs[1:] if leg):
            return True  # A switch routes nothing, so it cannot pass a packet to the next waypoint.
        if self._tracking and self._tracking & _forwarders(out):
            return True
        if is_ipv6(probe.target):
            reached = (*probe.via, probe.target)[: len(legs) - (not there.arrived)]
            owner_of = self._routing.owner_of
            return not all(self._scenario.honours("srv6", owner_of[each]) for each in reached)
        # Linux drops an arriving IPv4 packet that has one of its own addresses as the source.
        return self._refuses_lsrr(out) or self._topology.station in [hop.to for hop in out]

    def _is_dropped_back(self, out: Path, back: Path, is_steered: bool) -> bool:
        """Whether a node refuses the answer's steering, or tracks connections and saw no probe."""
        if is_steered and self._refuses_lsrr(back):
            return True
        if not self._tracking:
            return False
        strict = self._tracking if is_steered else self._scenario.stateful - _forwarders(out)
        return bool(strict & _forwarders(back))

    def _refuses_lsrr(self, path: Path) -> bool:
        refusing = self._refusing_lsrr
        return bool(refusing) and any(hop.to in refusing for hop in self._layer_3_hops(path))

    def _recorded(self, legs: list[Path]) -> list[str]:
        """What each waypoint wrote into the source route: the address that the packet left by."""
        departures = (leg[0] for leg in legs[1:] if leg)
        addresses = (interface_address(self._topology, h.link, h.origin, False) for h in departures)
        return [address for address in addresses if address]

    def _stamped(self, stamps: tuple[str, ...], out: Path, node: str, back: Path) -> int:
        """How many stamps are filled in. A node fills the next if named, also as it answers."""
        out, back = self._layer_3_hops(out), self._layer_3_hops(back)
        owners = [self._routing.owner_of.get(address) for address in stamps]
        filled = 0
        for visited in (*(hop.to for hop in out), node, *(hop.to for hop in back)):
            filled += filled < len(owners) and owners[filled] == visited
        return filled


class _Choices:
    """What the first few per-packet balancers on a way choose. It notes the one after those."""

    def __init__(self, made: tuple[int, ...], share: float) -> None:
        self.share = share
        self._made = made
        self._unused = iter(made)
        self._open = 0

    def pick(self, count: int) -> int | None:
        if (choice := next(self._unused, None)) is None:
            self._open = self._open or count
        return choice

    def branches(self) -> list["_Choices"]:
        """One for each next hop of the first balancer that had no choice made for it."""
        return [_Choices((*self._made, n), self.share / self._open) for n in range(self._open)]


def _forwarders(path: Path) -> set[str]:
    return {hop.origin for hop in path[1:]}
