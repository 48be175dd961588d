"""Telling a router that ignores probes, and still forwards, from a dead one that routing has left.

A time-exceeded message settles it, and so does an answer from a node that has no other way in.
Failing both, a router on the way of an answered flow forwards, unless something says it has gone.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property

from planner.measurements.coverage import LIKELY
from planner.measurements.probes import ICMP_ERROR_BURST, ICMP_ERROR_GAP, Batch
from planner.network.parts import Leg
from planner.network.segments import segments_of
from planner.network.shortest_paths import active_links
from planner.parameters import RULED_OUT_BRANCH
from planner.paths.flows import Flow, crossing_chance
from planner.paths.hop_limits import HopLimits

MAX_ASKED_AGAIN = 3


class SilentNodes:
    """The nodes that answer no ping, and what packets have shown of them all the same."""

    def __init__(
        self,
        limits: HopLimits,
        legs_of: Callable[[Flow], Sequence[Leg]],
        answered_before: frozenset[str],
    ) -> None:
        self._limits, self._measured, self._routes = limits, limits.measured, limits.routes
        self._topology = topology = limits.routes.topology
        self._legs_of = legs_of
        self._answered_before = answered_before
        self.unheard = {
            node
            for node in self._measured.silent.difference(self._measured.heard)
            if topology.may_route(node) or topology.is_switch(node)
        }
        """Those that could forward, and have sent no time-exceeded message either."""

    @cached_property
    def alive(self) -> set[str]:
        """Those that are proven to forward, in both directions."""
        heard = self._measured.silent.intersection(self._measured.heard)
        return heard | self._unavoidable() if self.unheard else heard

    @cached_property
    def likely_alive(self) -> set[str]:
        """The others that packets seem to get through."""
        if not (unproven := self.unheard - self.alive):
            return set()
        in_use = {node for node, chance in self._best_chances.items() if chance >= LIKELY}
        in_use.update(filter(self._is_equal_cost_branch, unproven))
        return {node for node in in_use & unproven if not self._has_gone(node)}

    @cached_property
    def possible_branches(self) -> set[str]:
        """Those of them that no one flow is likely to have taken."""
        return {node for node in self.likely_alive if self._best_chances.get(node, 0) < LIKELY}

    @cached_property
    def may_ignore_pings(self) -> set[str]:
        """Those whose silence needs no other reason. The rest may lack only their way back."""
        return self.alive | self.possible_branches

    @cached_property
    def forwarding(self) -> set[str]:
        return self.alive | self.likely_alive

    @cached_property
    def flows_through(self) -> dict[str, list[Flow]]:
        """For each unheard router, the answered flows that the costs take through it last."""
        through: dict[str, list[Flow]] = {}
        for flow in self._measured.answered if self.unheard else ():
            routers = set() if self._measured.is_on_link(flow) else self._expected_last_hops(flow)
            for router in sorted(routers & self.unheard):
                through.setdefault(router, []).append(flow)
        return through

    def slow_traces(self) -> list[Batch]:
        """Traces slow enough for an exhausted router to answer, if it has taken over."""
        batches, segments, measured = [], segments_of(self._topology), self._measured
        for flows in self.flows_through.values():
            flow, length = flows[0], measured.trace(flows[0]).length
            is_open = not any(map(measured.last_hop, flows))
            if length and is_open and self._exhausted & segments.routers_beside(flow.node):
                batches.append(Batch(flow.limited_to(length - 1), 2, "*", gap=ICMP_ERROR_GAP))
        return batches[:MAX_ASKED_AGAIN]

    @cached_property
    def _best_chances(self) -> dict[str, float]:
        """For each unheard node, its best chance of being on the way of an answered packet."""
        legs = {id(leg): leg for flow in self._measured.answered for leg in self._legs_of(flow)}
        legs |= {
            id(leg): leg for node in self._measured.heard for leg in self._routes.legs_out(node)
        }
        chances = ((node, leg[node]) for leg in legs.values() for node in self.unheard & leg.keys())
        return dict(sorted(chances))

    def _is_equal_cost_branch(self, router: str) -> bool:
        """Whether it is one of equal-cost routers, and may be in use or still has a route."""
        measured = self._measured
        flows = [
            f for f in self.flows_through.get(router, ()) if len(self._expected_last_hops(f)) > 1
        ]
        if self._limits.costs_are_wrong or self._has_silent_hosts(router):
            return False
        if not flows:  # The branches meet at a router that is silent too.
            return self._best_chances.get(router, 0) > RULED_OUT_BRANCH
        is_routed = bool(measured.waypoints(measured.flows.main[router]))
        return is_routed or not all(map(measured.last_hop, flows))

    def _has_silent_hosts(self, router: str) -> bool:
        """Whether hosts hang off it that ought to answer. None has, or it would be proven alive."""
        topology = self._topology
        silent = self._measured.silent.intersection(topology.neighbours_of(router))
        return any(
            len(topology.links_at[n]) == 1 and not topology.nodes[n].optional for n in silent
        )

    def _has_gone(self, router: str) -> bool:
        """Whether it used to answer, packets for it go elsewhere, or those behind it go round."""
        measured = self._measured
        main = measured.flows.main[router].probe
        if main.target in self._answered_before or measured.facts.is_unrouted(main):
            return True
        if self._topology.is_switch(router):
            return True  # A spanning tree may have gone round it unseen.
        limit = self._limits.to(router)
        if any(ttl >= limit for ttl, _ in measured.waypoints(measured.flows.main[router])):
            return True
        behind = [
            f for f in self.flows_through.get(router, ()) if len(self._expected_last_hops(f)) == 1
        ]
        # Which end a link's addresses are routed to is less sure than the way to a node.
        surest = list(filter(measured.flows.is_main, behind)) or behind
        # It would keep a packet for any of its addresses from the nodes that lie behind it.
        passed = {node for own in measured.flows.to(router) for _, node in measured.waypoints(own)}
        is_passed_by = any(flow.node in passed for flow in behind if measured.flows.is_main(flow))
        return is_passed_by or any(map(self._goes_round, surest))

    def _goes_round(self, flow: Flow) -> bool:
        """Whether a flow arrives from some other router, or from further than it should."""
        measured = self._measured
        if before := measured.last_hop(flow):
            return before in segments_of(self._topology).routers_beside(flow.node)
        [router] = self._expected_last_hops(flow)
        length = measured.lengths.get(flow.node) if measured.flows.is_main(flow) else None
        return length is not None and length > self._limits.to(router) + 1

    def _unavoidable(self) -> set[str]:
        """The unheard nodes on the way to those live ones that have no way round them all."""
        reached = [self._topology.station]
        known = set(reached) | self.unheard
        for node in reached:
            fresh = {end for _, end in active_links(self._topology, node)} - known
            known |= fresh
            reached += fresh
        gateway = self._routes.gateway
        cut_off = (
            flow
            for flow in self._measured.answered
            if flow.node not in known or gateway in self.unheard
        )
        legs = [leg for flow in cut_off for leg in self._legs_of(flow)]
        legs += [
            leg
            for node in self._measured.heard.keys() - known
            for leg in self._routes.legs_out(node)
        ]
        distinct = {id(leg): leg for leg in legs}.values()
        return {
            node for leg in distinct for node in self.unheard.intersection(leg) if leg[node] == 1
        }

    def _expected_last_hops(self, flow: Flow) -> set[str]:
        expected = self._limits.expected
        if flow.link and crossing_chance(expected, flow.link, flow.node) == 1:
            other = flow.link.other_end(flow.node)
            return set() if self._topology.is_switch(other) else {other}
        return (
            set()
            if flow.link and not self._measured.flows.is_main(flow)
            else expected.hops_before(flow.node)
        )

    @cached_property
    def _exhausted(self) -> set[str | None]:
        """The routers that have no time-exceeded messages left."""
        traces, owner_of = self._measured.facts.traces.values(), self._measured.owner_of
        messages = Counter(owner_of.get(hop) for t in traces for hop in t.hops.values() if hop)
        return {router for router, count in messages.items() if count >= ICMP_ERROR_BURST}
