"""The three-way merge of topologies.

`ours` is what exists, with its owner's edits. `theirs` is what a source says now, and `base` what
it said before. A change from base to theirs is applied wherever ours still equals base.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import TypeVar

from msgspec.structs import replace

from agent.topology.addresses import as_address, is_host_name
from agent.topology.merging.address_owners import AddressOwners
from agent.topology.merging.draft import Notes, free_name, named, with_address
from agent.topology.merging.matching import match_links, match_nodes, match_renamed, reversed_link
from planner.network.topology import Link, Node, Topology, default_link_name

EMPTY_TOPOLOGY = Topology("", {}, {})

_REMOVED = "Still left out, as you removed them"

Value = TypeVar("Value")


@dataclass(frozen=True)
class MergeResult:
    """A merged topology, and what became of the nodes and links of each side."""

    topology: Topology
    our_names: dict[str, str]
    """The present name of each of our nodes and links that remains."""
    their_names: dict[str, str]
    """The present name of each of their nodes."""
    absent: list[str] = field(default_factory=list)
    """Our nodes and links that the source once had and has no more, but which were kept."""
    notes: Notes = field(default_factory=lambda: defaultdict(list))


class MergeMode(IntEnum):
    """How far the source may change what the owner has not edited."""

    ADD = 1
    """It only adds nodes and links, and fills blanks."""
    UPDATE = 2
    """It also changes values, but what it leaves out may merely be down."""
    PRUNE = 3
    """What it leaves out is removed."""


def merge(
    ours: Topology,
    theirs: Topology,
    base: Topology = EMPTY_TOPOLOGY,
    mode: MergeMode = MergeMode.ADD,
) -> MergeResult:
    """Ours, with what the source has changed from `base` to `theirs`, as far as `mode` allows."""
    return _Merge(ours, theirs, base, mode).result()


class _Merge:
    """One merge. Everything is keyed by our names until the last step, which renames.

    Of one of their nodes or links, the origin is its version in base. Of one in base, the successor
    is its version in ours.
    """

    def __init__(self, ours: Topology, theirs: Topology, base: Topology, mode: MergeMode) -> None:
        self._ours, self._theirs, self._base = ours, theirs, base
        self._follows, self._prune = mode >= MergeMode.UPDATE, mode >= MergeMode.PRUNE
        self._nodes, self._links = dict(ours.nodes), dict(ours.links)
        self._added: list[Link] = []
        self._absent: list[str] = []
        self._notes: Notes = defaultdict(list)
        self._their_names: dict[str, str] = {}
        self._renamed: dict[str, str] = {}
        self._new_names: set[str] = set()
        self._base_names = match_nodes(base, ours)
        self._base_names |= match_renamed(base, ours, self._base_names)
        self._origins = match_nodes(theirs, base)

    def result(self) -> MergeResult:
        self._merge_nodes()
        versions = (
            _by_ends(self._ours, {name: name for name in self._ours.nodes}),
            _by_ends(self._theirs, self._their_names),
            _by_ends(self._base, self._base_names),
        )
        for ends in versions[1] | versions[2]:
            self._merge_links(*(version.get(ends, []) for version in versions))
        self._retire_nodes()
        return self._finished()

    def _merge_nodes(self) -> None:
        direct = match_nodes(self._theirs, self._ours)
        for name in self._split_off() if self._prune else ():
            del self._origins[name]
            direct.pop(name, None)
        for name, node in self._theirs.nodes.items():
            origin = self._origins.get(name, "")
            own_name = self._base_names.get(origin) or direct.get(name)
            if own_name:
                replaces = self._prune and bool(origin) and self._is_successor(origin, own_name)
                self._update_addresses(own_name, node, origin, replaces)
                self._update_traits(own_name, node, origin)
                self._update_name(own_name, name, origin, replaces)
            elif origin:
                self._notes[_REMOVED].append(name)
                continue
            else:
                own_name = free_name(name, self._nodes, self._new_names)
                self._nodes[own_name] = replace(node, name=own_name)
            self._their_names[name] = own_name

    def _split_off(self) -> list[str]:
        """Their nodes that share an origin, but for the one that has its name or comes first."""
        successors = {origin: name for name, origin in reversed(self._origins.items())}
        successors |= {name: name for name in successors if name in self._theirs.nodes}
        return [name for name, origin in self._origins.items() if successors[origin] != name]

    def _is_successor(self, origin: str, own_name: str) -> bool:
        """Whether our node stands for the origin, and has not merely taken it in as an alias."""
        return (
            origin == own_name
            or self._base.nodes[origin].address not in self._nodes[own_name].aliases
        )

    def _update_addresses(self, own_name: str, theirs: Node, origin: str, replaces: bool) -> None:
        node = self._nodes[own_name]
        if replaces:
            base = self._base.nodes[origin]
            gone = set(base.aliases).difference(theirs.aliases)
            address = self._pick(own_name, base.address, node.address, theirs.address, None)
            aliases = tuple(each for each in node.aliases if each not in gone)
            node = replace(node, address=address, aliases=aliases)
        known = {
            *self._ours.addresses_of(own_name),
            *(self._base.addresses_of(origin) if origin else ()),
        }
        for address in theirs.aliases if replaces else (theirs.address, *theirs.aliases):
            if address and address not in known and not (node.address and is_host_name(address)):
                node = with_address(node, address)
        self._nodes[own_name] = node

    def _update_traits(self, own_name: str, theirs: Node, origin: str) -> None:
        node, base = self._nodes[own_name], self._base.nodes.get(origin, Node(""))
        self._nodes[own_name] = replace(
            node,
            role=self._pick(own_name, base.role, node.role, theirs.role, None),
            probe=self._pick(own_name, base.probe, node.probe, theirs.probe, None),
            optional=self._pick(own_name, base.optional, node.optional, theirs.optional, False),
        )

    def _update_name(self, own_name: str, theirs: str, origin: str, replaces: bool) -> None:
        """Follow the source in a name that the owner did not choose, never back to an address."""
        if theirs in (own_name, origin):
            return
        if not origin:
            self._notes["Taken as one node"].append(f"{theirs} and {own_name}")
        if own_name in self._theirs.nodes:
            return
        is_open = as_address(own_name) or (replaces and own_name == origin)
        is_free = theirs not in self._nodes and theirs not in self._new_names
        if is_open and is_free and not as_address(theirs) and own_name not in self._renamed:
            self._renamed[own_name] = theirs
            self._new_names.add(theirs)

    def _merge_links(self, ours: list[Link], theirs: list[Link], base: list[Link]) -> None:
        """Merge the three versions of the links between one pair of nodes."""
        origins = match_links(theirs, base, loosely=self._prune)
        successors = match_links(base, ours, loosely=True)
        taken = {link.name for link in successors.values()}
        fresh = [link for link in theirs if link.name not in origins]
        direct = match_links(
            fresh, [each for each in ours if each.name not in taken], loosely=False
        )
        for link in theirs:
            origin = origins.get(link.name)
            if successor := successors.get(origin.name) if origin else direct.get(link.name):
                self._update_link(successor, link, origin or Link("", link.ends))
            elif origin:
                self._notes[_REMOVED].append(link.name)
            else:
                first_end = self._their_names[self._theirs.links[link.name].ends[0]]
                self._added.append(replace(_facing(link, first_end), name=""))
        survivors = {link.name for link in origins.values()}
        for link in base:
            if link.name not in survivors and (successor := successors.get(link.name)):
                self._retire_link(successor, link)

    def _update_link(self, ours: Link, theirs: Link, base: Link) -> None:
        def ends(key: str) -> tuple[str | None, ...]:
            values = zip(*(getattr(link, key) for link in (base, ours, theirs)), strict=True)
            return tuple(self._pick(ours.name, was, own, new, None) for was, own, new in values)

        link = replace(
            ours,
            addresses=ends("addresses"),
            interfaces=ends("interfaces"),
            cost=self._pick(ours.name, base.cost, ours.cost, theirs.cost, (1.0, 1.0)),
        )
        self._links[ours.name] = _facing(link, self._links[ours.name].ends[0])

    def _pick(self, name: str, base: Value, ours: Value, theirs: Value, blank: Value) -> Value:
        """The merged value: theirs if ours is unedited and the mode allows, or else ours."""
        if theirs == blank and not self._prune:
            return ours
        if ours == base and (self._follows or base == blank):
            return theirs
        if theirs not in (base, ours):
            self._notes["Kept, although a source differs"].append(f"{ours} of {name} ({theirs})")
        return ours

    def _retire_link(self, ours: Link, base: Link) -> None:
        was_named = not ours.name.startswith("--".join(self._links[ours.name].ends))
        if self._prune and not was_named and replace(ours, name=base.name) == base:
            del self._links[ours.name]
        else:
            self._absent.append(ours.name)

    def _retire_nodes(self) -> None:
        present = set(self._their_names.values())
        needed = {end for link in self._links.values() for end in link.ends} | {self._ours.station}
        for origin, own_name in self._base_names.items():
            if own_name in present:
                continue
            if (
                self._prune
                and own_name not in needed
                and self._nodes[own_name] == self._base.nodes[origin]
            ):
                del self._nodes[own_name]
            else:
                self._absent.append(own_name)
            present.add(own_name)

    def _finished(self) -> MergeResult:
        names = {name: self._renamed.get(name, name) for name in self._nodes}
        owners = AddressOwners(self._ours, self._nodes, self._links, self._notes)
        nodes = {
            names[name]: replace(owners.node(node), name=names[name])
            for name, node in self._nodes.items()
        }
        every_link = (*self._links.values(), *self._added)
        links = named((_renamed(owners.link(link), names) for link in every_link), nodes)
        their_names = {name: names[own_name] for name, own_name in self._their_names.items()}
        names = {name: names[name] for name in self._ours.nodes if name in names}
        names |= dict(zip(self._links, links, strict=False))
        station = names.get(self._ours.station) or their_names.get(self._theirs.station, "")
        absent = [names[name] for name in self._absent]
        groups = _remaining_groups(self._ours, names, {*nodes, *links})
        topology = Topology(station, nodes, links, groups)
        return MergeResult(topology, names, their_names, absent, self._notes)


def _remaining_groups(
    topology: Topology, names: Mapping[str, str], taken: set[str]
) -> dict[str, tuple[str, ...]]:
    """The groups with their members' new names, less what has gone."""
    groups = {
        group: tuple(names[member] for member in members if member in names)
        for group, members in topology.groups.items()
    }
    return {
        free_name(group, taken, groups) if group in taken else group: members
        for group, members in groups.items()
        if members
    }


def _by_ends(topology: Topology, names: Mapping[str, str]) -> dict[tuple[str, str], list[Link]]:
    """The links between each pair of our nodes, all facing one way."""
    groups = defaultdict(list)
    for link in topology.links.values():
        a, b = map(names.get, link.ends)
        if a and b and a != b:
            facing = _facing(replace(link, ends=(a, b)), min(a, b))
            groups[facing.ends].append(facing)
    return dict(groups)


def _facing(link: Link, first_end: str) -> Link:
    return link if link.ends[0] == first_end else reversed_link(link)


def _renamed(link: Link, names: Mapping[str, str]) -> Link:
    """The link with its ends renamed. If it was named after them, it loses its name."""
    ends = names[link.ends[0]], names[link.ends[1]]
    follows = ends != link.ends and link.name.startswith(default_link_name(link.ends, 0))
    return replace(link, ends=ends, name="" if follows else link.name)
