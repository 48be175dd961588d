"""What a typed fault does: 20%, 50ms, 50ms-100ms, mtu:1400, filtered:NAME,... or loop:NAME,..."""

from typing import cast, get_args

from msgspec.structs import replace

from agent.settings.quantities import Duration, Share
from agent.testbed.scenario import MTU, StagedFault
from planner.measurements.observations import StopReason
from planner.network.topology import Topology

MAX_DELAY = 5.0
_LEAST_MTU = 68
_REASONS = get_args(StopReason)


def with_effect(fault: StagedFault, typed: str, topology: Topology) -> StagedFault:
    """A dead element's fault, changed to the effect. Raises `ValueError` with the fix."""
    word, colon, rest = (each.strip() for each in typed.partition(":"))
    word = word.lower()
    if word == "mtu":
        return replace(fault, larger_than=_bytes(rest))
    if word in _REASONS:
        return _wrong_route(fault, cast(StopReason, word), rest, topology)
    if colon:
        raise ValueError(f"{word!r} is not an effect; write one of mtu, {', '.join(_REASONS)}")
    if word.endswith("s"):
        return replace(fault, loss=0, delay=_delay(word))
    return replace(fault, loss=float(Share.parse(typed)))


def _bytes(typed: str) -> int:
    if not (typed.isdecimal() and _LEAST_MTU <= int(typed) < MTU):
        raise ValueError(f"write the bytes that still pass, from {_LEAST_MTU} to {MTU - 1}")
    return int(typed)


def _delay(typed: str) -> tuple[float, float]:
    ends = [each.strip() for each in typed.split("-", 1)]
    if not ends[0].endswith("s"):
        raise ValueError("give both ends of the delay a unit, like 50ms-100ms")
    seconds = [float(Duration.parse(each)) for each in ends]
    if max(seconds) > MAX_DELAY:
        raise ValueError(f"the longest delay is {MAX_DELAY:.0f}s")
    return min(seconds), max(seconds)


def _wrong_route(
    fault: StagedFault, reason: StopReason, typed: str, topology: Topology
) -> StagedFault:
    link = topology.links.get(fault.element)
    routers = link.ends if link else [fault.element]
    are_routers = all(topology.may_route(each) and each != topology.station for each in routers)
    if reason == "loop" and not (fault.toward and are_routers):
        raise ValueError("write a loop like 'a>b@loop:NAME', where router b sends back to router a")
    if reason != "loop" and (link or not are_routers):
        raise ValueError(f"only a router blocks; write it like core1@{reason}:NAME")
    if not (names := frozenset(filter(None, map(str.strip, typed.split(","))))):
        raise ValueError(f"name the destinations, like {reason}:web,mail")
    return replace(fault, loss=0, reason=reason, destinations=names)
