"""Evidence by element name: the one form in which it is judged, stored, pooled and shared."""

from operator import attrgetter
from typing import Any, Literal

from msgspec import UNSET, Struct, UnsetType

from planner.measurements.probes import IcmpError, Probe
from planner.network.parts import Leg, element_of

Purpose = Literal["ping", "steered", "hop", "trace", "detour", "timed", "large"]
"""A `hop` measures a router by packets that expire there. A `trace` is one hop that answered, and a
`detour` lists the parts that routing has stopped using. A `timed` probe counts as answered if it
was on time, and a `large` one if its size passed. Only the first three count lost packets."""
Signal = Literal["delivery", "delay", "size"]
"""What an observation tells of its packets: that they arrive, on time, or when they are large."""
StopReason = Literal["no-route", "filtered", "silent", "loop"]

_SIGNALS: dict[Purpose, Signal] = {"timed": "delay", "large": "size"}


class Stop(Struct, frozen=True):
    """Where a destination's packets end although the routers live, and why."""

    reason: StopReason
    routers: tuple[str, ...]
    """Those that may be doing it, nearest first."""
    is_sure: bool = True
    """Whether nothing further on can be the cause."""


class Journey(Struct, frozen=True):
    """A probe, and what its packets have to cross on their way out and back."""

    station: str
    kind: Purpose
    probe: Probe
    target: str
    """The node whose answer is awaited."""
    legs: tuple[Leg, ...]
    """Journeys share legs, so never change one."""
    pinned: tuple[str, ...]
    """Parts that the probe must cross even if routing has moved around them."""
    address_link: str | None = None
    """The link that the target address belongs to, and vanishes with."""
    doubted: tuple[str, ...] = ()
    """Nodes that must honour its steering or answer its kind, and have not been seen to."""
    gentle: bool = False
    """Sent too slowly for a rate limit to explain a loss."""
    stop: Stop | UnsetType = UNSET

    def observed(self, sent: int, answered: int, **replies: Any) -> "Observation":
        """This journey with its counts, and any other fields of an `Observation`."""
        return Observation(*_journey_fields(self), sent=sent, answered=answered, **replies)

    @property
    def counts_packets(self) -> bool:
        return self.kind in ("ping", "steered", "hop")

    @property
    def signal(self) -> Signal:
        return _SIGNALS.get(self.kind, "delivery")

    @property
    def is_dependable(self) -> bool:
        """Whether a healthy network would answer all its packets, as far as is known."""
        return self.kind in ("ping", "steered") and not self.doubted

    @property
    def responder(self) -> str:
        """The node that has to answer. A steered IPv6 probe loops back to the station."""
        return self.station if self.probe.via and ":" in self.probe.target else self.target

    @property
    def elements(self) -> list[str]:
        """The nodes and links that it may cross, in path order."""
        return list(dict.fromkeys(element_of(part) for leg in self.legs for part in leg))

    @property
    def has_one_path(self) -> bool:
        return all(min(leg.values(), default=1) == 1 for leg in self.legs)

    @property
    def pinned_chances(self) -> dict[str, float]:
        """The chance of crossing each pinned part."""
        return {part: self.chance_of(part) for part in self.pinned}

    def crosses(self, parts: set[str]) -> bool:
        """Whether it may cross any of these parts."""
        return not all(leg.keys().isdisjoint(parts) for leg in self.legs)

    def chance_of(self, part: str) -> float:
        """The chance of crossing a part on the leg that is likeliest to."""
        chance = 0.0
        for leg in self.legs:
            if part in leg:
                chance = max(chance, leg[part])
        return chance


_journey_fields = attrgetter(*Journey.__struct_fields__)


class Observation(Journey, frozen=True, kw_only=True):
    """A journey, and all that came back from its packets."""

    sent: int
    answered: int
    late: int = 0
    """How many of the answers came after their stage had stopped waiting."""
    errors: tuple[IcmpError, ...] = ()
    rtt: float | None = None
    """The median round trip, in seconds."""
    rtt_min: float | None = None
    rtt_max: float | None = None
    reply_ttl: int | None = None
    """The hop limit left in the last answer."""
    at: float | None = None
    """When its latest packets were sent, on the backend's clock. None if that was not kept."""

    @property
    def journey(self) -> Journey:
        """The same without the counts and replies."""
        return Journey(*_journey_fields(self))

    @property
    def lost(self) -> int:
        """The packets that the target did not answer, whether or not they drew an error."""
        return self.sent - self.answered
