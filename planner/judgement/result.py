"""A round's result: the one schema behind the terminal, JSON, the store, alerts and pages."""

from collections.abc import Iterable
from typing import get_args

from msgspec import Struct

from planner.judgement.causes import KINDS, MODES, Cause, Status
from planner.measurements.observations import Purpose, Signal, StopReason
from planner.network.parts import arc, with_their_links
from planner.network.topology import Topology
from planner.paths.route_changes import RouteChange

Mode = str
"""One of `MODES`."""


class Candidate(Struct, frozen=True, omit_defaults=True):
    """An element that may be the cause of a fault."""

    kind: str
    """`node`, `link`, `subnet`, `group` or `way-back`."""
    name: str
    probability: float
    """That this element is the cause, given that the fault exists."""
    ends: tuple[str, str] | None = None
    direction: tuple[str, str] | None = None
    """From and to, when a link is seen to drop in one direction only."""
    members: tuple[str, ...] = ()
    """The nodes and links that a subnet or a group stands for."""

    @property
    def is_set_of_tried_links(self) -> bool:
        """Whether it is a group that a round has made up, and not one of the topology's."""
        return self.kind == "group" and self.name == " and ".join(self.members)


class Fault(Struct, frozen=True, omit_defaults=True):
    """One root cause."""

    mode: Mode
    loss: float
    """The share of packets dropped in one crossing."""
    candidates: tuple[Candidate, ...]
    """Likeliest first."""
    unreachable: tuple[str, ...]
    loss_interval: tuple[float, float] | None = None
    reason: StopReason | None = None
    """Why a router blocks."""
    delay: float | None = None
    """The seconds that it adds to a round trip."""
    jitter: float | None = None
    """The seconds that the middle half of those round trips span."""
    mtu: int | None = None
    """The largest IP packet that passes."""
    since: float | None = None
    """When a delay that took the service some rounds to believe began, in seconds since 1970."""

    @property
    def names(self) -> set[str]:
        """Those of its candidates, and of their members."""
        return {name for each in self.candidates for name in (each.name, *each.members)}

    @property
    def status(self) -> Status:
        """The status that it gives its round."""
        return MODES[self.mode]

    @property
    def is_partial(self) -> bool:
        """Whether it drops only a share of the packets that it affects."""
        return 0 < self.loss < 1

    @property
    def signal(self) -> Signal:
        """What it makes fail."""
        return next(kind.signal for kind in KINDS if kind.mode == self.mode)

    @property
    def spares_others(self) -> bool:
        """Whether it stops only the packets for some destinations."""
        return any(kind.reason for kind in KINDS if kind.mode == self.mode)

    @property
    def proven_loss(self) -> float:
        """The low end of its loss. A slight one is found when chance makes it look larger."""
        return self.loss_interval[0] if self.loss_interval else self.loss

    def causes(self, candidate: Candidate, topology: Topology) -> list[Cause]:
        """What it would be if this candidate were to blame. Nothing, if that no longer exists."""
        if candidate.members and candidate.name not in topology.groups:
            links = (Candidate("link", name, candidate.probability) for name in candidate.members)
            return [cause for link in links for cause in self.causes(link, topology)]
        name = (
            arc(candidate.name, candidate.direction[1]) if candidate.direction else candidate.name
        )
        kinds = (k for k in KINDS if k.mode == self.mode and k.parts.noun == candidate.kind)
        return [Cause(k, name, self.loss or 1) for k in kinds if name in k.parts.members(topology)]

    def behind(self, topology: Topology) -> set[str]:
        """The elements that it may cut off: if it is an outage, its nodes and all their links."""
        cut_off = (*self.unreachable, *(self.names if self.mode == "down" else ()))
        return with_their_links(cut_off, topology)


class HarmlessCause(Struct, frozen=True):
    """A reason for unanswered probes that is no fault, such as a router's rate limit."""

    kind: str
    name: str
    """The node or address, or nothing if it holds for the whole network."""

    @property
    def signal(self) -> Signal:
        return self.causes[0].kind.signal

    @property
    def causes(self) -> list[Cause]:
        return [Cause(kind, self.name) for kind in KINDS if kind.name == self.kind]


class PacketTotals(Struct, frozen=True):
    """A round's packets, traces and tests included."""

    sent: int
    answered: int
    not_sent: int


class Seconds(Struct, frozen=True):
    """A round's time, by what it went on."""

    plan: float
    probe: float
    infer: float


class ProbeReport(Struct, frozen=True):
    """An observation as users see it."""

    kind: Purpose
    target: str
    elements: tuple[str, ...]
    sent: int
    answered: int
    address: str
    via: tuple[str, ...]
    rtt: float | None
    explained_by: tuple[str, ...] = ()
    """What accounts for its lost packets: faults by their first candidate, and harmless kinds."""


class Result(Struct, frozen=True, omit_defaults=True):
    """What a round found, and the limits of what it checked. docs/results.md has each field."""

    status: Status
    faults: tuple[Fault, ...]
    unobserved: tuple[str, ...]
    unverified: tuple[str, ...]
    not_answering: tuple[str, ...]
    route_changes: tuple[RouteChange, ...]
    detectable_loss: float | None
    packets: PacketTotals
    seconds: Seconds
    notes: tuple[str, ...]
    """Whatever else limits the verdict, each with its fix where there is one."""
    harmless: tuple[HarmlessCause, ...] = ()
    out_of_use: tuple[str, ...] = ()
    probes: tuple[ProbeReport, ...] | None = None
    unresolved: tuple[str, ...] = ()
    """Host names that were not checked, because they have no address."""


def gravest_mode(modes: Iterable[str]) -> str:
    """The first of those that give the gravest status."""
    return min(modes, key=lambda mode: get_args(Status).index(MODES[mode]))


def status_of(faults: Iterable[Fault]) -> Status:
    """The status of the gravest fault, or `healthy`."""
    modes = [fault.mode for fault in faults]
    return MODES[gravest_mode(modes)] if modes else "healthy"
