"""Each node's last hop: measured, remembered, or implied by a short trace or by its LAN."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from planner.network.routes import Routes, routes_of
from planner.network.segments import segments_of, subnet_of
from planner.paths.flows import Flow
from planner.paths.measured_hops import MeasuredHops


def corrected_routes(
    measured: MeasuredHops, expected: Routes, remembered: Mapping[str, str]
) -> tuple[Routes, bool]:
    """The routes that agree with the last hops, and whether the costs lead elsewhere."""
    segments, main = segments_of(expected.topology), measured.flows.main
    still_possible = {
        node: before
        for node, before in remembered.items()
        if node in main and node != expected.gateway and before in segments.routers_beside(node)
    }
    known = still_possible | measured.last_hops
    lans = _gateways_of_lans(measured, expected, still_possible)
    on_lans = {node: before for node, before in known.items() if segments.segment_of(node)}
    on_lans |= lans | {node: known[node] for node in on_lans.keys() & measured.last_hops.keys()}
    routed = {node: before for node, before in known.items() if node not in on_lans}
    is_wrong = not _are_expected(routed, expected)
    routes = _routes_with(expected, on_lans, routed if is_wrong else {})
    implied = dict(_off_the_path(measured, routes))
    if not implied and not (is_wrong and measured.silent):
        return routes, is_wrong
    routed = {node: before for node, before in routed.items() if node not in implied}
    routed = implied | _through_the_silence(measured, expected) | routed
    is_wrong = not _are_expected(routed, expected)
    return _routes_with(expected, on_lans, routed if is_wrong else {}), is_wrong


def lan_of(flow: Flow, expected: Routes) -> tuple[str, str]:
    """What a host or a switch shares with those that have the same way in."""
    topology = expected.topology
    place = segments_of(topology).segment_of(flow.node) or topology.neighbours_of(flow.node)[0]
    return place, subnet_of(flow.probe.target)


def _are_expected(last_hops: Mapping[str, str], expected: Routes) -> bool:
    return all(before in expected.hops_before(node) for node, before in last_hops.items())


def _routes_with(expected: Routes, on_lans: Mapping[str, str], routed: Mapping[str, str]) -> Routes:
    settled = ((n, before) for n, before in on_lans.items() if expected.hops_before(n) != {before})
    return routes_of(expected.topology, frozenset([*routed.items(), *settled]), expected.gateway)


def _gateways_of_lans(
    measured: MeasuredHops, expected: Routes, remembered: Mapping[str, str]
) -> dict[str, str]:
    """For hosts and switches, the router that all traces into their subnet or segment show.

    Without any, it is the one that earlier traces showed, or else one as silent as they are.
    """
    segments, main = segments_of(expected.topology), measured.flows.main
    members = {n: lan_of(flow, expected) for n, flow in main.items() if segments.segment_of(n)}
    seen: defaultdict[object, set[str]] = defaultdict(set)
    earlier: defaultdict[object, set[str]] = defaultdict(set)
    for node, lan in members.items():
        if (router := _furthest_hop(measured, main[node])) in segments.routers_beside(node):
            seen[lan].add(router)
            seen[lan[0]].add(router)
        if node in remembered and not measured.is_on_link(main[node]):
            earlier[lan].add(remembered[node])
    lively = {lan[0] for node, lan in members.items() if node not in measured.silent}
    routers = {
        node: seen[lan]
        or seen[lan[0]]
        or earlier[lan]
        or (set() if lan[0] in lively else segments.routers_beside(node) & measured.silent)
        for node, lan in members.items()
    }
    return {node: next(iter(each)) for node, each in routers.items() if len(each) == 1}


def _furthest_hop(measured: MeasuredHops, flow: Flow) -> str:
    waypoints = measured.waypoints(flow)
    return waypoints[-1][1] if waypoints else ""


def _off_the_path(measured: MeasuredHops, routes: Routes) -> Iterator[tuple[str, str]]:
    """The last hops of traces that stop short, but have already left the expected path."""
    for flow in filter(measured.flows.is_main, map(measured.flows.of, measured.facts.traces)):
        if flow.node in measured.last_hops or not (furthest := _furthest_hop(measured, flow)):
            continue
        if not any(furthest in leg for leg in routes.legs_out(flow.node)):
            rest = [furthest, *routes.between(furthest, flow.node)]
            last = set(rest[-3:]).intersection(routes.topology.neighbours_of(flow.node))
            if len(last) == 1 and not routes.topology.is_switch(before := last.pop()):
                yield flow.node, before


def _through_the_silence(measured: MeasuredHops, expected: Routes) -> dict[str, str]:
    """Last hops for a silent region, which is entered only where a trace leads up to it."""
    topology = expected.topology
    silent = {node for node in measured.silent if not segments_of(topology).segment_of(node)}
    last_hops = {}
    for flow in (flow for flow in measured.unanswered if flow.node in silent):
        furthest = _furthest_hop(measured, flow) or topology.station
        if furthest in topology.neighbours_of(flow.node):
            last_hops[flow.node] = furthest
    reached = list(last_hops)
    for before in reached:
        for node in sorted(silent.intersection(topology.neighbours_of(before))):
            if node not in last_hops:
                last_hops[node] = before
                reached.append(node)
    return last_hops
