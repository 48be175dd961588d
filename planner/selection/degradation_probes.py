"""The probes that place a delay, or the spot where large packets vanish."""

from collections.abc import Sequence

from planner.measurements.observations import Journey
from planner.paths.estimate import Paths

MAX_SAMPLED = 24
MAX_ON_THE_WAY = 48


def sample(failing: Sequence[Journey]) -> list[Journey]:
    """Some of the probes, from the nearest to the furthest."""
    ordered = sorted(failing, key=lambda each: (bool(each.probe.via), sum(map(len, each.legs))))
    nearest, rest = ordered[: MAX_SAMPLED // 2], ordered[MAX_SAMPLED // 2 :]
    return nearest + rest[:: 1 + 2 * len(rest) // MAX_SAMPLED]


def on_their_way(paths: Paths, failing: Sequence[Journey]) -> list[Journey]:
    """A probe of each node that these may cross, and of their targets' other addresses."""
    crossed = dict.fromkeys(name for each in failing for name in each.elements)
    mains = filter(None, map(paths.flows.main.get, crossed))
    pings = [paths.journey(flow) for flow in mains if paths.ways.is_answered(flow)]
    hops = [each for each in paths.heard_journeys() if each.target in crossed]
    targets = dict.fromkeys(each.target for each in failing if each.target in paths.flows.main)
    other_ways = (flow for node in targets for flow in paths.flows.to(node))
    pings += (paths.journey(flow) for flow in other_ways if paths.ways.is_answered(flow))
    return list({each.probe: each for each in (*hops, *pings)}.values())[:MAX_ON_THE_WAY]
