"""The check of an outage for `blocked` and `loop` faults, by tracing what it cuts off."""

from msgspec.structs import replace

from agent.round.stages import Stages
from planner.judgement.explanation import BestExplanation
from planner.selection.stop_traces import (
    Comparison,
    comparisons,
    is_worth_waiting_for,
    last_hop_tests,
    traced_flows,
    whole_traces,
)

MAX_TRIES = 12
MAX_WAITS = 3
"""For a router that has run out of ICMP errors."""


def trace_outages(stages: Stages, explanation: BestExplanation) -> None:
    """Find how far the failing flows get. The stages' paths take it up."""
    own, shared = traced_flows(explanation, stages.paths)
    stages.probing.explore(last_hop_tests(stages.paths, [*own, *shared]))
    unplaced = [flow for flow in own if is_worth_waiting_for(stages.paths, flow)]
    stages.probing.explore(whole_traces(stages.paths, own), patient=bool(unplaced))
    # After that wait, their routers have earned errors again.
    stages.probing.explore(whole_traces(stages.paths, unplaced))
    shown = _compared(stages, list(comparisons(stages.paths, own, stages.observations)))
    nearest_last = sorted(shown, key=lambda each: -each.ttl)
    falls_short = {each.failing.probe: each.ttl for each in nearest_last}
    stages.probing.take(replace(stages.paths.facts, falls_short=falls_short))


def _compared(stages: Stages, undecided: list[Comparison]) -> list[Comparison]:
    """The comparisons in which only the working flow is answered, often enough."""
    shown: list[Comparison] = []
    waits, has_to_wait = 0, False
    for _ in range(MAX_TRIES):
        batches = [batch for each in undecided for batch in each.batches]
        outcomes = stages.probing.explore(batches, patient=has_to_wait)
        answered = [each.record(stages.paths, outcomes) for each in undecided]
        shown += (each for each in undecided if not each.needed)
        undecided = [
            each
            for each in undecided
            if each.needed and not each.is_refuted(stages.paths)
            if each.is_heard or (not waits and any(answered))
            if not any(done.failing == each.failing and done.ttl < each.ttl for done in shown)
        ]
        waits += has_to_wait
        has_to_wait = not any(answered)
        if not undecided or waits == MAX_WAITS:
            break
    return [each for each in shown if not each.is_refuted(stages.paths)]
