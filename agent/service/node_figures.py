"""Each node's round trip, jitter and loss, as the service's own pings show them."""

from collections.abc import Mapping
from typing import NamedTuple

from planner.judgement.verdict import Verdict
from planner.measurements.observations import Observation

MAX_NODES = 1000
_GAIN = 1 / 4
"""How far one round moves the jitter."""


class NodeFigures(NamedTuple):
    """Those of the pings to one node's own address."""

    sent: int = 0
    lost: int = 0
    """Both since the service began."""
    rtt: float | None = None
    """The latest round's median in seconds, or None if that had no answer."""
    jitter: float = 0.0
    """The change of `rtt` from round to round, smoothed as RFC 3550 does from packet to packet."""

    def after(self, ping: Observation) -> "NodeFigures":
        rtt, jitter = ping.rtt if ping.answered else None, self.jitter
        if rtt is not None and self.rtt is not None:
            jitter += _GAIN * (abs(rtt - self.rtt) - jitter)
        return NodeFigures(self.sent + ping.sent, self.lost + ping.lost, rtt, jitter)


def figures_after(verdict: Verdict, earlier: Mapping[str, NodeFigures]) -> dict[str, NodeFigures]:
    """Those of the nodes that the round pinged. Past the limit, the best connected are kept."""
    topology, first_pings = verdict.topology, dict[str, Observation]()
    for seen in verdict.observations:
        if seen.kind == "ping" and not seen.doubted:
            first_pings.setdefault(seen.target, seen)
    known = (node for node in topology.nodes if node in first_pings or node in earlier)
    kept = sorted(known, key=lambda node: -len(topology.links_at[node]))[:MAX_NODES]
    figures = {node: earlier.get(node, NodeFigures()) for node in kept}
    return figures | {n: figures[n].after(first_pings[n]) for n in kept if n in first_pings}
