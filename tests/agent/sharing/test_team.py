"""Stations that pool evidence, in the simulator."""

import json
import zlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.networks import RING, from_topohub, network, with_link
from tests.support.rounds import blamed
from tests.support.stations import Crew


@pytest.fixture
def pair():
    """Stations s and t, which reach c from opposite sides."""
    crew = Crew(network(RING + " d-t"), ["s", "t"])
    crew.run(rounds=2)
    return crew


@pytest.mark.parametrize("fault", ["b--c", "c"])
def test_two_stations_name_alone_what_one_narrows_to_two(pair, fault):
    single = Crew(network(RING + " d-t"), ["s"])
    single.run(fault)
    assert blamed(single["s"].result) == [["b--c", "c"]]
    pair.run(fault, rounds=3)
    assert blamed(pair["s"].result) == [[fault]]


def test_two_stations_name_a_lossy_link_alone(pair):
    pair.run("b--c@30%", rounds=3)
    assert blamed(pair["s"].result) == [["b--c"]]


def test_an_ambiguous_fault_waits_for_the_second_opinion_but_not_for_ever(pair):
    team = pair["s"].team
    pair.run("a--b")
    assert team.awaits_opinion(pair["s"].result.faults[0])
    pair.run("a--b", rounds=5, without=["t"])
    assert not team.awaits_opinion(pair["s"].result.faults[0])


def test_a_peer_that_never_hears_delays_an_alert_by_a_few_of_its_rounds(pair):
    waits = []
    for _ in range(6):
        pair["t"].inbox.clear()
        pair["s"].inbox.append(pair["t"].run([], pair.now))
        pair.run("a--b", without=["t"])
        waits.append(pair["s"].team.awaits_opinion(pair["s"].result.faults[0]))
    assert waits == [True] * 4 + [False] * 2


def test_stations_divide_the_work_and_leave_nothing_out():
    topology = from_topohub("sndlib/germany50")
    alone, crew = Crew(topology, ["Muenchen"]), Crew(topology, ["Muenchen", "Hamburg", "Koeln"])
    alone.run()
    crew.run(rounds=3)
    for station in crew.values():
        assert station.result.packets.sent < 0.6 * alone["Muenchen"].result.packets.sent
        assert (station.result.status, station.result.unobserved) == ("healthy", ())
    for name in list(topology.links)[::9]:
        crew.run(name)
        assert any(name in f.names for station in crew.values() for f in station.result.faults)


def test_a_silent_station_s_share_is_taken_over(pair):
    pair.run("d--t", rounds=5, without=["t"])
    result = pair["s"].result
    assert blamed(result) == [["d--t", "t"]]
    assert any("No recent word from t" in note for note in result.notes)


def test_another_station_looks_behind_a_cut():
    crew = Crew(network("s-a a-b b-x b-c:5 c-t:5"), ["s", "t"])
    crew.run(rounds=2)
    crew.run("a--b", "x", rounds=3)
    assert ["b--x", "x"] in blamed(crew["t"].result)


def test_evidence_from_before_a_repair_raises_no_fault(pair):
    pair.run("c", rounds=2)
    stale = pair["t"].run(["c"], pair.now)
    pair["s"].inbox.append(stale)
    pair["s"].run([], pair.now + 1)
    assert pair["s"].result.status == "healthy"


def test_evidence_from_before_a_fault_acquits_nothing_however_late_it_comes(pair):
    pair["t"].team.begin_round = lambda *_: set()  # So that it probes c, which is not its share.
    held_up = pair["t"].run([], pair.now)
    pair.run("c", without=["t"])
    pair["s"].inbox.append(held_up)
    pair.run("c", without=["t"])
    assert blamed(pair["s"].result) == [["b--c", "c"]]


def test_a_station_with_another_topology_is_ignored(pair):
    stranger = Crew(with_link(network(RING + " d-t"), "b--c", cost=(9, 9)), ["h"])
    pair["s"].inbox.append(stranger["h"].run(["c"], 0))
    pair.run()
    assert pair["s"].result.status == "healthy"
    assert pair["s"].team.live_stations == ["t"]
    assert any("another topology" in note for note in pair["s"].result.notes)


@pytest.mark.parametrize(
    ("packed", "reason"),
    [
        (b"hello", "malformed"),
        (zlib.compress(b" " * 2**26), "size limit"),
        (zlib.compress(b"[" * 10**6), "malformed"),
        (zlib.compress(b'{"version": 2}'), "version"),
    ],
    ids=["text", "bomb", "nested", "newer"],
)
def test_a_bad_message_is_ignored_with_its_reason(pair, packed, reason):
    pair["s"].inbox.append(packed)
    pair.run()
    assert any(reason in note for note in pair["s"].result.notes)


def places(value, path=()):
    yield path
    children = (
        value.items()
        if isinstance(value, dict)
        else enumerate(value)
        if isinstance(value, list)
        else ()
    )
    for key, child in children:
        yield from places(child, (*path, key))


ODD_VALUES = st.sampled_from(
    [None, -1, 0, 1, 0.5, 10**30, 1e-300, "", "c", "b--c\tc", "?", [], {}, [{}]]
)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.data())
@pytest.mark.sweep
def test_no_altered_message_crashes_a_station_or_adds_a_candidate(data):
    crew = Crew(network(RING + " d-t"), ["s", "t"])
    crew.run("c", rounds=2)
    message = json.loads(zlib.decompress(crew["s"].inbox.pop()))
    *parents, last = data.draw(st.sampled_from(list(places(message))[1:]))
    holder = message
    for key in parents:
        holder = holder[key]
    holder[last] = data.draw(ODD_VALUES)
    crew["s"].inbox.append(zlib.compress(json.dumps(message).encode()))
    crew["s"].run(["c"], crew.now + 1)
    [names] = blamed(crew["s"].result)
    assert set(names) <= {"b--c", "c"}
