"""Reading the topology file."""

import re
from collections import defaultdict
from ipaddress import ip_address
from pathlib import Path
from typing import Any, get_args

from msgspec import Struct

from agent.files.yaml_document import KeyPath, YamlDocument, suggestion
from agent.settings.quantities import Transport
from agent.topology.addresses import is_host_name, node_address
from planner.network.topology import IpProtocol, Link, Node, Role, Topology, default_link_name

MAX_NODES = 60_000
MAX_LINKS = 200_000
MAX_GROUPS = 10_000
MAX_NAME_LENGTH = 255
MAX_COST = 1e9

_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_ROLES: dict[str, Role] = {role: role for role in get_args(Role)}


class _NodeEntry(Struct, forbid_unknown_fields=True):
    address: str | None = None
    aliases: list[str] | str | None = None
    role: str | None = None
    probe: str | None = None
    optional: str = "false"


class _LinkEntry(Struct, forbid_unknown_fields=True):
    ends: tuple[str, str]
    addresses: tuple[str | None, str | None] | None = None
    interfaces: tuple[str | None, str | None] | None = None
    cost: float | tuple[float, float] = 1.0
    name: str | None = None
    standby: str = "false"


class _File(Struct, forbid_unknown_fields=True):
    station: str
    nodes: dict[str, Any]
    links: list[Any] | None = None
    groups: dict[str, Any] | None = None


def load_topology(path: Path) -> Topology:
    """The topology in a file. Raises `FileError` with the line and the fix."""
    return topology_in(YamlDocument(path))


def topology_in(document: YamlDocument) -> Topology:
    """The topology in a parsed file. Raises `FileError` with the line and the fix."""
    return _Reader(document).topology()


class _Reader:
    def __init__(self, document: YamlDocument) -> None:
        self._document = document
        self._nodes: dict[str, Node] = {}
        self._links: dict[str, Link] = {}
        self._owners: dict[str, str] = {}
        self._between: defaultdict[frozenset[str], list[str]] = defaultdict(list)

    def topology(self) -> Topology:
        file = self._document.convert(self._document.data or {}, _File)
        for key, limit in ("nodes", MAX_NODES), ("links", MAX_LINKS), ("groups", MAX_GROUPS):
            if len(getattr(file, key) or ()) > limit:
                raise self._document.error((key,), f"more than the limit of {limit:,} {key}")
        for name, entry in file.nodes.items():
            self._add_node(name, entry, ("nodes", name))
        for index, entry in enumerate(file.links or ()):
            self._add_link(entry, ("links", index))
        self._require_node(file.station, ("station",))
        groups = {name: self._group(name, entry) for name, entry in (file.groups or {}).items()}
        return Topology(file.station, self._nodes, self._links, groups)

    def _add_node(self, name: str, value: object, place: KeyPath) -> None:
        self._check_name(name, place)
        if value and isinstance(value, str):
            raise self._document.error(place, f"{name}: write its address as {{address: ...}}")
        entry = self._document.convert(value or {}, _NodeEntry, place)
        address = entry.address or None
        if address and not is_host_name(address):
            address = self._claim(address, name, (*place, "address"))
        aliases = [entry.aliases] if isinstance(entry.aliases, str) else entry.aliases or []
        claimed = tuple(self._claim(alias, name, (*place, "aliases")) for alias in aliases)
        self._nodes[name] = Node(
            name=name,
            address=address,
            aliases=claimed,
            role=self._role(entry.role, (*place, "role")),
            probe=self._probe(entry.probe, (*place, "probe")),
            optional=self._boolean(entry.optional, (*place, "optional")),
        )

    def _role(self, typed: str | None, place: KeyPath) -> Role | None:
        if typed and typed.lower() not in _ROLES:
            problem = (
                f"role: {typed!r} is not a role; write router, switch or host, or leave it out"
            )
            raise self._document.error(place, problem)
        return _ROLES[typed.lower()] if typed else None

    def _probe(self, typed: str | None, place: KeyPath) -> tuple[IpProtocol, int] | None:
        if not typed:
            return None
        try:
            transport = Transport.parse(typed)
        except ValueError as error:
            raise self._document.error(place, f"probe: {error}") from None
        return transport.protocol, transport.port

    def _boolean(self, typed: str, place: KeyPath) -> bool:
        if typed.lower() not in _BOOLEANS:
            raise self._document.error(place, f"{place[-1]}: write true or false")
        return _BOOLEANS[typed.lower()]

    def _add_link(self, value: object, place: KeyPath) -> None:
        entry = self._document.convert(value, _LinkEntry, place)
        for end in entry.ends:
            self._require_node(end, (*place, "ends"))
        if entry.ends[0] == entry.ends[1]:
            raise self._document.error(place, f"both ends are {entry.ends[0]!r}; remove this link")
        cost = entry.cost if isinstance(entry.cost, tuple) else (entry.cost, entry.cost)
        if not all(0 < each <= MAX_COST for each in cost):
            problem = f"cost: write a number above 0 and at most {MAX_COST:,.0f}"
            raise self._document.error((*place, "cost"), problem)
        parallels = self._between[frozenset(entry.ends)]
        name = entry.name or default_link_name(entry.ends, len(parallels))
        parallels.append(name)
        if entry.name:
            self._check_name(name, place)
        if name in self._nodes or name in self._links:
            raise self._document.error(place, f"{name!r} is taken; give this link another `name`")
        here, there = entry.interfaces or (None, None)
        near, far = (
            self._claim(address, end, (*place, "addresses")) if address else None
            for address, end in zip(entry.addresses or (None, None), entry.ends, strict=True)
        )
        self._links[name] = Link(
            name=name,
            ends=entry.ends,
            addresses=(near, far),
            interfaces=(here or None, there or None),
            cost=cost,
            standby=self._boolean(entry.standby, (*place, "standby")),
        )

    def _group(self, name: str, value: object) -> tuple[str, ...]:
        place = "groups", name
        self._check_name(name, place)
        if name in self._nodes or name in self._links:
            raise self._document.error(place, f"{name!r} is taken; give this group another name")
        members = [value] if isinstance(value, str) else value
        if not (members and isinstance(members, list) and all(type(m) is str for m in members)):
            raise self._document.error(place, f"{name}: list its nodes and links, as [a, a--b]")
        found = (self._member(each, place) for each in members)
        return tuple(dict.fromkeys(found))

    def _member(self, typed: str, place: KeyPath) -> str:
        """A node's or a link's name. A link may also go by its ends, in either order."""
        if typed in self._nodes or typed in self._links:
            return typed
        ends = frozenset(end.strip() for end in typed.split("--"))
        match self._between.get(ends, []):
            case [only]:
                return only
            case []:
                fix = suggestion(typed, [*self._nodes, *self._links])
                raise self._document.error(place, f"{typed!r} is no node and no link{fix}")
            case several:
                choices = " or ".join(map(repr, several))
                raise self._document.error(place, f"{typed!r} fits several links; write {choices}")

    def _check_name(self, name: str, place: KeyPath) -> None:
        if not 0 < len(name) <= MAX_NAME_LENGTH or _CONTROL_CHARACTER.search(name):
            problem = (
                f"a name must be 1 to {MAX_NAME_LENGTH} characters, none of them a control one"
            )
            raise self._document.error(place, problem)

    def _require_node(self, name: str, place: KeyPath) -> None:
        if name not in self._nodes:
            fix = suggestion(name, self._nodes) or "; add it there"
            raise self._document.error(place, f"{name!r} is not under `nodes`{fix}")

    def _claim(self, typed: str, owner: str, place: KeyPath) -> str:
        """The address in its usual spelling and without a prefix length, if it is free."""
        try:
            address = node_address(typed)
        except ValueError as error:
            raise self._document.error(place, str(error)) from None
        first_owner = self._owners.setdefault(address, owner)
        if first_owner != owner and not ip_address(address).is_link_local:
            problem = f"{address} already belongs to {first_owner!r}; each node needs its own"
            raise self._document.error(place, problem)
        return address
