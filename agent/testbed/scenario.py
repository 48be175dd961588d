"""A network to stage, with its faults and its routers' habits."""

import math
from typing import Literal

from msgspec import Struct

from agent.settings.options import Steering
from agent.testbed.addresses import own_address
from planner.measurements.observations import StopReason
from planner.network.topology import IpProtocol, Topology

MTU = 9216
INITIAL_TTL = 255
POLICER_BURST = 5
"""How many packets a policing router answers at once after a rest."""
ERROR_BURST = 6
"""How many ICMP errors Linux sends to one address at once after a rest."""


class StagedFault(Struct, frozen=True):
    """An element that drops packets without telling anyone, delays them or misroutes them."""

    element: str
    loss: float = 1.0
    toward: str | None = None
    """For one direction of a link: the end that the dropped packets were heading for."""
    larger_than: int = 0
    """Drop only IP packets of more than this many bytes."""
    dscp: int | None = None
    """Drop only this class."""
    delay: tuple[float, float] | None = None
    """The least and the most seconds that a queue adds. It fills at once, and then drains."""
    reason: StopReason | None = None
    destinations: frozenset[str] = frozenset()
    """With a `reason`: the nodes whose packets a router stops. For a loop, the element is a link,
    and the end that it is `toward` sends them back across it."""
    starts: float = 0.0
    ends: float = math.inf
    """Seconds on the staged network's clock."""

    def is_active(self, now: float) -> bool:
        """Whether it has started and not yet ended."""
        return self.starts <= now < self.ends

    @property
    def is_dead(self) -> bool:
        """Whether it drops every packet, whatever its size or class."""
        return self.loss == 1 and not self.larger_than and self.dscp is None

    @property
    def router(self) -> str:
        """The node whose route is wrong, if it has a `reason`."""
        return self.toward or self.element

    def is_bursty(self, burst: float) -> bool:
        """Whether runs of this mean length are longer than independent losses would make them."""
        return 0 < self.loss < 1 - 1 / burst

    def run_chances(self, burst: float) -> tuple[float, float]:
        """The chances of a drop after a packet that passed, and after one that was dropped."""
        return self.loss / (1 - self.loss) / burst, 1 - 1 / burst

    def arrivals(self, topology: Topology) -> list[tuple[str, str]]:
        """Where it drops packets: each link, and the end at which they come off it."""
        if link := topology.links.get(self.element):
            return [(link.name, end) for end in link.ends if self.toward in (None, end)]
        return [(link.name, self.element) for link in topology.links_at[self.element]]


class Lan(Struct, frozen=True):
    """An IP subnet on switches. Members reach each other directly, and all else by the gateway.

    Packets from outside come through the gateway too. Any other router on those switches stands
    by: it answers members directly, and takes over from a dead gateway once routing has moved.
    """

    members: frozenset[str]
    """Hosts, the station among them, and switches for their management addresses."""
    gateway: str
    """The active router."""
    address: str | None = None
    """The gateway's virtual address (VRRP), which the topology lacks."""


class Scenario(Struct, frozen=True):
    """A network, its faults and its routers' habits: all that the simulator or lab stages."""

    topology: Topology
    faults: tuple[StagedFault, ...] = ()
    steering: Steering = "auto"
    """What routers honour. `auto` is both kinds."""
    refusing: frozenset[str] = frozenset()
    """Routers that drop steered packets even so."""
    mute: frozenset[str] = frozenset()
    """Routers that forward but never answer."""
    policing: dict[str, float] = {}
    """Routers that answer at most this many packets a second."""
    inbound_replies: bool = False
    """Whether routers send ICMP errors from the address of the inbound interface."""
    rerouted: bool = False
    """Whether routing has moved around the dead elements."""
    hashing: Literal["l3", "l4"] = "l4"
    """What picks among equal-cost paths: addresses and flow label, or ports as well."""
    background_loss: dict[str, float] = {}
    """The share of packets that each healthy element drops in one crossing."""
    burst: float = 1.0
    """The mean number of packets that a lossy element drops in a row, at the same mean loss."""
    ignoring: dict[str, frozenset[IpProtocol]] = {}
    """Nodes that drop probes of these protocols to themselves, but still send time exceeded."""
    hidden: frozenset[str] = frozenset()
    """Routers that send no ICMP errors, but answer probes."""
    transparent: frozenset[str] = frozenset()
    """Routers that forward without lowering the hop limit, as in an MPLS tunnel."""
    error_rate: dict[str, float] = {}
    """ICMP errors a second, for routers that differ from Linux's 1 after a burst of 6.

    From 1,000 up there is no limit.
    """
    error_source: dict[str, str] = {}
    """Routers that send ICMP errors from this address, which may be another's or unrouted."""
    forward_policing: dict[str, float] = {}
    """Routers that forward at most this many echo requests a second, of all flows together."""
    option_policing: dict[str, float] = {}
    """Routers that accept at most this many packets with IP options a second, to anywhere."""
    per_packet: frozenset[str] = frozenset()
    """Routers that balance equal-cost paths packet by packet, and not by flow."""
    nat: frozenset[str] = frozenset()
    """Routers that masquerade what comes from the station's side. No steered packet gets past."""
    stale_flows: frozenset[int] = frozenset()
    """Flows whose session at a NAT is broken, so that nothing beyond it answers them.

    The lab ignores this, since it cannot know the random ports that real flows get.
    """
    stateful: frozenset[str] = frozenset()
    """Routers that track connections, and drop the packets that fit none."""
    port_forwards: dict[str, str] = {}
    """For a host, the router in front of it that passes on probes to its own address (DNAT)."""
    unrouted_links: frozenset[str] = frozenset()
    """Links whose addresses are not advertised, so that only their ends have a route to them."""
    latency: dict[str, float] = {}
    """The seconds that long links take to cross."""
    slow_to_answer: dict[str, float] = {}
    """Nodes whose own answers wait up to so many seconds. The lab ignores this."""
    link_mtu: dict[str, int] = {}
    """Links between routers that carry smaller packets, and whose ends say "too big"."""
    lans: tuple[Lan, ...] = ()
    privileged: bool = True
    """Whether the station has raw sockets. Without, it cannot steer or ask for timestamps."""

    def avoided(self, now: float) -> frozenset[str]:
        """The elements that routing leaves out. Its hellos are small, so only death stops them."""
        return frozenset(
            fault.element
            for fault in self.faults
            if self.rerouted and fault.is_active(now) and fault.is_dead
        )

    def wrong_routes(self, now: float) -> tuple[StagedFault, ...]:
        """The active faults that block some destinations, or send their packets in a loop."""
        return tuple(fault for fault in self.faults if fault.reason and fault.is_active(now))

    @property
    def delays(self) -> list[StagedFault]:
        """The queues, with the long links as steady ones."""
        steady = (StagedFault(link, 0, delay=(each, each)) for link, each in self.latency.items())
        return [*(fault for fault in self.faults if fault.delay), *steady]

    @property
    def drops(self) -> list[StagedFault]:
        """The faults that drop what crosses them, with the background loss as further ones."""
        return [
            *(fault for fault in self.faults if fault.loss),
            *map(StagedFault, self.background_loss, self.background_loss.values()),
        ]

    def errors_per_second(self, node: str) -> float:
        """A node's limit on ICMP errors. Linux counts the time between them in milliseconds."""
        rate = self.error_rate.get(node, 1)
        return rate if rate < 1000 else math.inf

    def forwarded_addresses(self) -> dict[str, str]:
        """For each router's address that a port forward passes on, the host's."""
        pairs = (
            (own_address(self.topology, router, ipv6), own_address(self.topology, host, ipv6))
            for host, router in self.port_forwards.items()
            for ipv6 in (False, True)
        )
        return {outer: inner for outer, inner in pairs if outer and inner}

    def honours(self, kind: Steering, node: str) -> bool:
        """Whether the node accepts packets that are steered this way. The station always does."""
        willing = self.steering in ("auto", kind) and node not in self.refusing
        return willing or node == self.topology.station
