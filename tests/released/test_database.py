"""A database of format 1, which the service of 16da621 wrote on a simulated network, opens whole.

`database/` holds it with its topology and configuration. From noon on 1 March 2025, every 30 s:

- 110 rounds in which b--c lost 0.6%. That was an incident until calibration learned it, as
  version 1 and, after a rollback and a resume, as version 4.
- 3 rounds with a--c cut, 5 healthy ones, and a manual round.
- A silence of h1 for two hours, 2 rounds with h1 dead, and 3 with d--e cut as well.

The receiver `pager` took no alert in all that time.
"""

import gzip
import json
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import time_machine
import yaml
from click.testing import CliRunner
from playwright.sync_api import expect

from agent.cli import hopblame
from agent.store import Store
from agent.topology.file import load_topology
from planner.paths.hop_facts import Span
from planner.paths.memory import KnownPath
from tests.support.browser import CHROMIUM, chromium
from tests.support.site import Site

FILES = Path(__file__).with_name("database")
RELEASED = gzip.decompress((FILES / "hopblame.db.gz").read_bytes())
NOON = datetime(2025, 3, 1, 12, tzinfo=UTC)
LAST_ROUND = datetime(2025, 3, 1, 13, 1, 5, tzinfo=UTC)

LOSS, CUT, SILENCED, OPEN = "4e1b2b1a22ba", "35229693e4bf", "b353599d7651", "da75a7282d76"
WAITING = [(LOSS, "opened"), (CUT, "opened"), (LOSS, "closed"), (CUT, "closed"), (OPEN, "opened")]
STILL_DOWN = ("h1", "d--e")
LEARNED_LEAK = 0.00653
PATIENCE_MS = 90_000


@pytest.fixture(autouse=True)
def clock():
    with time_machine.travel(LAST_ROUND + timedelta(seconds=30)) as clock:
        yield clock


@pytest.fixture
def site(tmp_path, hook):
    keys = yaml.safe_load((FILES / "hopblame.yaml").read_text())
    keys["listen"], keys["alerts"][0]["webhook"] = "127.0.0.1:0", hook.url
    topology = FILES / keys.pop("topology")
    site = Site(tmp_path, load_topology(topology), **keys)
    shutil.copy(topology, site.topology_path)
    site.database.write_bytes(RELEASED)
    return site


@pytest.fixture(params=["as released", "upgraded"])
def readable(request, site):
    """The site before and after a writer has opened its database. Reading changes neither."""
    if request.param == "upgraded":
        Store(site.database).close()
    before = site.database.read_bytes()
    assert (before == RELEASED) == (request.param == "as released")
    yield site
    assert site.database.read_bytes() == before


@pytest.fixture(scope="module")
def tab():
    if not CHROMIUM:
        pytest.skip("chromium is not installed")
    expect.set_options(timeout=PATIENCE_MS)
    with chromium() as browser:
        page = browser.new_page()
        page.set_default_timeout(PATIENCE_MS)
        yield page


def cli(site, *arguments):
    argv = [*map(str, arguments), "--config", str(site.config_path)]
    done = CliRunner().invoke(hopblame, argv, catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout) if "--json" in arguments else done.stdout


def heard(hook):
    return [(body["id"], "closed" if body["closed"] else "opened") for body in hook.bodies]


def test_incidents_are_listed_with_their_probes(readable):
    incidents = cli(readable, "incidents", "--json")
    assert [(each["id"], each["element"], each["closed"]) for each in incidents] == [
        (LOSS, "b--c", "2025-03-01T12:56:30Z"),
        (CUT, "a--c", "2025-03-01T12:56:30Z"),
        (SILENCED, "h1", None),
        (OPEN, "e", None),
    ]
    assert "2 open, 2 closed" in cli(readable, "incidents")
    for incident in incidents:
        probes = cli(readable, "incidents", incident["id"], "--json")["probes"]
        crossing = [each for each in probes if incident["element"] in each["elements"]]
        assert any(each["answered"] < each["sent"] for each in crossing)


def test_the_silence_is_listed(readable):
    (silence,) = cli(readable, "silence", "--json")
    assert (silence["element"], silence["reason"]) == ("h1", "new power supply")
    assert silence["ends"] == "2025-03-01T14:59:05Z"


def test_calibration_shows_its_versions_and_its_last_attempt(readable):
    overview = cli(readable, "calibration", "--json")
    origins = [each["origin"] for each in overview["versions"]]
    assert origins == ["learned", "resumed", "rollback", "learned"]
    assert overview["version"]["parameters"]["element_loss"]["b--c"] == LEARNED_LEAK
    assert overview["last_attempt"]["at"] == "2025-03-01T12:55:00Z"


def test_paths_steering_and_parameters_are_remembered(readable):
    with Store(readable.database, read_only=True) as store:
        knowledge = store.knowledge()
    hop_before = {"a": "s", "b": "a", "c": "a", "gw": "b", "d": "c"}
    assert knowledge.memory.paths == {
        node: KnownPath(spans=(Span(before, 0, node),), confirmed=LAST_ROUND.timestamp())
        for node, before in hop_before.items()
    }
    assert knowledge.memory.steering == dict.fromkeys(readable.topology.nodes.keys() - {"s"}, True)
    assert knowledge.parameters.element_loss["b--c"] == LEARNED_LEAK


def test_every_round_has_its_observations(readable):
    with Store(readable.database, read_only=True) as store:
        rounds = list(store.rounds(NOON, origin=None))
        observations = [seen for each in rounds for seen in store.observations(each)]
    assert [each.origin for each in rounds] == ["service"] * 118 + ["manual"] + ["service"] * 5
    assert len(observations) == sum(len(each.counts.sent) for each in rounds)
    assert {each.kind for each in observations} >= {"ping", "steered", "trace"}
    assert all(each.rtt for each in observations if each.counts_packets and each.answered)
    unrecorded = {(o.late, o.errors, o.rtt_min, o.rtt_max, o.reply_ttl, o.at) for o in observations}
    assert unrecorded == {(0, (), None, None, None, None)}


def test_reports_show_old_rounds_with_their_evidence(readable, tmp_path, tab):
    latest, cut = tmp_path / "latest.html", tmp_path / "cut.html"
    cli(readable, "report", "-o", latest)
    cli(readable, "report", "-o", cut, "--incident", CUT)
    for report, element in [(latest, "d--e"), (cut, "a--c")]:
        tab.goto(report.as_uri())
        expect(tab.locator("#verdict")).to_contain_text(element)
        expect(tab.locator("#inspector #accuse li").first).to_contain_text("0 of")
        expect(tab.locator("#inspector")).to_contain_text("123 rounds")


def test_waiting_alerts_arrive_in_order_and_open_incidents_go_on(site, hook):
    with site.running():
        site.rounds(3, *STILL_DOWN)
        site.delivered()
        assert heard(hook) == WAITING
        assert [each.id for each in site.incidents() if not each.closed] == [SILENCED, OPEN]
        site.rounds(4)
        site.delivered()
    assert heard(hook) == [*WAITING, (OPEN, "closed")]
    assert [each.id for each in site.incidents() if each.closed] == [LOSS, CUT, SILENCED, OPEN]


def test_the_silence_holds_until_it_ends(site, hook, clock):
    with site.running():
        site.rounds(2, *STILL_DOWN)
        site.delivered()
        assert heard(hook) == WAITING
        clock.shift(timedelta(hours=2))
        site.rounds(1, *STILL_DOWN)
        site.delivered()
    assert heard(hook) == [*WAITING, (SILENCED, "opened")]


def test_the_service_goes_on_from_what_was_learned(site):
    with site.running():
        site.rounds(1, "a--b", "a--c")  # It can measure nothing beyond `a`.
    with Store(site.database, read_only=True) as store:
        knowledge = store.knowledge()
    assert knowledge.parameters.element_loss["b--c"] == LEARNED_LEAK
    assert (knowledge.memory.last_hops["d"], knowledge.memory.steering["d"]) == ("c", True)


def test_calibration_and_history_span_the_upgrade(site, tmp_path, tab):
    with site.running() as service:
        site.rounds(2, *STILL_DOWN)
        service.calibrate()
    leaks = cli(site, "calibration", "--json")["last_attempt"]["calibration"]["findings"][0]
    assert leaks["basis"] == "125 rounds"
    cli(site, "report", "-o", tmp_path / "report.html")
    tab.goto((tmp_path / "report.html").as_uri())
    expect(tab.locator("#inspector")).to_contain_text("125 rounds")


def test_a_probe_keeps_its_id(site):
    with Store(site.database) as store:
        old = store.latest_round()
        store.record_round(old.result, store.observations(old))
        assert store.latest_round().counts.probe_ids.tolist() == old.counts.probe_ids.tolist()


KILLED_BEFORE_THE_COMMIT = """
import os, pathlib, signal, sys
from agent.store import Store, schema

def die(db):
    db.execute("PRAGMA cache_size = 1")  # So that the changed pages reach the disk.
    db.execute("UPDATE rounds SET status = ''")
    os.kill(os.getpid(), signal.SIGKILL)

schema.MIGRATIONS.append(die)
Store(pathlib.Path(sys.argv[1]))
"""


def test_a_killed_upgrade_loses_nothing(site):
    def contents():
        with closing(sqlite3.connect(site.database)) as database:
            return [*database.execute("PRAGMA user_version"), *database.iterdump()]

    before = contents()
    done = subprocess.run([sys.executable, "-c", KILLED_BEFORE_THE_COMMIT, site.database])
    assert done.returncode == -signal.SIGKILL
    assert Path(f"{site.database}-wal").stat().st_size
    assert contents() == before
    with Store(site.database) as store:
        assert store.knowledge().memory.last_hops["d"] == "c"
