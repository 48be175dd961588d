"""Where one failing flow ends while the routers live: by their own word, and by its trace."""

from collections.abc import Container, Iterable

from planner.measurements.observations import Stop
from planner.measurements.probes import IcmpError
from planner.paths.estimate import Paths
from planner.paths.flows import Flow

_LOOP_MARGIN = 4
REJECTIONS = ("filtered", "port-unreachable")


def loop_hop_limit(paths: Paths, flow: Flow) -> int:
    """A packet that still expires with this hop limit, well past its target, may be going round."""
    return paths.hop_limits.of(flow) + _LOOP_MARGIN


def any_router_is_lost(paths: Paths, parts: Iterable[str]) -> bool:
    """Whether one of these may be a dead router or switch, whose routes have been withdrawn."""
    topology, lost = paths.topology, paths.measured.silent.intersection(parts)
    required = (node for node in lost if not topology.nodes[node].optional)
    return any(not topology.is_host(n) and n not in paths.silent.forwarding for n in required)


class StopPlaces:
    """Reads the ICMP errors and the trace of a flow that draws no answer."""

    def __init__(self, paths: Paths) -> None:
        self._paths, self._measured, self._facts = paths, paths.measured, paths.facts
        self._topology = paths.topology

    def stop_of(self, flow: Flow) -> Stop | None:
        """None if nothing shows one, or if something dead is to blame."""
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
        far = loop_hop_limit(self._paths, flow)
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
        if routers and error.kind in REJECTIONS:
            return Stop("filtered", tuple(routers))
        if error.kind not in ("no-route", "host-unreachable"):
            return None
        lacking = [each for each in routers if self._may_lack_route(each, flow, error)]
        # "Host unreachable" is mostly the last router's, so that must not be among them.
        if not lacking or (error.kind == "host-unreachable" and lacking != routers):
            return None
        # A withdrawn route is missing everywhere, so it is the first router that says so.
        return Stop("no-route", tuple(lacking), is_sure=self._paths.hop_limits.to(lacking[0]) > 1)

    def _may_lack_route(self, router: str, flow: Flow, error: IcmpError) -> bool:
        """False where the error is the echo of something dead, whose routes have been withdrawn."""
        measured, limits = self._measured, self._paths.hop_limits
        beyond = self.routers_beyond(router, flow.node)
        if not beyond or any_router_is_lost(self._paths, [*beyond, flow.node]):
            return False
        # A failed ARP says "host unreachable" too, but only of packets that have not expired.
        is_unroutable = (measured.trace(flow).refused_at or 255) <= limits.to(router)
        return error.kind == "no-route" or is_unroutable or bool(beyond & measured.heard.keys())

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
        # The first router, or the station, may lack the route to something dead and not say so.
        would_say_so = routers[0] in self._measured.heard and not self._facts.errors
        is_sure = reached > 0 or (would_say_so and self._is_sent_to(routers[0], flow))
        return Stop("silent", tuple(routers), is_sure)

    def _is_sent_to(self, router: str, flow: Flow) -> bool:
        """Whether the station has the same next hop for a flow as for that router's neighbours."""
        gateways, main = self._facts.gateways, self._paths.flows.main
        behind = (n for n, before in self._measured.last_hops.items() if before == router)
        usual = {gateways.get(main[node].probe.target) for node in behind}
        return gateways.get(flow.probe.target, ()) in usual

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

    def routers_beyond(self, router: str, node: str) -> set[str]:
        """Those between a router and a node."""
        way = self._paths.routes.between(router, node) if router != node else {}
        return set(self._routers_in(way)) - {node}

    def _routers_in(self, parts: Iterable[str]) -> list[str]:
        topology = self._topology
        nodes = (part for part in parts if part in topology.nodes and part != topology.station)
        return list(filter(topology.may_route, nodes))
