"""The legs of one flow's way out and back, and the parts that it cannot avoid."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

from planner.measurements.coverage import LIKELY
from planner.network.parts import Leg, arc, blend, hop
from planner.network.segments import segments_of
from planner.network.steps import Step
from planner.network.topology import Link
from planner.parameters import RULED_OUT_BRANCH, UNTRACED_CROSSING
from planner.paths.flows import Flow, crossing_chance
from planner.paths.hop_limits import HopLimits
from planner.paths.roles import tree_roots

_Waypoints = list[tuple[int, str]]
_Way = tuple[Sequence[Leg], list[str]]
"""The legs to a node, and the parts of them that are pinned."""


class Ways:
    """The believed routes, narrowed for each flow by what its own trace has shown."""

    def __init__(self, limits: HopLimits, answered_before: frozenset[str]) -> None:
        self._hop_limits, self._measured, self._routes = limits, limits.measured, limits.routes
        self._flows, self._facts = limits.measured.flows, limits.measured.facts
        self._topology, self._costs_are_wrong = limits.routes.topology, limits.costs_are_wrong
        self._segments = segments_of(self._topology)
        self._answered_before = answered_before

    def has_branches(self, flow: Flow) -> bool:
        """Whether routers may send flows to this address, or their answers, by several ways."""
        if self._costs_are_wrong:
            return False  # Then a tie is only our ignorance, which all flows share.
        if flow.link and crossing_chance(self._routes, flow.link, flow.node) == 0.5:
            return True
        ends = flow.link.ends if flow.link else [flow.node]
        legs = (leg for end in ends for leg in self._routes.round_trip(end))
        return any(RULED_OUT_BRANCH < chance < LIKELY for leg in legs for chance in leg.values())

    def is_answered(self, flow: Flow) -> bool:
        return flow.probe in self._facts.answered

    def takes_expected_way(self, flow: Flow) -> bool:
        """Whether the flow has no other way in, or none of the length that was measured."""
        if len(self._topology.links_at[flow.node]) == 1:
            return True
        length = self._measured.trace(self._traced_for(flow)).length
        if not (length and self.is_answered(flow) and self._hop_limits.fits(flow, length)):
            return False
        return bool(flow.link) or self._ways_in(flow.node, length) <= 1

    def _traced_twin(self, flow: Flow) -> Flow:
        """The flow itself or, where there is no other path to take, the first to its address."""
        first = self._flows.first_to(flow.probe.target)
        if flow is first or flow.probe in self._facts.traces:
            return flow
        return flow if self.has_branches(flow) else first

    def legs_out(self, flow: Flow) -> Sequence[Leg]:
        if direct := self._on_link(flow):
            return [blend([step.leg_into(flow.node) for step in direct])]
        return self._way_out(flow)[0]

    def round_trip(self, flow: Flow) -> _Way:
        flow = self._traced_twin(flow)
        if direct := self._on_link(flow):
            [out] = self.legs_out(flow)
            back = blend([step.leg_from(flow.node) for step in direct])
            return (self._routes.out(self._topology.station), out, back), _certain(out)
        legs, pinned = self._way_out(flow)
        if (root := tree_roots(self._topology).get(flow.node)) and self._has_gone(root):
            pinned.append(root)  # Routing can take other flows round it, but not this one.
        return (*legs, *self._routes.legs_back(flow.node)), pinned

    def _on_link(self, flow: Flow) -> list[Step]:
        """The ways from the station to the flow's target, if it is sent to no gateway."""
        if not self._measured.is_on_link(flow):
            return []
        steps = self._segments.steps_between(flow.node, self._topology.station)
        return [step for step in steps if step.link == flow.link] or steps

    def _traced_for(self, flow: Flow) -> Flow:
        """The address on a node's usual link is not traced: it is as far as the node's own."""
        if flow.probe not in self._facts.traces and flow.link:
            only_way_in = self._routes.is_only_way_in(flow.link, flow.node)
            return self._flows.main.get(flow.node, flow) if only_way_in else flow
        return flow

    def _ways_in(self, node: str, length: int) -> int:
        """How many of the routers beside a node a path of this length could arrive by."""
        distance, routers = self._measured.distance, self._segments.routers_beside(node)
        links = sum(end in routers for end in self._topology.neighbours_of(node))
        parallel = links - len(routers.intersection(self._topology.neighbours_of(node)))
        return parallel + sum(distance.get(each, length - 1) == length - 1 for each in routers)

    def _way_out(self, flow: Flow) -> _Way:
        waypoints = self._measured.waypoints(flow)
        if flow.link and (chance := self._chance_across(flow, flow.link, waypoints)):
            return self._way_across(flow, flow.link, chance, waypoints)
        if self._measured.is_balanced_per_packet and self.has_branches(flow):
            return self.through([], flow.node)  # A trace shows only its own packet's branch.
        if before := self._measured.last_hop(flow):
            legs, pinned = self.through(waypoints, before)
            last = self._routes.next_door(before, flow.node)
            return [*legs, last], pinned + _certain(last)
        legs, pinned = self.through(waypoints, flow.node)
        is_sure = self.takes_expected_way(flow) or flow.node in tree_roots(self._topology)
        # A hop that is known by its address alone may have that on its way in, and lose it there.
        may_have_lost_it = flow.node == flow.probe.target and flow.node in self._measured.silent
        return legs, pinned + (self._only_way_in(flow.node) if is_sure or may_have_lost_it else [])

    def _chance_across(self, flow: Flow, link: Link, waypoints: _Waypoints) -> float:
        """The chance that a flow to one end of a link crosses that link."""
        other = link.other_end(flow.node)
        if self._routes.is_only_way_in(link, flow.node) and self._topology.is_switch(other):
            return 0.0  # It is the node's usual way in, which leads through the switch.
        if any(router == other for _, router in waypoints):
            return 1.0
        if before := self._measured.last_hop(flow):
            is_switched = self._topology.is_switch(other)
            return float(
                before in (self._segments.routers_beside(other) if is_switched else [other])
            )
        if self.is_answered(flow) and self._has_gone(other):
            return 0.0
        if self.takes_expected_way(flow):
            return crossing_chance(self._routes, link, flow.node)
        chance = min(self._untraced_chance(flow, link), UNTRACED_CROSSING)
        # The address may have gone with a dead neighbour, or be routed through it after all.
        return max(chance, 0.5) if self._is_orphaned(flow, link) else chance

    def _is_orphaned(self, flow: Flow, link: Link) -> bool:
        """Whether neither its address answers, nor the node at the link's other end."""
        is_silent = link.other_end(flow.node) in self._measured.silent
        return is_silent and flow.probe in self._facts.unanswered

    def _has_gone(self, router: str) -> bool:
        """Whether it is silent, and used to answer or has been withdrawn by routing."""
        if router not in self._measured.silent or router in self._measured.heard:
            return False
        main = self._flows.main[router].probe
        return self._facts.is_unrouted(main) or main.target in self._answered_before

    def _untraced_chance(self, flow: Flow, link: Link) -> float:
        if not self._costs_are_wrong:
            return crossing_chance(self._routes, link, flow.node)
        # Wrong costs no longer say which end of a link is the nearer.
        for end in link.ends:
            if self._routes.is_usual_way_in(link, end):
                return float(end == flow.node)
        if not (opposite := self._flows.opposite(flow)):
            return 0.5
        if any(router == flow.node for _, router in self._measured.waypoints(opposite)):
            return 0.0
        return 1.0 if self._measured.last_hop(opposite) else 0.5

    def _way_across(self, flow: Flow, link: Link, chance: float, waypoints: _Waypoints) -> _Way:
        other, crossing = link.other_end(flow.node), arc(link.name, flow.node)
        if chance < UNTRACED_CROSSING:
            across = self._routes.out(other) | hop(link, flow.node)
            orphaned = [other] if self._is_orphaned(flow, link) else []
            return [blend([across, self._routes.out(flow.node)])], [*orphaned, crossing, flow.node]
        legs, pinned = self.through(waypoints, other)
        if chance < 1 or not self._measured.last_hop(flow):
            pinned.pop()  # Routing may have moved around the other end, which no trace has shown.
        if chance == 1 and self._topology.is_switch(other):
            pinned += _certain(legs[-1])
        last = self._routes.hop(link, flow.node)
        last = last if chance == 1 else last | {crossing: chance}
        return [*legs, last], [*pinned, crossing, flow.node]

    def through(self, waypoints: _Waypoints, end: str) -> _Way:
        """The way from the station through the routers that answered, to a node."""
        if not waypoints:
            return self._routes.legs_out(end), [*self._first_step, end]
        nodes = [node for _, node in waypoints]
        stops = waypoints[: nodes.index(end) + 1] if end in nodes else [*waypoints, (0, end)]
        legs, pinned = list(self._routes.legs_out(stops[0][1])), [*self._first_step, stops[0][1]]
        for (ttl, start), (next_ttl, stop) in pairwise(stops):
            adjacent = next_ttl == ttl + 1
            legs.append((self._routes.next_door if adjacent else self._routes.between)(start, stop))
            pinned += _certain(legs[-1]) if adjacent else [stop]
        return legs, pinned

    @cached_property
    def _first_step(self) -> list[str]:
        """The switches and cables up to the gateway."""
        gateway = self._routes.gateway
        return _certain(self._routes.out(gateway))[1:-1] if gateway else []

    def _only_way_in(self, node: str) -> list[str]:
        """The parts of a node's one expected way in, back to a router that traces show."""
        steps = self._routes.inbound[node]
        if not (steps and steps[0].links):
            return []
        parts = _certain(blend([step.leg_into(node) for step in set(steps)]))
        if len(self._topology.links_at[node]) == 1:
            parts += self._topology.neighbours_of(node)
        is_hidden = len(steps) == 1 and self._topology.is_untraceable(steps[0].node)
        return parts + (self._only_way_in(steps[0].node) if is_hidden else [])


class AssumedWays(Ways):
    """Those of a network that routes as its topology says, and answers everything."""

    def is_answered(self, flow: Flow) -> bool:
        return True

    def takes_expected_way(self, flow: Flow) -> bool:
        return True


def _certain(leg: Leg) -> list[str]:
    return [part for part, chance in leg.items() if chance == 1]
