"""Slow, blocked, looping and narrow elements in the service: incidents, alerts and metrics."""

from datetime import timedelta

import pytest
import time_machine

from agent.service.node_figures import MAX_NODES
from agent.store import Store
from agent.store.records import now
from planner.paths.usual_delay import ADOPTED_AFTER, LASTING_ROUNDS
from tests.support.networks import network
from tests.support.site import Site
from tests.support.stations import Crew

TREE = network("s-a a-b b-c c-d d-h d-i c-e e-j")


@pytest.fixture
def site(tmp_path, hook):
    return Site(tmp_path, TREE, alerts=[{"webhook": hook.url}], steering="none")


@pytest.mark.parametrize(
    ("spec", "element", "fields"),
    [
        ("b>c@50ms-100ms", "b--c", {"mode": "slow"}),
        ("b>c@50ms", "b--c", {"mode": "slow", "delay": pytest.approx(0.05, abs=0.002)}),
        ("b--c@mtu:1400", "b--c", {"mode": "mtu", "mtu": 1400}),
        ("b@filtered:h", "b", {"mode": "blocked", "reason": "filtered", "unreachable": ["h"]}),
        ("b>c@loop:h,j", "b", {"mode": "loop", "unreachable": ["h", "j"]}),
    ],
)
def test_each_mode_is_one_alert_and_its_repair_one_more(site, hook, spec, element, fields):
    with site.running():
        site.rounds(2)
        site.rounds(12, spec)
        assert site.metric("hopblame_open_incidents")[fields["mode"],] == 1
        site.rounds(8)
        site.delivered()
    assert hook.events == [(element, "opened"), (element, "closed")]
    assert {name: hook.bodies[0][name] for name in fields} == fields


def test_a_short_spell_of_delay_wakes_nobody(site):
    with site.running():
        for _ in range(3):
            site.rounds(4)
            site.rounds(LASTING_ROUNDS - 1, "b>c@80ms")
    assert site.incidents() == []


def test_a_lasting_delay_is_dated_to_its_start_and_outlives_a_restart(site):
    with time_machine.travel(now()) as clock:
        with site.running():
            site.rounds(2)
        began = now()
        with site.running():
            for _ in range(LASTING_ROUNDS):
                site.rounds(1, "b>c@80ms")
                clock.shift(timedelta(minutes=1))
            [delay] = site.metric("hopblame_incident_delay_seconds").values()
    [incident] = site.incidents()
    assert abs(incident.opened - began) < timedelta(seconds=30)
    assert delay == pytest.approx(0.08, abs=0.002)


@pytest.mark.parametrize(("spec", "is_adopted"), [("b>c@80ms", True), ("b>c@50ms-100ms", False)])
def test_hours_of_a_steady_delay_become_usual_and_those_of_a_queue_never(site, spec, is_adopted):
    with time_machine.travel(now()) as clock, site.running():
        site.rounds(2)
        site.rounds(10, spec)
        clock.shift(timedelta(seconds=ADOPTED_AFTER + 60))
        site.rounds(30, spec)
    [incident] = site.incidents()
    assert bool(incident.closed) == is_adopted


def test_each_node_has_its_round_trip_jitter_and_loss(site):
    with site.running():
        for spec in ["b>c@40ms", "b>c@50ms"] * 3:
            site.rounds(1, spec, "d--h@30%")
        rtt, jitter = (site.metric(f"hopblame_node_{n}_seconds") for n in ("rtt", "jitter"))
        sent, lost = (site.metric(f"hopblame_node_pings{n}_total") for n in ("", "_lost"))
    assert (round(rtt["b",], 2), round(rtt["j",], 2)) == (0, 0.05)
    assert jitter["b",] < 0.001 < 0.005 < jitter["j",]
    assert lost["j",] == 0 < sent["j",]
    assert lost["h",] / sent["h",] == pytest.approx(1 - 0.7**2, abs=0.1)


def test_the_series_of_a_large_network_are_bounded_and_keep_its_routers(tmp_path):
    hosts = ((f"r{number % 10}", f"h{number}") for number in range(MAX_NODES + 50))
    site = Site(tmp_path, network([*(("s", f"r{n}") for n in range(10)), *hosts]), steering="none")
    with site.running():
        site.rounds(1)
        nodes = site.metric("hopblame_node_rtt_seconds")
    assert len(nodes) == MAX_NODES
    assert all((f"r{number}",) in nodes for number in range(10))


@pytest.mark.parametrize(("spec", "mode"), [("a--b@mtu:1400", "mtu"), ("a--b@30ms-90ms", "slow")])
def test_a_second_station_tells_the_link_from_the_router_behind_it(spec, mode):
    crew = Crew(network("s-a a-b b-c c-t b-h"), ["s", "t"])
    crew.run(spec)
    assert [(f.mode, f.names) for f in crew["s"].result.faults] == [(mode, {"a--b", "b"})]
    crew.run(spec, rounds=3)
    assert [(f.mode, f.names) for f in crew["s"].result.faults] == [(mode, {"a--b"})]


def test_calibration_counts_these_incidents_and_learns_no_loss_from_them(site):
    with site.running() as service:
        for spec in ["b>c@50ms-100ms", "b--c@mtu:1400", "b@filtered:h"] * 3:
            site.rounds(4, spec)
            site.rounds(service.config.flap_rounds + 2)
        service.calibrate()
        with Store(site.database, read_only=True) as store:
            learned, attempt = store.calibration().parameters, store.calibration_attempt()
    assert len(site.incidents()) == 9
    assert not learned.element_loss
    assert any("9 incidents" in str(finding) for finding in attempt.calibration.findings)
