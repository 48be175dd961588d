"""Writing the topology file: one line for each node, link and group, with defaults left out."""

import re
from collections import Counter
from collections.abc import Iterator

from planner.network.topology import Link, Node, Topology, default_link_name

_PLAIN = re.compile(r"\w([\w./#-]|:(?=[\w:]))*")
_NULL = {"null", "Null", "NULL"}
_LONGEST_SIMPLE_KEY = 1024  # YAML wants a longer key announced by `?`.


def topology_yaml(topology: Topology) -> str:
    """Text that `load_topology` reads back as the same topology."""
    lines = [f"station: {inline_yaml(topology.station)}", "nodes:"]
    lines += [f"  {node_line(node)}" for node in topology.nodes.values()]
    lines += ["links:" if topology.links else "links: []"]
    lines += [f"  - {inline_yaml(entry)}" for entry in link_entries(topology)]
    lines += ["groups:"] if topology.groups else []
    lines += [f"  {keyed_line(*group)}" for group in topology.groups.items()]
    return "\n".join(lines) + "\n"


def node_line(node: Node) -> str:
    """A node's line under `nodes`, without its indent."""
    return keyed_line(node.name, _node_entry(node))


def keyed_line(name: str, value: object) -> str:
    """A line under `nodes` or `groups`, without its indent."""
    key, entry = inline_yaml(name), inline_yaml(value)
    return f"{key}: {entry}" if len(key) < _LONGEST_SIMPLE_KEY else f"? {key}\n  : {entry}"


def _node_entry(node: Node) -> dict[str, object]:
    entry = {
        "address": node.address,
        "aliases": node.aliases,
        "role": node.role,
        "probe": node.probe and ":".join(str(part) for part in node.probe if part),
        "optional": node.optional,
    }
    return {key: value for key, value in entry.items() if value}


def link_entries(topology: Topology) -> Iterator[dict[str, object]]:
    """Each link's keys and values. A name is left out where the link's place implies it."""
    parallels: Counter[frozenset[str]] = Counter()
    for link in topology.links.values():
        pair = frozenset(link.ends)
        yield _link_entry(link, default_link_name(link.ends, parallels[pair]))
        parallels[pair] += 1


def _link_entry(link: Link, implied_name: str) -> dict[str, object]:
    there, back = link.cost
    entry = {
        "ends": link.ends,
        "addresses": any(link.addresses) and link.addresses,
        "interfaces": any(link.interfaces) and link.interfaces,
        "cost": link.cost if there != back else there != 1 and there,
        "name": link.name != implied_name and link.name,
        "standby": link.standby,
    }
    return {key: value for key, value in entry.items() if value}


def inline_yaml(value: object) -> str:
    """A value in YAML's one-line style."""
    match value:
        case dict():
            return (
                "{" + ", ".join(f"{key}: {inline_yaml(item)}" for key, item in value.items()) + "}"
            )
        case tuple():
            return "[" + ", ".join(map(inline_yaml, value)) + "]"
        case str():
            plain = _PLAIN.fullmatch(value) and value not in _NULL
            return value if plain else '"' + "".join(map(_escaped, value)) + '"'
        case None:
            return "null"
        case _:
            return str(value).lower().removesuffix(".0")


def _escaped(character: str) -> str:
    if character in '"\\':
        return "\\" + character
    return character if character.isprintable() else f"\\U{ord(character):08x}"
