"""A round's options. Each is described here once, and is both a flag and a configuration key."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from agent.errors import HopblameError
from agent.settings.quantities import Duration, Share, Transport
from planner.measurements.probes import PacketType

Steering = Literal["auto", "none", "lsrr", "srv6"]
"""The kind of source routing: IPv4's loose source route, or IPv6 segment routing."""

SMALLEST_SHARE = 0.0001


class Options(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What a round looks for, which packets it sends, and how fast."""

    detect_loss: Annotated[
        Share, Meta(description="The smallest loss to look for. It sets the packet budget.")
    ] = Share(0.1)
    detect_delay: Annotated[
        Duration, Meta(description="The smallest delay to look for, as added to a round trip.")
    ] = Duration(0.02)
    target_error: Annotated[
        Share, Meta(description="The accepted chance of missing a loss that small in one round.")
    ] = Share(0.05)
    max_packets: Annotated[
        int, Meta(ge=0, description="The most packets that a round may send. 0 is unlimited.")
    ] = 0
    rate: Annotated[
        float, Meta(ge=0, le=1e9, description="Packets per second in all. 0 is unlimited.")
    ] = 3000
    rate_per_node: Annotated[
        float,
        Meta(ge=0, le=1e9, description="Packets per second for any one node. 0 is unlimited."),
    ] = 100
    timeout: Annotated[Duration, Meta(description="How long to wait for an answer.")] = Duration(1)
    probe: Annotated[Transport, Meta(description="icmp, tcp:PORT or udp:PORT.")] = Transport("icmp")
    source: Annotated[
        tuple[str, ...],
        Meta(description="A source address. Several spread the flows over equal-cost paths."),
    ] = ()
    interface: Annotated[str, Meta(description="The interface to send from.")] = ""
    size: Annotated[
        int,
        Meta(ge=0, le=65535, description="Bytes in each IP packet, unfragmented. 0 is smallest."),
    ] = 0
    dscp: Annotated[int, Meta(ge=0, le=63, description="The DSCP class of each packet.")] = 0
    steering: Annotated[
        Steering, Meta(description="Source routing to try. auto uses whatever routers honour.")
    ] = "auto"

    def __post_init__(self) -> None:
        if min(self.detect_loss, self.target_error) < SMALLEST_SHARE:
            raise HopblameError("detect-loss and target-error have a lower limit of 0.01%")

    @property
    def packet_type(self) -> PacketType:
        return PacketType(self.probe.protocol, self.probe.port, self.size, self.dscp)
