"""Each flow's journey, as a pure function of the topology, its station and hop facts."""

from collections.abc import Iterable, Iterator

from planner.measurements.coverage import LIKELY
from planner.measurements.observations import Journey
from planner.measurements.probes import Probe
from planner.network.routes import Routes, routes_of
from planner.network.segments import segments_of
from planner.parameters import RULED_OUT_BRANCH
from planner.paths.flows import Flow, Flows, with_ports
from planner.paths.forwarding import SilentNodes
from planner.paths.gateway import gateway_of
from planner.paths.hop_facts import HopFacts
from planner.paths.hop_limits import HopLimits
from planner.paths.hop_owners import hop_owners
from planner.paths.last_hops import corrected_routes
from planner.paths.measured_hops import MeasuredHops
from planner.paths.memory import PathMemory
from planner.paths.roles import with_measured_roles, with_routers
from planner.paths.ways import AssumedWays, Ways
from planner.paths.ways_back import with_measured_returns


class Paths:
    """The best belief about every flow's path. It never changes: new facts give new `Paths`."""

    _WAYS = Ways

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
        self.ways = self._WAYS(self.hop_limits, memory.answering)
        self.silent = SilentNodes(self.hop_limits, self.ways.legs_out, memory.answering)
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
            legs, pinned = self.ways.round_trip(flow)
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
        out, pinned = self.ways.through(waypoints, router)
        legs, probe = (*out, *self.routes.legs_back(router)), flow.limited_to(ttl)
        return Journey(self.topology.station, "hop", probe, router, legs, tuple(pinned))

    def heard_journeys(self) -> list[Journey]:
        """For each router that ignores pings, packets that expire there, furthest first."""
        heard = self.measured.heard
        ignoring = sorted(self.measured.silent.intersection(heard), key=lambda n: (-heard[n][1], n))
        journeys = (self.hop_journey(*heard[node]) for node in ignoring)
        return list(filter(None, journeys))

    def hop_journeys(self) -> list[Journey]:
        """Those of them whose routers send enough messages to measure loss by."""
        return [each for each in self.heard_journeys() if each.probe not in self.facts.spent]

    def syn_journeys(self) -> list[Journey]:
        """For each router that ignores pings, a SYN, which it may answer at any pace."""
        heard, main = self.measured.heard, self.flows.main
        ignoring = (self.measured.silent | self.measured.answering_only_spread) & heard.keys()
        probes = (with_ports(main[node].probe) for node in sorted(ignoring))
        return [self.journey_of(probe) for probe in probes if probe not in self.facts.unanswered]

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
            lives = flow.node in self.silent.may_ignore_pings
            if address in self.memory.mute or (lives and address not in self.memory.answering):
                return True
        if flow.node in self.measured.heard and flow.node in self.measured.answering_only_spread:
            return not self.flows.is_spread(flow)
        return self.flows.is_spread(flow) and flow.node not in self.measured.answering_spread


class AssumedPaths(Paths):
    """The paths of a network that routes as its topology says, for planning without packets."""

    _WAYS = AssumedWays

    def __init__(self, flows: Flows) -> None:
        super().__init__(flows, HopFacts(), PathMemory())

    def _may_be_ignored(self, flow: Flow) -> bool:
        return False


def _expected_routes(measured: MeasuredHops, memory: PathMemory) -> Routes:
    topology = with_measured_roles(measured, memory.switches)
    gateway = gateway_of(measured, topology, memory.gateway)
    routers = filter(None, (gateway, *measured.heard))
    return routes_of(with_routers(topology, routers), gateway=gateway)
