"""Importing onto a file that exists."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent.errors import HopblameError
from planner.network.topology import Node
from tests.agent.importers.importing import example, imported, noted

HEADER = "from,from port,to,to port,cost\n"
LINKS = HEADER + "a,1,b,1,10\nb,2,c,1,10\nb,3,c,2,10\nc,3,d,1,10\n"
EDITED = """\
# Kept by the night shift.
station: a
nodes:
    a: {address: 192.0.2.1}
    b:    # replaced in May
        address: 192.0.2.2
    c: {}
    d: {}  # "to go" #soon
    mine: {}

# The cables
links:
- {ends: [a, b], interfaces: [1, 1], cost: 99}  # slow
- ends: [b, c]  # first of two
  interfaces: [2, 1]
  cost: 10
- {ends: [b, c], interfaces: [3, 2], cost: 10}
- {ends: [c, d], interfaces: [3, 1], cost: 10}
- {ends: [a, mine]}
# the end
"""


@pytest.fixture
def file(tmp_path):
    imported(tmp_path, LINKS)
    (tmp_path / "network.yaml").write_text(EDITED)
    return tmp_path / "network.yaml"


def test_the_same_source_changes_nothing(file):
    _, report = imported(file.parent, LINKS)
    assert (file.read_text(), report["written"]) == (EDITED, False)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_changes_arrive_and_edits_and_comments_stay(file, newline):
    file.write_bytes(EDITED.replace("\n", newline).encode())
    _, report = imported(file.parent, HEADER + "a,1,b,1,20\nb,2,c,1,30\nb,3,c,2,10\nc,4,e,1,1\n")
    expected = """\
# Kept by the night shift.
station: a
nodes:
    a: {address: 192.0.2.1}
    b:    # replaced in May
        address: 192.0.2.2
    c: {}
    # "to go" #soon
    mine: {}
    e: {}

# The cables
links:
- {ends: [a, b], interfaces: [1, 1], cost: 99}  # slow
- {ends: [b, c], interfaces: [2, 1], cost: 30}  # first of two
- {ends: [b, c], interfaces: [3, 2], cost: 10}
- {ends: [a, mine]}
- {ends: [c, e], interfaces: [4, 1]}
# the end
"""
    assert file.read_bytes().decode() == expected.replace("\n", newline)
    assert {kind: len(entries) for kind, entries in report["difference"].items()} == {
        "added": 2,
        "removed": 2,
        "changed": 1,
    }
    assert "a--b" in noted(report, "a source differs")[0]


def test_the_second_of_two_parallel_links_keeps_its_name(file):
    topology, _ = imported(file.parent, LINKS.replace("b,2,c,1,10\n", ""))
    assert topology.links["b--c#2"].interfaces == ("3", "2")
    assert "b--c" not in topology.links


def test_what_the_owner_removed_stays_removed(file):
    file.write_text("".join(line for line in EDITED.splitlines(True) if "d]" not in line))
    for _ in range(2):
        topology, report = imported(file.parent, LINKS)
        assert "c--d" not in topology.links
        assert noted(report, "you removed") == ["c--d"]


def test_what_the_owner_edited_outlives_its_source(file):
    topology, report = imported(file.parent, LINKS.replace("a,1,b,1,10\n", ""))
    assert topology.links["a--b"].cost == (99, 99)
    assert noted(report, "Gone from the source") == ["a--b", "a"]


def test_another_source_adds_and_removes_nothing(file):
    for _ in range(2):
        topology, _ = imported(file.parent, {"more.csv": "from,to\nd,e\n"})
        assert len(topology.links) == 6
    topology, _ = imported(file.parent, {"input": LINKS, "more.csv": "from,to\nd,f\n"})
    assert {"e", "f"} & topology.nodes.keys() == {"f"}


def test_a_source_that_knows_less_erases_nothing(tmp_path):
    before, _ = imported(tmp_path, example("ospf.json"))
    trace = "1  198.19.0.1  1 ms\n2  198.19.1.2  1 ms\n3  198.18.0.4  1 ms\n"
    for _ in range(2):
        assert imported(tmp_path, {"trace": trace})[0] == before


def test_a_later_snapshot_changes_costs_under_any_file_name(tmp_path):
    imported(tmp_path, {"monday": example("ospf.json")})
    later = example("ospf.json").replace('"tos0Metric": 5', '"tos0Metric": 50')
    topology, _ = imported(tmp_path, {"tuesday": later})
    assert topology.links["198.18.0.1--198.18.0.2"].cost == (50, 10)


def test_a_renamed_router_is_recognised_and_a_link_that_is_down_is_kept(tmp_path):
    file = tmp_path / "network.yaml"
    imported(tmp_path, example("ospf.json"))
    file.write_text(re.sub(r"198\.18\.0\.4(?=[:\]])", "edge", file.read_text()))
    before = file.read_text()
    database = json.loads(example("ospf.json"))
    routers = database["routerLinkStates"]["areas"]["0.0.0.0"]
    del routers[2]["routerLinks"]["link2"], routers[3]["routerLinks"]["link1"]
    _, report = imported(tmp_path, json.dumps(database))
    assert (file.read_text(), noted(report, "--prune")) == (before, ["198.18.0.3--edge"])
    topology, _ = imported(tmp_path, json.dumps(database), "--prune")
    assert topology.links_at["edge"] == []


def test_a_file_in_flow_style_keeps_its_values_and_comments(tmp_path):
    file = tmp_path / "network.yaml"
    file.write_text("station: a  # here\nnodes: {a: {address: 192.0.2.1}, b: {}}\n")
    topology, _ = imported(tmp_path, LINKS)
    assert (len(topology.links), topology.owner_of) == (4, {"192.0.2.1": "a"})
    assert "# here" in file.read_text()


@pytest.mark.parametrize("flags", [(), ("--prune",)])
@pytest.mark.parametrize("layout", [r"{\1, role: Switch}", r"\n    \1\n    role: Switch"])
def test_a_role_stays_while_its_node_changes_or_leaves_the_source(tmp_path, layout, flags):
    host = "define host {{\nhost_name {}\naddress {}\n}}\n".format
    file = tmp_path / "network.yaml"
    imported(tmp_path, host("a", "192.0.2.1") + host("b", "192.0.2.2"))
    file.write_text(re.sub(r"\{(address: .*)\}", layout, file.read_text()))
    topology, _ = imported(tmp_path, host("a", "192.0.2.9"), *flags)
    assert topology.nodes["a"] == Node("a", "192.0.2.9", role="switch")
    assert topology.nodes["b"] == Node("b", "192.0.2.2", role="switch")


def test_a_role_follows_a_node_that_the_source_gives_a_name(tmp_path):
    file = tmp_path / "network.yaml"
    file.write_text("station: s\nnodes: {s: {}, 192.0.2.1: {address: 192.0.2.1, role: host}}\n")
    topology, _ = imported(tmp_path, "define host {\nhost_name mail\naddress 192.0.2.1\n}\n")
    assert topology.nodes["mail"] == Node("mail", "192.0.2.1", role="host")


def test_the_station_moves_only_when_asked(file):
    assert imported(file.parent, LINKS, "--station", "c")[0].station == "c"
    assert imported(file.parent, LINKS)[0].station == "c"


def test_an_output_that_is_no_topology_is_left_alone(tmp_path):
    (tmp_path / "network.yaml").write_text(LINKS)
    with pytest.raises(HopblameError, match="left alone"):
        imported(tmp_path, LINKS)
    assert (tmp_path / "network.yaml").read_text() == LINKS


NAMES = st.sampled_from(["a", "b", "c", "a--b", "192.0.2.1", "192.0.2.2"])
ADDRESSES = st.sampled_from(["", "", "192.0.2.1", "192.0.2.3", "192.0.2.4"])
ROWS = st.lists(st.tuples(NAMES, NAMES, ADDRESSES, ADDRESSES, st.sampled_from("12")), max_size=6)


@settings(derandomize=True, deadline=None, max_examples=100, database=None)
@given(st.lists(ROWS, min_size=2, max_size=3), st.booleans())
def test_any_history_of_sources_loads_settles_and_keeps_comments(tmp_path_factory, history, same):
    folder = tmp_path_factory.mktemp("history")
    file = folder / "network.yaml"
    file.write_text("station: s\nnodes:\n  s: {}  # mine\n")
    for number, rows in enumerate(history):
        table = "from,to,from ip,to ip,cost\ns,a,,,1\n" + "\n".join(map(",".join, rows))
        files = {"links" if same else f"links{number}": table}
        topology, _ = imported(folder, files)
    assert "  s: {}  # mine\n" in file.read_text()
    assert imported(folder, files)[0] == topology


def test_groups_stay_and_lose_only_what_has_gone(file):
    file.write_text(f"{EDITED}groups:\n  duct: [b--c, c--d]  # north\n  far: [d]\n  own: [mine]\n")
    _, report = imported(file.parent, HEADER + "a,1,b,1,10\nb,2,c,1,10\nb,3,c,2,10\nc,4,e,1,1\n")
    assert file.read_text().endswith("# the end\ngroups:\n  duct: [b--c]  # north\n  own: [mine]\n")
    assert "far: [d]" in report["difference"]["removed"]


def test_a_group_gives_way_to_a_new_node_of_its_name(file):
    file.write_text(f"{EDITED}groups: {{e: [a, b]}}\n")
    topology, _ = imported(file.parent, LINKS + "c,4,e,1,1\n")
    assert topology.groups == {"e (2)": ("a", "b")}
