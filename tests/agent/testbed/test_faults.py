"""Faults and the other staging flags, as people type them."""

import click
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent.commands.shared.scenario_flags import scenario_flags, scenario_from
from agent.errors import HopblameError
from agent.testbed.faults import parse_fault
from agent.testbed.scenario import Lan, Scenario, StagedFault
from tests.support.networks import network

TOPOLOGY = network([("s", "a"), ("a", "b"), ("a", "b"), ("s", "x@5%"), ("s", "p>q"), ("s", "m--n")])


@pytest.mark.parametrize(
    ("spec", "fault"),
    [
        ("a", StagedFault("a")),
        (" a @ 20% ", StagedFault("a", 0.2)),
        ("a--s@0.05", StagedFault("s--a", 0.05)),
        ("a>s", StagedFault("s--a", toward="s")),
        ("s -> a@20%", StagedFault("s--a", 0.2, "a")),
        ("b--a#2", StagedFault("a--b#2")),
        ("b>a#2", StagedFault("a--b#2", toward="a")),
        ("a--b>b", StagedFault("a--b", toward="b")),
        ("x@5%", StagedFault("x@5%")),
        ("x@5%@10%", StagedFault("x@5%", 0.1)),
        ("p>q>s", StagedFault("s--p>q", toward="s")),
        ("m--n--s", StagedFault("s--m--n")),
        ("a@50ms", StagedFault("a", 0, delay=(0.05, 0.05))),
        ("a>s@ 1S - 500ms", StagedFault("s--a", 0, "s", delay=(0.5, 1))),
        ("a--s@MTU: 1400", StagedFault("s--a", larger_than=1400)),
        ("a@silent:b, m--n", StagedFault("a", 0, reason="silent", destinations={"b", "m--n"})),
        ("a--b>b@loop:p>q", StagedFault("a--b", 0, "b", reason="loop", destinations={"p>q"})),
    ],
)
def test_specs(spec, fault):
    assert parse_fault(spec, TOPOLOGY) == fault


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("a@50-100ms", "give both ends of the delay a unit"),
        ("a@9s", "the longest delay is 5s"),
        ("a@mtu:big", "write the bytes that still pass"),
        ("a@blocked:b", "'blocked' is not an effect"),
        ("a@filtered", "name the destinations"),
        ("a@filtered:c", "no node is named 'c'"),
        ("s--a@no-route:b", "only a router blocks"),
        ("a@loop:b", "write a loop like"),
        ("s--aa", "did you mean 's--a'"),
        ("s>b", "no link joins 's' and 'b'"),
        ("s>c", "no node is named 'c'"),
        ("a@20", "write it like 5%"),
        ("a@200%", "at most 100%"),
        ("a>b", "write 'a--b>b' or 'a--b#2>b'"),
    ],
)
def test_mistakes_are_explained(spec, message):
    with pytest.raises(HopblameError, match=message):
        parse_fault(spec, TOPOLOGY)


@settings(derandomize=True, deadline=None)
@given(st.text("sab->@#%.02 ", max_size=10))
def test_any_text_is_a_fault_or_a_clear_error(spec):
    try:
        assert parse_fault(spec, TOPOLOGY).element in TOPOLOGY.elements
    except HopblameError as error:
        assert repr(spec) in str(error)


def staged_by(flags):
    @click.command()
    @scenario_flags
    def command(**typed):
        return scenario_from(TOPOLOGY, "lsrr", typed)

    return command.main(flags.split(), standalone_mode=False)


def test_flags_fill_the_scenario():
    assert staged_by(
        "--fault a --mute b --police a@2.5 --refuse-steering b --inbound-replies --rerouted "
        "--hashing l3 --background-loss 1%"
    ) == Scenario(
        TOPOLOGY,
        faults=(StagedFault("a"),),
        steering="lsrr",
        refusing=frozenset("b"),
        mute=frozenset("b"),
        policing={"a": 2.5},
        inbound_replies=True,
        rerouted=True,
        hashing="l3",
        background_loss=dict.fromkeys(TOPOLOGY.links, 0.01),
    )


def test_flags_give_routers_their_habits():
    assert staged_by(
        "--ignore-pings a --hidden b --nat a --per-packet b --police-forwarding a@5 "
        "--police-options b@6 --unrouted a--s --lan a:s,b --loss-burst 2.5 --unprivileged"
    ) == Scenario(
        TOPOLOGY,
        steering="lsrr",
        ignoring={"a": frozenset(["icmp"])},
        hidden=frozenset("b"),
        nat=frozenset("a"),
        per_packet=frozenset("b"),
        forward_policing={"a": 5},
        option_policing={"b": 6},
        unrouted_links=frozenset(["s--a"]),
        lans=(Lan(frozenset("sb"), "a"),),
        burst=2.5,
        privileged=False,
    )


@pytest.mark.parametrize(
    "flags",
    [
        *("--mute c", "--police a", "--police a@0", "--police a@nan", "--background-loss 5"),
        *("--unrouted a", "--unrouted b--a", "--lan a", "--lan c:s", "--lan a:s,"),
        *("--loss-burst 0.5", "--loss-burst nan"),
    ],
)
def test_bad_flags_are_refused(flags):
    with pytest.raises((HopblameError, click.BadParameter)):
        staged_by(flags)
