"""Source-routed probes: which routers honour them, and the trails that they can follow."""

from collections import deque
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from msgspec.structs import replace

from planner.measurements.observations import Journey
from planner.measurements.probes import MAX_WAYPOINTS, Probe
from planner.network.parts import Leg, arc, hop, parts_of
from planner.network.routes import Routes
from planner.network.shortest_paths import active_links
from planner.network.topology import Link
from planner.paths.estimate import Paths
from planner.paths.flows import is_routable

MAX_SEARCHED = 200
"""Nodes to look at for a way round, which keeps a search local on any size of network."""
UNANIMOUS = 10
"""If this many routers honour steering and none refuses, those out of reach are taken to."""


class Trail(NamedTuple):
    """A steered probe's way out: normal routing as far as the anchor, and then link by link."""

    anchor: str
    steps: tuple[tuple[Link, str], ...] = ()
    retraced: bool = True
    """Whether it comes back the same way, or else from its last node by normal routing."""

    @property
    def nodes(self) -> list[str]:
        return [self.anchor, *(node for _, node in self.steps)]

    def then(self, link: Link) -> "Trail":
        """The trail, one link longer."""
        return Trail(self.anchor, (*self.steps, (link, link.other_end(self.nodes[-1]))))


class Steering:
    """Builds steered probes through the routers that are not known to refuse them."""

    def __init__(self, paths: Paths, kind: str, honours: Mapping[str, bool]) -> None:
        self._flows, self._routes = paths.flows, paths.routes
        self._paths = paths
        self._topology = topology = paths.topology
        self._station_address = next(topology.addresses_of(topology.station), "")
        self._ipv6 = kind == "srv6" or (kind == "auto" and topology.is_ipv6)
        self.enabled = kind != "none" and (not self._ipv6 or ":" in self._station_address)
        self.honours = dict(honours)
        """Whether each tested router honours steering."""
        self.routers = {name for name, node in topology.nodes.items() if node.spends_hop_limit}
        """The nodes that would have to honour steering: all but switches and the station."""
        self.routers.discard(topology.station)
        self._built: dict[Probe, tuple[Trail, Routes, Journey]] = {}

    def follow(self, paths: Paths) -> None:
        """Build on these paths from now on."""
        self._paths = paths
        if paths.routes is not self._routes:
            self.routers = {name for name in self.routers if not paths.topology.is_switch(name)}
            self._routes = paths.routes
            vars(self).pop("_anchors", None)

    def learn(self, honours: Mapping[str, bool]) -> None:
        """Take in the results of steering tests."""
        self.honours |= honours
        for stale in ("_anchors", "_unanimous"):
            vars(self).pop(stale, None)

    def routers_of(self, journey: Journey) -> list[str]:
        """Who must honour a probe: its waypoints for IPv6, and every router crossed for IPv4."""
        parts = journey.pinned if self._ipv6 else chain.from_iterable(journey.legs)
        return list(dict.fromkeys(filter(self.routers.__contains__, parts)))

    def trails_across(self, link: Link, avoiding: Collection[str] = ()) -> Iterator[Trail]:
        """A trail over the link in each direction in which there is one, nearer end first."""
        hop_limit = self._routes.hop_limit
        for start in sorted(link.ends, key=lambda end: hop_limit.get(end, 0)):
            end = link.other_end(start)
            if self.can_cross(link, end, avoiding) and (
                trail := self.trail_to(start, avoiding, barred=end, spare=1)
            ):
                yield trail.then(link)

    def trails_one_way(self, link: Link, avoiding: Collection[str]) -> Iterator[Trail]:
        """Trails that cross the link once and come back round it, as only a segment list can."""
        around = {*avoiding, link.name}
        for out in self.trails_across(link, avoiding) if self._ipv6 else ():
            if home := self.trail_to(out.nodes[-1], around):
                yield Trail(out.anchor, (*out.steps, *_reversed_steps(home)), retraced=False)

    def trails_testing(self, router: str) -> Iterator[Trail]:
        """Trails that end at a router, whatever it is believed to do, the usual way in first."""
        if not self.enabled:
            return
        usual = self._routes.hops_before(router)
        is_switched = any(step.is_switched for step in self._routes.inbound[router])
        if self._ipv6 or is_switched or not usual <= self.routers:
            yield from [Trail(router)] if self._is_addressable(router) else []
        ways_in = active_links(self._topology, router)
        for link, before in sorted(ways_in, key=lambda way: way[1] not in usual):
            if self._pins(link) and (trail := self.trail_to(before, (), barred=router, spare=1)):
                yield trail.then(link)

    def trail_to(
        self, goal: str, avoiding: Collection[str], *, barred: str = "", spare: int = 0
    ) -> Trail | None:
        """The shortest trail that avoids the elements, leaving `spare` waypoints unused."""
        if not self._may_visit(goal, avoiding):
            return None
        parts = parts_of(self._topology, avoiding)
        queue, seen = deque([Trail(goal)]), {goal, barred}
        fallback = None
        while queue and len(seen) < MAX_SEARCHED:
            trail = queue.popleft()
            if self._is_anchor(trail.anchor, parts) and (trail.steps or spare):
                if self._anchors[trail.anchor]:
                    return trail
                fallback = fallback or trail
            if len(trail.steps) + spare >= MAX_WAYPOINTS - 1 or (fallback and len(trail.steps) > 2):
                continue
            for link, before in active_links(self._topology, trail.anchor):
                usable = before not in seen and self._may_visit(before, avoiding)
                if usable and self.can_cross(link, trail.anchor, avoiding):
                    seen.add(before)
                    queue.append(Trail(before, ((link, trail.anchor), *trail.steps)))
        return fallback

    def can_cross(self, link: Link, end: str, avoiding: Collection[str] = ()) -> bool:
        """Whether a steered probe can be made to cross the link toward this end."""
        return link.name not in avoiding and self._may_visit(end, avoiding) and self._pins(link)

    def journey(self, trail: Trail) -> Journey:
        """The probe that follows a trail out and retraces it."""
        routes, nodes = self._routes, trail.nodes
        retraced = _reversed_steps(trail) if trail.retraced else []
        addresses = [self._flows.main[trail.anchor].probe.target]
        addresses += [self._address(node, link) for link, node in trail.steps]
        if self._ipv6:
            addresses += [self._address(node, link) for link, node in retraced]
            addresses.append(self._station_address)
        arcs = [
            arc(link.name, end) for link, end in (*trail.steps, *retraced) if _is_numbered(link)
        ]
        journey = Journey(
            station=routes.topology.station,
            kind="steered",
            probe=self._flows.packet.probe(addresses[-1], tuple(addresses[:-1] or addresses)),
            target=nodes[-1],
            legs=(
                *routes.legs_out(trail.anchor),
                _leg_along(trail.steps),
                _leg_along(retraced),
                *routes.legs_back(trail.anchor if trail.retraced else nodes[-1]),
            ),
            pinned=(*nodes, *arcs),
        )
        on_trial = () if self._unanimous else self.routers_of(journey)
        doubted = [node for node in on_trial if not self.honours.get(node)]
        doubted += self._paths.silent.forwarding.intersection([journey.responder]).difference(
            doubted
        )
        journey = replace(journey, doubted=tuple(doubted)) if doubted else journey
        self._built[journey.probe] = trail, routes, journey
        return journey

    def journey_of(self, probe: Probe) -> Journey:
        """The journey of a probe that was built earlier, by what is known of the paths now."""
        trail, routes, journey = self._built[probe]
        return journey if routes is self._routes else self.journey(trail)

    @cached_property
    def _addressed(self) -> dict[str, bool]:
        """The links with a waypoint at each end, and whether those are the link's own addresses."""
        links = (link for link in self._topology.links.values() if not link.standby)
        return {
            link.name: _is_numbered(link)
            for link in links
            if all(self._address(end, link) for end in link.ends)
        }

    @cached_property
    def _unanimous(self) -> bool:
        return len(self.honours) >= UNANIMOUS and all(self.honours.values())

    @cached_property
    def _anchors(self) -> dict[str, bool]:
        """The nodes that a steered packet can reach and return from, and whether by one path."""
        routes = self._routes
        single = {routes.topology.station: True}
        for node in routes.hop_limit:
            if node in single or not routes.reaches(node):
                continue
            out, back = routes.inbound[node], routes.homeward[node]
            passable = self._ipv6 or self.honours.get(node, True)
            if passable and all(before in single for before, _ in out) and self._can_return(node):
                single[node] = len(out) == 1 and out == back and single[out[0].node]
        return {node: alone for node, alone in single.items() if self._is_addressable(node)}

    def _is_addressable(self, node: str) -> bool:
        if not (node in self.routers and (flow := self._flows.main.get(node))):
            return False
        # The routes lead through the gateway, which a packet for a host next door does not.
        is_next_door = self._paths.measured.is_on_link(flow) and not self._topology.may_route(node)
        return (":" in flow.probe.target) == self._ipv6 and not is_next_door

    def _pins(self, link: Link) -> bool:
        """Whether naming the next address takes a packet over this link, and its answer too."""
        if link.name not in self._addressed:
            return False
        routes = self._routes
        return self._addressed[link.name] or (
            not self._paths.costs_are_wrong
            and all(routes.between(link.other_end(end), end) == hop(link, end) for end in link.ends)
        )

    def _can_return(self, node: str) -> bool:
        routes = self._routes
        if self._ipv6 or routes.homeward[node] == routes.inbound[node]:
            return True
        return all(self.honours.get(part, True) for part in routes.back(node))

    def _is_anchor(self, node: str, avoided_parts: set[str]) -> bool:
        if node not in self._anchors:
            return False
        routes = self._routes
        return all(leg.keys().isdisjoint(avoided_parts) for leg in routes.round_trip(node))

    def _may_visit(self, node: str, avoiding: Collection[str]) -> bool:
        allowed = self.enabled and self.honours.get(node, True) and node not in avoiding
        return allowed and node in self.routers

    def _address(self, node: str, link: Link) -> str:
        """The waypoint for entering a node over a link, or nothing if it has none to use."""
        own = self._topology.nodes[node].address
        address = (link.address_at(node) if _is_numbered(link) else own) or ""
        return address if (":" in address) == self._ipv6 else ""


def _reversed_steps(trail: Trail) -> list[tuple[Link, str]]:
    return [(link, link.other_end(node)) for link, node in reversed(trail.steps)]


def _is_numbered(link: Link) -> bool:
    return all(map(is_routable, link.addresses))


def _leg_along(steps: Sequence[tuple[Link, str]]) -> Leg:
    return {part: 1.0 for link, node in steps for part in hop(link, node)}
