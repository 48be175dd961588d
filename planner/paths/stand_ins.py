"""Answers that cannot have come from their target, as when a firewall gives them in its place."""

from planner.paths.estimate import Paths
from planner.paths.flows import Flow


def answered_by_others(paths: Paths) -> list[str]:
    """The nodes that answer from nearer than the topology allows, and from where a router is."""
    measured, main = paths.measured, paths.flows.main
    return [
        node
        for node, length in measured.lengths.items()
        if len(paths.topology.links_at[node]) == 1 and not paths.topology.is_switch(node)
        if length < paths.expected.hop_limit[node] and _is_a_routers_answer(paths, main[node])
    ]


def _is_a_routers_answer(paths: Paths, flow: Flow) -> bool:
    """Whether it comes from the hop before, or from a gateway that is some other node."""
    measured = paths.measured
    before = measured.last_hop(flow)
    if before != paths.topology.station:
        if before in paths.segments.routers_beside(flow.node):
            return False  # The trace is whole, so routers on the way have spent no hop limit.
        return measured.distance.get(before or "", -1) == measured.distance.get(flow.node)
    gateways = paths.facts.gateways.get(flow.probe.target, ())
    owners = set(map(paths.topology.owner_of.get, gateways))
    return bool(owners) and owners.isdisjoint((None, flow.node))
