"""The network as its operator describes it."""

from collections.abc import Iterator
from functools import cached_property
from typing import Literal

from msgspec import Struct

Role = Literal["router", "switch", "host"]
IpProtocol = Literal["icmp", "tcp", "udp"]


class Node(Struct, frozen=True):
    """A router, switch or host. One without any address is crossed but never probed."""

    name: str
    address: str | None = None
    aliases: tuple[str, ...] = ()
    role: Role | None = None
    """None where the operator has not said."""
    probe: tuple[IpProtocol, int] | None = None
    """The protocol and port that it is probed on, if not the round's."""
    optional: bool = False
    """Whether it may be absent without a fault. Its answers are evidence all the same."""

    @property
    def spends_hop_limit(self) -> bool:
        """Whether passing through it lowers a packet's hop limit, as all but a switch do."""
        return self.role != "switch"


class Link(Struct, frozen=True):
    """A connection between two nodes. Every pair is in the order of `ends`."""

    name: str
    ends: tuple[str, str]
    addresses: tuple[str | None, str | None] = (None, None)
    interfaces: tuple[str | None, str | None] = (None, None)
    cost: tuple[float, float] = (1.0, 1.0)
    standby: bool = False

    def __hash__(self) -> int:
        return hash(self.name)

    def other_end(self, end: str) -> str:
        return self.ends[end == self.ends[0]]

    def address_at(self, end: str) -> str | None:
        return self.addresses[self.ends.index(end)]

    def cost_from(self, end: str) -> float:
        return self.cost[self.ends.index(end)]


class Topology(Struct, frozen=True, dict=True, omit_defaults=True):
    """Nodes and links by name, seen from one station. No node, link or group shares a name."""

    station: str
    nodes: dict[str, Node]
    links: dict[str, Link]
    groups: dict[str, tuple[str, ...]] = {}
    """Nodes and links that fail together, such as those of one duct, site or power feed."""

    def __hash__(self) -> int:
        return hash((self.station, len(self.nodes), len(self.links)))

    @cached_property
    def links_at(self) -> dict[str, list[Link]]:
        """The links of each node."""
        attached: dict[str, list[Link]] = {name: [] for name in self.nodes}
        for link in self.links.values():
            for end in link.ends:
                attached[end].append(link)
        return attached

    @cached_property
    def owner_of(self) -> dict[str, str]:
        """The name of the node that has each address."""
        return {address: name for name in self.nodes for address in self.addresses_of(name)}

    def neighbours_of(self, name: str) -> list[str]:
        """The node at the far end of each of its links."""
        return [link.other_end(name) for link in self.links_at[name]]

    def addresses_of(self, name: str) -> Iterator[str]:
        """A node's own address first, then its aliases, then its ends of links."""
        node = self.nodes[name]
        link_ends = (link.address_at(name) for link in self.links_at[name])
        return filter(None, (node.address, *node.aliases, *link_ends))

    def is_switch(self, name: str) -> bool:
        """Whether packets pass through a node without spending any of their hop limit."""
        return self.nodes[name].role == "switch" and name != self.station

    def may_route(self, name: str) -> bool:
        """Whether a node can be a hop on the way to another. The station always is."""
        node, links = self.nodes[name], self.links_at[name]
        if node.role or name == self.station:
            return node.role == "router" or name == self.station
        return len(links) > 1 or any(
            link.address_at(name) not in (None, node.address) for link in links
        )

    def is_host(self, name: str) -> bool:
        """Whether a node is said to be a host or, with no role, has nothing behind it."""
        role = self.nodes[name].role
        return role == "host" if role else len(self.links_at[name]) < 2

    def is_untraceable(self, name: str) -> bool:
        """Whether no traceroute can name a node, as it is a switch or has no address."""
        return self.is_switch(name) or not any(self.addresses_of(name))

    @property
    def is_ipv6(self) -> bool:
        """Whether the station's own address, or else the first one there is, is IPv6."""
        return ":" in (next(self.addresses_of(self.station), "") or next(iter(self.owner_of), ""))

    @property
    def elements(self) -> list[str]:
        """The names of all nodes, then of all links."""
        return [*self.nodes, *self.links]


def default_link_name(ends: tuple[str, str], earlier_parallels: int) -> str:
    """The name of an unnamed link: `a--b` for the first between two nodes, then `a--b#2`."""
    name = "--".join(ends)
    return f"{name}#{earlier_parallels + 1}" if earlier_parallels else name
