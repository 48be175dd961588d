"""A round's result as text: the verdict first, then why, then what was not checked."""

from collections.abc import Iterator, Sequence

import click

from agent.text.causes import delay_of, effect_of, words_for
from agent.words import counted, listed, milliseconds, percent
from planner.judgement.result import Candidate, Fault, ProbeReport, Result
from planner.judgement.verdict import Verdict
from planner.measurements.observations import Observation
from planner.network.parts import element_of

MAX_PROBES_SHOWN = 3
_COLOURS = {
    "healthy": "green",
    "lossy": "yellow",
    "degraded": "yellow",
    "down": "red",
    "unknown": "magenta",
}


def describe(fault: Fault) -> str:
    """A fault in one line, such as "link a--b is down; 3 unreachable"."""
    shown = fault.candidates[:3]
    text = f"{_subject(fault, shown)} {effect_of(fault)}"
    if fault.loss_interval:
        text += " ({} to {})".format(*map(percent, fault.loss_interval))
    if direction := fault.candidates[0].direction:
        text += " from {} to {}".format(*direction)
    elif fault.is_partial and any(each.ends for each in shown):
        text += " as a mean of both directions"
    if fault.is_partial and fault.delay:
        text += f", and adds {delay_of(fault)}"
    return text + (f"; {len(fault.unreachable):,} unreachable" if fault.unreachable else "")


def _subject(fault: Fault, shown: Sequence[Candidate]) -> str:
    if fault.mode == "loop":
        routers = [each.name for each in fault.candidates]
        return " and ".join(routers if routers[1:] else [*routers, "another router"])
    odds = len(fault.candidates) > 1
    names = [
        words_for(each) + (f" ({percent(each.probability)})" if odds else "") for each in shown
    ]
    if others := len(fault.candidates) - len(shown):
        names.append(counted(others, "other"))
    return " or ".join(names)


def render(verdict: Verdict) -> str:
    """The whole text for a terminal, in colour."""
    result = verdict.result
    status = click.style(result.status.upper(), fg=_COLOURS[result.status], bold=True)
    sections = [
        [f"{status}: {_headline(result)}"],
        *(list(_reasons(fault, verdict)) for fault in result.faults),
        list(_limits(result)),
        [click.style(_totals(verdict), dim=True)],
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def probe_line(probe: ProbeReport) -> str:
    """One probe, with its counts, its path and what explains its losses."""
    counts = f"{probe.answered}/{probe.sent}"
    causes = f" (lost to {', '.join(probe.explained_by)})" if probe.explained_by else ""
    return f"{probe.kind:<8}{counts:>9}  {probe.target}: {', '.join(probe.elements)}{causes}"


def _headline(result: Result) -> str:
    if result.faults:
        headline = " | ".join(map(describe, result.faults[:3]))
        more = len(result.faults) - 3
        headline += f" | and {counted(more, 'more fault')}" if more > 0 else ""
    else:
        headline = "no fault in what was checked" if result.status == "healthy" else "no verdict"
    if result.unresolved:
        headline += f"; no address for {listed(result.unresolved)}"
    gaps = {
        "out of use": result.out_of_use,
        "unobserved": [name for name in result.unobserved if name not in result.out_of_use],
        "unverified": result.unverified,
    }
    counts = [f"{len(names):,} {word}" for word, names in gaps.items() if names]
    return headline + (f" ({', '.join(counts)})" if counts else "")


def _reasons(fault: Fault, verdict: Verdict) -> Iterator[str]:
    yield click.style(describe(fault), bold=True)
    if len(fault.candidates) > 3:
        yield _row("candidates", listed([each.name for each in fault.candidates]))
    if members := verdict.topology.groups.get(fault.candidates[0].name):
        yield _row("members", listed(members))
    if fault.unreachable:
        yield _row("unreachable", listed(fault.unreachable))
    failed = verdict.failed_by(fault)
    for position, seen in enumerate(failed[:MAX_PROBES_SHOWN]):
        yield _row("" if position else "failed", _probe(seen))
    if len(failed) > MAX_PROBES_SHOWN:
        yield _row("", f"and {counted(len(failed) - MAX_PROBES_SHOWN, 'more probe')} across it")
    for position, (name, seen) in enumerate(verdict.cleared_beside(fault)):
        yield _row("" if position else "cleared", f"{name}, by {_probe(seen)}")


def _probe(seen: Observation) -> str:
    if seen.kind == "detour":
        return f"the route to {seen.target} has moved away from it"
    size = "large " if seen.kind == "large" else ""
    if seen.probe.ttl:
        return f"{size}packets that expire at {seen.target}: {_outcome(seen)}"
    waypoints = [part for part in seen.pinned if part == element_of(part) and part != seen.target]
    via = f" via {', '.join(waypoints)}" if seen.probe.via and waypoints else ""
    has_name = not seen.probe.via and seen.probe.target != seen.target
    address = f" at {seen.probe.target}" if has_name else ""
    return f"{size}ping to {seen.target}{address}{via}: {_outcome(seen)}"


def _outcome(seen: Observation) -> str:
    if seen.kind == "timed":
        return " to ".join(
            dict.fromkeys(milliseconds(t or 0) for t in (seen.rtt_min, seen.rtt_max))
        )
    errors = (f', "{error.kind}" from {error.sender}' for error in seen.errors[:1] if seen.stop)
    return f"{seen.answered} of {seen.sent} answered{''.join(errors)}"


def _limits(result: Result) -> Iterator[str]:
    for change in result.route_changes[:MAX_PROBES_SHOWN]:
        measured, expected = (" > ".join(path) for path in (change.measured, change.expected))
        yield f"Route changed: {measured}, instead of {expected}"
    if (more := len(result.route_changes) - MAX_PROBES_SHOWN) > 0:
        yield f"Route changed: {counted(more, 'more path')}"
    lists = {
        "Not answering, or only some packets": result.not_answering,
        "Slow to answer": [each.name for each in result.harmless if each.kind == "slow-answers"],
        "Unobserved, crossed by no probe": result.unobserved,
        "Unverified, crossed one way or only probably": result.unverified,
    }
    yield from (f"{label}: {listed(names)}" for label, names in lists.items() if names)
    yield from result.notes


def _totals(verdict: Verdict) -> str:
    result = verdict.result
    sent = counted(result.packets.sent, "packet")
    text = f"{sent} sent, {verdict.lost_on_the_way:,} lost on the way."
    if result.detectable_loss:
        text += f" A loss of {percent(result.detectable_loss)} or more would have shown."
    return text


def _row(label: str, text: str) -> str:
    return f"  {label:<12}{text}"
