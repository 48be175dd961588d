"""Looking up host names: those of targets, and those that a topology has for addresses."""

import socket
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import Thread
from time import monotonic

from msgspec import Struct
from msgspec.structs import replace

from agent.topology.addresses import as_address, family_of, node_address, numeric
from agent.words import remarks
from planner.network.topology import Topology

DNS_TIMEOUT = 3.0
"""Seconds without any name resolving, after which the rest count as failed."""
_LOOKUPS_AT_ONCE = 32

Resolver = Callable[[Sequence[str]], Mapping[str, str]]
"""A function that gives the address of each host name that has one right now."""


class Resolved(Struct, frozen=True):
    """A topology whose host names have been looked up, and notes on those that failed."""

    topology: Topology
    """With an address, or none, in place of each host name."""
    notes: tuple[str, ...]
    unresolved: dict[str, str] = {}
    """The host name of each node whose name does not resolve."""


def resolve_targets(targets: Sequence[str]) -> tuple[dict[str, list[str]], dict[str, str]]:
    """Each target's address in each family, the preferred first, or else why it has none."""
    addresses = {target: [address] for target in targets if (address := as_address(target))}
    names = [target for target in dict.fromkeys(targets) if target not in addresses]
    failures = dict.fromkeys(names, f"no answer from DNS in {DNS_TIMEOUT:g} s")
    for name, answer in _look_up(names):
        if isinstance(answer, list):
            addresses[name] = answer
            del failures[name]
        else:
            failures[name] = getattr(answer, "strerror", None) or str(answer)
    return {target: addresses[target] for target in targets if target in addresses}, failures


def resolved(
    topology: Topology, previous: Topology | None = None, resolver: Resolver | None = None
) -> Resolved:
    """The topology with its host names looked up.

    A name that fails keeps the address it has in `previous`, an earlier result. If nothing has
    changed, that same object comes back, and with it the plans made for it.
    """
    hosts = _host_names(topology)
    if not hosts:
        return Resolved(topology, ())
    asked = list(dict.fromkeys(hosts.values()))
    found = {} if resolver else resolve_targets(asked)[0]
    answers = resolver(asked) if resolver else {host: each[0] for host, each in found.items()}
    nodes, owners = dict(topology.nodes), dict(topology.owner_of)
    notes: dict[str, list[str]] = {}
    for name, host in hosts.items():
        last_good = previous.nodes[name].address if previous and name in previous.nodes else None
        address = answers.get(host, last_good)
        if address and owners.setdefault(address, name) != name:
            address, remark = None, "Not probed, because another node has the same address"
        elif address and found.get(host, [])[1:]:
            remark = f"Probed over {family_of(address)} only, though the name has both families"
        elif host in answers:
            remark = ""
        elif address:
            remark = "Probed at the last known address, because the name does not resolve"
        else:
            remark = "Not probed, because the name does not resolve"
        if remark:
            notes.setdefault(remark, []).append(host)
        nodes[name] = replace(nodes[name], address=address)
    fresh = replace(topology, nodes=nodes)
    unresolved = {name: host for name, host in hosts.items() if host not in answers}
    current = previous if previous and previous == fresh else fresh
    return Resolved(current, tuple(remarks(notes)), unresolved)


def _host_names(topology: Topology) -> dict[str, str]:
    """The host name of each node that has one in place of an address."""
    return {
        name: node.address
        for name, node in topology.nodes.items()
        if node.address and not as_address(node.address)
    }


def _look_up(names: list[str]) -> Iterator[tuple[str, list[str] | Exception]]:
    """Each name with its address or error, as the answers come, until `DNS_TIMEOUT`.

    The system's resolver cannot be interrupted, so it runs in threads that nobody waits for.
    """
    waiting = deque(names)
    answers: SimpleQueue[tuple[str, list[str] | Exception]] = SimpleQueue()

    def work() -> None:
        with suppress(IndexError):
            while True:
                name = waiting.popleft()
                answers.put((name, _addresses_of(name)))

    for _ in names[:_LOOKUPS_AT_ONCE]:
        Thread(target=work, daemon=True).start()
    deadline = monotonic() + DNS_TIMEOUT
    with suppress(Empty):
        for _ in names:
            name, answer = answers.get(timeout=max(deadline - monotonic(), 0))
            if isinstance(answer, list) or getattr(answer, "errno", None) == socket.EAI_NONAME:
                deadline = monotonic() + DNS_TIMEOUT
            yield name, answer
    waiting.clear()


def _addresses_of(name: str) -> list[str] | Exception:
    """The lowest address of each family, so that rotating answers give the same one."""
    try:
        found = socket.getaddrinfo(name, None, type=socket.SOCK_DGRAM)
        families: dict[int, list[str]] = {}
        for family, *_, address in found:
            families.setdefault(family, []).append(str(address[0]))
        first, *others = (min(each, key=numeric) for each in families.values())
        return list(dict.fromkeys([node_address(first), *filter(None, map(as_address, others))]))
    except (OSError, ValueError) as error:
        return error
