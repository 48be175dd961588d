"""What a round says of each element: one state, which has its own shape on the map."""

from collections.abc import Iterator
from typing import Literal, cast

from msgspec import Struct

from agent.page.content import PageContent
from agent.text.causes import effect_of
from agent.text.verdict import describe
from agent.words import milliseconds, percent
from planner.judgement.result import Candidate, Fault, Result
from planner.network.topology import Topology

State = Literal[
    "down",
    "blocking",
    "lossy",
    "degraded",
    "candidate",
    "unreachable",
    "silent",
    "unobserved",
    "unverified",
    "unjudged",
    "checked",
]

LEGEND: dict[State, tuple[str, str]] = {
    "down": ("Down", "It drops every packet."),
    "blocking": ("Blocking", "It lives, but does not pass on the packets for some destinations."),
    "lossy": ("Lossy", "It drops some packets."),
    "degraded": ("Degraded", "It delays packets, or drops the large ones."),
    "candidate": ("Candidate", "The probes cannot tell it from the fault's other candidates."),
    "unreachable": ("Unreachable", "It lies behind a fault, so it is neither blamed nor cleared."),
    "silent": ("Not answering", "It leaves probes unanswered, but is not seen to drop traffic."),
    "unobserved": ("Unobserved", "No answered probe crossed it, so nothing is known of it."),
    "unverified": ("Unverified", "Probes crossed it in one direction only, or only probably."),
    "unjudged": ("No verdict", "Nothing is known of it for now."),
    "checked": ("Checked", "Probes crossed it and show no fault in it."),
}
_CAPTIONS = {"blocked": "blocks", "loop": "loops", "slow": "adds {delay}", "mtu": "MTU {mtu}"}
"""For the modes whose usual words are too long for the map."""


class ElementState(Struct, frozen=True, omit_defaults=True):
    """How the map marks one element."""

    state: State
    caption: str = ""
    """A word or two for the map."""
    fault: str = ""
    """The fault that it is part of, or lies behind."""
    toward: str = ""
    """For a link that drops in one direction: the end that those packets were heading for."""


def marks_of(content: PageContent) -> dict[str, ElementState]:
    """A mark for every element, in the topology's order."""
    result = content.result
    judged = result and result.status != "unknown"
    marks = dict.fromkeys(
        content.topology.elements, ElementState("checked" if judged else "unjudged")
    )
    if result:
        # A report reads the topology file as it is now, which the round may not have known.
        from_file = content.kind in ("latest", "incident")
        uncrossed = content.evidence.uncrossed if content.evidence and from_file else set()
        found = _findings(content.topology, result, uncrossed)
        marks.update((name, mark) for name, mark in found if name in marks)
    return marks


def _findings(
    topology: Topology, result: Result, uncrossed: set[str]
) -> Iterator[tuple[str, ElementState]]:
    """The elements that the result names, with their marks. The graver come later, and win."""
    gaps: dict[State, tuple[str, ...]] = {
        "unverified": result.unverified,
        "unobserved": (*result.unobserved, *uncrossed),
        "silent": result.not_answering,
    }
    yield from ((name, ElementState(state)) for state, names in gaps.items() for name in names)
    for fault in result.faults:
        behind = ElementState("unreachable", fault=describe(fault))
        yield from ((name, behind) for name in fault.behind(topology))
    for fault in reversed(result.faults):
        likeliest = fault.candidates[0]
        yield from ((name, _suspect(fault, likeliest)) for name in likeliest.members)
        yield from ((each.name, _suspect(fault, each)) for each in fault.candidates)


def _suspect(fault: Fault, candidate: Candidate) -> ElementState:
    toward = candidate.direction[1] if candidate.direction else ""
    if len(fault.candidates) > 1 and fault.mode != "loop":
        return ElementState(
            "candidate", f"{percent(candidate.probability)} likely", describe(fault), toward
        )
    state = cast(State, "blocking" if fault.spares_others else fault.status)
    short = _CAPTIONS.get(fault.mode, "").format(
        delay=milliseconds(fault.delay or 0), mtu=fault.mtu
    )
    return ElementState(
        state, short or effect_of(fault).removeprefix("is "), describe(fault), toward
    )
