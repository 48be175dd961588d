"""The table of all that can make a probe fail: faults, and the harmless reasons for silence.

A cause is a set of parts, the packets that it affects there, and its effect on them. The engine
reads nothing else, so a new kind of cause is a new row.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from operator import attrgetter
from typing import Any, Literal, NamedTuple

from planner.measurements.exposures import (
    CROSSING,
    DIRECTIONS,
    GROUPS,
    LINKS,
    NODES,
    SUBNETS,
    WAYS_BACK,
    Column,
    Exposure,
    Packets,
    PartSets,
)
from planner.measurements.observations import Journey, Signal, StopReason
from planner.network.parts import Leg, arc, element_of, parts_of
from planner.network.segments import segments_of
from planner.network.topology import Topology
from planner.parameters import ADDRESS_UNROUTED, UNANSWERED_KIND, Parameters

Status = Literal["down", "lossy", "degraded", "healthy", "unknown"]
"""Of a round. The gravest comes first."""

MODES: dict[str, Status] = {
    "down": "down",
    "blocked": "down",
    "loop": "down",
    "lossy": "lossy",
    "slow": "degraded",
    "mtu": "degraded",
}
"""What a fault can be reported as, and the status that it gives its round."""


@dataclass(frozen=True, eq=False)
class Effect:
    """What becomes of the packets that a cause affects."""

    losses: tuple[float, ...] = (1.0,)
    """The shares that it may drop at each meeting. Each is a cause of its own."""
    by_pace: Callable[[Any, Any], Any] | None = None
    """If the share depends on our pace: the chance that it drops at most `lost` of `sent`."""

    @property
    def is_partial(self) -> bool:
        return min(self.losses) < 1


DROPS_ALL = Effect()
# From 0.25% to 85%. With fewer levels, whichever of a link and its end falls nearer one would win.
DROPS_SOME = Effect(tuple(round(1 / (1 + 400 / 1.38**step), 4) for step in range(25)))
# A rate limit drops any share, and mostly a large one.
LIMITS_RATE = Effect(by_pace=lambda lost, sent: ((lost + 1) / (sent + 1)) ** 2)


@dataclass(frozen=True, eq=False)
class CauseKind:
    """A row of the table: a cause for each of its sets of parts, at each of its effect's losses."""

    name: str
    parts: PartSets
    packets: Packets
    effect: Effect
    prior: float
    """For a fault, its share of an element's prior. Otherwise its own chance in a round."""
    mode: str | None = None
    """One of `MODES`, or None for a cause that is no fault."""
    signal: Signal = "delivery"
    """What it makes fail. To the engine, a late packet is one that was dropped from `delay`."""
    reason: StopReason | None = None

    @cached_property
    def exposure(self) -> Exposure:
        return Exposure(self.parts, self.packets)

    def prior_of(self, name: str, parameters: Parameters) -> float:
        """The chance that one set of parts has this cause, at any one loss, in a round."""
        share = self.prior / len(self.effect.losses)
        if not self.mode:
            return share
        return share * parameters.element_prior.get(element_of(name), parameters.prior)


def _pinned_parts_and_address(journey: Journey) -> Leg:
    if not journey.address_link:
        return journey.pinned_chances
    return journey.pinned_chances | {arc(journey.address_link, journey.target): 1.0}


def _answering_node(journey: Journey) -> Leg | None:
    return {journey.target: 1.0} if journey.kind != "detour" and _is_asked(journey) else None


def _is_asked(journey: Journey) -> bool:
    """Whether the packets may get to a node that has to answer them."""
    return journey.responder != journey.station and not (journey.stop and journey.stop.is_sure)


def _is_brisk(journey: Journey) -> bool:
    """UDP probes always go at the pace of ICMP errors, which is below any limit on answers."""
    return journey.counts_packets and not journey.gentle and journey.probe.protocol != "udp"


def _answering_address(journey: Journey) -> Leg | None:
    return {journey.probe.target: 1.0} if _is_asked(journey) else None


def _link_address_owner(journey: Journey) -> Leg | None:
    return {journey.target: 1.0} if journey.address_link else None


def _addressed_link(journey: Journey) -> Leg | None:
    link = journey.address_link
    return {arc(link, journey.target): ADDRESS_UNROUTED} if link else None


def _distant_links(topology: Topology) -> list[tuple[str, list[str]]]:
    """All links but those of the station's only router, which needs no protocol to know them."""
    routers = segments_of(topology).routers_beside(topology.station)
    first = {topology.station, *(routers if len(routers) == 1 else ())}
    links = [link.name for link in topology.links.values() if first.isdisjoint(link.ends)]
    return [("", list(parts_of(topology, links)))]


def _optional_nodes(topology: Topology, *, routers: bool) -> list[tuple[str, tuple[str]]]:
    optional = (name for name, node in topology.nodes.items() if node.optional)
    return [(name, (name,)) for name in optional if topology.may_route(name) == routers]


def _nodes(topology: Topology, *, hosts: bool) -> list[tuple[str, tuple[str]]]:
    is_host = (not (topology.may_route(n) or topology.is_switch(n)) for n in topology.nodes)
    return [(n, (n,)) for n, each in zip(topology.nodes, is_host, strict=True) if each == hosts]


def _doubted_nodes(journey: Journey) -> Leg:
    return {node: journey.chance_of(node) for node in journey.doubted}


def _stopping_routers(reason: StopReason, journey: Journey) -> Leg | None:
    stop = journey.stop
    return dict.fromkeys(stop.routers, 1.0) if stop and stop.reason == reason else None


def _stopping(name: str, prior: float, mode: str, reason: StopReason) -> CauseKind:
    """The row of a router that stops some destinations' packets, and so spares all others."""
    packets = Packets(partial(_stopping_routers, reason), lambda each: bool(each.stop))
    return CauseKind(name, NODES, packets, DROPS_ALL, prior, mode, reason=reason)


def _degrading(
    name: str, mode: str, signal: Signal, *, one_way: float, habit: float
) -> list[CauseKind]:
    """The rows of a fault that spares delivery, and of a node's own habits that look like it."""
    priors = {
        "node": (NODES, 0.1),
        "direction": (DIRECTIONS, one_way),
        "link": (LINKS, 0.3),
        "subnet": (SUBNETS, 0.2),
        "way-back": (WAYS_BACK, 0.3),
        "group": (GROUPS, 0.03),
    }
    harmless = partial(CauseKind, effect=DROPS_ALL, signal=signal)
    return [
        *(
            CauseKind(f"{name}-{noun}", parts, CROSSING, DROPS_ALL, prior, mode, signal)
            for noun, (parts, prior) in priors.items()
        ),
        harmless(f"{name}-answers", TRANSIT_NODES, ADDRESSED, prior=habit),
        harmless(f"{name}-answers", OPTIONAL_HOSTS, ADDRESSED, prior=0.1),
    ]


ADDRESSES = PartSets("address", lambda topology: ((each, (each,)) for each in topology.owner_of))
HOSTS = PartSets("node", partial(_nodes, hosts=True))
ROUTERS_AND_SWITCHES = PartSets("node", partial(_nodes, hosts=False))
TRANSIT_NODES = PartSets("node", lambda net: ((n, (n,)) for n in net.nodes if not net.is_host(n)))
OPTIONAL_HOSTS = PartSets("node", partial(_optional_nodes, routers=False))
OPTIONAL_ROUTERS = PartSets("node", partial(_optional_nodes, routers=True))
ALL_NODES = PartSets("network", lambda topology: [("", list(topology.nodes))])
DISTANT_LINKS = PartSets("network", _distant_links)

PINNED = Packets(attrgetter("pinned_chances"))
"""Those that cannot follow routing around the part."""
PINNED_OR_ON_THE_LINK = Packets(_pinned_parts_and_address)
"""Those, and any to the link's addresses, which go when it loses its carrier."""
ADDRESSED = Packets(_answering_node)
ADDRESSED_BRISKLY = Packets(_answering_node, _is_brisk)
TO_THE_ADDRESS = Packets(_answering_address, lambda each: each.kind in ("ping", "steered"))
TO_LINK_ADDRESSES = Packets(_link_address_owner)
TO_THE_LINK = Packets(_addressed_link)
STEERED = Packets(only=lambda each: bool(each.probe.via))
STEERED_ON_TRIAL = Packets(_doubted_nodes, lambda each: each.kind == "steered")
PINGS_ON_TRIAL = Packets(_doubted_nodes, lambda each: each.kind == "ping")

# The harmless kinds that a result also reports by themselves.
MUTE = CauseKind("mute", NODES, ADDRESSED, DROPS_ALL, 1e-4)
POLICING = CauseKind("policing", ROUTERS_AND_SWITCHES, ADDRESSED_BRISKLY, LIMITS_RATE, 1e-3)
POLICING_HOST = CauseKind(POLICING.name, HOSTS, ADDRESSED_BRISKLY, LIMITS_RATE, 1e-4)
ABSENT = CauseKind("absent", OPTIONAL_HOSTS, ADDRESSED, DROPS_ALL, 0.999)
UNROUTED_LINKS = CauseKind("unrouted-links", DISTANT_LINKS, TO_THE_LINK, DROPS_ALL, 0.02)

IGNORING = CauseKind("ignoring", NODES, PINGS_ON_TRIAL, DROPS_ALL, UNANSWERED_KIND)

KINDS = [
    CauseKind("dead-node", NODES, CROSSING, DROPS_ALL, 0.35, "down"),
    CauseKind("dead-direction", DIRECTIONS, CROSSING, DROPS_ALL, 0.0175, "down"),
    CauseKind("dead-link", LINKS, CROSSING, DROPS_ALL, 0.35, "down"),
    CauseKind("bypassed-link", LINKS, PINNED, DROPS_ALL, 0.125, "down"),
    CauseKind("unplugged-link", LINKS, PINNED_OR_ON_THE_LINK, DROPS_ALL, 0.125, "down"),
    CauseKind("bypassed-node", NODES, PINNED, DROPS_ALL, 0.25, "down"),
    CauseKind("dead-subnet", SUBNETS, CROSSING, DROPS_ALL, 0.35, "down"),
    CauseKind("dead-way-back", WAYS_BACK, CROSSING, DROPS_ALL, 0.35, "down"),
    # A group is rarer than any one of its members, and far likelier than two of them by chance.
    CauseKind("dead-group", GROUPS, CROSSING, DROPS_ALL, 0.1, "down"),
    CauseKind("bypassed-group", GROUPS, PINNED, DROPS_ALL, 0.035, "down"),
    CauseKind("unplugged-group", GROUPS, PINNED_OR_ON_THE_LINK, DROPS_ALL, 0.035, "down"),
    # Partial loss comes from optics and cables more often than from a whole router.
    CauseKind("lossy-node", NODES, CROSSING, DROPS_SOME, 0.3, "lossy"),
    CauseKind("lossy-direction", DIRECTIONS, CROSSING, DROPS_SOME, 0.02, "lossy"),
    CauseKind("lossy-link", LINKS, CROSSING, DROPS_SOME, 0.4, "lossy"),
    CauseKind("lossy-subnet", SUBNETS, CROSSING, DROPS_SOME, 0.4, "lossy"),
    CauseKind("lossy-way-back", WAYS_BACK, CROSSING, DROPS_SOME, 0.7, "lossy"),
    CauseKind("lossy-group", GROUPS, CROSSING, DROPS_SOME, 0.05, "lossy"),
    _stopping("filter", 0.5, "blocked", "filtered"),
    # Where something dead could have the same effect, that is far likelier.
    _stopping("missing-route", 0.02, "blocked", "no-route"),
    _stopping("null-route", 0.02, "blocked", "silent"),
    _stopping("loop", 0.5, "loop", "loop"),
    # A queue mostly stands in one direction.
    *_degrading("slow", "slow", "delay", one_way=0.1, habit=0.03),
    # Routers pass source routes to their processor.
    CauseKind("slow-steering", NODES, STEERED, DROPS_ALL, 0.02, signal="delay"),
    # The usual rules against large pings are known by their sizes, and need no row.
    *_degrading("narrow", "mtu", "size", one_way=0.03, habit=1e-4),
    MUTE,
    IGNORING,
    POLICING,
    POLICING_HOST,
    ABSENT,
    # Its silence raises no fault, and still helps to place one.
    CauseKind("absent-router", OPTIONAL_ROUTERS, ADDRESSED, DROPS_ALL, 0.05),
    CauseKind("filtered-address", ADDRESSES, TO_THE_ADDRESS, DROPS_ALL, 1e-5),
    CauseKind("filtered-link-addresses", NODES, TO_LINK_ADDRESSES, DROPS_ALL, 1e-4),
    UNROUTED_LINKS,
    CauseKind(UNROUTED_LINKS.name, ALL_NODES, TO_LINK_ADDRESSES, DROPS_ALL, 0.01),
    CauseKind("refused-steering", NODES, STEERED_ON_TRIAL, DROPS_ALL, 0.1),
]

NOT_ANSWERING = (MUTE, POLICING, POLICING_HOST)
"""The kinds whose node is listed as not answering."""


class Cause(NamedTuple):
    """One kind of cause, in one named set of parts, at one loss."""

    kind: CauseKind
    name: str
    loss: float = 1.0

    @property
    def column(self) -> Column:
        return self.kind.exposure, self.name

    @property
    def is_fault(self) -> bool:
        return self.kind.mode is not None

    @property
    def element(self) -> str:
        """The name that it is reported under. One direction of a link goes by the link's."""
        return element_of(self.name)

    def parts(self, topology: Topology) -> set[str]:
        return set(self.kind.parts.members(topology)[self.name])


def kinds_of(signal: Signal) -> list[CauseKind]:
    """The rows that can explain the failures of one signal."""
    return [kind for kind in KINDS if kind.signal == signal]
