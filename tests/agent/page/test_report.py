"""Reports as the commands write them, opened in real Chromium."""

import json
import re
import shlex
from datetime import timedelta
from pathlib import Path

import pytest
import time_machine
from click.testing import CliRunner
from msgspec.structs import replace
from playwright.sync_api import expect

from agent.cli import hopblame
from agent.errors import HopblameError
from agent.page.report import round_content, write_report
from agent.store import Store
from agent.store.records import Version, now
from agent.testbed.scenario import Scenario
from agent.topology.writer import topology_yaml
from planner.parameters import Parameters
from tests.support.browser import PHONE, badge, find, labels
from tests.support.lab import running_lab
from tests.support.networks import from_topohub, leaf_spine, network
from tests.support.rounds import simulated_round, staged
from tests.support.site import CAMPUS, Site


def run(*arguments):
    return CliRunner().invoke(hopblame, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def simulate(tmp_path, tab):
    def open_report(topology, *flags):
        (tmp_path / "network.yaml").write_text(topology_yaml(topology))
        done = run("simulate", tmp_path / "network.yaml", "--report", tmp_path / "r.html", *flags)
        tab.goto((tmp_path / "r.html").as_uri())
        expect(tab.locator("#inspector h2")).to_be_visible()
        return done

    return open_report


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path, network(CAMPUS))


@pytest.fixture
def report(site, tab):
    def open_report(*flags):
        path = site.database.with_name("report.html")
        run("report", "--config", site.config_path, "-o", path, *flags)
        tab.goto(path.as_uri())

    return open_report


def test_a_report_is_one_file_and_leaves_the_json_alone(simulate, tab):
    asked = []
    tab.on("request", lambda request: asked.append(request.url))
    done = simulate(network(CAMPUS), "--fault", "a--b", "--json")
    assert json.loads(done.stdout)["status"] == "down"
    expect(tab.locator("h1")).to_have_text("Link a--b is down; 4 unreachable")
    expect(tab.locator("#verdict")).to_contain_text("Simulated")
    expect(tab.locator("#inspector #beside")).to_contain_text("clears b")
    assert [url for url in asked if not url.startswith(("data:", "blob:"))] == [tab.url]


def test_the_verdict_can_be_read_without_javascript(simulate, tab, browser):
    simulate(network(CAMPUS), "--fault", "a--b")
    with browser.new_context(java_script_enabled=False) as context:
        plain = context.new_page()
        plain.goto(tab.url)
        expect(plain.locator("h1")).to_have_text("Link a--b is down; 4 unreachable")


def test_each_state_has_a_shape_of_its_own(simulate, tab):
    topology = network(CAMPUS + " a-m m-x a-y a-z y-z")
    spare = replace(topology.links["y--z"], standby=True)
    topology = replace(topology, links=topology.links | {"y--z": spare})
    simulate(topology, "--fault", "gw", "--fault", "c--d@30%", "--mute", "m", "--steering", "none")
    expected = {
        "gw": "Candidate",
        "h1": "Unreachable",
        "m": "Not answering",
        "y--z": "Unobserved",
        "a": "Checked",
    }
    for name, state in expected.items():
        expect(find(tab, name).locator("p strong")).to_contain_text(state)
    shapes = tab.locator("defs > g").evaluate_all("all => all.map(shape => shape.innerHTML)")
    assert len({re.sub(r'class="[^"]*"', "", shape) for shape in shapes}) == len(shapes)
    drawn = tab.locator("#map use").evaluate_all("all => all.map(use => use.getAttribute('href'))")
    assert {"#candidate", "#unreachable", "#silent", "#station"} <= set(drawn)


def test_loss_behind_a_fault_does_not_accuse_what_lies_before_it(simulate, tab):
    simulate(network(CAMPUS), "--fault", "a--b")
    inspector = find(tab, "s--a")
    expect(inspector.locator("summary", has_text="accuse")).to_contain_text("none")
    expect(inspector.locator("#explained li").first).to_contain_text("the fault at a--b")


def test_a_probe_that_routing_took_around_a_dead_link_does_not_clear_it(simulate, tab):
    topology = network("s-a a-b b-t a-c c-d d-t t-u")
    simulate(topology, "--fault", "a--b", "--rerouted", "--steering", "none")
    expect(find(tab, "a--b").locator("summary", has_text="clear it").first).to_contain_text("none")
    expect(tab.locator("#routes mark").first).to_be_visible()


@pytest.mark.parametrize(
    "name",
    ["<img src=x onerror=alert(1)>", "</script><b>x", "\"'><b x='", "{{ 7*7 }}&amp;", "__proto__"],
)
def test_names_that_contain_html_stay_text(simulate, tab, name):
    simulate(network([("s", "a"), ("a", name), (name, "b"), ("a", "b")]), "--fault", name)
    expect(tab.locator("h1")).to_contain_text(f"Node {name} is down")
    expect(tab).to_have_title(re.compile(re.escape(name)))
    assert f"{name} down" in labels(tab)
    find(tab, "a")
    tab.locator("h1 button").click()
    expect(tab.locator("#inspector h2")).to_have_text(name)
    expect(tab.locator("img, b")).to_have_count(0)


@pytest.mark.parametrize("viewport", [None, PHONE], ids=["desktop", "phone"])
def test_a_large_network_opens_on_the_faults_neighbourhood(simulate, tab, viewport):
    if viewport:
        tab.set_viewport_size(viewport)
    simulate(from_topohub("topozoo/TataNld"), "--fault", "Jabalpur--Indore")
    expect(tab.get_by_role("button", name="Around Jabalpur--Indore", pressed=True)).to_be_visible()
    assert {"Jabalpur", "Indore", "down"} <= set(labels(tab))
    assert "Kollam" not in labels(tab)
    assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth")

    find(tab, "Kollam")
    expect(tab.get_by_role("button", name="All 143 nodes", pressed=True)).to_be_attached()
    assert "Kollam" in labels(tab)


def test_a_sound_node_is_selected_by_a_click_and_a_fault_by_the_keyboard(simulate, tab):
    simulate(leaf_spine(2, 3), "--fault", "leaf1--spine1")
    tab.locator("#map use[href='#station']").click(force=True)
    expect(tab.locator("#inspector h2")).to_have_text("station")

    tab.locator("#map").focus()
    before = badge(tab, "leaf1--spine1").bounding_box()
    tab.keyboard.press("ArrowRight")
    tab.keyboard.press("Tab")
    tab.keyboard.press("Enter")
    expect(tab.locator("#inspector h2")).to_have_text("leaf1--spine1")
    expect(tab.get_by_role("button", name="Link leaf1--spine1: down")).to_be_focused()
    assert badge(tab, "leaf1--spine1").bounding_box()["x"] < before["x"] - 30

    tab.locator("#accuse li").first.focus()
    expect(tab.locator("#map .trail")).to_have_attribute("d", re.compile("L"))


def test_a_round_without_a_verdict_calls_nothing_sound(simulate, tab):
    simulate(replace(network("s-a"), links={}))
    expect(tab.locator("h1")).to_have_text("No verdict")
    expect(tab.locator("#verdict")).to_contain_text("Nothing to probe")
    expect(tab.locator("#coverage")).to_contain_text("0 of 2")
    expect(tab.locator("#legend")).not_to_contain_text("Checked")


def test_a_lone_station_has_a_page(tmp_path, tab):
    topology = network("s-a")
    topology = replace(topology, nodes={"s": topology.nodes["s"]}, links={})
    done = simulated_round(Scenario(topology))
    write_report(tmp_path / "r.html", round_content("single", done))
    tab.goto((tmp_path / "r.html").as_uri())
    expect(tab.locator("#inspector h2")).to_have_text("s")


def test_the_agents_report_has_history_incidents_and_calibration(site, report, tab):
    with site.running(), Store(site.database) as store:
        site.rounds(2)
        store.add_calibration(Version(1, now(), "learned", Parameters(0.002, {"c--d": 0.004})))
        site.rounds(3, "a--c@40%")
    report()
    expect(tab.locator("h1")).to_contain_text("Link a--c loses")
    expect(tab.locator("#inspector .chart .bar")).to_have_count(3)
    expect(tab.locator("#incidents")).to_contain_text(site.incidents()[0].id)
    expect(tab.locator("#calibration")).to_contain_text(
        re.compile(r"version is 1.*0\.2%.*c--d\s*0\.4%", re.S)
    )
    expect(tab.get_by_text("Not current")).to_be_hidden()


def test_a_repaired_incident_is_shown_as_it_was(site, report, tab):
    with site.running():
        site.rounds(1)
        site.rounds(2, "a--b")
        site.rounds(5)
    report("--incident", site.incidents()[0].id[:6])
    expect(tab.locator("h1")).to_contain_text("Link a--b is down")
    expect(tab.locator("#inspector")).to_contain_text("8 rounds")
    expect(tab.locator("#incidents")).to_contain_text("a--b was down")

    with Store(site.database) as store:
        store.prune_rounds(now(), keep=1, limit=100)
    with pytest.raises(HopblameError, match="older than `retention`"):
        report("--incident", site.incidents()[0].id)
    with pytest.raises(HopblameError, match="0 incidents"):
        report("--incident", "none")


def test_the_last_round_of_a_stopped_agent_is_not_shown_as_healthy(site, report, tab):
    with time_machine.travel(now() - timedelta(hours=5)), site.running():
        site.rounds(1)
    report()
    expect(tab.locator("#verdict")).to_contain_text("no round for 5 hours")
    expect(tab.get_by_text("Not current")).to_be_visible()
    expect(tab.locator(".verdict.healthy")).to_have_count(0)


def test_an_agent_that_has_finished_no_round_has_a_report(site, report, tab):
    with site.running():
        report()
    expect(tab.locator("h1")).to_have_text("No round has finished yet")
    expect(find(tab, "a")).to_contain_text("No verdict")


def test_a_topology_that_changed_after_the_round_gains_no_sound_elements(site, report, tab):
    with site.running():
        site.rounds(1, "a--b")
    site.topology_path.write_text(topology_yaml(network("s-a a-c c-d d-new")))
    report()
    expect(tab.locator("h1")).to_contain_text("Link a--b is down")
    expect(find(tab, "new")).to_contain_text("Unobserved")


def test_a_report_never_replaces_another_kind_of_file(site):
    with site.running():
        site.rounds(1)
    with pytest.raises(HopblameError, match="not a page"):
        run("report", "--config", site.config_path, "-o", site.database)
    assert site.incidents() == []


def test_diagnose_now_reports_on_real_packets(tmp_path, tab):
    with running_lab(staged(network(CAMPUS), "a--b")) as lab:
        done = lab.run(["diagnose-now", "--report", tmp_path / "real.html"])
    assert done.returncode == 2, done.stderr
    tab.goto((tmp_path / "real.html").as_uri())
    expect(badge(tab, "a--b")).to_be_visible()
    expect(tab.locator("#verdict")).not_to_contain_text("Simulated")


def test_the_manuals_commands_write_pages(site, monkeypatch):
    with site.running():
        site.rounds(1, "a--b")
    manual = (Path(__file__).parents[3] / "docs" / "page.md").read_text()
    commands = re.findall(r"^hopblame ((?:report|simulate) .*)", manual, re.MULTILINE)
    monkeypatch.chdir(site.database.parent)
    assert len(commands) == 3
    for command in commands:
        arguments = shlex.split(command.replace("INCIDENT", site.incidents()[0].id))
        run(*arguments)
        assert Path(arguments[-1]).read_text().startswith("<!doctype html>")


@pytest.mark.parametrize(
    ("spec", "element", "state", "evidence"),
    [
        ("b>c@40ms-90ms", "b--c", "Degraded", "late"),
        ("b--c@mtu:1400", "b--c", "Degraded", "Large packets to"),
        ("b@filtered:h", "b", "Blocking", "Ping to h"),
        ("b>c@loop:h", "b", "Blocking", "Ping to h"),
    ],
)
def test_each_mode_has_its_mark_and_its_evidence(simulate, tab, spec, element, state, evidence):
    simulate(network("s-a a-b b-c c-d d-h d-i a-e:5 e-c"), "--fault", spec)
    expect(tab.locator("#inspector h2")).to_have_text(element)
    expect(tab.locator("#inspector strong").first).to_contain_text(state)
    expect(tab.locator("#inspector ul.accuse")).to_contain_text(evidence)
