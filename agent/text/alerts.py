"""Incidents in words, the same in the log, in mail and in chat."""

from agent.store.records import Incident, Notice
from agent.text.causes import past_words, words_for
from agent.text.verdict import describe
from agent.words import listed, utc

_NAMES_LISTED = 20


def headline(notice: Notice) -> str:
    """One line for a subject or the log, such as "Fault: link a--b is down"."""
    incident = notice.incident
    if notice.event == "closed":
        return f"Repaired: {incident.element}, which was {past_words(incident.worst)}"
    opening = "Flapping" if incident.flapping else "Changed" if notice.previous else "Fault"
    return f"{opening}: {describe(incident)}"


def details(incident: Incident) -> str:
    """An alert's body: the candidates, what is cut off, the times and the id."""
    lines = [f"{words_for(each)}: {each.probability:.0%} likely" for each in incident.candidates]
    if cut_off := incident.unreachable:
        lines.append(f"Cut off: {listed(cut_off, _NAMES_LISTED)}")
    lines.append(f"Opened: {utc(incident.opened)} UTC")
    if incident.closed:
        lines.append(f"Closed: {utc(incident.closed)} UTC")
    lines.append(f"Incident {incident.id}, seen from {incident.station}")
    return "\n".join(lines)
