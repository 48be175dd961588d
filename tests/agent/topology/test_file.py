import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent.errors import FileError
from agent.topology.file import load_topology
from agent.topology.writer import topology_yaml
from planner.network.topology import Link, Node, Topology

CLEAN = """\
station: no
nodes:
  no: {address: 192.0.2.1/32, role: Router}
  1.10: {address: gw.example.net, aliases: "2001:DB8:0::1"}
  010:
links:
  - &first {ends: [no, 1.10], addresses: [null, 192.0.2.3/31], cost: [1, 2.5]}
  - {<<: *first, addresses: null, standby: yes}
  - {ends: [1.10, 010], interfaces: ["", 1/1], name: Zürich}
"""
fuzz = settings(derandomize=True, deadline=None, max_examples=300, database=None)


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("topology") / "network.yaml"

    def from_text(text):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_topology(path)

    return from_text


@pytest.mark.parametrize(
    "text", [CLEAN, "\ufeff" + CLEAN.replace("\n", "\r\n"), f"---\n{CLEAN}---\n", CLEAN.strip()]
)
def test_values_stay_as_typed(load, text):
    nodes = (
        Node("no", "192.0.2.1", role="router"),
        Node("1.10", "gw.example.net", ("2001:db8::1",)),
        Node("010"),
    )
    links = (
        Link("no--1.10", ("no", "1.10"), (None, "192.0.2.3"), cost=(1, 2.5)),
        Link("no--1.10#2", ("no", "1.10"), cost=(1, 2.5), standby=True),
        Link("Zürich", ("1.10", "010"), interfaces=(None, "1/1")),
    )
    assert load(text) == Topology("no", *({e.name: e for e in each} for each in (nodes, links)))


@pytest.mark.parametrize(
    ("right", "wrong", "complaint"),
    [
        ("station: no", "station: non", r":1: 'non' is not under `nodes`; did you mean 'no'"),
        ("station: no", "```yaml\nstation: no", r":1: .* Markdown code fence; remove it"),
        ("  010:", "  no:", r":5: 'no' is already on line 3"),
        ("  010:", "\t010:", r":5: .* indented with a tab"),
        ("  010:", "  010: 192.0.2.9", r":5: 010: write its address as"),
        ("{address: gw", "{adress: gw", r":4: .*unknown key `adress`; did you mean 'address'"),
        ("192.0.2.1/32", "192.0.2.l", r":3: '192.0.2.l' is not an address"),
        ("192.0.2.1/32", "fe80::1%eth0", r":3: .* without its zone"),
        ("Router", "firewall", r":3: role: 'firewall' is not a role; write router, switch or host"),
        ("Router", "[router]", r":3: role: expected text"),
        ("Router", "router, probe: https", r":3: probe: 'https' is not a probe; write icmp"),
        ("Router", "router, optional: maybe", r":3: optional: write true or false"),
        ("192.0.2.3/31", "192.0.2.1", r":7: 192.0.2.1 already belongs to 'no'"),
        ("[1, 2.5]", "0", r":7: cost: write a number above 0"),
        ("[1, 2.5]", "nan", r":7: cost: write a number above 0"),
        ("[1.10, 010]", "[010, 010]", r":9: both ends are '010'"),
        ("name: Zürich", "name: no", r":9: 'no' is taken"),
        ("standby: yes", "standby: maybe", r":8: standby: write true or false"),
        ("standby: yes", "standby: " + "[" * 40, r":8: nested deeper than the limit"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_is_named_with_its_line(load, right, wrong, complaint):
    with pytest.raises(FileError, match=complaint):
        load(CLEAN.replace(right, wrong))


def test_members_of_a_group_go_by_name_or_by_their_ends(load):
    topology = load(f"{CLEAN}groups:\n  duct: [no--1.10#2, 010 -- 1.10, Zürich]\n  7: 010\n")
    assert topology.groups == {"duct": ("no--1.10#2", "Zürich"), "7": ("010",)}
    assert load(topology_yaml(topology)) == topology


@pytest.mark.parametrize(
    ("group", "complaint"),
    [
        ("duct: [Zurich]", "'Zurich' is no node and no link; did you mean 'Zürich'"),
        ("duct: [1.10--no]", "fits several links; write 'no--1.10' or 'no--1.10#2'"),
        ("duct: [[no, 1.10]]", "list its nodes and links"),
        ("duct:", "list its nodes and links"),
        ("Zürich: [no]", "'Zürich' is taken"),
    ],
)
def test_a_mistake_in_a_group_is_named_with_its_line(load, group, complaint):
    with pytest.raises(FileError, match=f":11: .*{complaint}"):
        load(f"{CLEAN}groups:\n  {group}\n")


def test_another_encoding_is_named(load):
    with pytest.raises(FileError, match=":9: this is not UTF-8"):
        load(CLEAN.encode("cp1252"))


@fuzz
@given(
    st.integers(0, len(CLEAN)), st.integers(0, 12), st.text("[]{}:,-&*<!#'\"\n\t 1a") | st.text()
)
def test_any_damage_gives_a_topology_or_a_clear_error(load, start, length, damage):
    try:
        topology = load(CLEAN[:start] + damage + CLEAN[start + length :])
    except FileError:
        return
    assert load(topology_yaml(topology)) == topology


NAMES = st.one_of(
    st.text(st.characters(exclude_categories=["Cc", "Cs"]), min_size=1, max_size=30),
    st.text(" :#-,a?\\\"'", min_size=1, max_size=4),
    st.sampled_from(["<<", "null", "~", "---", "\u2028" * 255]),
)


@fuzz
@given(
    st.lists(NAMES, min_size=3, max_size=3, unique=True),
    st.floats(1e-9, 1e9),
    st.booleans(),
    st.sampled_from([None, "router", "switch", "host"]),
    st.sampled_from([None, ("icmp", 0), ("tcp", 443), ("udp", 53)]),
)
def test_whatever_is_written_reads_back(load, names, cost, standby, role, probe):
    a, b, name = names
    link = Link(name, (a, b), (None, "2001:db8::"), (name, None), (cost, 1.0), standby)
    nodes = {a: Node(a, "192.0.2.1", ("::1",)), b: Node(b, None, (), role, probe, standby)}
    topology = Topology(b, nodes, {name: link})
    assert load(topology_yaml(topology)) == topology
