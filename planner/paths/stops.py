"""Where failing flows end while the routers live: by the routers' own word, and by traces."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator
from functools import cached_property

from msgspec.structs import replace

from planner.measurements.observations import Journey, Observation, Stop
from planner.measurements.probes import IcmpError, Probe
from planner.paths.estimate import Paths
from planner.paths.flows import Flow

LOOP_MARGIN = 8
"""A packet that still expires this many hops past its target's distance is going round."""


class Stops:
    """The stop of each failing flow that has one. A flow with no news shares that of its like."""

    def __init__(self, paths: Paths) -> None:
        self._paths, self._measured, self._facts = paths, paths.measured, paths.facts
        self._topology = paths.topology
        traced = self._facts.unanswered.intersection(self._facts.traces)
        telling = map(paths.flows.of, sorted({*self._facts.errors, *traced}, key=_in_order))
        stops = ((flow, self._stop_of(flow)) for flow in telling if self._has_to_arrive(flow))
        self.by_flow: dict[Probe, Stop] = {flow.probe: stop for flow, stop in stops if stop}
        """Those that a flow's own packets have shown."""

    def marked(self, observations: list[Observation]) -> list[Observation]:
        """The observations with their stops, and a passed probe of the way to each router."""
        if not (self.by_flow or self._rejecting):
            return observations
        marked = [seen if seen.answered else self._marked(seen) for seen in observations]
        return [*marked, *self._ways_to_the_routers()]

    def _marked(self, seen: Observation) -> Observation:
        if seen.kind not in ("ping", "steered"):
            return seen
        if seen.target in self._rejecting:
            return replace(seen, doubted=(*seen.doubted, seen.target))
        stop = self.by_flow.get(seen.probe) or self._by_node.get(seen.target) or self._shared(seen)
        if not stop:
            return seen
        if not stop.is_sure or seen.kind == "steered":
            return replace(seen, stop=stop)
        legs, pinned = self._paths.ways.through([], stop.routers[-1])
        return replace(
            seen, legs=tuple(legs), pinned=tuple(pinned), address_link=None, doubted=(), stop=stop
        )

    def _shared(self, seen: Observation) -> Stop | None:
        """A stop that a silent node's packets may meet too. Routers send few errors."""
        flow = self._paths.flows.main.get(seen.target)
        if not (flow and seen.target in self._measured.silent and self._has_to_arrive(flow)):
            return None
        heard = {router for _, router in self._measured.waypoints(flow)}
        for stop in self._distinct:
            is_past = not heard.isdisjoint(self._routers_beyond(stop.routers[-1], flow.node))
            is_other_word = flow.probe in self._facts.errors
            if stop.is_sure and seen.chance_of(stop.routers[0]) and not (is_past or is_other_word):
                return replace(stop, is_sure=False)
        return None

    def _ways_to_the_routers(self) -> Iterator[Observation]:
        station, routes = self._topology.station, self._paths.routes
        for stop in (each for each in self._distinct if each.is_sure and each.reason != "silent"):
            probe = next(probe for probe, own in self.by_flow.items() if own == stop)
            router = stop.routers[0]
            way = Journey(station, "trace", probe, router, routes.round_trip(router), (router,))
            yield way.observed(1, 1)

    @cached_property
    def _distinct(self) -> list[Stop]:
        return list(dict.fromkeys(self.by_flow.values()))

    @cached_property
    def _by_node(self) -> dict[str, Stop]:
        owners = ((self._paths.flows.of(probe).node, stop) for probe, stop in self.by_flow.items())
        return {node: stop for node, stop in owners if node in self._measured.silent}

    @cached_property
    def _rejecting(self) -> set[str]:
        """The routers that reject probes to themselves, and so show that they live."""
        errors = ((self._paths.flows.of(p).node, e) for p, e in self._facts.errors.items())
        return {
            node
            for node, error in errors
            if node in self._measured.silent and self._topology.may_route(node)
            if error.kind != "time-exceeded" and self._measured.sender(error.sender) == node
        }

    def _has_to_arrive(self, flow: Flow) -> bool:
        """Whether its failure is a fault: nothing reaches its node, or flows just like it do."""
        if self._topology.nodes[flow.node].optional or flow.node in self._rejecting:
            return False
        if flow.node in self._measured.silent:
            return flow.node not in self._paths.silent.forwarding
        is_own = flow.probe.target == self._paths.flows.main[flow.node].probe.target
        return is_own and (flow.probe.target, flow.probe.protocol) in self._answering

    @cached_property
    def _answering(self) -> set[tuple[str, str]]:
        return {(probe.target, probe.protocol) for probe in self._facts.answered}

    def _stop_of(self, flow: Flow) -> Stop | None:
        error = self._facts.errors.get(flow.probe)
        if loop := self._loop(flow, error):
            return Stop("loop", loop)
        if error:
            return self._refusal(flow, error)
        ttl = self._facts.falls_short.get(flow.probe)
        return self._silence(flow, ttl) if ttl else None

    def _loop(self, flow: Flow, error: IcmpError | None) -> tuple[str, ...]:
        """The routers at which the flow still expires, long after it should have arrived."""
        hops, far = self._measured.trace(flow).hops, self._paths.hop_limits.of(flow) + LOOP_MARGIN
        addresses = Counter(hop for ttl, hop in sorted(hops.items()) if hop and ttl >= far)
        if error and error.kind == "time-exceeded":
            addresses[error.sender] += 2
        if max(addresses.values(), default=0) < 2:
            return ()
        senders = set(map(self._measured.sender, addresses))
        routers = sorted(self._placed(senders), key=lambda n: (self._paths.hop_limits.to(n), n))
        if routers and (None in senders or len(routers) == 1):
            # Packets return to the loop's first router by another interface, with another address.
            before = self._paths.routes.hops_before(routers[0]) - {self._topology.station}
            routers[:0] = sorted(before)
        return tuple(routers)

    def _refusal(self, flow: Flow, error: IcmpError) -> Stop | None:
        if not (routers := self._placed([self._measured.sender(error.sender)])):
            routers = self._last_reached(flow, error)
        if len(routers) != 1:
            return None
        if error.kind in ("filtered", "port-unreachable"):
            return Stop("filtered", tuple(routers))
        is_about_routes = error.kind in ("no-route", "host-unreachable")
        return self._missing_route(flow, error, *routers) if is_about_routes else None

    def _missing_route(self, flow: Flow, error: IcmpError, router: str) -> Stop | None:
        """None where it is the echo of something dead, whose routes have been withdrawn."""
        topology, measured, limits = self._topology, self._measured, self._paths.hop_limits
        beyond = self._routers_beyond(router, flow.node)
        lost = (measured.silent - self._paths.silent.forwarding).intersection([*beyond, flow.node])
        if not beyond or any(
            topology.may_route(n) and not topology.nodes[n].optional for n in lost
        ):
            return None
        # A failed ARP says "host unreachable" too, but only of packets that have not expired.
        is_unroutable = (measured.trace(flow).refused_at or 255) <= limits.to(router)
        if error.kind != "no-route" and not (is_unroutable or beyond & measured.distance.keys()):
            return None
        # A withdrawn route is missing everywhere, so it is the first router that says so.
        return Stop("no-route", (router,), is_sure=limits.to(router) > 1)

    def _silence(self, flow: Flow, ttl: int) -> Stop | None:
        """The routers from the last that the flow reaches to the first that it does not."""
        way, reached = self._paths.routes.out(flow.node), self._measured.trace(flow).furthest
        routers = self._routers_at(flow, range(reached, ttl + 1))
        keeps_to_the_way = all(router in way for _, router in self._measured.waypoints(flow))
        if not (routers and keeps_to_the_way and reached < ttl):
            return None
        between = self._paths.routes.between(routers[0], routers[-1])
        if min([way[routers[0]], *between.values()]) < 1:
            return None  # It may have taken a dead branch.
        # The first router may lack the route to something dead, and not say so.
        would_say_so = routers[0] in self._measured.heard and not self._facts.errors
        return Stop("silent", tuple(routers), is_sure=reached > 0 or would_say_so)

    def _last_reached(self, flow: Flow, error: IcmpError) -> list[str]:
        """The router that refuses a flow, by the hop limit at which its trace ends."""
        trace = self._measured.trace(flow)
        if not trace.refused_at:
            return []
        # A filter acts after the hop limit has been checked, and a missing route before.
        has_expired_there = trace.hops.get(trace.refused_at - 1) == error.sender
        return self._routers_at(flow, [trace.refused_at - has_expired_there])

    def _routers_at(self, flow: Flow, hop_limits: Container[int]) -> list[str]:
        routers = self._routers_in(self._paths.routes.out(flow.node))
        return [router for router in routers if self._paths.hop_limits.to(router) in hop_limits]

    def _placed(self, senders: Iterable[str | None]) -> list[str]:
        known = filter(None, senders)
        return [n for n in known if n != self._topology.station and self._paths.routes.reaches(n)]

    def _routers_beyond(self, router: str, node: str) -> set[str]:
        way = self._paths.routes.between(router, node) if router != node else {}
        return set(self._routers_in(way)) - {node}

    def _routers_in(self, parts: Iterable[str]) -> list[str]:
        topology = self._topology
        nodes = (part for part in parts if part in topology.nodes and part != topology.station)
        return list(filter(topology.may_route, nodes))


def _in_order(probe: Probe) -> tuple[str, str, int]:
    return probe.target, probe.protocol, probe.flow
