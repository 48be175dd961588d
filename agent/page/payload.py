"""A page as the browser gets it: sections of HTML, and data for the map and the inspector."""

import gzip
from collections import Counter
from datetime import datetime, timedelta

import msgspec
from msgspec import Struct

from agent.page.content import PageContent
from agent.page.document import templates
from agent.page.element_states import LEGEND, ElementState, State, marks_of
from agent.page.inspector import InspectorData
from agent.page.timeline import timeline_of
from agent.page.views import View, views_of
from agent.text.causes import past_words
from agent.text.verdict import describe
from agent.words import counted, percent
from planner.judgement.causes import MODES, Status
from planner.network.topology import Topology
from planner.parameters import Parameters

SECTIONS = ("verdict", "legend", "routes", "incidents", "coverage", "calibration")


class Payload(Struct, frozen=True):
    """All that the page's script shows. Elements are numbered: the nodes, then the links."""

    title: str
    status: Status | None
    at: datetime | None
    sections: dict[str, str]
    names: list[str]
    details: list[str]
    ends: list[list[int]]
    station: int
    legend: dict[State, tuple[str, str]]
    marks: list[ElementState]
    suspects: list[str]
    """Each fault's likeliest candidate."""
    views: list[View]
    evidence: InspectorData | None
    gap: str | None

    def packed(self) -> bytes:
        """As gzipped JSON."""
        return gzip.compress(msgspec.json.encode(self), compresslevel=3, mtime=0)


def payload_of(content: PageContent) -> Payload:
    """The content rendered and laid out."""
    topology, result = content.topology, content.result
    faults = result.faults if result else ()
    marks = marks_of(content)
    numbers = {name: number for number, name in enumerate(topology.nodes)}
    return Payload(
        title=_title(content),
        status=result.status if result else None,
        at=content.at,
        sections=_sections(content, marks),
        names=topology.elements,
        details=_details(topology),
        ends=[[numbers[end] for end in link.ends] for link in topology.links.values()],
        station=numbers[topology.station],
        legend=LEGEND,
        marks=list(marks.values()),
        suspects=[fault.candidates[0].name for fault in faults],
        views=views_of(topology, faults),
        evidence=content.evidence.inspector_data() if content.evidence else None,
        gap=content.gap,
    )


def _title(content: PageContent) -> str:
    if not content.result or content.stale:
        return "No current verdict"
    status = content.result.status.capitalize()
    return f"{status}: {describe(content.result.faults[0])}" if content.result.faults else status


def _details(topology: Topology) -> list[str]:
    details = [node.address or "" for node in topology.nodes.values()]
    for link in topology.links.values():
        ends = zip(link.ends, link.interfaces, link.addresses, strict=True)
        text = "\nto ".join(" ".join(filter(None, end)) for end in ends)
        details.append(f"{text}, on standby" if link.standby else text)
    return details


def _sections(content: PageContent, marks: dict[str, ElementState]) -> dict[str, str]:
    facts = {
        "content": content,
        "result": content.result,
        "marks": marks,
        "blamed": {name for name, mark in marks.items() if mark.caption},
        "legend": LEGEND,
        "tally": Counter(mark.state for mark in marks.values()),
        "timeline": timeline_of(content.incidents or (), content.written),
        "defaults": Parameters(),
        "status_of": MODES,
    }
    return {name: templates.get_template(f"{name}.html").render(facts) for name in SECTIONS}


def _duration(span: timedelta) -> str:
    seconds = max(0, span.total_seconds())
    for unit, length in {"day": 86400, "hour": 3600, "minute": 60}.items():
        if seconds >= 2 * length:
            return counted(round(seconds / length), unit)
    return counted(round(seconds), "second")


templates.filters.update(
    counted=counted,
    describe=describe,
    duration=_duration,
    past=past_words,
    percent=percent,
    thousands="{:,}".format,
    utc="{:%Y-%m-%d %H:%M:%S} UTC".format,
)
