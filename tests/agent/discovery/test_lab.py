"""Discovery and import against real routers and the real programs."""

import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from msgspec.structs import replace

from agent.testbed.scenario import Scenario
from agent.topology.file import load_topology
from tests.support.discovery import addresses, sixty_routers, true_links, true_name
from tests.support.lab import running_lab
from tests.support.networks import network
from tests.support.rounds import diagnose_now, staged

FRR = Path("/usr/lib/frr")


def require(*programs):
    search = f"{os.environ['PATH']}:/usr/sbin:{FRR}"
    if missing := [each for each in programs if not shutil.which(each, path=search)]:
        pytest.skip(f"needs {', '.join(missing)}")


def run(lab, *argv, node=None):
    done = lab.run(argv, node)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def eventually(attempt):
    deadline = time.monotonic() + 90
    while not (result := attempt()):
        assert time.monotonic() < deadline
        time.sleep(0.5)
    return result


@pytest.fixture(scope="module")
def mesh():
    with running_lab(Scenario(sixty_routers(), inbound_replies=True), ospf=True) as lab:
        yield lab


@pytest.mark.sweep
def test_loopbacks_alone_give_sixty_routers_and_a_dead_one_is_one_fault(mesh, tmp_path):
    truth, loopbacks, output = mesh.topology, tmp_path / "loopbacks", tmp_path / "found.yaml"
    loopbacks.write_text("\n".join(node.address for node in truth.nodes.values()))
    run(mesh, "hopblame", "discover", "--targets-file", loopbacks, "-o", output)
    found = load_topology(output)
    assert sorted(true_name(found, truth, name) for name in found.nodes) == sorted(truth.nodes)
    assert set(true_links(found, truth)) <= set(true_links(truth, truth))

    busiest = max(found.nodes.keys() - {found.station}, key=lambda n: (len(found.links_at[n]), n))
    mesh.set_faults(true_name(found, truth, busiest))
    try:
        result = diagnose_now(mesh, "--topology", output)
    finally:
        mesh.set_faults()
    assert [busiest in fault.names for fault in result.faults] == [True], result.faults


def frr_database(lab, path):
    """Swap the station's BIRD for FRR until FRR has heard of every link."""
    truth = lab.topology
    ports = json.loads(run(lab, "ip", "-json", "address"))
    at = {each["local"]: port["ifname"] for port in ports for each in port["addr_info"]}
    settings = "".join(
        f"interface {at[link.address_at(truth.station)]}\n ip ospf network point-to-point\n"
        f" ip ospf hello-interval 1\n ip ospf dead-interval 4\n"
        f" ip ospf cost {link.cost_from(truth.station):.0f}\n"
        for link in truth.links_at[truth.station]
    )
    own = truth.nodes[truth.station].address
    settings += f"router ospf\n ospf router-id {own}\n network 198.18.0.0/15 area 0\n"
    birdc = "birdc", "-s", run(lab, "sh", "-c", f"ls /run/*/bird/{truth.station}/socket").strip()
    run(lab, *birdc, "disable", "ospf1")
    prepare = 'install -d -o frr -g frr /run/frr && echo "$0" > /run/frr/ospfd.conf'
    run(lab, "sh", "-c", prepare, settings)
    daemons = [lab.popen([FRR / "zebra", "-f", "/dev/null"])]
    try:
        eventually(lambda: lab.run(["test", "-S", "/run/frr/zserv.api"]).returncode == 0)
        daemons.append(lab.popen([FRR / "ospfd", "-f", "/run/frr/ospfd.conf"]))

        def complete():
            text = lab.run(["vtysh", "-c", "show ip ospf database router json"]).stdout
            return text.count("point-to-point") == 2 * len(truth.links) and text

        path.write_text(eventually(complete))
    finally:
        for daemon in reversed(daemons):
            daemon.terminate()
            daemon.wait()
        run(lab, *birdc, "enable", "ospf1")


@pytest.mark.sweep
def test_frr_database_gives_every_link_and_a_cut_is_named_after_rerouting(mesh, tmp_path):
    require("zebra", "ospfd", "vtysh", "birdc")
    if os.geteuid():
        pytest.skip("FRR switches to its own user, which needs root")
    truth, output = mesh.topology, tmp_path / "imported.yaml"
    frr_database(mesh, tmp_path / "ospf.json")
    run(mesh, "hopblame", "import", tmp_path / "ospf.json", "-o", output)
    found = load_topology(output)

    def facts(link):
        return frozenset(zip(link.addresses, link.cost, strict=True))

    names = {facts(link): name for name, link in found.links.items()}
    assert len(found.nodes) == 60
    assert true_name(found, truth, found.station) == truth.station
    assert true_links(found, truth) == true_links(truth, truth)
    assert names.keys() == set(map(facts, truth.links.values()))

    cut = min(truth.links_at[truth.station], key=lambda link: link.cost)
    mesh.set_faults(cut.name)
    try:
        result = diagnose_now(mesh, "--topology", output)
    finally:
        mesh.set_faults()
    assert [fault.candidates[0].name for fault in result.faults] == [names[facts(cut)]]


@pytest.fixture(scope="module")
def small():
    with running_lab(Scenario(network("s-a a-b a-b b-c"))) as lab:
        yield lab


@pytest.mark.parametrize(
    "program", ["mtr --json -n -c1 -G1", "traceroute -n -q1 -N1"], ids=["mtr", "traceroute"]
)
def test_a_real_trace_imports(small, tmp_path, program):
    require(program.split()[0])
    truth = small.topology

    def complete():
        text = run(small, *program.split(), truth.nodes["c"].address)
        return "???" not in text and "*" not in text and text

    (tmp_path / "trace").write_text(eventually(complete))
    run(small, "hopblame", "import", tmp_path / "trace", "--station", "s", "-o", tmp_path / "out")
    assert true_links(load_topology(tmp_path / "out"), truth) == ["a-b", "a-s", "b-c"]


def test_real_lldp_neighbours_import_in_both_json_styles(small, tmp_path):
    require("lldpd", "lldpcli")
    if os.geteuid():
        pytest.skip("lldpd switches to its own user, which needs root")
    truth = small.topology
    # lldpd looks up its own name, and the lab has no DNS.
    start = "export RES_OPTIONS=attempts:0; hostname $0; "
    start += "exec lldpd -d -I '*' -u /run/$0.sock -p /run/$0.pid"
    daemons = []
    try:
        # Of several that start at once, one may never list a neighbour.
        for name in truth.nodes:
            argv = ["unshare", "-u", "sh", "-c", start, name]
            daemons.append(small.popen(argv, name, stderr=subprocess.PIPE, text=True))
            assert any("resume operations" in line for line in daemons[-1].stderr)
        for name, style in zip(truth.nodes, ["json", "json0"] * 2, strict=True):

            def complete(name=name, style=style):
                for each in truth.nodes:
                    small.run(f"lldpcli -u /run/{each}.sock update".split())
                cli = ["lldpcli", "-u", f"/run/{name}.sock", "-f", style]
                text = small.run([*cli, "show", "neighbors"], name).stdout
                return text.count('"via"') == len(truth.links_at[name]) and text

            (tmp_path / f"{name}.json").write_text(eventually(complete))
    finally:
        for daemon in daemons:
            daemon.terminate()
            daemon.wait()
            daemon.stderr.close()
    run(small, "hopblame", "import", *tmp_path.glob("*.json"), "-o", tmp_path / "out")
    found = load_topology(tmp_path / "out")
    assert found.nodes.keys() == truth.nodes.keys()
    assert true_links(found, truth) == true_links(truth, truth)
    assert all(all(link.interfaces) for link in found.links.values())


def test_bare_targets_are_diagnosed_from_the_paths_saved_earlier(tmp_path):
    truth = network("s-a a-b b-h1 b-h2 b-h3 a-h4")
    targets = addresses(truth, ["h1", "h2", "h3", "h4"]).values()
    with running_lab(Scenario(truth, inbound_replies=True)) as lab:

        def diagnosed():
            environment = os.environ | {"XDG_STATE_HOME": str(tmp_path)}
            return json.loads(lab.run(["diagnose-now", "--json", *targets], env=environment).stdout)

        assert diagnosed()["status"] == "healthy"
        lab.set_faults("b")
        (fault,) = diagnosed()["faults"]
    assert truth.links["a--b"].address_at("b") in [each["name"] for each in fault["candidates"]]


def test_a_url_sets_the_probe_of_its_node_in_a_topology():
    truth = network("s-a a-h")
    with running_lab(Scenario(truth, ignoring={"h": frozenset(["icmp"])})) as lab:
        result = diagnose_now(lab, "--evidence", f"https://{truth.nodes['h'].address}/")
    assert result.status == "healthy"
    assert any(probe.answered for probe in result.probes if probe.target == "h")


def test_check_fails_on_a_fault_and_gives_safe_advice_first():
    truth = network("s-a a-b a-c b-c c-h")
    links = {name: replace(link, addresses=(None, None)) for name, link in truth.links.items()}
    with running_lab(staged(replace(truth, links=links), "h", steering="none")) as lab:
        done = lab.run(["hopblame", "check", "--topology", lab.topology_path, "--json"])
    findings = {(each["level"], each["subject"]): each for each in json.loads(done.stdout)}
    assert done.returncode == 3
    assert "is down" in findings["error", "probes"]["text"]
    assert findings["warning", "steering"]["fix"].startswith("Give links their `addresses`")
