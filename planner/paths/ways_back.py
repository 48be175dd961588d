"""Where answers go, as far as their hop limits show it.

No trace shows the way back. But an answer's next hop is one hop nearer to the station than its
sender, and the hop limit left in every answer says how near that is.
"""

from planner.network.routes import Routes, with_returns
from planner.network.segments import segments_of
from planner.paths.measured_hops import MeasuredHops


def with_measured_returns(
    measured: MeasuredHops, routes: Routes, *, costs_are_wrong: bool
) -> Routes:
    """The routes in which each node answers through a neighbour whose distance fits its own."""
    distance, returns = measured.distance, {}
    for node in routes.hop_limit:
        if not (distance.get(node) and routes.reaches(node)):
            continue
        believed = {step.node for step in routes.homeward[node]}
        fits = [distance[after] + 1 == distance[node] for after in believed & distance.keys()]
        # Equal-cost ways may differ in length, and the flows that took another may have been lost.
        if any(fits) and not costs_are_wrong:
            continue
        if all(fits) and (believed <= distance.keys() or not _differs(measured, routes, node)):
            continue
        if fitting := _fitting_neighbours(measured, routes, node, believed):
            returns[node] = tuple(sorted(fitting))
        elif _differs(measured, routes, node) or _are_further(measured, believed, node):
            returns[node] = ()
    return with_returns(routes, frozenset(returns.items()))


def _fitting_neighbours(
    measured: MeasuredHops, routes: Routes, node: str, believed: set[str]
) -> set[str]:
    """Those one hop nearer: among the believed ones, or else on the way out, or else any."""
    distance = measured.distance
    beside = segments_of(routes.topology).routers_beside(node)
    for choice in (believed, routes.hops_before(node), beside):
        if fitting := {after for after in choice if distance.get(after) == distance[node] - 1}:
            return fitting
    return set()


def _are_further(measured: MeasuredHops, believed: set[str], node: str) -> bool:
    """Whether the routers that should pass a node's answers on are further away than it is."""
    return all(measured.distance.get(after, 0) > measured.distance[node] for after in believed)


def _differs(measured: MeasuredHops, routes: Routes, node: str) -> bool:
    """Whether the way back gains or loses hops on the way out, after the last known hop."""
    if node not in measured.lengths:
        return False
    before = routes.inbound[node][0].node
    while before not in measured.distance:
        before = routes.inbound[before][0].node
    distance, lengths = measured.distance, measured.lengths
    gained_before = distance[before] - lengths.get(before, distance[before])
    return distance[node] - lengths[node] not in (0, gained_before)
