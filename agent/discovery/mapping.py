"""Measuring the paths to some addresses: ping, trace, spread over branches, merge aliases."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from agent.backends import Backend
from agent.discovery.aliases import resolve_aliases
from agent.discovery.branches import BranchSearch
from agent.discovery.dead_branches import DeadBranches
from agent.discovery.hop_queries import HopQueries
from agent.discovery.per_packet import balances_per_packet, certain_spans, sampled_steps
from agent.discovery.pings import Answer, ping
from agent.discovery.silent_targets import SilentTargets
from agent.discovery.steps import START, TracedHop, repeated_hops, spans_of
from agent.discovery.tracing import Effort, Tracer
from agent.settings.options import Options
from agent.topology.merging.spans import TracedPaths, without_filled_gaps
from planner.measurements.probes import Probe
from planner.paths.hop_facts import Span, hops_travelled

Progress = Callable[[str, int, int], None]
"""A callback for the stage, the targets whose last hop is known, and the number of targets."""


class TraceLimits(NamedTuple):
    """How many packets and how much time a discovery may spend on being complete."""

    first: Effort
    """On finding out whether there are equal-cost branches."""
    among_branches: Effort
    """On finding them all, if there are."""
    silent_targets: int
    """How many of the targets that do not answer are traced."""


# Five answers leave one of a Linux router's burst of six for the round that follows.
QUICK = TraceLimits(Effort(0.07, 2.0, answers_per_router=5), Effort(0.02, 3.0), silent_targets=6)
THOROUGH = TraceLimits(
    Effort(0.05, 8.0, answers_per_router=12), Effort(0.05, 8.0), silent_targets=12
)

_SHORTEST_WAIT = 0.3
_SHORTEST_WAIT_FOR_FLOWS = 0.1


def find_paths(
    probes: Collection[Probe],
    backend: Backend,
    options: Options,
    limits: TraceLimits = QUICK,
    *,
    placed: Collection[str] = (),
    known: Sequence[Span] = (),
    progress: Progress | None = None,
) -> TracedPaths:
    """Trace the paths that these probes take, and resolve the aliases along them.

    A silent address that is already `placed` is left out. `known` hops join the alias tests.
    """
    addresses = [probe.target for probe in probes]
    stage = _ProgressReporter(addresses, progress)
    unplaced = {probe.target: probe for probe in probes if probe.target not in placed}
    answers, errors = ping(probes, backend, options.timeout, expected=unplaced)
    wait = _wait(answers, options, _SHORTEST_WAIT)
    guesses = {each: hops_travelled(heard.reply_ttl or 64) for each, (_, heard) in answers.items()}
    gateways = backend.gateways(addresses)
    on_link = [each for each in unplaced if gateways.get(each) == () and each not in answers]
    queries = HopQueries(backend, guesses, gateways, wait)
    tracer = Tracer(queries, lambda: stage.report(tracer.distances))
    beyond = unplaced.keys() - answers.keys() - set(on_link)
    unanswered = [probe for each, probe in unplaced.items() if each in beyond]
    silent = SilentTargets(queries, unanswered, errors, limits.silent_targets)

    stage.begin("Tracing")
    locating = [tracer.locate(flow, guesses[each]) for each, (flow, _) in answers.items()]
    tracer.connect([*locating, *silent.tasks()])
    stage.begin("Looking for equal-cost branches")
    search = BranchSearch(
        answers, tracer, backend, _wait(answers, options, _SHORTEST_WAIT_FOR_FLOWS)
    )
    search.run(limits.first, limits.among_branches)
    dead = DeadBranches(queries, search.dead_flows())
    tracer.connect(dead.tasks())
    spans, last_seen, dead_ends = _spans(tracer, silent, dead, backend)
    if queries.loss.was_seen:
        spans = without_filled_gaps(spans)
    stage.begin("Merging aliases")
    reply_ttls = dict.fromkeys(addresses) | {e: answers[e].outcome.reply_ttl for e in answers}
    routers = resolve_aliases(
        backend,
        options.packet_type,
        [*spans, *known],
        reply_ttls,
        wait,
        is_lossy=queries.loss.was_seen,
    )

    reached = {*(span.far for span in spans), *on_link}
    unreached = {
        each: last_seen.get(each, START.address) for each in unplaced if each not in reached
    }
    return TracedPaths(spans, unreached, routers, on_link, dead_ends, errors)


def _wait(answers: Mapping[str, Answer], options: Options, shortest: float) -> float:
    slowest = max((rtt for _, outcome in answers.values() for rtt in outcome.rtts), default=0)
    return max(2 * slowest, min(options.timeout, max(4 * slowest, shortest)))


def _spans(
    tracer: Tracer, silent: SilentTargets, dead: DeadBranches, backend: Backend
) -> tuple[list[Span], dict[str, str], dict[str, str]]:
    """The spans of all traces, the last hop toward each silent target, and the dead ends."""
    dead_ends = dead.rejoining(tracer.steps)
    steps = [*tracer.steps, *silent.steps(), *(dead.steps() if dead_ends else ())]
    last_hops = silent.last_hops(step.far.address for step in steps)
    arrivals = tracer.arrivals | silent.arrivals
    if tracer.has_branches and balances_per_packet(tracer.steps, tracer.settled(), backend):
        ends = sorted({hop.address for hop in (*arrivals, *last_hops.values(), *dead_ends)})
        names, spans = (
            {},
            certain_spans([*steps, *sampled_steps(tracer.steps, backend)], ends, backend),
        )
    else:
        names = repeated_hops(steps, arrivals)
        spans = spans_of(steps, names)

    def name(hop: TracedHop) -> str:
        return names.get(hop, hop.address)

    last_seen = {target: name(hop) for target, hop in last_hops.items()}
    return spans, last_seen, {name(hop): name(end) for hop, end in dead_ends.items()}


class _ProgressReporter:
    def __init__(self, addresses: Collection[str], progress: Progress | None) -> None:
        self._addresses, self._progress = addresses, progress
        self._done = 0
        self.begin("Pinging")

    def begin(self, name: str) -> None:
        self._name = name
        self.report(())

    def report(self, located: Collection[str]) -> None:
        if self._progress:
            self._done = max(self._done, sum(each in located for each in self._addresses))
            self._progress(self._name, self._done, len(self._addresses))
