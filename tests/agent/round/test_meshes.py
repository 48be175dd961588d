"""Faults among many equal or alternative paths, where one cause is easily taken for another."""

import pytest

from agent.text.verdict import describe
from tests.support.networks import from_topohub, leaf_spine, network, unnumbered
from tests.support.rounds import simulated_round, staged
from tests.support.site import Site

GERMANY = from_topohub("sndlib/germany50", station="Muenchen")


def links_between(topology, node, *others):
    return [link.name for link in topology.links_at[node] if set(link.ends) & set(others)]


def named(result):
    return {name for fault in result.faults for name in fault.names}


def served(folder, topology, *faults, **habits):
    """The service's result for the first round with these faults, after a healthy one."""
    site = Site(folder, topology, listen="off")
    with site.running() as service:
        for staging in (), faults:
            site.backend.scenario = staged(topology, *staging, **habits)
            service.run_round()
            site.backend.clock += service.config.interval
        return service.monitor.latest.result


def test_three_cut_links_are_not_their_router():
    cut = links_between(GERMANY, "Fulda", "Wuerzburg", "Giessen", "Kassel")
    assert named(simulated_round(staged(GERMANY, *cut)).result) == set(cut)


def test_the_service_does_not_take_two_cut_links_for_their_router(tmp_path):
    cut = links_between(GERMANY, "Fulda", "Wuerzburg", "Giessen")
    assert named(served(tmp_path, GERMANY, *cut)) == set(cut)


def test_two_dead_leaves_have_nothing_behind_them(tmp_path):
    star = network("s-a a-b a-c b-left c-right")
    faults = served(tmp_path, star, "left", "right").faults
    assert [fault.unreachable for fault in faults] == [(), ()]


@pytest.mark.sweep
def test_a_cut_at_the_corner_of_a_grid_is_one_fault():
    pairs = [(n, n + 1) for n in range(100) if n % 10 < 9] + [(n, n + 10) for n in range(90)]
    grid = network([(f"n{a}", f"n{b}") for a, b in pairs])
    [fault] = simulated_round(staged(grid, "n0--n1")).result.faults
    assert "n0--n1" in fault.names


@pytest.mark.parametrize("steering", ["auto", "none"])
@pytest.mark.parametrize("uplink", ["leaf0--spine1", "leaf3--spine2"])
def test_a_cut_uplink_cuts_off_no_leaf_and_no_host(uplink, steering):
    [fault] = simulated_round(staged(leaf_spine(4, 8), uplink, steering=steering)).result.faults
    assert fault.candidates[0].name == uplink
    assert set(fault.unreachable) <= set(uplink.split("--")[1:])


@pytest.mark.sweep
@pytest.mark.parametrize("arrow", ["leaf{}>spine{}", "spine{1}>leaf{0}"])
def test_a_link_dead_one_way_in_a_fabric_is_a_candidate(arrow):
    fabric = leaf_spine(8, 8)
    for leaf, spine in ((leaf, spine) for leaf in range(8) for spine in (1, 6)):
        scenario = staged(fabric, arrow.format(leaf, spine), steering="none")
        assert f"leaf{leaf}--spine{spine}" in named(simulated_round(scenario).result)


@pytest.mark.parametrize(("steering", "family"), [("lsrr", "ipv4"), ("srv6", "ipv6")])
def test_loss_one_way_has_its_direction(steering, family):
    geant = from_topohub("topozoo/Geant2012", family=family)
    [fault] = simulated_round(staged(geant, "UK>NL@30%", steering=steering)).result.faults
    assert fault.candidates[0].direction == ("UK", "NL")


def test_loss_whose_direction_no_probe_can_tell_is_called_a_mean():
    chain = network("s-a a-b b-c")
    [fault] = simulated_round(staged(chain, "a>b@30%", steering="none")).result.faults
    assert "as a mean of both directions" in describe(fault)


def test_answers_on_equal_cost_paths_give_no_direction():
    scenario = staged(unnumbered(leaf_spine(2, 3)), "spine1>leaf2@50%", steering="none")
    [fault] = simulated_round(scenario).result.faults
    assert (fault.candidates[0].name, fault.candidates[0].direction) == ("leaf2--spine1", None)


def test_what_lies_beyond_the_largest_hop_limit_is_unobserved_and_not_down():
    chain = network([(f"n{n}", f"n{n + 1}") for n in range(260)])
    result = simulated_round(staged(chain, steering="none")).result
    assert (result.status, "n260" in result.unobserved) == ("healthy", True)
    assert any("hop limit" in note for note in result.notes)
