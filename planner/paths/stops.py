"""Observations of the destinations that live routers stop, each marked with its stop."""

from collections.abc import Iterator
from functools import cached_property

from msgspec.structs import replace

from planner.measurements.observations import Journey, Observation, Stop
from planner.measurements.probes import Probe
from planner.paths.estimate import Paths
from planner.paths.flows import Flow
from planner.paths.stop_places import REJECTIONS, StopPlaces


class Stops:
    """The stop of each failing flow that has one. A flow with no news shares that of its like."""

    def __init__(self, paths: Paths) -> None:
        self._paths, self._measured, self._facts = paths, paths.measured, paths.facts
        self._topology, self._places = paths.topology, StopPlaces(paths)
        traced = self._facts.unanswered.intersection(self._facts.traces)
        telling = map(paths.flows.of, sorted({*self._facts.errors, *traced}, key=_in_order))
        stops = (
            (flow, self._places.stop_of(flow)) for flow in telling if self._has_to_arrive(flow)
        )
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
            is_past = not heard.isdisjoint(self._places.routers_beyond(stop.routers[-1], flow.node))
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
        is_own_address = flow.probe.target == flows.main[flow.node].probe.target
        if not (is_own_address and self._topology.is_host(flow.node)):
            return False
        # A firewall is right to reject the SYNs that are sent only to try other branches.
        is_unwanted = flows.is_spread(flow) and flow.node not in self._measured.answering_spread
        return not (is_unwanted and (not error or error.kind in REJECTIONS))


def _in_order(probe: Probe) -> tuple[str, str, int]:
    return probe.target, probe.protocol, probe.flow
