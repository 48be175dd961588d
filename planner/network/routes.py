"""Where packets are expected to go: shortest paths, corrected by what was measured."""

from collections.abc import Mapping
from copy import copy
from functools import lru_cache

from planner.network.equal_costs import step_chances
from planner.network.parts import Leg, blend, hop, way_back
from planner.network.segments import segments_of
from planner.network.shortest_paths import hop_counts, shortest_paths
from planner.network.steps import Step, Steps
from planner.network.topology import Link, Topology
from planner.parameters import MEASURED_ODDS, SHARED_WAY_BACK, SKIPPED_CROSSING

Arrivals = frozenset[tuple[str, str]]
"""Pairs of a node and the hop before it."""
Returns = frozenset[tuple[str, tuple[str, ...]]]
"""Pairs of a node and the routers that its answers may go to. None, if the topology lacks them."""


def routes_of(
    topology: Topology, arrivals: Arrivals = frozenset(), gateway: str | None = None
) -> "Routes":
    """The routes with these last hops. A `gateway` on the station's switches carries all else."""
    return _routes_of(topology, arrivals, gateway)


@lru_cache(maxsize=6)
def _routes_of(topology: Topology, arrivals: Arrivals, gateway: str | None) -> "Routes":
    return Routes(topology, dict(arrivals), gateway)


@lru_cache(maxsize=2)
def with_returns(routes: "Routes", returns: Returns) -> "Routes":
    """The same routes out, with other ways back."""
    return routes.returning_by(dict(returns)) if returns else routes


class Routes:
    """The legs out to every node and back. A router splits flows evenly among its next hops."""

    def __init__(
        self, topology: Topology, arrivals: Mapping[str, str], gateway: str | None
    ) -> None:
        self.topology = topology
        self.gateway = gateway
        self._segments = segments_of(topology)
        station = topology.station
        measured = {node: self._steps_to(before, node) for node, before in arrivals.items()}
        self.distance, self.inbound = self._corrected_paths(measured, outward=True)
        # The way back cannot be traced. Where the costs proved wrong, symmetry is likelier.
        _, self.homeward = self._corrected_paths(measured, outward=False)
        # A host or a switch answers through its gateway, whichever router is nearer.
        self.homeward |= {n: own for n, own in self.inbound.items() if self._segments.segment_of(n)}
        self.hop_limit = hop_counts(self.inbound, station)
        """The least hop limit that reaches each node, nearest node first."""
        self._out: dict[str, Leg] = {station: {station: 1.0}}
        self._back: dict[str, Leg] = {station: {}}
        self._pieces: dict[tuple[Step, str, bool], Leg] = {}
        self._between: dict[tuple[str, str], Leg] = {}
        self._unknown_returns: set[str] = set()

    def returning_by(self, returns: Mapping[str, tuple[str, ...]]) -> "Routes":
        """A copy in which these nodes answer through these routers, or by a way unknown."""
        other, station = copy(self), self.topology.station
        steps = {
            node: [step for step in self.homeward[node] if step.node in routers]
            or [step for after in routers for step in self._steps_to(after, node)]
            for node, routers in returns.items()
            if routers
        }
        ends = {node: [Step(station, ())] for node in returns.keys() - steps.keys()}
        loop_free = hop_counts(self.homeward | steps | ends, station)
        steps = {node: own for node, own in steps.items() if node in loop_free}
        other.homeward = self.homeward | steps
        other._unknown_returns = returns.keys() - steps.keys()
        other._back = {node: self._in_doubt(node) for node in other._unknown_returns}
        other._back[station] = {}
        return other

    def reaches(self, node: str) -> bool:
        """Whether there is a way to the node, and one back."""
        return node in self.inbound and node in self.homeward

    def out(self, node: str) -> Leg:
        """The leg from the station to the node, both included."""
        return self._leg_to(node, self.inbound, self._out)

    def back(self, node: str) -> Leg:
        """The leg from just after the node to the station."""
        if node not in self._back:
            steps = self.homeward[node]
            ways = {step: self._back_by(step, node) for step in set(steps)}
            self._back[node] = blend([ways[step] for step in steps])
        return self._back[node]

    def legs_out(self, node: str) -> tuple[Leg, ...]:
        """`out`, in pieces that all hosts behind one router share."""
        if len(steps := self.inbound[node]) == 1:
            return self.out(steps[0].node), self._piece(steps[0], node, outward=True)
        return (self.out(node),)

    def legs_back(self, node: str) -> tuple[Leg, ...]:
        """`back`, in such pieces."""
        if len(steps := self.homeward[node]) == 1 and node not in self._unknown_returns:
            return self._piece(steps[0], node, outward=False), self.back(steps[0].node)
        return (self.back(node),)

    def round_trip(self, node: str) -> tuple[Leg, ...]:
        """The legs out to the node and back."""
        return *self.legs_out(node), *self.legs_back(node)

    def hop(self, link: Link, node: str) -> Leg:
        """The leg across a link and into a node, as one object for all the probes that take it."""
        return self._piece(Step(link.other_end(node), (link,)), node, outward=True)

    def between(self, start: str, end: str) -> Leg:
        """The leg from just after one node to another, by the shortest paths."""
        if (start, end) not in self._between:
            steps = self._inbound_from(start, end) if end in self.inbound else {}
            if end not in steps:
                _, steps = shortest_paths(self.topology, start, outward=True, until=end)
            leg = self._leg_to(end, steps, {start: {}}) if end in steps else {end: 1.0}
            self._between[start, end] = leg
        return self._between[start, end]

    def next_door(self, start: str, end: str) -> Leg:
        """The leg from just after one node to another that a traceroute shows as the next hop."""
        return blend([self._piece(step, end, outward=True) for step in self._steps_to(start, end)])

    def hops_before(self, node: str) -> set[str]:
        """The nodes that may be the hop before this one in a traceroute."""
        return {step.node for step in self.inbound[node]}

    def has_one_path_to(self, node: str) -> bool:
        return all(chance == 1 for chance in self.out(node).values())

    def is_only_way_in(self, link: Link, node: str) -> bool:
        """Whether all packets from the station reach the node over this link."""
        steps = self.inbound[node]
        return bool(steps) and all(step.link == link for step in steps)

    def is_usual_way_in(self, link: Link, node: str) -> bool:
        """Whether most do."""
        steps = self.inbound[node]
        return 2 * sum(step.link == link for step in steps) > len(steps)

    def path_to(self, node: str) -> tuple[str, ...]:
        """The nodes of one path from the station."""
        path = [node]
        while steps := self.inbound[path[-1]]:
            path += steps[0].nodes_from(path[-1])
        return tuple(reversed(path))

    def _piece(self, step: Step, node: str, *, outward: bool) -> Leg:
        """The leg of one step, into the node or out of it."""
        if (key := (step, node, outward)) not in self._pieces:
            leg = step.leg_into(node) if outward else step.leg_from(node)
            if not step.links:
                leg = self._skipped(*((step.node, node) if outward else (node, step.node))) | leg
            self._pieces[key] = leg
        return self._pieces[key]

    def _skipped(self, start: str, end: str) -> Leg:
        """What lies between two hops in a row that the topology does not join.

        Either it lacks their link, or the routers between them spend no hop limit, as under MPLS.
        """
        _, steps = shortest_paths(self.topology, start, outward=True, until=end)
        leg = self._leg_to(end, steps, {start: {}}) if end in steps else {}
        return {part: chance * SKIPPED_CROSSING for part, chance in leg.items()}

    def _back_by(self, step: Step, node: str) -> Leg:
        """The first step stays certain, although an unknown way after it may lead there too."""
        first = self._piece(step, node, outward=False)
        return first | self.back(step.node) | first

    def _in_doubt(self, node: str) -> Leg:
        """A way back that the topology lacks. It may still join the expected one."""
        station = self.topology.station
        links = self.topology.links_at[station]
        last = hop(links[0], station) if len(links) == 1 else {station: 1.0}
        shared = {part: chance * SHARED_WAY_BACK for part, chance in self.back(node).items()}
        return {way_back(node): 1.0} | shared | last

    def _leg_to(self, node: str, steps: Steps, known: dict[str, Leg]) -> Leg:
        if node not in known:
            first, *others = steps[node]
            if others:
                known[node] = self._branching_leg(node, steps, known)
            else:
                last = self._piece(first, node, outward=True)
                known[node] = self._leg_to(first.node, steps, known) | last
        return known[node]

    def _branching_leg(self, end: str, steps: Steps, known: dict[str, Leg]) -> Leg:
        chances = step_chances(steps, end)
        leg = dict(known[chances[0][1].node])
        for node, step, chance in chances:
            for part, share in self._piece(step, node, outward=True).items():
                leg[part] = leg.get(part, 0.0) + chance * share
        # What every way crosses must come to exactly 1.
        return {part: min(1.0, round(chance, 12)) for part, chance in leg.items()}

    def _inbound_from(self, start: str, end: str) -> Steps:
        """The part of the station's paths to `end` that runs through `start`. It saves a search."""
        steps: Steps = {start: []}
        ancestors = (part for part in self.out(end) if part in self.inbound and part != start)
        for node in sorted(ancestors, key=self.distance.__getitem__):
            if ways_in := [step for step in self.inbound[node] if step.node in steps]:
                steps[node] = ways_in
        return steps

    def _steps_to(self, before: str, node: str) -> list[Step]:
        return self._segments.steps_between(node, before) or [Step(before, ())]

    def _shortest_paths(
        self, *, outward: bool, unused: set[tuple[str, str]]
    ) -> tuple[dict[str, float], Steps]:
        station, gateway = self.topology.station, self.gateway
        if not (outward and gateway):
            return shortest_paths(self.topology, station, outward=outward, unused=unused)
        distance, steps = shortest_paths(self.topology, gateway, outward=True, unused=unused)
        first = {station: [], gateway: self._steps_to(station, gateway)}
        return distance | {station: -1.0}, steps | first

    def _corrected_paths(self, measured: Steps, *, outward: bool) -> tuple[dict[str, float], Steps]:
        """Shortest paths between the station and every node, with the measured steps put in."""
        station = self.topology.station
        distance, steps = self._shortest_paths(outward=outward, unused=set())
        if not measured:
            return distance, steps
        # Routing has left the computed way into those nodes, which moves the nodes behind them too.
        moved = (node for node, own in measured.items() if own[0] not in steps.get(node, ()))
        unused = {
            (step.links[0].name, node)
            for node in moved
            if not self.topology.is_switch(node)
            for step in steps.get(node, ())
            if step.link != measured[node][0].link
        }
        further, around = self._shortest_paths(outward=outward, unused=unused)
        steps |= around
        favoured = {node: _favouring(own, steps.get(node, [])) for node, own in measured.items()}
        # Equal-cost steps that were not measured give way first, if they would close a loop.
        loop_free = hop_counts(steps | favoured, station)
        chosen = measured | {node: own for node, own in favoured.items() if node in loop_free}
        loop_free = hop_counts(steps | chosen, station)
        return distance | further, steps | {n: own for n, own in chosen.items() if n in loop_free}


def _favouring(measured: list[Step], computed: list[Step]) -> list[Step]:
    """The measured steps, listed many times over if they have equal-cost rivals."""
    others = [step for step in computed if step not in measured]
    if not others or len(others) == len(computed):
        return measured
    return measured * (MEASURED_ODDS * len(others)) + others
