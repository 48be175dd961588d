"""Where failing flows end while the routers live: by the routers' own word, and by traces."""

from collections.abc import Container, Iterable, Iterator
from functools import cached_property

from msgspec.structs import replace

from planner.measurements.observations import Journey, Observation, Stop
from planner.measurements.probes import IcmpError, Probe
from planner.paths.estimate import Paths
from planner.paths.flows import Flow

LOOP_MARGIN = 4
"""A packet that still expires this many hops past its target's distance may be going round."""
_REJECTIONS = ("filtered", "port-unreachable")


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
        error = self._facts.errors.get(flow.probe)
        for stop in self._distinct:
            is_past = not heard.isdisjoint(self._routers_beyond(stop.routers[-1], flow.node))
            is_other_word = error and (error.kind, stop.reason) != ("time-exceeded", "loop")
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
        """For the other flows to the same nodes. If some get through, there are other branches."""
        owners = ((self._paths.flows.of(probe).node, stop) for probe, stop in self.by_flow.items())
        silent = self._measured.silent
        return {n: stop if n in silent else replace(stop, is_sure=False) for n, stop in owners}

    @cached_property
    def _rejecting(self) -> set[str]:
        """The routers that answer no probe, and show by their errors that they live."""
        senders = map(self._measured.sender, {each.sender for each in self._facts.errors.values()})
        return set(filter(self._topology.may_route, self._measured.silent.intersection(senders)))

    def _has_to_arrive(self, flow: Flow) -> bool:
        """Whether its failure is a fault: nothing reaches its node, or that is a host."""
        if self._topology.nodes[flow.node].optional or flow.node in self._rejecting:
            return False
        if flow.node in self._measured.silent:
            return flow.node not in self._paths.silent.forwarding
        flows, error = self._paths.flows, self._facts.errors.get(flow.probe)
        if (
            not self._topology.is_host(flow.node)
            or flow.probe.target != flows.main[flow.node].probe.target
        ):
            return False
        # A firewall is right to reject the SYNs that are sent only to try other branches.
        is_unwanted = flows.is_spread(flow) and flow.node not in self._measured.answering_spread
        return not (is_unwanted and (not error or error.kind in _REJECTIONS))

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
        limits, hops = self._paths.hop_limits, self._measured.trace(flow).hops
        far = limits.of(flow) + LOOP_MARGIN
        addresses = {hop for ttl, hop in hops.items() if hop and ttl >= far}
        if error and error.kind == "time-exceeded":
            addresses.add(error.sender)
        senders = set(map(self._measured.sender, addresses))
        routers = sorted(self._placed(senders), key=lambda node: (limits.to(node), node))
        # A detour can be as long, but leads to no router that is nearer than the target.
        has_returned = routers and limits.to(routers[0]) < limits.of(flow)
        if not (has_returned or self._facts.goes_round(flow.probe)):
            return ()
        near = {ttl: hop for ttl, hop in hops.items() if hop and ttl < limits.of(flow)}
        if addresses and near and not routers:
            entered = [ttl for ttl, hop in near.items() if hop in addresses]
            routers = self._routers_at(flow, sorted(entered)[:1] or [max(near) + 1])
        if routers and (None in senders or len(routers) == 1):
            # Packets return to the loop's first router by another interface, with another address.
            before = self._paths.routes.hops_before(routers[0]) - {self._topology.station}
            passed = {router for _, router in self._measured.waypoints(flow)}
            routers[:0] = sorted(before & passed or before)
        return tuple(routers)

    def _refusal(self, flow: Flow, error: IcmpError) -> Stop | None:
        if not (routers := self._placed([self._measured.sender(error.sender)])):
            routers = self._last_reached(flow, error)
        if routers and error.kind in _REJECTIONS:
            return Stop("filtered", tuple(routers))
        if error.kind not in ("no-route", "host-unreachable"):
            return None
        if not (routers := [each for each in routers if self._may_lack_route(each, flow, error)]):
            return None
        # A withdrawn route is missing everywhere, so it is the first router that says so.
        return Stop("no-route", tuple(routers), is_sure=self._paths.hop_limits.to(routers[0]) > 1)

    def _may_lack_route(self, router: str, flow: Flow, error: IcmpError) -> bool:
        """False where the error is the echo of something dead, whose routes have been withdrawn."""
        topology, measured, limits = self._topology, self._measured, self._paths.hop_limits
        beyond = self._routers_beyond(router, flow.node)
        lost = (measured.silent - self._paths.silent.forwarding).intersection([*beyond, flow.node])
        if not beyond or any(not (topology.is_host(n) or topology.nodes[n].optional) for n in lost):
            return False
        # A failed ARP says "host unreachable" too, but only of packets that have not expired.
        is_unroutable = (measured.trace(flow).refused_at or 255) <= limits.to(router)
        return error.kind == "no-route" or is_unroutable or bool(beyond & measured.distance.keys())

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
        """The routers that may be the one to refuse a flow, by where its trace ends."""
        trace = self._measured.trace(flow)
        if not trace.furthest:
            return self._routers_at(flow, [1] if trace.refused_at == 1 else [])
        # A filter acts after the hop limit has been checked, and a missing route before.
        if trace.hops[trace.furthest] == error.sender:
            return self._routers_at(flow, [trace.furthest])
        return self._routers_at(flow, range(trace.furthest + 1, (trace.refused_at or 255) + 1))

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
