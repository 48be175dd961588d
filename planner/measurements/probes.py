"""What the planner asks a backend to send, and what it hears back."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from planner.network.topology import IpProtocol

MAX_WAYPOINTS = 9
"""The most addresses that IPv4's loose source route option holds."""
ICMP_ERROR_BURST = 6
ICMP_ERROR_GAP = 1.05
"""Seconds. After that burst, Linux sends one ICMP error a second to any one address."""

ErrorKind = Literal[
    "time-exceeded",
    "no-route",
    "host-unreachable",
    "port-unreachable",
    "filtered",
    "too-big",
    "other",
]


class Probe(Struct, frozen=True, omit_defaults=True, gc=False, cache_hash=True):
    """The headers and size of some packets. The network treats them alike, so all take one path."""

    target: str
    via: tuple[str, ...] = ()
    """Waypoints in order: a loose source route for IPv4, a segment list for IPv6.

    An IPv4 answer retraces them. An IPv6 answer follows normal routing, so an IPv6 probe
    pins its way back by naming the station itself as its target.
    """
    ttl: int | None = None
    """A hop limit, which makes this one step of a traceroute. Without one it is 255."""
    flow: int = 0
    """Picks the source port, flow label and source address, whatever the hop limit or round."""
    stamps: tuple[str, ...] = ()
    """Up to four IPv4 addresses to ask for prespecified timestamps, which reveal aliases."""
    protocol: IpProtocol = "icmp"
    port: int = 0
    """The destination port, for TCP and UDP."""
    size: int = 0
    """Bytes in the IP packet, which is never fragmented. 0 is as small as it can be."""
    dscp: int = 0


class PacketType(Struct, frozen=True):
    """The protocol, port, size and class that a set of probes shares."""

    protocol: IpProtocol = "icmp"
    port: int = 0
    size: int = 0
    dscp: int = 0

    def probe(
        self, target: str, via: tuple[str, ...] = (), *, flow: int = 0, stamps: tuple[str, ...] = ()
    ) -> Probe:
        """A probe of this type, or an echo request where only that would be answered usefully."""
        # Only an echo reply returns timestamps, and only it or a bare SYN's answer a source route.
        if stamps or (via and (self.protocol != "tcp" or self.size)):
            return Probe(target, via, None, flow, stamps, "icmp", 0, self.size, self.dscp)
        return Probe(target, via, None, flow, (), self.protocol, self.port, self.size, self.dscp)


class Batch(Struct, frozen=True, gc=False):
    """A number of packets of one probe, and how gently to send them."""

    probe: Probe
    count: int = 1
    responder: str = ""
    """Packets with the same responder share the per-node rate. Empty means the target."""
    gap: float = 0.0
    """Seconds to leave after each packet before the responder's next, if longer than the rate's."""
    any_flow: bool = False
    """Whether its packets may each take a flow of their own, as there is only one path."""


class IcmpError(Struct, frozen=True, omit_defaults=True, gc=False):
    """The ICMP errors of one kind that one address sent about a probe's packets."""

    kind: ErrorKind
    sender: str
    count: int = 1
    mtu: int | None = None
    """For `too-big`: the largest packet that the sender says it can pass on."""


def sum_errors(errors: Iterable[IcmpError]) -> tuple[IcmpError, ...]:
    """One for each kind and sender."""
    counts: Counter[IcmpError] = Counter()
    for error in errors:
        counts[replace(error, count=0)] += error.count
    return tuple(replace(error, count=count) for error, count in counts.items())


class Outcome(Struct, frozen=True, gc=False):
    """How the packets of one batch ended. Each was answered, lost, not sent, or drew an error."""

    answered: int = 0
    """The target replied: an echo reply, SYN-ACK, reset, UDP reply or port unreachable."""
    lost: int = 0
    not_sent: int = 0
    """The station's own kernel would not send it, which says nothing about the network."""
    errors: tuple[IcmpError, ...] = ()
    """In order of first arrival."""
    responders: tuple[str, ...] = ()
    """The distinct source addresses of whatever came back."""
    reply_ttl: int | None = None
    """The hop limit left in the target's last answer."""
    rtts: tuple[float, ...] = ()
    """Round-trip seconds of the answered and expired packets, in the order of sending."""
    stamped: int = 0
    """How many of the probe's `stamps` an answer had filled in."""
    send_error: str | None = None
    """Why packets were not sent, in the system's words."""
    at: float = 0.0
    """When the exchange began, in seconds since 1970 or on a simulator's own clock."""

    @property
    def expired(self) -> int:
        """The packets whose hop limit ran out."""
        return sum(e.count for e in self.errors if e.kind == "time-exceeded") if self.errors else 0

    @property
    def failed(self) -> int:
        """The packets that were lost, or drew an error other than time exceeded."""
        return self.sent - self.answered - self.expired if self.errors else self.lost

    @property
    def sent(self) -> int:
        errors = sum(error.count for error in self.errors) if self.errors else 0
        return self.answered + self.lost + errors
