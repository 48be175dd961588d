"""What packets have shown of their paths: who answered at which hop limit, and who did not."""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from planner.measurements.probes import IcmpError, Outcome, Probe

STATION = ""
"""Stands for the station wherever a hop's address would."""

_INITIAL_HOP_LIMITS = (64, 128, 255)


class Span(NamedTuple):
    """Two hops that answered, and how many between them did not."""

    near: str
    silent: int
    far: str


def hops_travelled(reply_ttl: int) -> int:
    """How far a reply came, given that hosts start from one of a few usual hop limits."""
    return next(limit for limit in _INITIAL_HOP_LIMITS if limit >= reply_ttl) - reply_ttl + 1


class Trace(Struct, frozen=True):
    """What one flow's hop-limited packets have shown."""

    hops: dict[int, str | None] = {}
    """The address that answered at each hop limit tried, or None for silence."""
    tried: tuple[int, ...] = ()
    """The hop limit of every try."""
    length: int | None = None
    """The smallest hop limit that reached the target."""
    varies: bool = False
    """Whether one hop limit was answered from several addresses."""
    refused_at: int | None = None
    """The smallest hop limit at which a router said that it cannot pass the packet on."""

    @property
    def last_hop(self) -> str | None:
        """The address that answered just before the target."""
        return self.hops.get(self.length - 1) if self.length else None

    @property
    def furthest(self) -> int:
        """The largest hop limit at which a router answered, or 0."""
        return max((ttl for ttl, hop in self.hops.items() if hop), default=0)

    @property
    def circling(self) -> set[str]:
        """The addresses that answered at several hop limits, and not just at two in a row."""
        first = {hop: ttl for ttl, hop in sorted(self.hops.items(), reverse=True)}
        return {hop for ttl, hop in self.hops.items() if hop and ttl > first[hop] + 1}

    def without_silence(self) -> "Trace":
        """The trace as if the tries that drew no answer had not been made."""
        return replace(self, hops={ttl: hop for ttl, hop in self.hops.items() if hop}, tried=())

    def with_outcome(self, ttl: int, outcome: Outcome) -> "Trace":
        """The trace after one more try at this hop limit."""
        hops, length = dict(self.hops), self.length
        routers = [error.sender for error in outcome.errors if error.kind == "time-exceeded"]
        varies = self.varies or len({*routers, hops.get(ttl)} - {None}) > 1
        if outcome.answered:
            length = min(ttl, length or ttl)
            hops.pop(ttl, None)
        elif routers:
            hops[ttl] = routers[0]
        elif outcome.sent:
            hops.setdefault(ttl, None)
        is_refused = len(routers) < len(outcome.errors)
        refused_at = min(ttl, self.refused_at or ttl) if is_refused else self.refused_at
        return Trace(hops, (*self.tried, ttl), length, varies, refused_at)


UNTRACED = Trace()


class HopFacts(Struct, frozen=True):
    """All that a round has seen of its flows' paths. Each flow is its probe with no hop limit."""

    answered: dict[Probe, int | None] = {}
    """The flows that reach their target, and how many hops each answer travelled, if known."""
    unanswered: frozenset[Probe] = frozenset()
    """The flows whose pings have all failed."""
    errors: dict[Probe, IcmpError] = {}
    """For those of them that drew one, the latest ICMP error. Time exceeded means a loop."""
    falls_short: dict[Probe, int] = {}
    """For some of them, a hop limit at which they stay silent while other flows are answered."""
    traces: dict[Probe, Trace] = {}
    spent: frozenset[Probe] = frozenset()
    """The hop-limited probes whose router sends too few messages for them to measure loss."""
    hashes_ports: bool = True
    """False once IPv4 flows that differ only by their ports were seen to take one branch."""
    error_distances: dict[str, int] = {}
    """How many hops the time-exceeded messages from each address travelled."""
    aliases: dict[str, str] = {}
    """For an address that a router answered from, the one at which it was asked."""
    gateways: dict[str, tuple[str, ...]] = {}
    """The next hops of the station's own route to each address. An on-link one has none."""
    neighbours: dict[str, str] = {}
    """The MAC address of each neighbour that the station knows."""

    def goes_round(self, flow: Probe) -> bool:
        """Whether a failing flow shows signs of a loop."""
        has_expired = flow in self.errors and self.errors[flow].kind == "time-exceeded"
        return has_expired or (
            flow in self.unanswered and bool(self.traces.get(flow, UNTRACED).circling)
        )

    def is_unrouted(self, flow: Probe) -> bool:
        """Whether some router said that it has no route for a flow."""
        return flow in self.errors and self.errors[flow].kind == "no-route"

    def with_outcomes(self, outcomes: Collection[tuple[Probe, Outcome]]) -> "HopFacts":
        """The facts after these probes. Steered ones show nothing of the usual paths."""
        plain = [(probe, outcome) for probe, outcome in outcomes if not probe.via]
        pinged = self._with_pings([each for each in plain if not each[0].ttl])
        return pinged._with_traces([each for each in plain if each[0].ttl])

    def with_aliases(self, outcomes: Iterable[tuple[Probe, Outcome]]) -> "HopFacts":
        """The facts after these UDP probes. An address that answers for several is nobody's."""
        pairs = [(each, p.target) for p, got in outcomes if got.answered for each in got.responders]
        times = Counter(alias for alias, _ in pairs)
        return replace(self, aliases=self.aliases | {a: own for a, own in pairs if times[a] == 1})

    def for_retracing(self, flows: Collection[Probe]) -> "HopFacts":
        """The facts in which the silent hops of these flows have not been tried yet."""
        fresh = {flow: self.traces[flow].without_silence() for flow in self.traces.keys() & flows}
        return replace(self, traces=self.traces | fresh)

    def _with_pings(self, outcomes: Collection[tuple[Probe, Outcome]]) -> "HopFacts":
        news = [(probe, outcome) for probe, outcome in outcomes if probe not in self.answered]
        if not news:
            return self
        answered = {probe: _distance(outcome) for probe, outcome in news if outcome.answered}
        failed = (probe for probe, outcome in news if outcome.sent)
        errors = self.errors | {probe: got.errors[-1] for probe, got in news if got.errors}
        return replace(
            self,
            answered=self.answered | answered,
            unanswered=self.unanswered.union(failed).difference(answered),
            errors={probe: error for probe, error in errors.items() if probe not in answered},
        )

    def _with_traces(self, outcomes: Collection[tuple[Probe, Outcome]]) -> "HopFacts":
        if not outcomes:
            return self
        traces, errors, distances = dict(self.traces), dict(self.errors), {}
        for probe, outcome in outcomes:
            assert probe.ttl
            flow = replace(probe, ttl=None)
            trace = traces[flow] = traces.get(flow, UNTRACED).with_outcome(probe.ttl, outcome)
            if (sender := trace.hops.get(probe.ttl)) and (hops := _distance(outcome)):
                distances[sender] = hops
            refusals = [each for each in outcome.errors if each.kind != "time-exceeded"]
            if refusals and flow in self.unanswered:
                errors[flow] = refusals[-1]
        distances |= self.error_distances
        return replace(self, traces=traces, errors=errors, error_distances=distances)


def _distance(outcome: Outcome) -> int | None:
    return hops_travelled(outcome.reply_ttl) if outcome.reply_ttl else None
