"""One node's kernel settings, interfaces and default routes, for sysctl and `ip -batch`."""

from collections.abc import Iterator
from ipaddress import ip_network

from agent.testbed.address_plan import (
    VOID_GATEWAYS,
    VOID_MAC,
    AddressPlan,
    Interface,
    Port,
    namespace_name,
)
from agent.testbed.scenario import INITIAL_TTL, MTU, Scenario

_GROUPS = {
    False: {"224.0.0.5": "01:00:5e:00:00:05", "224.0.0.22": "01:00:5e:00:00:16"},
    True: {"ff02::5": "33:33:00:00:00:05", "ff02::16": "33:33:00:00:00:16"},
}
"""Where OSPF hellos and multicast reports go."""

# The bits of fib_multipath_hash_fields: addresses, protocol and flow label, and then ports.
_HASH_FIELDS = {"l3": 0x0F, "l4": 0x3F}


def settings(scenario: Scenario, plan: AddressPlan, node: str) -> dict[str, int | str]:
    """Values for files under /proc/sys/net, to be set before the interfaces are made."""
    is_station = node == scenario.topology.station
    is_routing = node not in plan.bridges
    per_interface = {
        "ipv4/conf/{}/forwarding": is_routing,
        "ipv4/conf/{}/rp_filter": 0,
        "ipv4/conf/{}/send_redirects": 0,
        "ipv4/conf/{}/accept_source_route": scenario.honours("lsrr", node),
        "ipv4/conf/{}/accept_local": not is_station,
        "ipv6/conf/{}/forwarding": is_routing,
        "ipv6/conf/{}/accept_dad": 0,
        "ipv6/conf/{}/accept_redirects": 0,
        "ipv6/conf/{}/addr_gen_mode": 1,
        "ipv6/conf/{}/hop_limit": INITIAL_TTL,
        "ipv6/conf/{}/seg6_enabled": scenario.honours("srv6", node),
    }
    values: dict[str, int | str] = {
        name.format(scope): int(value)
        for name, value in per_interface.items()
        for scope in ("all", "default", "lo")
    }
    for family in ("ipv4", "ipv6"):
        values[f"{family}/fib_multipath_hash_fields"] = _HASH_FIELDS[scenario.hashing]
        values[f"{family}/fib_multipath_hash_policy"] = 3
    if not scenario.privileged:
        values["ipv4/ping_group_range"] = "0 0"
    milliseconds_per_error = round(1000 / scenario.errors_per_second(node))
    return values | {
        # With one seed for all, each router would repeat the choice of the one before.
        "ipv4/fib_multipath_hash_seed": plan.numbers[node],
        "ipv4/ip_default_ttl": INITIAL_TTL,
        "ipv4/icmp_errors_use_inbound_ifaddr": int(scenario.inbound_replies),
        "ipv6/auto_flowlabels": 0,
        "ipv4/icmp_ratelimit": milliseconds_per_error,
        "ipv6/icmp/ratelimit": milliseconds_per_error,
        "ipv6/conf/default/disable_ipv6": int(True not in plan.families),
    }


def veth_pairs(scenario: Scenario, plan: AddressPlan) -> Iterator[str]:
    """The commands that make every link, with each end in its node's namespace."""

    def end(port: Port) -> str:
        place = f"name {port.name} netns {namespace_name(port.node)} index {port.index}"
        mtu = scenario.link_mtu.get(port.link.name, MTU)
        return f"{place} address {port.mac} mtu {mtu} numtxqueues 1 numrxqueues 1"

    for link in plan.topology.links.values():
        near, far = (end(plan.ports[node][link.name]) for node in link.ends)
        yield f"link add {near} type veth peer {far}"
    # The station's default route leads here, so that an unknown address is lost, not unsent.
    station = namespace_name(plan.topology.station)
    yield f"link add name void netns {station} mtu {MTU} type veth peer name void index 9 mtu {MTU}"
    yield "link set dev void addrgenmode none"
    yield "link set dev void up"


def interfaces(plan: AddressPlan, node: str) -> Iterator[str]:
    """The commands that bring up and address the interfaces of a router or host."""
    yield from own_addresses(plan, node, "lo")
    for port in plan.ports[node].values():
        for ipv6 in plan.families:
            yield from _neighbours(plan, port, ipv6)
        yield f"link set dev {port.name} up"
        for ipv6 in plan.families:
            yield from _port_addresses(plan, port, ipv6)
    yield from default_routes(plan, node)
    # Every route prefers the node's own address, but a waypoint should record the address of the
    # outgoing interface. Linux does that if its lookup, which alone names an interface, fails.
    yield "rule add preference 10 iif lo lookup main"
    for port in plan.ports[node].values():
        yield f"rule add preference 20 oif {port.name} prohibit"


def own_addresses(plan: AddressPlan, node: str, device: str) -> Iterator[str]:
    """The commands that bring up the loopback, and put the node's own addresses on a device."""
    yield "link set dev lo up"
    for ipv6 in plan.families:
        for address in plan.addresses(node, ipv6):
            yield f"address add {address} dev {device}" + (" nodad" if ipv6 else "")


def _neighbours(plan: AddressPlan, port: Port, ipv6: bool) -> Iterator[str]:
    """Entries for the multicast groups and a direct peer. Those beyond a switch follow routing."""
    addresses = [] if plan.is_switched(port) else plan.peer_addresses(port, ipv6)
    macs = dict.fromkeys(addresses, plan.peer(port).mac)
    return (neighbour(address, mac, port) for address, mac in (macs | _GROUPS[ipv6]).items())


def neighbour(address: str, mac: str, device: Interface) -> str:
    """The command that adds a neighbour entry."""
    # Permanent entries need no ARP or ND, and do not count toward the host's limit.
    return f"neighbour replace {address} lladdr {mac} dev {device.name} nud permanent"


def _port_addresses(plan: AddressPlan, port: Port, ipv6: bool) -> Iterator[str]:
    near, far = plan.address(port, ipv6), plan.address(plan.peer(port), ipv6)
    flags = f"dev {port.name} noprefixroute" + (" nodad" if ipv6 else "")
    if ipv6:
        yield f"address add {port.link_local}/64 dev {port.name} nodad"
    if subnet := plan.subnet(port.link.name, ipv6):
        yield f"address add {near}/{ip_network(subnet).prefixlen} {flags}"
    elif near:
        yield f"address add {near} {f'peer {far}' if far else ''} {flags}"


def default_routes(plan: AddressPlan, node: str) -> Iterator[str]:
    """The commands that add default routes, which drop packets and send no error."""
    is_station = node == plan.topology.station
    if is_station:
        yield "link set dev void up"
    for ipv6, gateway in VOID_GATEWAYS.items():
        default = "::/0" if ipv6 else "0.0.0.0/0"
        if is_station and (source := plan.source(node, ipv6)):
            yield f"neighbour add {gateway} lladdr {VOID_MAC} dev void nud permanent"
            yield f"route add {default} via {gateway} dev void onlink src {source}"
        elif not is_station:
            yield f"route add blackhole {default}"
