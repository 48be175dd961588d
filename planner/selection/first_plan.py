"""Choosing a round's probes, and how many packets each gets."""

import math
import sys
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import chain
from typing import NamedTuple

from planner.measurements.coverage import LIKELY
from planner.measurements.observations import Journey
from planner.measurements.probes import Probe
from planner.network.parts import Leg, arc, element_of, parts_of
from planner.network.shortest_paths import active_links
from planner.network.topology import Link
from planner.paths.estimate import Paths
from planner.paths.flows import Flow
from planner.paths.spreading import FLOWS_PER_BRANCH, spread_flows
from planner.paths.steering import Steering, Trail

MAX_TOUR_LINKS = 4
"""Longer tours save few packets and leave more for the follow-up probes to tell apart."""
PLAN_SHARE = 0.6
"""Of a packet limit. The rest is for measuring paths and for following up."""
MOST_THROUGH_LOSS = 8
"""Times the usual crossings, for an element behind a heavy loss."""
MAX_PACKETS_THROUGH_LOSS = 6000
RETRIES = 3
"""Packets of a flow whose first ping failed. They show whether it stays silent."""


class Planned(NamedTuple):
    """A probe to send, and how many packets of it."""

    journey: Journey
    packets: int


def crossings_needed(loss: float, error: float) -> int:
    """How often to cross an element so that this loss goes unseen with at most this chance."""
    return 1 if loss >= 1 else max(1, math.ceil(math.log(error) / math.log1p(-loss)))


def unmeasured(flows: Iterable[Flow], station: str, packets: int) -> list[Planned]:
    """Packets of each flow, with its path left open until it has been measured."""
    journeys = (Journey(station, "ping", probe, node, (), ()) for probe, node, _ in flows)
    return [Planned(journey, packets) for journey in journeys]


def plan_round(paths: Paths, steering: Steering, crossings: int) -> list[Planned]:
    """Probes that cross all that can be crossed, both ways, and tell single faults apart."""
    flows = spread_flows(paths, ways_back=not any(steering.honours.values()))
    spread = [each for each in map(paths.journey, flows) if not each.doubted]
    pings, silent = _pings(paths) + spread, paths.measured.silent
    pinned = {part for ping in pings for part in ping.pinned if ping.chance_of(part) == 1}
    links = [link for link in _links_in_scope(paths) if not _is_two_way(paths, link, pinned)]
    tours = list(_tours(paths, steering, links, avoiding=()))
    prefixes = [
        Trail(tour.anchor, tour.steps[:length])
        for tour in tours
        for length in range(1, len(tour.steps))
    ]
    separating = _sure_to_be_steered(
        map(steering.journey, [*prefixes, *_other_ways_in(paths, steering)])
    )
    steered = _sure_to_be_steered(map(steering.journey, tours))
    credit: Counter[str] = Counter()
    # Packets that nobody answers would cover nothing on their way.
    pings = [each for each in pings if each.probe not in paths.facts.unanswered]
    hopeful = (
        each
        for each in chain(steered, _by_need(pings, credit, crossings))
        if each.target not in silent
    )
    planned = {each.journey.probe: each for each in _allot(hopeful, crossings, credit)}
    for journey in spread:
        planned.setdefault(journey.probe, Planned(journey, math.ceil(crossings / FLOWS_PER_BRANCH)))
    for journey in [*steered, *pings, *separating]:
        planned.setdefault(journey.probe, Planned(journey, 1))
    return list(planned.values())


def plan_around(
    paths: Paths,
    steering: Steering,
    crossings: int,
    faulty: Collection[str],
    done: Mapping[str, int],
) -> list[Planned]:
    """Probes that reach what the faulty elements hide, given the clean crossings `done` so far."""
    avoided = parts_of(paths.topology, faulty)
    options = [*(ping for ping in _pings(paths) if not ping.doubted), *paths.hop_journeys()]
    pings = (each for each in options if not each.crosses(avoided))
    credit = Counter(done)
    planned = list(_allot(_by_need(pings, credit, crossings), crossings, credit))
    hidden = [
        link
        for link in _links_in_scope(paths)
        if link.name not in faulty and credit[link.name] < crossings
    ]
    tours = map(steering.journey, _tours(paths, steering, hidden, faulty))
    return planned + list(_allot(tours, crossings, credit))


def plan_through(
    paths: Paths,
    crossings: int,
    losses: Mapping[str, float],
    clear: Mapping[str, int],
    done: Mapping[str, int],
    sent: Mapping[Probe, int],
) -> list[Planned]:
    """More packets for what can only be reached through a loss, which would hide a second one.

    `done` has each element's crossings so far, and `clear` those that met no fault.
    """
    topology = paths.topology
    dead = parts_of(topology, [name for name, loss in losses.items() if loss == 1])
    pings = [ping for ping in _pings(paths) if not (ping.doubted or ping.crosses(dead))]
    seen_clearly = (name for name, packets in clear.items() if packets >= crossings)
    credit = Counter({**done, **dict.fromkeys([*losses, *seen_clearly], sys.maxsize)})
    planned: list[Planned] = []
    for name, loss in sorted(losses.items()):
        if loss < 1:
            parts, odds = parts_of(topology, [name]), 1 / (1 - loss) ** 2 - 1
            needed = round(crossings * min(MOST_THROUGH_LOSS, 1 + 5 * odds))
            across = [each for each in pings if each.crosses(parts)]
            planned += _allot(across, needed, credit)
            # Two losses in a row are told apart only by the nodes between them.
            own = (each for each in across if paths.flows.is_main(paths.flows.of(each.probe)))
            lacking = (Planned(each, needed // 2 - sent.get(each.probe, 0)) for each in own)
            planned += (each for each in lacking if each.packets > 0)
    return within(planned, MAX_PACKETS_THROUGH_LOSS)


def within(planned: list[Planned], packets: int) -> list[Planned]:
    """The plan thinned to a number of packets, keeping every probe for as long as it can."""
    spare = sum(each.packets - 1 for each in planned)
    share = min(1.0, max(0, packets - len(planned)) / max(1, spare))
    return [Planned(journey, 1 + int((count - 1) * share)) for journey, count in planned[:packets]]


def _pings(paths: Paths) -> list[Journey]:
    """Every plain probe, deepest first, as those cover the core on their way."""
    return [paths.journey(flow) for flow in reversed(list(paths.flows))]


def _by_need(pings: Iterable[Journey], credit: Counter[str], crossings: int) -> Iterator[Journey]:
    """First those that pin a link which lacks credit when its turn comes, then the others."""
    others = []
    for ping in pings:
        link = ping.address_link
        if link and credit[link] < crossings and arc(link, ping.target) in ping.pinned:
            yield ping
        else:
            others.append(ping)
    yield from others


def _links_in_scope(paths: Paths) -> Iterator[Link]:
    return (link for link in paths.topology.links.values() if link.name in paths.flows.scope)


def _is_two_way(paths: Paths, link: Link, pinned: Collection[str]) -> bool:
    """Whether a plain ping surely crosses the link, and its answer does too."""
    return any(
        arc(link.name, end) in pinned
        and paths.routes.back(end).get(arc(link.name, link.other_end(end))) == 1
        for end in link.ends
    )


def _sure_to_be_steered(journeys: Iterable[Journey]) -> list[Journey]:
    return [journey for journey in journeys if not journey.doubted]


def _tours(
    paths: Paths, steering: Steering, links: list[Link], avoiding: Collection[str]
) -> Iterator[Trail]:
    """Trails that between them cross each of the links that steering can reach."""
    left = {link.name for link in links}
    ending_at: Counter[str] = Counter()
    for link in (link for link in links if link.name in left):
        options = [
            tour
            for start in steering.trails_across(link, avoiding)
            for tour in _extensions(paths, steering, start, left, avoiding)
        ]
        if options:
            # The per-node rate makes the router that answers most set the length of the round.
            tour = min(options, key=lambda each: (ending_at[each.nodes[-1]], -_gain(each, left)))
            ending_at[tour.nodes[-1]] += 1
            left -= {crossed.name for crossed, _ in tour.steps}
            yield tour


def _gain(tour: Trail, left: set[str]) -> int:
    return sum(link.name in left for link, _ in tour.steps)


def _extensions(
    paths: Paths, steering: Steering, tour: Trail, left: set[str], avoiding: Collection[str]
) -> Iterator[Trail]:
    """The tour, and then the same with one uncovered link more each time."""
    yield tour
    if len(tour.steps) >= MAX_TOUR_LINKS:
        return
    visited = tour.nodes
    for link, end in active_links(paths.topology, visited[-1]):
        fresh = link.name in left and end not in visited and steering.honours.get(end)
        if fresh and steering.can_cross(link, end, avoiding):
            yield from _extensions(paths, steering, tour.then(link), left, avoiding)
            return


def _other_ways_in(paths: Paths, steering: Steering) -> Iterator[Trail]:
    """Trails that reach each node without its usual link, which tells the two apart."""
    for node in paths.flows.main:
        match paths.routes.inbound[node]:
            case [(_, (link, *_))] if trail := steering.trail_to(node, [link.name]):
                yield trail


def _allot(journeys: Iterable[Journey], crossings: int, credit: Counter[str]) -> Iterator[Planned]:
    """Each probe in turn, with the packets that the elements it is likely to cross still lack."""
    covered_legs: dict[int, Leg] = {}
    for journey in journeys:
        fresh = {id(leg): leg for leg in journey.legs if id(leg) not in covered_legs}
        covered_legs |= fresh
        lacking = {name for name in _likely(fresh.values()) if credit[name] < crossings}
        if lacking:
            times = Counter(_likely(journey.legs))
            packets = max(math.ceil((crossings - credit[name]) / times[name]) for name in lacking)
            credit.update({name: packets * each for name, each in times.items()})
            yield Planned(journey, packets)


def _likely(legs: Iterable[Leg]) -> list[str]:
    return [element_of(part) for leg in legs for part, chance in leg.items() if chance >= LIKELY]
