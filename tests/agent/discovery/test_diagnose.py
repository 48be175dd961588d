"""Diagnosing bare targets: ports, families, subnets, names, and paths that have changed."""

import json
import socket

import pytest
from msgspec.structs import replace

from agent.discovery import diagnose_targets
from agent.discovery.remembered import RememberedPaths
from agent.settings.options import Options
from agent.testbed.simulator import SimulatedBackend
from agent.topology.targets import Target
from planner.network.topology import Node
from planner.paths.memory import PathMemory
from tests.support.discovery import options_for
from tests.support.networks import network
from tests.support.rounds import staged


def with_addresses(topology, **addresses):
    nodes = {name: Node(name, address) for name, address in addresses.items()}
    return replace(topology, nodes=topology.nodes | nodes)


TRUTH = with_addresses(
    network("s-a a-b b-g g-h1 g-h2 a-h3"), g="10.1.0.1", h1="10.1.0.5", h2="10.1.0.6", h3="10.3.0.1"
)
SUBNET = "10.1.0.0/28"


@pytest.fixture
def dns(monkeypatch):
    names = {}

    def look_up(name, *_, **__):
        if name not in names:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return [(":" in address, 0, 0, "", (address, 0)) for address in names[name]]

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    return names


def diagnose(targets, *faults, truth=TRUTH, options=None, **habits):
    options = options or options_for(truth)
    backend = SimulatedBackend(staged(truth, *faults, **habits), options)
    return diagnose_targets(targets.split(), backend, options)


def test_a_url_is_traced_and_probed_on_its_port():
    done = diagnose("https://10.1.0.5/ 10.1.0.5:22", ignoring={"h1": frozenset(["icmp"])})
    assert done.topology.nodes["10.1.0.5"].probe == ("tcp", 443)
    assert done.topology.neighbours_of("10.1.0.5") == ["10.1.0.1"]
    assert "10.1.0.5 on tcp:443 and not on tcp:22" in done.result.notes[0]


def test_in_an_outage_the_path_of_another_kind_of_probe_will_do():
    diagnose("10.1.0.5")
    assert diagnose("10.1.0.5:443", "b").topology.neighbours_of("10.1.0.5") == ["10.1.0.1"]


def test_a_name_is_checked_in_each_family_that_has_a_route(dns):
    truth = network("s-a a-h")
    nodes = {
        name: replace(node, aliases=(f"2001:db8::{number}",))
        for number, (name, node) in enumerate(truth.nodes.items(), 1)
    }
    truth = replace(truth, nodes=nodes)
    dns["www"] = [nodes["h"].address, "2001:db8::dead"]
    both = Options(source=(nodes["s"].address, *nodes["s"].aliases))
    (fault,) = diagnose("www", truth=truth, options=both).result.faults
    assert "www (IPv6)" in {*fault.names, *fault.unreachable}
    assert "www (IPv4)" not in {*fault.names, *fault.unreachable}
    result = diagnose("www", truth=truth).result
    assert result.status == "healthy"
    assert "no route in that family: www (IPv6)" in result.notes[0]


@pytest.mark.parametrize(("faults", "status"), [((), "unknown"), (("h1",), "down")])
def test_a_name_that_does_not_resolve_is_never_healthy(dns, faults, status):
    result = diagnose("10.1.0.5 gone", *faults).result
    assert (result.status, result.unresolved) == (status, ("gone",))


def test_unused_addresses_of_a_subnet_are_no_nodes():
    done = diagnose(SUBNET)
    assert done.result.status == "healthy"
    assert {n for n in done.topology.nodes if n.startswith("10.")} == {
        "10.1.0.1",
        "10.1.0.5",
        "10.1.0.6",
    }


def test_a_host_may_leave_a_subnet_while_another_answers():
    diagnose(SUBNET)
    nodes = diagnose(SUBNET, "h1").topology.nodes
    assert [name for name, node in nodes.items() if node.optional] == ["10.1.0.5"]
    assert diagnose(f"{SUBNET} 10.1.0.5", "h1").result.status == "down"


@pytest.mark.parametrize("faults", [("b",), ("h1", "h2")])
def test_a_subnet_whose_hosts_have_all_gone_is_down(faults):
    diagnose(SUBNET)
    assert diagnose(SUBNET, *faults).result.status == "down"


def test_a_subnet_that_has_never_answered_is_not_healthy():
    (fault,) = diagnose(f"{SUBNET} 10.3.0.1", "g").result.faults
    assert SUBNET in {*fault.names, *fault.unreachable}


def test_a_renumbered_router_is_adopted_at_once(state):
    old = TRUTH.nodes["b"].address
    diagnose("10.1.0.5")
    result = diagnose("10.1.0.5", truth=with_addresses(TRUTH, b="10.9.9.9")).result
    assert (result.status, result.route_changes) == ("healthy", ())
    assert f"{old} is now 10.9.9.9" in result.notes[0]
    assert json.dumps(old) not in state.read_text()


def test_the_next_run_knows_which_routers_answered():
    def paths(target):
        options = options_for(TRUTH)
        return RememberedPaths([Target(target)], SimulatedBackend(staged(TRUTH), options), options)

    a, b = (frozenset([TRUTH.nodes[name].address]) for name in "ab")
    paths("10.1.0.5").save_habits(PathMemory(answering=a, mute=b))
    memory = paths("10.1.0.5").memory
    assert (memory.answering, memory.mute) == (a, b)


def test_a_dead_branch_that_was_never_traced_is_placed_at_its_fork():
    truth = network("s-a a-x a-y x-b y-b b-h")
    options = options_for(truth, "tcp:443")
    [fault] = diagnose(truth.nodes["h"].address, "y", truth=truth, options=options).result.faults
    assert f"unmapped after {truth.nodes['a'].address}" in fault.candidates[0].name
