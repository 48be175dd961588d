"""What healthy networks do that can fool a prober.

Each habit takes the network, the scenario so far and a random source. It returns the fields of
the scenario that it sets, or nothing where it makes no sense.
"""

from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from agent.testbed.scenario import Lan, StagedFault
from tests.generated.networks import STATION
from tests.generated.survey import carriers

_ICMP, _TCP, _UDP = frozenset({"icmp"}), frozenset({"tcp"}), frozenset({"udp"})


def lans_of(network, *, virtual=False):
    """The subnets that are on switches, each with its active gateway."""
    return tuple(
        Lan(
            frozenset(subnet.members),
            subnet.gateways[0],
            subnet.virtual_address if virtual and subnet.gateways[1:] else None,
        )
        for subnet in network.subnets
        if subnet.is_switched and subnet.members
    )


def _some(names, random):
    """One or two of them as a rule, and sometimes many."""
    names = sorted(names)
    count = random.choice((1, 1, 2, 2, 3, len(names) // 2 + 1))
    return random.sample(names, min(count, len(names)))


def _routers(network, random):
    return _some(network.with_role("router"), random)


def _routed_links(network):
    return [link for link in network.links.values() if all(link.addresses)]


def _with_nodes(scenario, names, **fields):
    nodes = scenario.topology.nodes
    changed = {name: replace(nodes[name], **fields) for name in names}
    return replace(scenario.topology, nodes=nodes | changed)


def _set_of_routers(field):
    return lambda network, scenario, random: {field: frozenset(_routers(network, random))}


def _rates_of_routers(field, rates):
    return lambda network, scenario, random: {
        field: {router: random.choice(rates) for router in _routers(network, random)}
    }


def _constant(**fields):
    return lambda network, scenario, random: fields


def _asymmetric(network, scenario, random):
    if not network.has_loops:
        return None
    links = dict(scenario.topology.links)
    for name in _some((link.name for link in _routed_links(network)), random):
        cost = links[name].cost[0]
        links[name] = replace(links[name], cost=tuple(random.sample((cost, cost * 10), 2)))
    return {"topology": replace(scenario.topology, links=links)}


def _own_probe(network, scenario, random):
    hosts = _some(network.with_role("host"), random)
    probe = random.choice([("tcp", 443), ("tcp", 22)] + [("udp", 53)] * network.is_described)
    others = _ICMP | _TCP | _UDP
    return {
        "topology": _with_nodes(scenario, hosts, probe=probe),
        "ignoring": scenario.ignoring | dict.fromkeys(hosts, others - {probe[0]}),
    }


def _absent_optional(network, scenario, random):
    links_at, faulty = scenario.topology.links_at, {fault.element for fault in scenario.faults}
    hosts = [h for h in network.with_role("host")[1:] if not faulty & {h, links_at[h][0].name}]
    if not (network.is_described and (optional := _some(hosts, random))):
        return None
    absent = optional[: random.randint(1, len(optional))]
    return {
        "topology": _with_nodes(scenario, optional, optional=True),
        "faults": (*scenario.faults, *map(StagedFault, absent)),
    }


def _virtual_gateway(network, scenario, random):
    lans = lans_of(network, virtual=True)
    return {"lans": lans} if lans != scenario.lans else None


def _steering(network, scenario, random):
    refusing = _routers(network, random) if random.random() < 0.5 else []
    hosts = network.with_role("host") if random.random() < 0.7 else []
    return {"steering": "auto", "refusing": frozenset((*refusing, *hosts, *network.foreign))}


def _option_policing(network, scenario, random):
    if scenario.steering == "none" or network.ipv6:
        return None
    return _rates_of_routers("option_policing", (20, 100, 260))(network, scenario, random)


def _per_packet(network, scenario, random):
    return network.has_loops and {"per_packet": frozenset(_routers(network, random))}


def _transparent(network, scenario, random):
    gateways = {router for subnet in network.subnets for router in subnet.gateways}
    inner = _some(set(network.with_role("router")) - gateways, random)
    return inner and {"transparent": frozenset(inner)}


def _repeated_addresses(network, scenario, random):
    """Routers that share one unrouted address, or one that borrows a neighbour's."""
    routers, nodes = network.with_role("router"), network.nodes
    if not (links := _routed_links(network)):
        return None
    if random.random() < 0.5:
        borrower, lender = random.sample(random.choice(links).ends, 2)
        return {"error_source": {borrower: nodes[lender].address}}
    sharing = random.sample(routers, min(len(routers), random.randint(2, 3)))
    return {"error_source": dict.fromkeys(sharing, "fd00::1" if network.ipv6 else "192.0.0.8")}


def _nat(network, scenario, random):
    if not network.border or network.ipv6:
        return None
    carrier_grade = network.foreign[: random.random() < 0.25]
    return {"nat": frozenset((network.border, *carrier_grade))}


def _stale_flows(network, scenario, random):
    return scenario.nat and {"stale_flows": frozenset(_some(range(4), random))}


def _stateful(network, scenario, random):
    """Firewalls stand where all of a site's traffic passes, in both directions."""
    lone = sorted({subnet.gateways[0] for subnet in network.subnets if len(subnet.gateways) == 1})
    neighbours = scenario.topology.neighbours_of
    routers = set(network.with_role("router"))
    edges = [r for r in lone if STATION in neighbours(r) or len(routers & set(neighbours(r))) < 2]
    return edges and {"stateful": frozenset(_some(edges, random))}


def _port_forwards(network, scenario, random):
    fronts = {
        random.choice(subnet.members): subnet.gateways[0]
        for subnet in network.subnets
        if subnet.gateways and subnet.gateways[0] in network.foreign
    }
    if network.ipv6 or not fronts:
        return None
    return {"port_forwards": {host: fronts[host] for host in _some(fronts, random)}}


def _unrouted_links(network, scenario, random):
    """An operator advertises all link addresses or none."""
    links = _routed_links(network)
    return links and {"unrouted_links": frozenset(link.name for link in links)}


def _background_loss(network, scenario, random):
    elements = scenario.topology.elements
    return {"background_loss": {name: 10 ** random.uniform(-5.5, -3.5) for name in elements}}


def _long_links(network, scenario, random):
    links = _some((link.name for link in _routed_links(network)), random)
    return links and {"latency": {name: random.uniform(0.002, 0.05) for name in links}}


def _narrow_links(network, scenario, random):
    """Between routers that send errors. Any other would make an MTU black hole."""
    routers = set(network.with_role("router")) - scenario.hidden - scenario.mute
    links = (link.name for link in network.links.values() if routers.issuperset(link.ends))
    return (some := _some(links, random)) and {"link_mtu": dict.fromkeys(some, 1492)}


def _slow_to_answer(network, scenario, random):
    """Not a router with one link, which would be the same as a host behind a slow one."""
    routers = (r for r in network.with_role("router") if scenario.topology.links_at[r][1:])
    return {"slow_to_answer": {r: random.choice((0.03, 0.1, 0.3)) for r in _some(routers, random)}}


def _burst(network, scenario, random):
    return {"burst": random.choice((2.0, 2.6, 4.0))}


def _may_be_silent(network, scenario):
    """A node that answers nothing and carries nothing would be the same as a dead one."""
    return carriers(scenario) - {STATION} - set(network.with_role("host"))


def _ignoring(network, scenario, random):
    routers = _some(_may_be_silent(network, scenario) & set(network.with_role("router")), random)
    choices = (_ICMP, _ICMP | _TCP | _UDP, _ICMP | _TCP | _UDP, _TCP | _UDP)
    ignoring = {router: random.choice(choices) for router in routers}
    return ignoring and {"ignoring": scenario.ignoring | ignoring}


def _mute(network, scenario, random):
    addressed = (n for n in _may_be_silent(network, scenario) if network.nodes[n].address)
    return (mute := _some(addressed, random)) and {"mute": frozenset(mute)}


class Habit(NamedTuple):
    chance: float
    """In a network where it makes sense."""
    fields: Callable


HABITS = {
    "asymmetric": Habit(0.3, _asymmetric),
    "own_probe": Habit(0.2, _own_probe),
    "absent_optional": Habit(0.25, _absent_optional),
    "virtual_gateway": Habit(0.6, _virtual_gateway),
    "rerouted": Habit(0.5, lambda network, *_: network.has_loops and {"rerouted": True}),
    "l3_hashing": Habit(0.3, lambda network, *_: network.has_loops and {"hashing": "l3"}),
    "per_packet": Habit(0.15, _per_packet),
    "inbound_replies": Habit(0.8, _constant(inbound_replies=True)),
    "steering": Habit(0.25, _steering),
    "option_policing": Habit(0.4, _option_policing),
    "unprivileged": Habit(0.15, _constant(privileged=False)),
    "policing": Habit(0.25, _rates_of_routers("policing", (10, 20, 50, 100))),
    "forward_policing": Habit(0.15, _rates_of_routers("forward_policing", (20, 50, 100, 200))),
    "error_rate": Habit(0.4, _rates_of_routers("error_rate", (0.5, 2, 10, 100, 1000))),
    "hidden": Habit(0.25, _set_of_routers("hidden")),
    "transparent": Habit(0.2, _transparent),
    "repeated_addresses": Habit(0.12, _repeated_addresses),
    "nat": Habit(0.85, _nat),
    "stale_flows": Habit(0.25, _stale_flows),
    "stateful": Habit(0.25, _stateful),
    "port_forwards": Habit(0.25, _port_forwards),
    "unrouted_links": Habit(0.3, _unrouted_links),
    "background_loss": Habit(0.5, _background_loss),
    "burst": Habit(0.3, _burst),
    "long_links": Habit(0.4, _long_links),
    "slow_to_answer": Habit(0.25, _slow_to_answer),
    # These come last, since they depend on where packets go, and on who answers.
    "ignoring": Habit(0.35, _ignoring),
    "mute": Habit(0.2, _mute),
    "narrow_links": Habit(0.2, _narrow_links),
}
