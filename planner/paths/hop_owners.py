"""Whose the hop addresses are that the topology lacks.

Most routers answer traces from the inbound interface, and most files list only their loopbacks.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from planner.measurements.probes import Batch
from planner.network.routes import Routes
from planner.network.segments import segments_of
from planner.paths.flows import Flow
from planner.paths.measured_hops import HopOwners, MeasuredHops

CLOSED_PORT = 33434
"""The first of traceroute's, on which nothing listens."""


def hop_owners(measured: MeasuredHops, expected: Routes, may_have_gone: set[str]) -> HopOwners:
    """The router behind each unknown address, where only one fits all the traces that show it."""
    fitting = _fitting_routers(measured, expected)
    owners = {hop: routers.pop() for hop, routers in fitting.items() if len(routers) == 1}
    return {hop: router for hop, router in owners.items() if router not in may_have_gone}


def alias_tests(measured: MeasuredHops, expected: Routes) -> list[Batch]:
    """UDP to each router that may have an unknown address. Many answer it from that address."""
    undecided = (each for each in _fitting_routers(measured, expected).values() if len(each) > 1)
    flows = (measured.flows.main.get(router) for router in sorted(set().union(*undecided)))
    probes = (replace(f.probe, protocol="udp", port=CLOSED_PORT, size=0) for f in flows if f)
    return [Batch(probe, 1) for probe in probes]


def _fitting_routers(measured: MeasuredHops, expected: Routes) -> dict[tuple[str, int], set[str]]:
    fitting: dict[tuple[str, int], set[str]] = {}
    for flow, address, ttl in _unknown_hops(measured):
        near = _routers_at(measured, expected, flow, ttl)
        fitting[address, ttl] = fitting.get((address, ttl), near) & near
    named = {(measured.owner_of[a], ttl) for _, a, ttl in _hops(measured) if a in measured.owner_of}
    for (_, ttl), routers in fitting.items():
        # A router has one address for each way in, and mostly has one way in.
        routers &= {router for router in routers if (router, ttl) not in named} or routers
    return fitting


def _hops(measured: MeasuredHops) -> Iterator[tuple[Flow, str, int]]:
    for probe, trace in measured.facts.traces.items():
        if not measured.facts.goes_round(probe):
            flow = measured.flows.of(probe)
            yield from ((flow, address, ttl) for ttl, address in trace.hops.items() if address)


def _unknown_hops(measured: MeasuredHops) -> Iterator[tuple[Flow, str, int]]:
    return (hop for hop in _hops(measured) if hop[1] not in measured.owner_of)


def _routers_at(measured: MeasuredHops, expected: Routes, flow: Flow, ttl: int) -> set[str]:
    """The routers that a flow may be at, at this hop limit."""
    topology = expected.topology
    if is_last := measured.trace(flow).length == ttl + 1:
        routers = segments_of(topology).routers_beside(flow.node)
    else:
        routers = {node for node in expected.hop_limit if topology.may_route(node)} - {flow.node}
    fitting = {
        router
        for router in routers
        if ttl
        == (
            measured.lengths.get(router)
            or measured.distance.get(router, expected.hop_limit.get(router))
        )
    }
    return fitting if is_last else fitting & expected.out(flow.node).keys() or fitting
