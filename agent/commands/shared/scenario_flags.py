"""The flags that describe a testbed scenario, the same for `simulate` and `lab`.

They stand apart from the other flags so that no other command imports the testbed.
"""

import math
from collections.abc import Mapping
from typing import Any

import click

from agent.commands.shared.flags import Command
from agent.errors import HopblameError
from agent.settings.options import Steering
from agent.settings.quantities import Share
from agent.testbed.faults import parse_faults, require_link, require_node
from agent.testbed.scenario import Lan, Scenario
from agent.topology.made_up_addresses import Family, with_addresses
from planner.network.topology import Topology


def _burst(typed: str) -> float:
    if not 1 <= (packets := float(typed)) <= 1000:
        raise ValueError("write a number from 1 to 1000")
    return packets


_FLAGS = (
    click.option(
        "--fault",
        multiple=True,
        metavar="SPEC",
        help="A fault: NAME, or 'a>b' for one direction. It is dead, or else add @20%, @50ms, "
        "@50ms-100ms, @mtu:1400, or @REASON:NAME,... with no-route, filtered, silent or loop. "
        "Repeat for more.",
    ),
    click.option(
        "--mute", multiple=True, metavar="NAME", help="A router that forwards but never answers."
    ),
    click.option(
        "--police",
        multiple=True,
        metavar="NAME@PPS",
        help="A router that answers only so many packets a second.",
    ),
    click.option(
        "--police-forwarding",
        multiple=True,
        metavar="NAME@PPS",
        help="A router that forwards only so many pings a second.",
    ),
    click.option(
        "--police-options",
        multiple=True,
        metavar="NAME@PPS",
        help="A router that accepts only so many packets with IP options a second.",
    ),
    *(
        click.option(flag, multiple=True, metavar="NAME", help=text)
        for flag, text in (
            ("--ignore-pings", "A node that drops pings to itself, but shows in traceroutes."),
            ("--hidden", "A router that answers probes, but never shows in a traceroute."),
            ("--nat", "A router that masquerades the station's packets."),
            ("--per-packet", "A router that balances equal-cost paths packet by packet."),
        )
    ),
    click.option(
        "--unrouted",
        multiple=True,
        metavar="LINK",
        help="A link whose addresses only its two ends have a route to.",
    ),
    click.option(
        "--lan",
        multiple=True,
        metavar="GATEWAY:NAME,...",
        help="A subnet's gateway, and its hosts and switches, which reach all else through it.",
    ),
    click.option(
        "--refuse-steering",
        multiple=True,
        metavar="NAME",
        help="A router that drops steered packets.",
    ),
    click.option(
        "--inbound-replies",
        is_flag=True,
        help="Routers answer traceroutes from the inbound interface.",
    ),
    click.option("--rerouted", is_flag=True, help="Routing has moved around what is dead."),
    click.option(
        "--hashing",
        type=click.Choice(["l3", "l4"]),
        default="l4",
        show_default=True,
        help="What picks among equal-cost paths. l4 adds ports to addresses and flow label.",
    ),
    click.option(
        "--background-loss",
        type=Share.parse,
        metavar="SHARE",
        help="What every link loses in one crossing, such as 0.1%.",
    ),
    click.option(
        "--loss-burst",
        type=_burst,
        default="1",
        metavar="PACKETS",
        help="How many packets a lossy element drops in a row, on average.",
    ),
    click.option("--unprivileged", is_flag=True, help="The station has no raw sockets."),
    click.option("--ipv6", is_flag=True, help="Give a file without addresses IPv6 ones."),
)


def scenario_flags(command: Command) -> Command:
    """Add the flags. Pass what they collect to `scenario_from`."""
    for flag in reversed(_FLAGS):
        command = flag(command)
    return command


def made_up_family(steering: Steering, flags: Mapping[str, Any]) -> Family:
    """The address family in which to number a topology that has no addresses."""
    return "ipv6" if flags["ipv6"] or steering == "srv6" else "ipv4"


def scenario_from(topology: Topology, steering: Steering, flags: Mapping[str, Any]) -> Scenario:
    """The scenario that the flags describe. A topology without addresses gets made-up ones."""
    topology = with_addresses(topology, made_up_family(steering, flags))
    loss = flags["background_loss"]

    def nodes(flag: str) -> frozenset[str]:
        return frozenset(require_node(name, topology) for name in flags[flag])

    def policers(flag: str) -> dict[str, float]:
        return dict(_policer(flag, spec, topology) for spec in flags[flag])

    return Scenario(
        topology,
        faults=tuple(parse_faults(flags["fault"], topology)),
        steering=steering,
        refusing=nodes("refuse_steering"),
        mute=nodes("mute"),
        ignoring=dict.fromkeys(nodes("ignore_pings"), frozenset(["icmp"])),
        hidden=nodes("hidden"),
        nat=nodes("nat"),
        per_packet=nodes("per_packet"),
        policing=policers("police"),
        forward_policing=policers("police_forwarding"),
        option_policing=policers("police_options"),
        unrouted_links=frozenset(require_link(name, topology) for name in flags["unrouted"]),
        lans=tuple(_lan(spec, topology) for spec in flags["lan"]),
        burst=flags["loss_burst"],
        privileged=not flags["unprivileged"],
        inbound_replies=flags["inbound_replies"],
        rerouted=flags["rerouted"],
        hashing=flags["hashing"],
        background_loss=dict.fromkeys(topology.links, float(loss)) if loss else {},
    )


def _lan(spec: str, topology: Topology) -> Lan:
    # The gateway's name may hold a colon, as an IPv6 address does.
    named = (name for name in topology.nodes if spec.startswith(f"{name}:"))
    gateway = max(named, key=len, default=spec.partition(":")[0])
    if not (members := spec[len(gateway) + 1 :]):
        raise HopblameError(f"--lan {spec!r}: write a gateway and its members, like gw:probe1,pc1")
    names = frozenset(require_node(name.strip(), topology) for name in members.split(","))
    return Lan(names, require_node(gateway, topology))


def _policer(flag: str, spec: str, topology: Topology) -> tuple[str, float]:
    name, _, typed = spec.rpartition("@")
    try:
        rate = float(typed)
    except ValueError:
        rate = math.nan
    if not (name and 0.001 <= rate <= 1e6):
        option = f"--{flag.replace('_', '-')}"
        raise HopblameError(f"{option} {spec!r}: write a node and packets a second, like core1@100")
    return require_node(name, topology), rate
