"""Each flow's way out and back, as a pure function of the topology, its station and hop facts."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise

from planner.measurements.coverage import LIKELY
from planner.measurements.observations import Journey
from planner.measurements.probes import Probe
from planner.network.parts import Leg, arc, blend, hop
from planner.network.routes import Routes, routes_of
from planner.network.segments import segments_of
from planner.network.steps import Step
from planner.network.topology import Link
from planner.parameters import RULED_OUT_BRANCH, UNTRACED_CROSSING
from planner.paths.flows import Flow, Flows, crossing_chance, with_ports
from planner.paths.forwarding import SilentNodes
from planner.paths.gateway import gateway_of
from planner.paths.hop_facts import HopFacts
from planner.paths.hop_limits import HopLimits
from planner.paths.hop_owners import hop_owners
from planner.paths.last_hops import corrected_routes
from planner.paths.measured_hops import MeasuredHops
from planner.paths.memory import PathMemory
from planner.paths.roles import only_ways_out, with_measured_roles, with_routers
from planner.paths.ways_back import with_measured_returns

_Waypoints = list[tuple[int, str]]
_Way = tuple[Sequence[Leg], list[str]]
"""The legs to a node, and the parts of them that are pinned."""


class Paths:
    """The best belief about every flow's path. It never changes: new facts give new `Paths`."""

    def __init__(self, flows: Flows, facts: HopFacts, memory: PathMemory) -> None:
        """The `memory` of earlier rounds counts where facts are lacking."""
        self.flows = flows
        self.facts = facts
        self.memory = memory
        measured = MeasuredHops(flows, facts)
        expected = _expected_routes(measured, memory)
        gone = {n for n in measured.silent if flows.main[n].probe.target in memory.answering}
        if owners := hop_owners(measured, expected, gone):
            measured = MeasuredHops(flows, facts, owners)
            expected = _expected_routes(measured, memory)
        self.measured = measured
        self.expected = expected
        """The routes that the costs and the station's gateway give."""
        self.topology = expected.topology
        self.segments = segments_of(self.topology)
        routes, self.costs_are_wrong = corrected_routes(measured, self.expected, memory.last_hops)
        self.routes = with_measured_returns(measured, routes, costs_are_wrong=self.costs_are_wrong)
        self.hop_limits = HopLimits(
            measured, self.routes, expected, costs_are_wrong=self.costs_are_wrong
        )
        self.silent = SilentNodes(self.hop_limits, self._legs_out, memory.answering)
        self._journeys: dict[Probe, Journey] = {}

    def with_facts(self, facts: HopFacts) -> "Paths":
        """The paths that follow from other facts, reusing the journeys that those leave alone."""
        if facts == self.facts:
            return self
        paths = Paths(self.flows, facts, self.memory)
        if self._journeys and paths._shared_beliefs() == self._shared_beliefs():
            stale = set(self._nodes_with_news(facts))
            journeys = self._journeys.items()
            paths._journeys = {probe: each for probe, each in journeys if each.target not in stale}
        return paths

    def journey(self, flow: Flow) -> Journey:
        """The flow's way out and back."""
        if flow.probe not in self._journeys:
            legs, pinned = self._round_trip(self._traced_twin(flow))
            self._journeys[flow.probe] = Journey(
                station=self.topology.station,
                kind="ping",
                probe=flow.probe,
                target=flow.node,
                legs=tuple(legs),
                pinned=tuple(dict.fromkeys(pinned)),
                address_link=flow.link.name if flow.link else None,
                doubted=(flow.node,) if self._may_be_ignored(flow) else (),
            )
        return self._journeys[flow.probe]

    def journey_of(self, probe: Probe) -> Journey:
        """The same for any unsteered probe to one of the flows' addresses."""
        return self._journeys.get(probe) or self.journey(self.flows.of(probe))

    def hop_journey(self, flow: Flow, ttl: int) -> Journey | None:
        """The way of the flow's packets that expire at this hop limit, if a router answered one."""
        waypoints = self.measured.waypoints(flow)
        if not (router := dict(waypoints).get(ttl)):
            return None
        out, pinned = self._way_through(waypoints, router)
        legs, probe = (*out, *self.routes.legs_back(router)), flow.limited_to(ttl)
        return Journey(self.topology.station, "hop", probe, router, legs, tuple(pinned))

    def hop_journeys(self) -> list[Journey]:
        """For each router that ignores pings, packets that expire there, furthest first."""
        heard = self.measured.heard
        ignoring = sorted(self.measured.silent.intersection(heard), key=lambda n: (-heard[n][1], n))
        journeys = (self.hop_journey(*heard[node]) for node in ignoring)
        return [each for each in journeys if each and each.probe not in self.facts.spent]

    def syn_journeys(self) -> list[Journey]:
        """For each router that ignores pings, a SYN, which it may answer at any pace."""
        heard, main = self.measured.heard, self.flows.main
        ignoring = (self.measured.silent | self.measured.answering_only_spread) & heard.keys()
        probes = (with_ports(main[node].probe) for node in sorted(ignoring))
        return [self.journey_of(probe) for probe in probes if probe not in self.facts.unanswered]

    def has_branches(self, flow: Flow) -> bool:
        """Whether routers may send flows to this address, or their answers, by several ways."""
        if self.costs_are_wrong:
            return False  # Then a tie is only our ignorance, which all flows share.
        if flow.link and crossing_chance(self.routes, flow.link, flow.node) == 0.5:
            return True
        ends = flow.link.ends if flow.link else [flow.node]
        legs = (leg for end in ends for leg in self.routes.round_trip(end))
        return any(RULED_OUT_BRANCH < chance < LIKELY for leg in legs for chance in leg.values())

    def hashed_anew(self, flow: Flow, numbers: Iterable[int]) -> list[Flow]:
        """Flows to the same address that routers can send down other equal-cost paths."""
        return self.flows.hashed_anew(flow, numbers, by_ports=self.facts.hashes_ports)

    def forks(self, journey: Journey) -> list[int]:
        """The hop limits at which a flow may be at one of several routers."""
        topology, found = self.topology, set()
        for leg in journey.legs:
            nodes = (
                part
                for part, chance in leg.items()
                if RULED_OUT_BRANCH < chance < LIKELY and part in topology.nodes
            )
            found |= {self.hop_limits.to(node) for node in nodes if not topology.is_switch(node)}
            if journey.target in leg:
                break
        return sorted(found)

    def is_answered(self, flow: Flow) -> bool:
        return flow.probe in self.facts.answered

    def takes_expected_way(self, flow: Flow) -> bool:
        """Whether the flow has no other way in, or none of the length that was measured."""
        if len(self.topology.links_at[flow.node]) == 1:
            return True
        length = self.measured.trace(self._traced_for(flow)).length
        if not (length and self.is_answered(flow) and self.hop_limits.fits(flow, length)):
            return False
        return bool(flow.link) or self._ways_in(flow.node, length) <= 1

    def _shared_beliefs(self) -> tuple[object, ...]:
        """All that a journey depends on, apart from the facts about its own node and link."""
        measured = self.measured
        return (
            self.routes,
            self.costs_are_wrong,
            measured.distance,
            measured.lengths,
            measured.last_hops,
            measured.is_balanced_per_packet,
            self.silent.may_ignore_pings,
        )

    def _nodes_with_news(self, facts: HopFacts) -> Iterator[str]:
        """A fact bears on its own node's flows, and on the flow to its link's other end."""
        old, new = self.facts.traces, facts.traces
        traced = (
            probe for probe in old.keys() | new.keys() if old.get(probe) is not new.get(probe)
        )
        for flow in map(self.flows.of, {*traced, *(facts.answered.keys() - self.facts.answered)}):
            yield from flow.link.ends if flow.link else [flow.node]

    def _may_be_ignored(self, flow: Flow) -> bool:
        """Whether its target has no need to answer: it lives without, or never has to this kind."""
        if flow.node in self.measured.silent:
            address = self.flows.main[flow.node].probe.target
            is_known = address in self.memory.answering
            if address in self.memory.mute or (
                flow.node in self.silent.may_ignore_pings and not is_known
            ):
                return True
        if flow.node in self.measured.heard and flow.node in self.measured.answering_only_spread:
            return not self.flows.is_spread(flow)
        return self.flows.is_spread(flow) and flow.node not in self.measured.answering_spread

    def _traced_twin(self, flow: Flow) -> Flow:
        """The flow itself or, where there is no other path to take, the first to its address."""
        first = self.flows.first_to(flow.probe.target)
        if flow is first or flow.probe in self.facts.traces:
            return flow
        return flow if self.has_branches(flow) else first

    def _legs_out(self, flow: Flow) -> Sequence[Leg]:
        if direct := self._on_link(flow):
            return [blend([step.leg_into(flow.node) for step in direct])]
        return self._way_out(flow)[0]

    def _round_trip(self, flow: Flow) -> _Way:
        if direct := self._on_link(flow):
            [out] = self._legs_out(flow)
            back = blend([step.leg_from(flow.node) for step in direct])
            return (self.routes.out(self.topology.station), out, back), _certain(out)
        legs, pinned = self._way_out(flow)
        return (*legs, *self.routes.legs_back(flow.node)), pinned

    def _on_link(self, flow: Flow) -> list[Step]:
        """The ways from the station to the flow's target, if it is sent to no gateway."""
        if not self.measured.is_on_link(flow):
            return []
        steps = self.segments.steps_between(flow.node, self.topology.station)
        return [step for step in steps if step.link == flow.link] or steps

    def _traced_for(self, flow: Flow) -> Flow:
        """The address on a node's usual link is not traced: it is as far as the node's own."""
        if flow.probe not in self.facts.traces and flow.link:
            only_way_in = self.routes.is_only_way_in(flow.link, flow.node)
            return self.flows.main.get(flow.node, flow) if only_way_in else flow
        return flow

    def _ways_in(self, node: str, length: int) -> int:
        """How many of the routers beside a node a path of this length could arrive by."""
        distance, routers = self.measured.distance, self.segments.routers_beside(node)
        links = sum(end in routers for end in self.topology.neighbours_of(node))
        parallel = links - len(routers.intersection(self.topology.neighbours_of(node)))
        return parallel + sum(distance.get(each, length - 1) == length - 1 for each in routers)

    def _way_out(self, flow: Flow) -> _Way:
        waypoints = self.measured.waypoints(flow)
        if flow.link and (chance := self._chance_across(flow, flow.link, waypoints)):
            return self._way_across(flow, flow.link, chance, waypoints)
        if self.measured.is_balanced_per_packet and self.has_branches(flow):
            return self._way_through([], flow.node)  # A trace shows only its own packet's branch.
        if before := self.measured.last_hop(flow):
            legs, pinned = self._way_through(waypoints, before)
            last = self.routes.next_door(before, flow.node)
            return [*legs, last], pinned + _certain(last)
        legs, pinned = self._way_through(waypoints, flow.node)
        is_sure = self.takes_expected_way(flow) or flow.node in only_ways_out(self.topology)
        # A hop that is known by its address alone may have that on its way in, and lose it there.
        may_have_lost_it = flow.node == flow.probe.target and flow.node in self.measured.silent
        return legs, pinned + (self._only_way_in(flow.node) if is_sure or may_have_lost_it else [])

    def _chance_across(self, flow: Flow, link: Link, waypoints: _Waypoints) -> float:
        """The chance that a flow to one end of a link crosses that link."""
        other = link.other_end(flow.node)
        if self.routes.is_only_way_in(link, flow.node) and self.topology.is_switch(other):
            return 0.0  # It is the node's usual way in, which leads through the switch.
        if any(router == other for _, router in waypoints):
            return 1.0
        if before := self.measured.last_hop(flow):
            is_switched = self.topology.is_switch(other)
            return float(
                before in (self.segments.routers_beside(other) if is_switched else [other])
            )
        if self.is_answered(flow) and self._has_gone(other):
            return 0.0
        if self.takes_expected_way(flow):
            return crossing_chance(self.routes, link, flow.node)
        chance = min(self._untraced_chance(flow, link), UNTRACED_CROSSING)
        # The address may have gone with a dead neighbour, or be routed through it after all.
        return max(chance, 0.5) if self._is_orphaned(flow, link) else chance

    def _is_orphaned(self, flow: Flow, link: Link) -> bool:
        """Whether neither its address answers, nor the node at the link's other end."""
        is_silent = link.other_end(flow.node) in self.measured.silent
        return is_silent and flow.probe in self.facts.unanswered

    def _has_gone(self, router: str) -> bool:
        """Whether it is silent, and used to answer or has been withdrawn by routing."""
        if router not in self.measured.silent or router in self.measured.heard:
            return False
        main = self.flows.main[router].probe
        return main in self.facts.unrouted or main.target in self.memory.answering

    def _untraced_chance(self, flow: Flow, link: Link) -> float:
        if not self.costs_are_wrong:
            return crossing_chance(self.routes, link, flow.node)
        # Wrong costs no longer say which end of a link is the nearer.
        for end in link.ends:
            if self.routes.is_usual_way_in(link, end):
                return float(end == flow.node)
        if not (opposite := self.flows.opposite(flow)):
            return 0.5
        if any(router == flow.node for _, router in self.measured.waypoints(opposite)):
            return 0.0
        return 1.0 if self.measured.last_hop(opposite) else 0.5

    def _way_across(self, flow: Flow, link: Link, chance: float, waypoints: _Waypoints) -> _Way:
        other, crossing = link.other_end(flow.node), arc(link.name, flow.node)
        if chance < UNTRACED_CROSSING:
            across = self.routes.out(other) | hop(link, flow.node)
            orphaned = [other] if self._is_orphaned(flow, link) else []
            return [blend([across, self.routes.out(flow.node)])], [*orphaned, crossing, flow.node]
        legs, pinned = self._way_through(waypoints, other)
        if chance < 1 or not self.measured.last_hop(flow):
            pinned.pop()  # Routing may have moved around the other end, which no trace has shown.
        if chance == 1 and self.topology.is_switch(other):
            pinned += _certain(legs[-1])
        last = self.routes.hop(link, flow.node)
        last = last if chance == 1 else last | {crossing: chance}
        return [*legs, last], [*pinned, crossing, flow.node]

    def _way_through(self, waypoints: _Waypoints, end: str) -> _Way:
        """The way from the station through the routers that answered, to a node."""
        if not waypoints:
            return self.routes.legs_out(end), [*self._first_step, end]
        nodes = [node for _, node in waypoints]
        stops = waypoints[: nodes.index(end) + 1] if end in nodes else [*waypoints, (0, end)]
        legs, pinned = list(self.routes.legs_out(stops[0][1])), [*self._first_step, stops[0][1]]
        for (ttl, start), (next_ttl, stop) in pairwise(stops):
            adjacent = next_ttl == ttl + 1
            legs.append((self.routes.next_door if adjacent else self.routes.between)(start, stop))
            pinned += _certain(legs[-1]) if adjacent else [stop]
        return legs, pinned

    @cached_property
    def _first_step(self) -> list[str]:
        """The switches and cables up to the gateway."""
        gateway = self.routes.gateway
        return _certain(self.routes.out(gateway))[1:-1] if gateway else []

    def _only_way_in(self, node: str) -> list[str]:
        """The parts of a node's one expected way in, back to a router that traces show."""
        steps = self.routes.inbound[node]
        if not (steps and steps[0].links):
            return []
        parts = _certain(blend([step.leg_into(node) for step in set(steps)]))
        is_hidden = len(steps) == 1 and self.topology.is_untraceable(steps[0].node)
        return parts + (self._only_way_in(steps[0].node) if is_hidden else [])


class AssumedPaths(Paths):
    """The paths of a network that routes as its topology says, for planning without packets."""

    def __init__(self, flows: Flows) -> None:
        super().__init__(flows, HopFacts(), PathMemory())

    def is_answered(self, flow: Flow) -> bool:
        return True

    def takes_expected_way(self, flow: Flow) -> bool:
        return True

    def _may_be_ignored(self, flow: Flow) -> bool:
        return False


def _expected_routes(measured: MeasuredHops, memory: PathMemory) -> Routes:
    topology = with_measured_roles(measured, memory.switches)
    gateway = gateway_of(measured, topology, memory.gateway)
    routers = filter(None, (gateway, *measured.heard))
    return routes_of(with_routers(topology, routers), gateway=gateway)


def _certain(leg: Leg) -> list[str]:
    return [part for part, chance in leg.items() if chance == 1]
