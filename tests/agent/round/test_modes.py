"""Slow, blocked, looping and too narrow elements, and the healthy things that look like them."""

import click
import pytest
from msgspec.structs import replace

from agent.discovery import diagnose_targets
from agent.round.run import NOTHING_KNOWN, run_round
from agent.settings.options import Options
from agent.testbed.simulator import SimulatedBackend
from agent.text.verdict import render
from tests.support.discovery import addresses, options_for
from tests.support.lab import running_lab
from tests.support.networks import leaf_spine, network
from tests.support.rounds import diagnose_now, simulated_round, staged

EDGES = "s-a a-b b-c c-d d-h d-i c-e e-j"
TREE = network(EDGES)
DEAF = dict.fromkeys("abcde", frozenset({"icmp", "tcp", "udp"}))


def tree(*faults, **habits):
    return staged(TREE, *faults, **{"steering": "none"} | habits)


def after_a_healthy_round(scenario):
    memory = simulated_round(replace(scenario, faults=())).memory
    return simulated_round(scenario, memory=memory)


def found(result):
    return [(fault.mode, sorted(fault.names)) for fault in result.faults]


STAGED = {
    "b>c@40ms-90ms": ("slow", ["b--c", "c"], {}),
    "b--c@mtu:1400": ("mtu", ["b--c", "c"], {"mtu": 1400}),
    "c>b@mtu:1281": ("mtu", ["b--c", "c"], {"mtu": 1281}),
    "b@filtered:h": ("blocked", ["b"], {"reason": "filtered", "unreachable": ("h",)}),
    "d@filtered:h": ("blocked", ["d"], {"reason": "filtered", "unreachable": ("h",)}),
    "b@no-route:h,j": ("blocked", ["b"], {"reason": "no-route", "unreachable": ("h", "j")}),
    "c@silent:h,j": ("blocked", ["b", "c"], {"reason": "silent", "unreachable": ("h", "j")}),
    "b>c@loop:i": ("loop", ["b", "c"], {"unreachable": ("i",)}),
}


def assert_is_named(result, spec):
    mode, names, fields = STAGED[spec]
    assert found(result) == [(mode, names)]
    assert {name: getattr(result.faults[0], name) for name in fields} == fields
    assert result.status == ("degraded" if mode in ("slow", "mtu") else "down")


@pytest.mark.parametrize("spec", STAGED)
@pytest.mark.parametrize(
    "habits",
    [{}, {"inbound_replies": True}, {"privileged": False}, {"nat": frozenset("a")}],
    ids=str,
)
def test_each_mode_is_named(spec, habits):
    assert_is_named(simulated_round(tree(spec, **habits)).result, spec)


@pytest.mark.parametrize("spec", ["b>c@40ms-90ms", "b--c@mtu:1400", "b@filtered:h", "b>c@loop:i"])
def test_each_mode_is_named_between_routers_that_ignore_pings(spec):
    scenario = tree(spec, ignoring=DEAF, error_rate=dict.fromkeys(DEAF, 100))
    assert_is_named(simulated_round(scenario).result, spec)


@pytest.mark.parametrize("spec", STAGED)
@pytest.mark.parametrize("family", ["ipv4", pytest.param("ipv6", marks=pytest.mark.sweep)])
def test_each_mode_is_named_on_real_packets(spec, family):
    with running_lab(staged(network(EDGES, family=family), spec, steering="none")) as lab:
        assert_is_named(diagnose_now(lab), spec)


def test_a_queue_in_the_lab_has_the_staged_delay_and_goes_with_its_fault():
    with running_lab(tree()) as lab:

        def median_to_h():
            result = diagnose_now(lab, "--evidence")
            return next(p.rtt for p in result.probes if p.target == "h" and p.sent > 5)

        lab.set_faults("b>c@60ms")
        assert median_to_h() == pytest.approx(0.06, abs=0.015)
        lab.set_faults()
        assert median_to_h() < 0.015


@pytest.mark.parametrize("spec", STAGED)
@pytest.mark.parametrize("has_history", [False, True])
def test_each_mode_is_named_with_targets_alone(spec, has_history, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    options, targets = options_for(TREE), list(addresses(TREE, "hij").values())
    if has_history:
        diagnose_targets(targets, SimulatedBackend(tree(), options), options)
    [fault] = diagnose_targets(
        targets, SimulatedBackend(tree(spec), options), options
    ).result.faults
    is_unknown_way = "silent" in spec and not has_history
    assert fault.mode == ("down" if is_unknown_way else STAGED[spec][0])


def test_several_modes_at_once_are_each_named():
    result = after_a_healthy_round(
        tree("c>e@70ms", "a--b@mtu:1420", "c@filtered:h", "d--i@30%")
    ).result
    assert [(fault.mode, fault.candidates[0].name) for fault in result.faults] == [
        ("blocked", "c"),
        ("lossy", "d--i"),
        ("slow", "c--e"),
        ("mtu", "a--b"),
    ]


def test_a_steady_delay_is_a_long_link_until_it_differs_from_the_past():
    assert simulated_round(tree("b>c@80ms")).result.status == "healthy"
    [fault] = after_a_healthy_round(tree("b>c@80ms", latency={"a--b": 0.03})).result.faults
    assert (fault.candidates[0].name, fault.loss) == ("b--c", 0)
    assert fault.delay == pytest.approx(0.08, abs=0.002)
    assert fault.jitter < 0.002


def test_a_greater_delay_behind_a_slight_one_is_found_too():
    faults = after_a_healthy_round(tree("a>b@30ms", "c>d@200ms")).result.faults
    assert [(f.candidates[0].name, round(f.delay, 2)) for f in faults] == [
        ("a--b", 0.03),
        ("c--d", 0.2),
    ]


def test_a_narrower_link_behind_a_narrow_one_is_found_too():
    faults = simulated_round(tree("a--b@mtu:1450", "c--d@mtu:1300")).result.faults
    assert [(f.candidates[0].name, f.mtu) for f in faults] == [("a--b", 1450), ("c--d", 1300)]


def test_a_queue_that_also_drops_is_one_fault():
    done = simulated_round(tree("b>c@50ms-150ms", "b>c@25%"))
    [fault] = done.result.faults
    assert (fault.mode, fault.candidates[0].name, bool(fault.delay)) == ("lossy", "b--c", True)
    assert ", and adds " in render(done)


@pytest.mark.parametrize("seed", range(5))
def test_answers_later_than_the_timeout_are_no_loss(seed):
    result = simulated_round(tree("a>b@1100ms-2200ms"), seed=seed).result
    assert found(result) == [("slow", ["a--b", "b"])]


@pytest.mark.parametrize("routers", ["b", "abcde"])
def test_routers_that_are_only_slow_to_answer_are_healthy(routers):
    scenario = tree(slow_to_answer=dict.fromkeys(routers, 0.3))
    assert simulated_round(scenario).result.status == "healthy"
    memory = simulated_round(tree()).memory
    assert simulated_round(scenario, memory=memory).result.status == "healthy"


@pytest.mark.parametrize("detour", ["a-x x-y y-c", "a-x:2 x-c"], ids=["longer", "as many hops"])
def test_another_route_is_no_slow_link(detour):
    topology = network(f"s-a a-b b-c c-h {detour}")
    scenario = staged(topology, steering="none", latency={"a--x": 0.04}, rerouted=True)
    memory = simulated_round(scenario).memory
    broken = replace(scenario, faults=staged(topology, "b--c").faults)
    assert found(simulated_round(broken, memory=memory).result) == [("down", ["b--c"])]


def test_branches_of_different_lengths_are_no_queue():
    fabric = leaf_spine(2, 3, hosts_per_leaf=2)
    latency = {name: 0.03 for name in fabric.links if "spine1" in name}
    scenario = staged(fabric, steering="none", latency=latency, per_packet=frozenset(fabric.nodes))
    assert after_a_healthy_round(scenario).result.status == "healthy"


class Stalling(SimulatedBackend):
    """A station that stands still for a moment in one exchange, with packets on their way."""

    exchanges_left = 0

    def exchange(self, batches, timeout):
        outcomes = super().exchange(batches, timeout)
        self.exchanges_left -= 1
        if self.exchanges_left:
            return outcomes
        return [
            replace(o, rtts=tuple(t + 0.3 / n for n, t in enumerate(o.rtts, 1))) for o in outcomes
        ]


@pytest.mark.parametrize("exchange", range(1, 7))
@pytest.mark.parametrize("has_history", [False, True])
def test_a_stalled_station_is_no_slow_link(exchange, has_history):
    backend = Stalling(tree(), Options())
    backend.exchanges_left = exchange
    memory = simulated_round(tree()).memory if has_history else NOTHING_KNOWN
    assert run_round(TREE, backend, Options(), memory).result.status == "healthy"


def test_a_narrow_link_that_says_so_is_healthy_and_noted():
    scenario = tree(link_mtu={"a--b": 1492})
    note = "A link after a has an MTU of 1492, and says so to larger packets."
    with running_lab(scenario) as lab:
        for result in simulated_round(scenario).result, diagnose_now(lab):
            assert (result.status, result.notes) == ("healthy", (note,))
    [fault] = simulated_round(tree("c--d@mtu:1400", link_mtu={"a--b": 1492})).result.faults
    assert (fault.candidates[0].name, fault.mtu) == ("c--d", 1400)


def test_a_station_with_a_small_mtu_sends_what_it_can():
    with running_lab(tree("c--d@mtu:1300", link_mtu={"s--a": 1420})) as lab:
        result = diagnose_now(lab)
    assert ([fault.mtu for fault in result.faults], result.packets.not_sent) == ([1300], 0)


@pytest.mark.parametrize("spec", ["h@mtu:1024", "b@mtu:1052", "h@mtu:100"])
def test_a_rule_against_large_pings_is_no_black_hole(spec):
    assert simulated_round(tree(spec)).result.status == "healthy"


@pytest.mark.parametrize("seed", range(10))
def test_heavy_loss_is_no_black_hole_and_no_block(seed):
    result = simulated_round(tree("a--b@50%", "d--h", burst=3.0), seed=seed).result
    assert {fault.mode for fault in result.faults} == {"down", "lossy"}


@pytest.mark.parametrize("dead", ["d", "c--d", "h"])
def test_a_missing_route_that_echoes_a_dead_element_blames_that(dead):
    done = simulated_round(tree(dead, rerouted=True))
    assert any(error.kind == "no-route" for seen in done.observations for error in seen.errors)
    [fault] = done.result.faults
    assert (fault.mode, dead in fault.names, "a" in fault.names) == ("down", True, False)


def test_many_destinations_behind_one_filter_are_one_fault():
    hosts = [f"h{number}" for number in range(60)]
    topology = network([("s", "a"), ("a", "b"), ("b", "c"), *(("c", host) for host in hosts)])
    scenario = staged(topology, f"b@filtered:{','.join(hosts[:40])}", steering="none")
    [fault] = simulated_round(scenario).result.faults
    assert (fault.names, set(fault.unreachable)) == ({"b"}, set(hosts[:40]))


@pytest.mark.parametrize(
    ("spec", "line", "evidence"),
    [
        ("b>c@80ms", "DEGRADED: link b--c (83%) or node c (17%) adds 80 ms", ": 81 ms"),
        ("b--c@mtu:1400", "drops packets of more than 1400 bytes", "large ping to"),
        ("b@no-route:h", "DOWN: node b has no route to some destinations", '"no-route" from'),
        ("b>c@loop:i", "DOWN: b and c send packets in a loop; 1 unreachable", '"time-exceeded"'),
    ],
)
def test_the_terminal_says_what_is_wrong_and_shows_why(spec, line, evidence):
    first, _, rest = click.unstyle(render(after_a_healthy_round(tree(spec)))).partition("\n")
    assert line in first
    assert evidence in rest


def test_the_checks_of_a_healthy_round_add_few_packets():
    done = simulated_round(staged(leaf_spine(4, 8, hosts_per_leaf=4)))
    counted = sum(seen.sent for seen in done.observations if seen.counts_packets)
    assert done.result.packets.sent < 1.2 * counted
    assert {seen.signal for seen in done.observations} == {"delivery"}


def test_a_delay_with_no_history_is_said_to_be_a_lower_bound():
    scenario = tree("b>c@40ms-90ms")
    first, later = simulated_round(scenario).result, after_a_healthy_round(scenario).result
    assert first.faults[0].delay < 0.04 < later.faults[0].delay < 0.09
    assert ("may be greater" in first.notes[0], later.notes) == (True, ())


@pytest.mark.parametrize("dead", ["c", "d"])
def test_a_withdrawn_route_is_no_block_although_nobody_says_that_it_is_missing(dead):
    [fault] = simulated_round(tree(dead, rerouted=True, hidden=frozenset("a"))).result.faults
    assert (fault.mode, dead in fault.names) == ("down", True)
