"""Faults beside one another, and beside the habits that can hide them or pass for them."""

import pytest

from planner.paths.memory import PathMemory
from tests.generated.cases import generate
from tests.generated.running import simulate
from tests.support.networks import leaf_spine, network, unnumbered
from tests.support.rounds import likeliest, simulated_round, staged

CHAIN = network("s-a a-b b-c c-d d-h")
SEEDS = range(3)


def result_of(topology, *faults, seed=0, believed=None, **habits):
    scenario = staged(topology, *faults, steering="none", **habits)
    return simulated_round(scenario, seed=seed, believed=believed).result


@pytest.mark.parametrize("seed", SEEDS)
def test_two_losses_in_a_row_are_two_faults(seed):
    assert likeliest(result_of(CHAIN, "a--b@20%", "c--d@30%", seed=seed)) == ["a--b", "c--d"]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_rate_limit_just_before_a_loss_does_not_draw_the_blame(seed):
    result = result_of(unnumbered(CHAIN), "b--c@20%", policing={"b": 50}, seed=seed)
    assert likeliest(result) == ["b--c"]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_host_behind_bursts_of_loss_is_not_taken_to_limit_its_answers(seed):
    [fault] = result_of(unnumbered(CHAIN), "d--h@10%", burst=4, seed=seed).faults
    assert "d--h" in fault.names


def test_a_lossy_link_under_balancing_per_packet():
    fabric = leaf_spine(2, 3)
    balancing = frozenset(name for name in fabric.nodes if name.startswith("leaf"))
    result = result_of(fabric, "leaf2--spine1@40%", per_packet=balancing)
    assert likeliest(result) == ["leaf2--spine1"]


def test_stale_sessions_of_a_nat_are_no_fault():
    habits = {"nat": frozenset("a"), "stale_flows": frozenset([0])}
    assert result_of(CHAIN, **habits).status == "healthy"
    [fault] = result_of(CHAIN, "c--d", **habits).faults
    assert "c--d" in fault.names


@pytest.mark.parametrize("seed", [22567, 23779, 20299])
def test_routers_that_spend_no_hop_limit_are_not_taken_for_a_box_that_answers(seed):
    case = generate(seed, only_loss=True)
    assert case.scenario.transparent
    assert simulate(case).report.status == "healthy"


def test_a_few_flows_on_one_branch_are_not_taken_for_routers_that_ignore_ports():
    scenario = staged(leaf_spine(2, 2, hosts_per_leaf=1), steering="none")
    for first in range(0, 900, 10):
        done = simulated_round(scenario, memory=PathMemory(first_flow=first))
        assert any(seen.probe.protocol == "tcp" for seen in done.observations if seen.sent > 1)
