"""Nodes and links that fail together are one fault, under their group's name."""

import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from agent.cli import hopblame
from agent.page.element_states import marks_of
from agent.page.report import round_content
from agent.testbed.faults import parse_faults
from agent.text.verdict import render
from tests.support.lab import running_lab
from tests.support.networks import network
from tests.support.rounds import diagnose_now, simulated_round, staged
from tests.support.site import Hook, Site

WAN = replace(
    network("s-c c-p c-q p-x p-y p-z q-x:9 q-y:9 q-z:9 x-h y-i z-j"),
    groups={"duct": ("p--x", "p--y"), "bridge": ("p--y", "q--z"), "north": ("x", "z")},
)


def with_faults(*specs, **habits):
    return staged(WAN, *parse_faults(specs, WAN), **habits)


def first_candidates(result):
    return sorted((fault.candidates[0].name, fault.mode) for fault in result.faults)


@pytest.mark.parametrize("steering", ["auto", "none"])
@pytest.mark.parametrize("rerouted", [False, True])
@pytest.mark.parametrize(
    ("specs", "expected"),
    [
        (["duct"], [("duct", "down")]),
        (["duct@25%"], [("duct", "lossy")]),
        (["north"], [("north", "down")]),
        (["p--x"], [("p--x", "down")]),
        (["duct", "z--j@30%"], [("duct", "down"), ("z--j", "lossy")]),
    ],
    ids=str,
)
def test_a_group_is_blamed_when_all_its_members_fail(specs, expected, rerouted, steering):
    scenario = with_faults(*specs, rerouted=rerouted, steering=steering)
    assert first_candidates(simulated_round(scenario).result) == expected


def test_members_are_shown_as_the_fault_and_not_as_its_victims():
    done = simulated_round(with_faults("north"))
    assert done.result.faults[0].unreachable == ("h", "j")
    assert "group north is down; 2 unreachable" in render(done)
    assert "members     x, z" in render(done)
    states = marks_of(round_content("single", done))
    assert [states[name].state for name in "xzh"] == ["down", "down", "unreachable"]


def test_a_cut_duct_on_real_packets():
    with running_lab(with_faults("duct")) as lab:
        assert first_candidates(diagnose_now(lab)) == [("duct", "down")]


@pytest.mark.parametrize("is_silenced", [False, True])
def test_a_group_is_one_incident_and_can_be_silenced(tmp_path, is_silenced):
    with Hook() as hook:
        site = Site(tmp_path, WAN, alerts=[{"webhook": hook.url}])
        with site.running():
            silence = ["silence", "duct", "--for", "1h", "--config", str(site.config_path)]
            assert not is_silenced or CliRunner().invoke(hopblame, silence).exit_code == 0
            site.rounds(3, "duct")
            site.rounds(6)
            site.delivered()
    assert [(each.element, bool(each.closed)) for each in site.incidents()] == [("duct", True)]
    assert hook.events == ([] if is_silenced else [("duct", "opened"), ("duct", "closed")])
