"""Hop facts in the topology's names: which nodes answer, from how far, and after which router."""

from collections import ChainMap
from collections.abc import Mapping
from functools import cached_property

from planner.paths.flows import Flow, Flows
from planner.paths.hop_facts import UNTRACED, HopFacts, Trace

HopOwners = Mapping[tuple[str, int], str]
"""The router that answers from an address at a hop limit."""


class MeasuredHops:
    """Hop facts as they apply to a topology's nodes. Nothing in here is guessed from costs."""

    def __init__(self, flows: Flows, facts: HopFacts, inferred: HopOwners | None = None) -> None:
        self.flows = flows
        self.facts = facts
        self._topology = flows.topology
        self._inferred = inferred or {}
        aliases = {alias: flows.first_to(own).node for alias, own in facts.aliases.items()}
        self.owner_of = ChainMap(flows.topology.owner_of, aliases)
        """The node that has each address, by the topology or by its own answer."""

    @cached_property
    def answered(self) -> list[Flow]:
        """The flows that reach their target."""
        return list(map(self.flows.of, self.facts.answered))

    @cached_property
    def responsive(self) -> set[str]:
        """The nodes that answered at any address."""
        return {flow.node for flow in self.answered}

    @cached_property
    def answering_spread(self) -> set[str]:
        """The nodes that answered a flow of the kind that spreads over equal-cost paths."""
        return {flow.node for flow in self.answered if self.flows.is_spread(flow)}

    @cached_property
    def answering_only_spread(self) -> set[str]:
        """Those of them that answered nothing else."""
        plain = (flow.node for flow in self.answered if not self.flows.is_spread(flow))
        return self.answering_spread.difference(plain)

    @cached_property
    def unanswered(self) -> list[Flow]:
        """The main flows whose pings have all failed."""
        return [flow for flow in self.flows.main.values() if flow.probe in self.facts.unanswered]

    @cached_property
    def silent(self) -> set[str]:
        """The nodes that were pinged and answered at no address."""
        return {flow.node for flow in self.unanswered} - self.responsive

    @cached_property
    def heard(self) -> dict[str, tuple[Flow, int]]:
        """The routers that sent a time-exceeded message, each with its first flow and hop limit."""
        traced = map(self.flows.of, reversed(self.facts.traces))
        return {node: (flow, ttl) for flow in traced for ttl, node in self.waypoints(flow)}

    @cached_property
    def distance(self) -> dict[str, int]:
        """The hop limit that each node's first answer, or else its error, spent on its way back."""
        owner_of = ChainMap(self.owner_of, {hop[0]: node for hop, node in self._inferred.items()})
        errors = self.facts.error_distances
        by_errors = {
            owner_of[sender]: hops for sender, hops in errors.items() if sender in owner_of
        }
        spent = reversed(list(zip(self.answered, self.facts.answered.values(), strict=True)))
        by_answers = {flow.node: hops for flow, hops in spent if hops}
        return by_errors | by_answers | {self._topology.station: 0}

    @cached_property
    def lengths(self) -> dict[str, int]:
        """The hop limit that reaches each node, wherever a trace has shown it."""
        own = {}
        for flow in filter(self.flows.is_main, map(self.flows.of, self.facts.traces)):
            trace, distance = self.trace(flow), self.distance.get(flow.node, 1)
            # Loss can hide a shorter way, unless the hop before has answered.
            if trace.length and (trace.last_hop or trace.length <= distance):
                own[flow.node] = trace.length
        return {node: ttl for node, (_, ttl) in self.heard.items()} | own

    @cached_property
    def last_hops(self) -> dict[str, str]:
        """The router just before each node, wherever its main flow's trace has shown one."""
        traced = filter(self.flows.is_main, map(self.flows.of, self.facts.traces))
        station, main = self._topology.station, self.flows.main
        neighbours = (main[node] for node in self._topology.neighbours_of(station) if node in main)
        next_door = (f for f in neighbours if f.probe in self.facts.answered and self.is_on_link(f))
        seen = {flow.node: before for flow in traced if (before := self.last_hop(flow))}
        return {
            f.node: station for f in next_door if len(self._topology.links_at[station]) > 1
        } | seen

    @cached_property
    def is_balanced_per_packet(self) -> bool:
        """Whether some flow's packets were seen to take several branches."""
        return any(trace.varies for trace in self.facts.traces.values())

    def trace(self, flow: Flow) -> Trace:
        return self.facts.traces.get(flow.probe, UNTRACED)

    def is_on_link(self, flow: Flow) -> bool:
        """Whether the station sends it to no gateway, and no answer has come from further away."""
        is_near = self.facts.answered.get(flow.probe) in (None, 1)
        return is_near and self.facts.gateways.get(flow.probe.target) == ()

    def last_hop(self, flow: Flow) -> str | None:
        """The node that answered just before the flow's target, or the station if none is."""
        trace = self.trace(flow)
        if not trace.length:
            return None
        ttl = trace.length - 1
        return self._router(trace.last_hop, flow, ttl) if ttl else self._topology.station

    def waypoints(self, flow: Flow) -> list[tuple[int, str]]:
        """The known routers that answered the flow's trace, with their hop limits, in order."""
        hops = self.trace(flow).hops
        first_seen: dict[str, int] = {}
        for ttl in sorted(hops):
            if router := self._router(hops[ttl], flow, ttl):
                first_seen.setdefault(router, ttl)
        return [(ttl, router) for router, ttl in first_seen.items()]

    def sender(self, address: str) -> str | None:
        """The node that sends errors from an address, if only one is known to."""
        inferred = {node for (each, _), node in self._inferred.items() if each == address}
        return inferred.pop() if len(inferred) == 1 else self.owner_of.get(address)

    def _router(self, address: str | None, flow: Flow, ttl: int) -> str | None:
        """The owner of a hop's address, unless it cannot be there: private addresses repeat."""
        if not address:
            return None
        if (address, ttl) in self._inferred:
            return self._inferred[address, ttl]
        node, routes = self.owner_of.get(address), self.flows.routes
        if not node or node in (flow.node, self._topology.station) or not routes.reaches(node):
            return None
        fits = ttl in (self.distance.get(node, ttl), routes.hop_limit[node])
        return node if fits or node in self._topology.neighbours_of(flow.node) else None
