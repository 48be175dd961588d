"""Rounds that something other than a steady fault gets in the way of."""

import math
import subprocess

import pytest
from msgspec.structs import replace

from agent.round.run import run_round
from agent.settings.options import Options
from agent.testbed.scenario import StagedFault
from agent.testbed.simulator import SimulatedBackend
from tests.support.lab import running_lab
from tests.support.networks import RING, from_topohub, leaf_spine, network, unnumbered
from tests.support.rounds import blamed, diagnose_now, simulated_round, staged

WITHOUT_RAW_SOCKETS = ["setpriv", "--bounding-set=-net_raw", "--inh-caps=-net_raw"]


def nft(lab, node, hook, rule):
    script = f"table inet test {{ chain c {{ type filter hook {hook} priority 0; {rule}; }}; }}"
    lab.run(["nft", "-f", "-"], node, input=script, check=True)


def test_one_lost_packet_is_healthy():
    with running_lab(staged(network(RING))) as lab:
        nft(lab, "h", "input", "icmp type echo-request limit rate 1/day burst 1 packets drop")
        result = diagnose_now(lab)
    assert (result.status, result.not_answering) == ("healthy", ())
    assert result.packets.sent > result.packets.answered


@pytest.mark.parametrize("steering", ["auto", "none"])
@pytest.mark.parametrize("edge", ["starts", "ends"])
def test_a_fault_that_starts_or_ends_mid_round_blames_no_bystander(edge, steering):
    topology = from_topohub("sndlib/nobel-eu")
    links = list(topology.links)
    for seed, moment in enumerate([0.002, 0.03, 0.1, 0.15, 0.2, 0.3, 0.4, 1.1, 1.3, 1.6, 2.0]):
        faulty = links[3 * seed]
        scenario = staged(topology, StagedFault(faulty, **{edge: moment}), steering=steering)
        result = simulated_round(scenario, seed=seed).result
        assert all(faulty in names for names in blamed(result)), (moment, result.faults)
        assert len(result.faults) <= 1


def test_a_second_fault_during_the_follow_ups_blames_no_bystander():
    topology = network(RING + " a-x x-y a-z y-z:3")
    for seed, moment in enumerate([1.0, 1.2, 1.4, 1.5, 1.6, 1.7, 1.8, 1.9, 2.0, 2.2]):
        scenario = staged(topology, "b--c", StagedFault("a--e", starts=moment))
        for names in blamed(simulated_round(scenario, seed=seed).result):
            assert {"b--c", "a--e"} & set(names), moment


def test_a_fault_that_starts_mid_round_blames_no_bystander_on_real_packets():
    with running_lab(staged(network(RING))) as lab:
        nft(lab, "b", "prerouting", "meta l4proto icmp quota over 3000 bytes drop")
        assert all("b" in names for names in blamed(diagnose_now(lab)))


def test_foreign_and_duplicated_replies_do_not_hide_loss():
    topology = network(RING)
    with running_lab(staged(topology, "c--h@30%")) as lab:
        address = topology.nodes["h"].address
        other = lab.popen(["ping", "-q", "-i", "0.01", address], stdout=subprocess.DEVNULL)
        [fault] = diagnose_now(lab).faults
        other.terminate()
        other.wait()
    assert fault.names == {"c--h", "h"}


def test_a_local_firewall_gives_no_verdict():
    with running_lab(staged(network(RING))) as lab:
        nft(lab, "s", "output", "meta l4proto icmp drop")
        result = diagnose_now(lab)
    assert (result.status, result.faults, result.packets.sent) == ("unknown", (), 0)
    assert any("could not send" in note for note in result.notes)


def test_answers_from_a_box_on_the_way_are_not_healthy():
    chain = unnumbered(network("s-a a-b b-c c-h"))
    host, box = (chain.nodes[name].address for name in "ha")
    with running_lab(staged(chain, "c--h", steering="none")) as lab:
        rule = f"type nat hook prerouting priority 0; ip daddr {host} dnat to {box}"
        script = f"table ip test {{ chain c {{ {rule}; }}; }}"
        lab.run(["nft", "-f", "-"], "a", input=script, check=True)
        result = diagnose_now(lab)
    assert result.status == "unknown"
    assert any("answering in their place" in note for note in result.notes)


def test_packets_that_were_not_sent_blame_nothing():
    topology = network(RING)
    with running_lab(staged(topology)) as lab:
        addresses = ", ".join(topology.addresses_of("h"))
        nft(lab, "s", "output", f"ip daddr {{ {addresses} }} drop")
        result = diagnose_now(lab, steering="none")
    assert (result.faults, result.not_answering) == ((), ())
    assert result.packets.not_sent
    assert {"h", "c--h"} <= set(result.unobserved)


def test_without_raw_sockets_plain_pings_still_name_a_fault():
    with running_lab(staged(network(RING), "b--c")) as lab:
        lab.run(["sh", "-c", "echo 0 0 > /proc/sys/net/ipv4/ping_group_range"], check=True)
        result = diagnose_now(lab, prefix=WITHOUT_RAW_SOCKETS)
    assert blamed(result) == [["b--c", "c"]]
    assert any("CAP_NET_RAW" in note.upper() for note in result.notes)


def test_source_and_interface_can_be_set():
    topology = network(RING)
    with running_lab(staged(topology, "c--d")) as lab:
        route = lab.run(["ip", "-o", "route", "get", topology.nodes["a"].address]).stdout.split()
        interface, source = route[route.index("dev") + 1], topology.links["s--a"].addresses[0]
        assert blamed(diagnose_now(lab, interface=interface, source=source)) == [["c--d"]]


def test_a_saved_baseline_exposes_a_dead_link_that_has_no_address():
    topology = unnumbered(network(RING))
    healthy = simulated_round(staged(topology, steering="none"))
    outage = staged(topology, "b--c", rerouted=True, steering="none")
    assert simulated_round(outage).result.route_changes, "without history it could be a new cost"
    memory = healthy.memory
    for seed in range(3):
        done = simulated_round(outage, seed=seed, memory=memory)
        assert blamed(done.result) == [["b--c"]]
        memory = done.memory


def test_a_router_that_has_moved_further_away_exposes_its_dead_link_whatever_answers_for_it():
    actual = leaf_spine(3, 4)
    habits = {"steering": "none", "inbound_replies": True, "rerouted": True}
    memory = simulated_round(staged(actual, **habits), believed=unnumbered(actual)).memory
    outage = staged(actual, "leaf0--spine1", **habits)
    done = simulated_round(outage, believed=unnumbered(actual), memory=memory)
    assert blamed(done.result) == [["leaf0--spine1"]]


def test_routers_that_stop_honouring_steering_are_no_fault():
    topology = network(RING)
    willing = simulated_round(staged(topology)).memory
    done = simulated_round(staged(topology, steering="none"), memory=willing)
    assert (done.result.status, any(done.memory.steering.values())) == ("healthy", False)


def test_refusal_is_remembered_until_paths_are_measured_again():
    topology, options = network(RING), Options()
    refused = simulated_round(staged(topology, steering="none")).memory
    for memory, unverified in [(refused, ("c--d",)), (refused.without_refusals(), ())]:
        backend = SimulatedBackend(staged(topology), options)
        done = run_round(topology, backend, options, memory)
        assert done.result.unverified == unverified


@pytest.mark.parametrize("limit", [1, 20, 150, 600])
def test_a_packet_limit_is_never_passed_and_never_causes_a_false_verdict(limit):
    topology = from_topohub("sndlib/nobel-eu")
    faulty = next(iter(topology.links))
    result = simulated_round(staged(topology, faulty), max_packets=str(limit)).result
    assert result.packets.sent <= limit
    assert all(faulty in names for names in blamed(result))
    assert result.status != "healthy" or faulty in result.unobserved


def test_the_stated_detectable_loss_follows_the_budget():
    for loss in (0.02, 0.3):
        result = simulated_round(staged(network(RING)), detect_loss=str(loss)).result
        assert math.isclose(result.detectable_loss, loss, rel_tol=0.3)
        assert result.detectable_loss <= loss


def test_background_loss_is_no_fault():
    topology = from_topohub("sndlib/nobel-eu")
    scenario = staged(topology, background_loss=dict.fromkeys(topology.elements, 0.001))
    assert {simulated_round(scenario, seed=s).result.status for s in range(25)} == {"healthy"}


@pytest.mark.parametrize("loss", [0.07, 0.2, 0.5])
def test_the_loss_interval_holds_the_true_rate(loss):
    scenario = staged(network(RING), StagedFault("a--b", loss))
    faults = [simulated_round(scenario, seed=s, detect_loss="3%").result.faults for s in range(12)]
    assert all(fault.names == {"a--b"} for [fault] in faults)
    assert sum(fault.loss_interval[0] <= loss <= fault.loss_interval[1] for [fault] in faults) >= 10


def test_targets_narrow_the_round():
    topology, options = network(RING), replace(Options(), steering="none")
    backend = SimulatedBackend(staged(topology, "b--c"), options)
    result = run_round(topology, backend, options, targets=["d"]).result
    assert result.status == "healthy"
    assert {"b--c", "h"} <= set(result.unobserved)
