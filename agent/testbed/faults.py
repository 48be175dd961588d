"""Faults as people type them: NAME or a>b, and after an @ what it does if it is not dead."""

import re
from collections.abc import Collection, Iterable, Iterator
from difflib import get_close_matches

from agent.errors import HopblameError
from agent.testbed.effects import with_effect
from agent.testbed.scenario import StagedFault
from planner.network.topology import Link, Topology


def parse_faults(specs: Iterable[str], topology: Topology) -> list[StagedFault]:
    """The faults that these texts describe. A group's name stands for each of its members."""
    return [fault for spec in specs for fault in _of_members(spec, topology)]


def parse_fault(spec: str, topology: Topology) -> StagedFault:
    """The fault that the text describes. Raises `HopblameError` with the fix."""
    # A name may itself hold `@`, `>` or `--`, so the whole text is tried as a name first.
    name, effect = spec, "100%"
    if "@" in spec and not _readings(spec, topology):
        name, _, effect = spec.rpartition("@")
    readings = _readings(name, topology) or _readings(name.strip(), topology)
    if not readings:
        raise HopblameError(f"fault {spec!r}: {_why_unknown(name.strip(), topology)}")
    if len(readings) > 1:
        choices = " or ".join(repr(f"{each}>{end}" if end else each) for each, end in readings)
        raise HopblameError(f"fault {spec!r} fits several links; write {choices}")
    return _staged(*readings[0], effect, spec, topology)


def require_node(name: str, topology: Topology) -> str:
    """The name, if a node has it. Otherwise raises `HopblameError` with the closest one."""
    if name not in topology.nodes:
        raise HopblameError(_missing("node", name, topology.nodes))
    return name


def require_link(text: str, topology: Topology) -> str:
    """The name of the one link that the text means, with its ends in either order."""
    links = [name for name, end in _readings(text, topology) if name in topology.links and not end]
    if len(links) > 1:
        raise HopblameError(f"{text!r} fits several links; write {' or '.join(map(repr, links))}")
    if not links:
        raise HopblameError(_missing("link", text, topology.links))
    return links[0]


def _of_members(spec: str, topology: Topology) -> list[StagedFault]:
    name, _, effect = (spec, "", "100%") if spec in topology.groups else spec.rpartition("@")
    if _readings(spec, topology) or name.strip() not in topology.groups:
        return [parse_fault(spec, topology)]
    return [_staged(each, None, effect, spec, topology) for each in topology.groups[name.strip()]]


def _staged(
    element: str, toward: str | None, effect: str, spec: str, topology: Topology
) -> StagedFault:
    try:
        fault = with_effect(StagedFault(element, toward=toward), effect, topology)
    except ValueError as error:
        raise HopblameError(f"fault {spec!r}: {error}") from None
    for name in sorted(fault.destinations):
        require_node(name, topology)
    return fault


def _readings(text: str, topology: Topology) -> list[tuple[str, str | None]]:
    """Each element that the text could mean, with the end that the packets are heading for."""
    if text in topology.nodes or text in topology.links:
        return [(text, None)]
    readings: list[tuple[str, str | None]] = []
    for near, far in _splits(text, "--"):
        far, number = (far, "") if far in topology.nodes else _split_number(far)
        readings += [(link.name, None) for link in _between(near, far, number, topology)]
    for near, far in _splits(text, "-?>"):
        if near in topology.links and far in topology.links[near].ends:
            readings.append((near, far))
        far, number = (far, "") if far in topology.nodes else _split_number(far)
        readings += [(link.name, far) for link in _between(near, far, number, topology)]
    return readings


def _splits(text: str, separator: str) -> Iterator[tuple[str, str]]:
    for match in re.finditer(f"(?=({separator}))", text):
        yield text[: match.start()].strip(), text[match.end(1) :].strip()


def _split_number(text: str) -> tuple[str, str]:
    match = re.fullmatch(r"(.*)#([0-9]+)", text)
    return (match[1], match[2]) if match else (text, "")


def _between(near: str, far: str, number: str, topology: Topology) -> list[Link]:
    """The links between two nodes. A number picks one of several parallel ones."""
    links = [link for link in topology.links_at.get(near, ()) if link.other_end(near) == far]
    return [link for place, link in enumerate(links, 1) if number in ("", str(place))]


def _why_unknown(text: str, topology: Topology) -> str:
    for near, far in _splits(text, "--|-?>"):
        if near in topology.nodes and far in topology.nodes:
            return f"no link joins {near!r} and {far!r}"
    for near, far in _splits(text, "-?>"):
        return _missing("node", far if near in topology.nodes else near, topology.nodes)
    return _missing("node or link", text, [*topology.groups, *topology.elements])


def _missing(kind: str, name: str, known: Collection[str]) -> str:
    if not known:
        return f"no {kind} is named {name!r}"
    close = get_close_matches(name, known, n=1)
    hint = f"did you mean {close[0]!r}?" if close else f"one is {list(known)[-1]!r}"
    return f"no {kind} is named {name!r}; {hint}"
