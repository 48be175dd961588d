"""The station's own routes and neighbours."""

import socket
import struct
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from agent.backends.real import netlink
from agent.backends.real.host import check_scope, sources_for
from agent.backends.real.sockets import FAMILIES, pack_addresses, version_of
from agent.settings.options import Options

_GET_LINK, _GET_ROUTE, _GET_NEIGHBOUR = 18, 26, 30

_LINK = struct.Struct("4xiI4x")
"""The index and flags of an `ifinfomsg`."""
_POINT_TO_POINT, _NO_ARP = 0x10, 0x80
_MTU = 4

_ROUTE = struct.Struct("BBB4xBI")
"""The family, two prefix lengths, type and flags of an `rtmsg`."""
_NEXT_HOP = struct.Struct("HBxi")
"""The length, flags and interface of an `rtnexthop`."""
_DESTINATION, _SOURCE, _INTERFACE, _GATEWAY, _MULTIPATH, _VIA = 1, 2, 4, 5, 9, 18
_WHOLE_ROUTE = 0x2000  # RTM_F_FIB_MATCH
_LOCAL = 2
_DEAD = 0x1

_NEIGHBOUR = struct.Struct("B3xiH2x")
"""The family, interface and state of an `ndmsg`."""
_ADDRESS, _LINK_ADDRESS = 1, 2
_USABLE = 0x02 | 0x04 | 0x08 | 0x10 | 0x80  # Reachable, stale, delay, probe and permanent.


class _NextHop(NamedTuple):
    interface: int
    gateway: str | None


def gateways(addresses: Collection[str], options: Options) -> dict[str, tuple[str, ...]]:
    """The gateways of the route to each address from any `--source`, where they are known."""
    found: dict[str, tuple[str, ...]] = {}
    with suppress(OSError):  # The interface has gone, or a sandbox forbids netlink.
        interface, tunnels = _interface_index(options), _tunnels()

        @cache
        def gateways_of(route: bytes) -> tuple[str, ...] | None:
            return _gateways(route, interface, tunnels)

        for address, route in _routes_to(addresses, options):
            if (known := gateways_of(route)) is not None:
                earlier = found.get(address)
                found[address] = tuple(dict.fromkeys(earlier + known)) if earlier else known
    return found


def mtus(addresses: Collection[str], options: Options) -> dict[str, int]:
    """The least MTU of the interfaces by which each address is reached."""
    found: dict[str, int] = {}
    with suppress(OSError):
        by_interface = dict(map(_mtu_of, netlink.dump(_GET_LINK, bytes(_LINK.size))))
        next_hops = cache(_next_hops)
        for address, route in _routes_to(addresses, options):
            for mtu in filter(None, (by_interface.get(hop.interface) for hop in next_hops(route))):
                found[address] = min(mtu, found.get(address, mtu))
    return found


def neighbours(options: Options) -> dict[str, str]:
    """The MAC address of each usable neighbour, on `--interface` if there is one."""
    found = {}
    with suppress(OSError):
        wanted = _interface_index(options)
        for entry in netlink.dump(_GET_NEIGHBOUR, bytes(_NEIGHBOUR.size)):
            family, interface, state = _NEIGHBOUR.unpack_from(entry)
            if family in FAMILIES.values() and state & _USABLE and wanted in (0, interface):
                fields = netlink.attributes(entry[_NEIGHBOUR.size :])
                if len(mac := fields.get(_LINK_ADDRESS, b"")) == 6:
                    found[_text(fields[_ADDRESS])] = mac.hex(":")
    return found


def _interface_index(options: Options) -> int:
    return socket.if_nametoindex(options.interface) if options.interface else 0


def _tunnels() -> set[int]:
    """The interfaces that resolve no neighbours, so that a route over one needs no gateway."""
    links = map(_LINK.unpack_from, netlink.dump(_GET_LINK, bytes(_LINK.size)))
    return {index for index, flags in links if flags & (_POINT_TO_POINT | _NO_ARP)}


def _mtu_of(link: bytes) -> tuple[int, int]:
    """An interface's index and MTU."""
    mtu = netlink.attributes(link[_LINK.size :])[_MTU]
    return _LINK.unpack_from(link)[0], struct.unpack("I", mtu)[0]


def _routes_to(addresses: Collection[str], options: Options) -> Iterator[tuple[str, bytes]]:
    """Each address with its route from each `--source`."""
    interface = _interface_index(options)
    for version in FAMILIES:
        packed = _packed(addresses, version, options)
        for source in sources_for(version, options) or [""]:
            yield from _routes(packed, version, source, interface)


def _packed(addresses: Collection[str], version: int, options: Options) -> dict[str, bytes]:
    """Those of the addresses that are of this IP version and can be probed."""
    packed = {}
    for address in addresses:
        if version_of(address) == version:
            with suppress(ValueError):
                check_scope(address, options)
                packed[address] = pack_addresses([address], version)
    return packed


def _routes(
    packed: dict[str, bytes], version: int, source: str, interface: int, flags: int = _WHOLE_ROUTE
) -> Iterator[tuple[str, bytes]]:
    """Each address that has a route, and that route."""
    bits = 32 if version == 4 else 128
    start = _ROUTE.pack(FAMILIES[version], bits, bits if source else 0, 0, flags)
    if source:
        start += netlink.attribute(_SOURCE, pack_addresses([source], version))
    if interface:
        start += netlink.attribute(_INTERFACE, struct.pack("i", interface))
    questions = [start + netlink.attribute(_DESTINATION, each) for each in packed.values()]
    has_next_hops = cache(lambda route: bool(_next_hops(route)))
    unexplained = {}
    for address, route in zip(packed, netlink.ask(_GET_ROUTE, questions), strict=True):
        if route and has_next_hops(route):
            yield address, route
        elif route:
            unexplained[address] = packed[address]
    # With nexthop_compat_mode off, a route only names a nexthop object. Ask for the hop in use.
    if unexplained and flags:
        yield from _routes(unexplained, version, source, interface, flags=0)


def _gateways(route: bytes, interface: int, tunnels: set[int]) -> tuple[str, ...] | None:
    """Empty if the route is on-link, and None if it does not say."""
    if _ROUTE.unpack_from(route)[3] == _LOCAL:
        return ()
    hops = [hop for hop in _next_hops(route) if interface in (0, hop.interface)]
    found = tuple(dict.fromkeys(hop.gateway for hop in hops if hop.gateway))
    return found if found or any(hop.interface not in tunnels for hop in hops) else None


def _next_hops(route: bytes) -> list[_NextHop]:
    fields = netlink.attributes(route[_ROUTE.size :])
    if _MULTIPATH in fields:
        return [
            _NextHop(interface, _gateway(netlink.attributes(rest)))
            for (flags, interface), rest in netlink.records(fields[_MULTIPATH], _NEXT_HOP)
            if not flags & _DEAD
        ]
    if _INTERFACE in fields:
        return [_NextHop(struct.unpack("i", fields[_INTERFACE])[0], _gateway(fields))]
    return []


def _gateway(fields: dict[int, bytes]) -> str | None:
    # An IPv4 route's IPv6 gateway (RFC 8950) follows two bytes that give its family.
    packed = fields.get(_GATEWAY) or fields.get(_VIA, b"")[2:]
    return _text(packed) if packed else None


def _text(packed: bytes) -> str:
    return socket.inet_ntop(FAMILIES[4 if len(packed) == 4 else 6], packed)
