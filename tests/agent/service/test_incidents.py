"""Incidents across rounds, as their receiver and the database see them."""

import json
from datetime import timedelta

import pytest
import time_machine
from click.testing import CliRunner

from agent.cli import hopblame
from agent.errors import HopblameError
from agent.store import Store
from agent.store.records import now
from planner.measurements.probes import Outcome
from tests.support.networks import network
from tests.support.site import CAMPUS, Site


@pytest.fixture
def site(tmp_path, hook):
    return Site(tmp_path, network(CAMPUS), alerts=[{"webhook": hook.url}])


def cli(site, *arguments):
    arguments = [*arguments, "--config", str(site.config_path)]
    return CliRunner().invoke(hopblame, arguments, catch_exceptions=False)


def test_a_cut_is_one_alert_and_its_repair_one_more(site, hook):
    with site.running():
        site.rounds(2)
        site.rounds(6, "b--c")
        site.rounds(30)
        site.delivered()
    assert hook.events == [("b--c", "opened"), ("b--c", "closed")]
    opened, closed = hook.bodies
    assert opened["id"] == closed["id"]
    assert opened["opened"].endswith("Z")
    assert (opened["mode"], opened["loss"], opened["unreachable"]) == ("down", 1.0, [])
    assert json.loads(cli(site, "incidents", "--json").stdout) == [closed]
    assert json.loads(cli(site, "incidents", "--json", "--open").stdout) == []


def test_a_dead_gateway_is_one_alert_with_all_that_it_cuts_off(tmp_path, hook):
    hosts = [f"h{number}" for number in range(200)]
    topology = network([("s", "a"), ("a", "gw"), *(("gw", host) for host in hosts)])
    site = Site(tmp_path, topology, alerts=[{"webhook": hook.url}])
    with site.running():
        site.rounds(1)
        site.rounds(3, "gw")
        site.delivered()
    (body,) = hook.bodies
    assert "gw" in {candidate["name"] for candidate in body["candidates"]}
    assert set(body["unreachable"]) >= set(hosts)


@pytest.mark.parametrize(("up", "alerts"), [(1, 2), (3, 2), (8, 4)])
def test_a_flapping_link_is_one_incident(site, hook, up, alerts):
    with site.running():
        for _ in range(6):
            site.rounds(up)
            site.rounds(2, "b--c")
        (incident,) = site.incidents()
        assert incident.flapping
        assert not incident.closed
        site.rounds(20)
        site.delivered()
    assert len(hook.bodies) == alerts
    assert {body["id"] for body in hook.bodies} == {incident.id}
    assert hook.bodies[-1]["closed"]
    assert "closed,flapping" in cli(site, "incidents").stdout


def test_a_fault_long_after_the_last_is_a_new_incident(site):
    with site.running():
        site.rounds(1, "b--c")
        site.rounds(21)
        site.rounds(1, "b--c")
    first, second = site.incidents()
    assert first.closed
    assert not second.flapping


def test_an_incident_keeps_its_id_as_loss_turns_into_an_outage(site, hook):
    with site.running():
        site.rounds(1)
        site.rounds(3, "b--c@30%")
        site.rounds(2, "b--c")
        site.delivered()
    (incident,) = site.incidents()
    assert (incident.mode, incident.id) == ("down", hook.bodies[0]["id"])
    assert [body["mode"] for body in hook.bodies] == ["lossy", "down"]


def test_an_incident_behind_another_fault_is_not_announced_as_repaired(site, hook):
    with site.running():
        site.rounds(1)
        site.rounds(2, "d--e")
        site.rounds(10, "d--e", "s--a")
        assert [(each.hidden, each.closed) for each in site.incidents()] == [
            (True, None),
            (False, None),
        ]
        site.rounds(10, "d--e")
        site.delivered()
    far, near = site.incidents()
    assert (far.hidden, far.closed) == (False, None)
    assert hook.events == [
        (far.element, "opened"),
        (near.element, "opened"),
        (near.element, "closed"),
    ]


def test_rounds_without_a_verdict_neither_open_nor_close(site, monkeypatch):
    def cannot_send(batches, timeout):
        return [Outcome(not_sent=each.count, send_error="Network is down") for each in batches]

    with site.running():
        site.rounds(2, "b--c")
        before = site.incidents()
        monkeypatch.setattr(site.backend, "exchange", cannot_send)
        site.rounds(10)
        assert site.get("/healthz").status_code == 503
        assert "Network is down" in site.problems()["verdict"]
    assert site.incidents() == before


def test_an_outage_of_a_week_is_still_an_outage(site, hook):
    site.configure(interval="2h", retention="1d")
    with time_machine.travel(now()) as clock, site.running() as service:
        site.rounds(1)
        for _ in range(7 * 12):
            service.monitor.remeasure = True
            site.stage(rerouted=True)
            site.rounds(1, "a--c")
            service.prune()
            clock.shift(timedelta(hours=2))
        site.delivered()
        assert service.monitor.latest.result.status == "down"
        (incident,) = site.incidents()
        assert "7d0h" in cli(site, "incidents").stdout
    assert hook.events == [("a--c", "opened")]
    probes = json.loads(cli(site, "incidents", incident.id[:6], "--json").stdout)["probes"]
    assert any("a--c" in probe["elements"] and not probe["answered"] for probe in probes)


def test_the_probes_behind_an_incident_are_shown(site):
    with site.running():
        site.rounds(1)
        site.rounds(1, "c--d")
    (incident,) = site.incidents()
    lines = cli(site, "incidents", incident.id).stdout.splitlines()
    assert any(line.startswith("crossed it") and " 0/" in line for line in lines)
    assert any(line.startswith("went near it") and " 0/" not in line for line in lines)
    with pytest.raises(HopblameError, match="0 incidents"):
        cli(site, "incidents", "zz")


def test_a_restart_neither_loses_nor_announces_an_open_incident(site, hook):
    for _ in range(2):
        with site.running():
            site.rounds(2, "b--c")
            site.delivered()
    with site.running():
        site.rounds(4)
        site.delivered()
    assert hook.events == [("b--c", "opened"), ("b--c", "closed")]


def test_an_element_taken_out_of_the_topology_closes_its_incident(site):
    with site.running() as service:
        site.rounds(2, "e")
        text = site.topology_path.read_text().splitlines()
        kept = [line for line in text if not line.startswith("  e:") and "[d, e]" not in line]
        site.topology_path.write_text("\n".join(kept))
        service.reload()
        site.rounds(4, "e")
    assert [bool(each.closed) for each in site.incidents()] == [True]


def test_maintenance_holds_back_an_element_and_what_it_cuts_off_but_nothing_else(site, hook):
    with site.running():
        site.rounds(1)
        assert "gw" in cli(site, "silence", "gw", "--for", "2h", "--reason", "upgrade").stdout
        site.rounds(2, "gw")
        site.rounds(2, "gw", "c--d")
        site.rounds(6, "h1", "c--d")  # The gateway is back, and a host is slow to follow.
        site.rounds(6, "c--d")
        site.delivered()
    (alert,) = hook.bodies
    assert "c--d" in {candidate["name"] for candidate in alert["candidates"]}
    assert [each.announced for each in site.incidents()] == [False, True, False]


def test_a_fault_that_outlasts_its_window_alerts_then(site, hook):
    with time_machine.travel(now()) as clock, site.running():
        cli(site, "silence", "b--c", "--for", "1h")
        site.rounds(3, "b--c")
        assert site.metric("hopblame_incident_loss_ratio") == {("b--c", "down", "true"): 1}
        others = {(mode,): 0 for mode in ("blocked", "loop", "lossy", "slow", "mtu")}
        assert site.metric("hopblame_open_incidents") == {("down",): 1} | others
        clock.shift(timedelta(minutes=61))
        site.rounds(2, "b--c")
        site.delivered()
    assert hook.events == [("b--c", "opened")]


def test_a_window_can_be_planned_listed_and_ended(site, hook):
    with site.running():
        tomorrow = (now() + timedelta(days=1)).isoformat()
        cli(site, "silence", "b--c", "--for", "1h", "--at", tomorrow, "--reason", "\x1b[2J")
        site.rounds(1, "b--c")
        site.delivered()
    assert hook.events == [("b--c", "opened")]
    assert "\x1b" not in cli(site, "silence").stdout
    assert [each["element"] for each in json.loads(cli(site, "silence", "--json").stdout)] == [
        "b--c"
    ]
    assert cli(site, "silence", "b--c", "--end").stdout == "Nothing is silenced.\n"


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["gww", "--for", "1h"], "did you mean 'gw'"),
        (["gw", "--end"], "no window"),
        (["gw", "--for", "1h", "--at", "2001-01-01"], "already over"),
    ],
)
def test_a_mistaken_silence_is_refused(site, arguments, complaint):
    with pytest.raises(HopblameError, match=complaint):
        cli(site, "silence", *arguments)
    with Store(site.database) as store:
        assert store.silences(now()) == []
