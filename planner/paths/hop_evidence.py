"""What traces say about faults: hops that were passed, and links that routing has left."""

from collections.abc import Iterator
from itertools import starmap

from msgspec.structs import replace

from planner.measurements.observations import Journey, Observation
from planner.network.parts import arc
from planner.paths.estimate import Paths
from planner.paths.route_changes import further_nodes, moved_nodes


def hop_observations(paths: Paths) -> list[Observation]:
    """The hop facts as observations, none of which counts packets."""
    return [*_answered_hops(paths), *_passed_in_silence(paths), *_detours(paths)]


def _answered_hops(paths: Paths) -> Iterator[Observation]:
    """One passed probe for each router that sent a time-exceeded message."""
    for journey in filter(None, starmap(paths.hop_journey, paths.measured.heard.values())):
        yield replace(journey, kind="trace").observed(1, 1)


def _passed_in_silence(paths: Paths) -> Iterator[Observation]:
    """One passed probe of the way to each router that seems to forward, and answers nothing."""
    station = paths.topology.station
    for router in sorted(paths.silent.likely_alive - paths.silent.possible_branches):
        flow = paths.flows.main[router]
        pinned = (router, *paths.journey(flow).pinned)
        probe, legs = flow.limited_to(paths.hop_limits.to(router)), paths.routes.legs_out(router)
        yield Journey(station, "trace", probe, station, legs, pinned).observed(1, 1)


def _detours(paths: Paths) -> Iterator[Observation]:
    """One failed probe for each link that the topology and the memory expect, and routing left."""
    moved, remembered = moved_nodes(paths) | further_nodes(paths), paths.memory.last_hops
    for node in sorted(moved):
        match paths.expected.inbound[node]:
            case [(before, (link,))] if remembered.get(node) == before:
                if not moved.isdisjoint(paths.expected.out(before)) or link.address_at(node):
                    continue  # The cause lies further up, or the link's own address tells.
                unheard = [] if before in paths.measured.distance else [before]
                parts = (arc(link.name, node), *unheard)
                probe, legs = paths.flows.main[node].probe, (dict.fromkeys(parts, 1.0),)
                journey = Journey(paths.topology.station, "detour", probe, node, legs, parts)
                yield journey.observed(sent=1, answered=0)
