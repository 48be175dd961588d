"""Turns some of a case's faults into delays, MTU black holes, blocks, loops and cut ducts."""

from itertools import pairwise

from msgspec.structs import replace

from agent.testbed.scenario import StagedFault
from tests.generated.networks import STATION
from tests.generated.survey import Survey

SHARE = 0.4
"""Of the faults."""
DUCT_SHARE = 0.08
"""Of the cases with a topology and at most one other fault."""
_BLACK_HOLES = (1280, 1400, 1420, 1450, 1476)


def mode_of(fault):
    """What a staged fault should be reported as."""
    if fault.reason:
        return "loop" if fault.reason == "loop" else "blocked"
    if fault.delay or fault.larger_than:
        return "slow" if fault.delay else "mtu"
    return "down" if fault.loss == 1 else "lossy"


def with_other_modes(scenario, faults, random):
    """The faults, of which some have another mode. One that the network has no room for stays."""
    changed = []
    for fault in faults:
        other = random.choice((_slow, _slow, _narrow, _blocked, _blocked, _loop))
        new = other(scenario, fault, random) if random.random() < SHARE else None
        is_taken = new and any(new.element == each.element for each in (*changed, *faults))
        changed.append(new if new and (new.element == fault.element or not is_taken) else fault)
    return tuple(changed)


def with_a_cut_duct(scenario, random):
    """Two ducts, each with two links of one router or switch. All that is in the first is dead."""
    topology, taken = scenario.topology, {fault.element for fault in scenario.faults}
    trunks = {k.name for k in topology.links.values() if not any(map(topology.is_host, k.ends))}
    at_each_node = ([link.name for link in links] for links in topology.links_at.values())
    bundles = [some for names in at_each_node if len(some := sorted(trunks & {*names} - taken)) > 1]
    if not bundles:
        return scenario
    groups = {name: tuple(random.sample(random.choice(bundles), 2)) for name in ("duct1", "duct2")}
    faults = (*scenario.faults, *map(StagedFault, groups["duct1"]))
    return replace(scenario, topology=replace(topology, groups=groups), faults=faults)


def _slow(scenario, fault, random):
    """A queue of 30 to 300 ms, a steady delay, or a buffer that holds more than the timeout."""
    link, most = scenario.topology.links.get(fault.element), random.uniform(0.03, 0.3)
    toward = random.choice((None, *link.ends, *link.ends)) if link else None
    delays = [(0, most), (most, 2 * most), (most, most)] * 3 + [(1.1, 2.2)] * bool(toward)
    return StagedFault(fault.element, 0, toward, delay=random.choice(delays))


def _narrow(scenario, fault, random):
    return replace(fault, loss=1.0, larger_than=random.choice(_BLACK_HOLES))


def _blocked(scenario, fault, random):
    """Not where it would be just like a dead host: with no route at either end of the way, in
    silence at its last router, or at a router that traces do not show."""
    reason = random.choice(("no-route", "filtered", "silent"))
    places = {"no-route": slice(1, -1), "silent": slice(-1), "filtered": slice(None)}[reason]
    ways = {host: routers[places] for host, routers in _routers_toward_hosts(scenario).items()}
    if not (routers := sorted({r for way in ways.values() for r in way} - _unheard(scenario))):
        return None
    router = random.choice(routers)
    hosts = _some([host for host, way in ways.items() if router in way], random)
    return StagedFault(router, 0, reason=reason, destinations=hosts)


def _loop(scenario, fault, random):
    ways, links = _routers_toward_hosts(scenario), scenario.topology.links.values()
    steps = {host: set(pairwise(way)) for host, way in ways.items()}
    taken = [
        (link.name, pair)
        for link in links
        for pair in (link.ends, link.ends[::-1])
        if any(pair in own for own in steps.values()) and _unheard(scenario).isdisjoint(pair)
    ]
    if not taken:
        return None
    link, pair = random.choice(taken)
    hosts = _some([host for host, own in steps.items() if pair in own], random)
    return StagedFault(link, 0, pair[1], reason="loop", destinations=hosts)


def _unheard(scenario):
    return scenario.hidden | scenario.mute | scenario.transparent


def _some(hosts, random):
    return frozenset(random.sample(hosts, min(len(hosts), random.choice((1, 1, 2, len(hosts))))))


def _routers_toward_hosts(scenario):
    """For each host, the routers on the way of its first flow."""
    nodes, survey = scenario.topology.nodes, Survey(replace(scenario, faults=()))
    required = (n for n in nodes.values() if n.role == "host" and not n.optional)
    hosts = {
        n.address: n.name for n in required if n.name not in (STATION, *scenario.port_forwards)
    }
    survey.probe(hosts, traces=False)
    first = {probe.target: ways[0] for probe, ways in reversed(survey.ways.items())}
    return {
        hosts[address]: [to for _, to in first[address].out if nodes[to].role == "router"]
        for address in hosts
        if address in first
    }
