"""Probes that put a seeming outage to the test: on other flows, and over other links."""

import math
from collections.abc import Callable, Sequence
from itertools import compress
from operator import itemgetter

from msgspec.structs import replace

from planner.judgement.evidence import Evidence
from planner.judgement.suspect import Suspect
from planner.measurements.observations import Observation
from planner.paths.estimate import Paths
from planner.paths.steering import Steering
from planner.selection.first_plan import Planned

FRESH_FLOW_PACKETS = 3
FLOWS_ACROSS_AN_OUTAGE = 3
OTHER_PATHS = 6
"""Flows to a silent node that has equal-cost paths, before it counts as cut off."""
MAX_CUT_OFF = 200
MAX_LINKS_TRIED = 12
_LEAST_DELIVERY = 0.1


def on_fresh_flows(
    paths: Paths, failed: Sequence[Observation], delivery: float, fresh_number: Callable[[], int]
) -> list[Planned]:
    """Failed pings on other flows, which may miss a stale NAT session or a dead branch."""
    pings = [seen for seen in failed if seen.kind == "ping" and not seen.answered]
    number = fresh_number()
    furthest = sorted(pings, key=lambda seen: sum(map(len, seen.legs)))[-2:]
    again = [replace(seen.probe, flow=number) for seen in [*pings[:1], *furthest]]
    packets = math.ceil(FRESH_FLOW_PACKETS / max(delivery, _LEAST_DELIVERY))
    planned = [Planned(paths.journey_of(probe), packets) for probe in again]
    silent = sorted({seen.target for seen in pings} & paths.measured.silent)[:MAX_CUT_OFF]
    numbers = [fresh_number() for _ in range(OTHER_PATHS)]
    surest = [paths.flows.of(seen.probe) for seen in pings[:1]]
    mains = [paths.flows.main[node] for node in silent]
    for failing in filter(paths.ways.has_branches, surest + mains):
        flows = paths.hashed_anew(failing, numbers)
        planned += [Planned(paths.journey(flow), 1) for flow in flows]
    return planned


def over_every_link(paths: Paths, steering: Steering, node: str, faulty: set[str]) -> list[Planned]:
    """A steered probe into a node that seems dead over each of its links, as one may work."""
    links = paths.topology.links_at.get(node, [])[:MAX_LINKS_TRIED]
    avoiding = faulty | {node}
    starts = ((link, steering.trail_to(link.other_end(node), avoiding, spare=1)) for link in links)
    trails = (
        start.then(link) for link, start in starts if start and steering.can_cross(link, node)
    )
    return [Planned(steering.journey(trail), FRESH_FLOW_PACKETS) for trail in trails]


def like_those_that_passed(
    paths: Paths, suspect: Suspect, evidence: Evidence, fresh_number: Callable[[], int]
) -> list[Planned]:
    """Fresh flows beside one that has crossed an outage. One can escape it; several cannot."""
    parts = suspect.likeliest.parts(paths.topology)
    met = evidence.incidence.meets_any([suspect.likeliest.column])
    passed = (s for s in compress(evidence.observations, met) if s.kind == "ping" and not s.lost)
    crossed = ((sum(seen.chance_of(part) == 1 for part in parts), seen) for seen in passed)
    most, seen = max(crossed, key=itemgetter(0), default=(0, None))
    if not (most and seen):
        return []
    numbers = (fresh_number() for _ in range(FLOWS_ACROSS_AN_OUTAGE))
    probes = (replace(seen.probe, flow=number) for number in numbers)
    return [Planned(paths.journey_of(probe), FRESH_FLOW_PACKETS) for probe in probes]
