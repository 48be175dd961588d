"""Hop-limited packets that show which equal-cost branch the flows around a suspect take."""

from collections.abc import Iterable, Iterator
from itertools import islice

from planner.judgement.explanation import BestExplanation
from planner.judgement.suspect import Suspect
from planner.measurements.observations import Observation
from planner.measurements.probes import Batch, Probe
from planner.paths.estimate import Paths
from planner.paths.tracing_plan import MAX_TRIES, open_hops

MAX_TRACED = 6
"""For each suspect in one stage: this many flows that failed, and half as many that did not."""
COPIES = 4


def branch_traces(
    unplaced: Iterable[Suspect], explanation: BestExplanation, paths: Paths
) -> list[Batch]:
    """The next stage's traces, for the suspects whose candidates may yet be told apart."""
    probes = (probe for each in unplaced for probe in _around(each, explanation, paths))
    return [*map(Batch, dict.fromkeys(probes)), *islice(_per_packet_tests(explanation, paths), 1)]


def _per_packet_tests(explanation: BestExplanation, paths: Paths) -> Iterator[Batch]:
    """Copies of a lossy flow that expire on its traced branch, which they may not all take."""
    lossy = (each for each in explanation.suspects if each.likeliest.loss < 1)
    failed = (explanation.evidence.observations[i] for each in lossy for i in each.own_failures)
    if paths.measured.is_balanced_per_packet:
        return
    for flow in (paths.flows.of(seen.probe) for seen in failed if seen.kind == "ping"):
        expected, tried = paths.expected.out(flow.node), paths.measured.trace(flow).tried
        for ttl, router in paths.measured.waypoints(flow) if not flow.link else ():
            if 0 < expected.get(router, 0) < 1:
                if tried.count(ttl) <= MAX_TRIES:
                    yield Batch(flow.limited_to(ttl), COPIES)
                return


def _around(suspect: Suspect, explanation: BestExplanation, paths: Paths) -> Iterator[Probe]:
    observations = explanation.evidence.observations
    failed = [observations[index] for index in suspect.own_failures]
    targets = {seen.target for seen in failed}
    clean = [seen for seen in observations if not seen.lost and seen.target in targets]
    clean.sort(key=lambda seen: -seen.sent)
    for some, most in (clean, MAX_TRACED // 2), (failed, MAX_TRACED):
        for probes in islice(filter(None, _at_forks(paths, some)), most):
            yield from probes


def _at_forks(paths: Paths, observations: Iterable[Observation]) -> Iterator[list[Probe]]:
    for seen in observations:
        if seen.kind == "ping":
            yield open_hops(paths, paths.flows.of(seen.probe), paths.forks(seen))
