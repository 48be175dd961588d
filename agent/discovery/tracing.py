"""Traceroutes that run backwards from each target and stop at hops that are known.

This is Doubletree's stop set (Donnet et al., 2005). A hop is asked for its way in with further
flows until the stopping rule of the Multipath Detection Algorithm says that none is missing.
"""

import math
from collections import Counter, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

from msgspec.structs import replace

from agent.discovery.hop_queries import LARGEST_TTL, SILENT_RUN, HopQueries, HopReply, TraceTask
from agent.discovery.steps import START, TracedHop, TracedStep
from planner.measurements.probes import Probe

_MAX_STALLED = 5
_EXTRAS_PER_DISTANCE = 24
_FLOWS_PAST_SPARED = 2
_FLOWS_TO_SETTLE = 4


@dataclass(frozen=True)
class Effort:
    """How many packets and how much time a search for equal-cost branches may spend."""

    miss_chance: float
    """The accepted chance of missing one of a hop's equal-cost branches."""
    max_wait: float
    """Seconds to wait for rate-limited routers after the last new link."""
    answers_per_router: int | None = None
    """If set, a router that has given that many, or is silent, gets a few single tries at most."""


@dataclass
class _Stop:
    """A hop, and the flows that are known to pass it."""

    hop: TracedHop
    unused_flows: deque[Probe] = field(default_factory=deque)
    asked: int = 0
    heard: int = 0
    ways: dict[TracedStep, None] = field(default_factory=dict)


@dataclass
class _RunningTask:
    """A task, and the probes that it is waiting for."""

    task: TraceTask[None]
    wants: Sequence[Probe] = ()
    stop: _Stop | None = None
    """The hop that it traces back from, if it does."""

    def advances(self) -> bool:
        """Resume the task. False once it is done."""
        self.wants = next(self.task, ())
        return bool(self.wants)


class Tracer:
    """Traces flows backwards, and gathers the `steps` between the hops that answer."""

    def __init__(self, queries: HopQueries, report: Callable[[], None]) -> None:
        self.steps: dict[TracedStep, Probe] = {}
        """Each with the probe that its near hop answered."""
        self.arrivals: set[TracedHop] = set()
        """Where flows reach their target."""
        self.has_branches = False
        self.distances: dict[str, int] = {}
        """The hop count of each target whose last hop is known."""
        self._queries = queries
        self._report = report
        self._stops: dict[TracedHop, _Stop] = {}
        self._last_seen_at: dict[Probe, _Stop] = {}
        self._needed: list[_RunningTask] = []
        self._extra: list[_RunningTask] = []
        self._last_new_step = 0.0

    def connect(self, tasks: Iterable[TraceTask[None]] = ()) -> None:
        """Run the tasks, and find one way from the station to every hop that they come across."""
        self._needed += map(_RunningTask, tasks)
        while self._advance_needed():
            wanted = [probe for running in self._needed for probe in running.wants]
            self._queries.send([*wanted, *self._looking_ahead(wanted)])
            if not self.has_branches:  # Otherwise a neighbour's hop says little about this flow's.
                self._queries.infer_unanswered(wanted)
            self._report()

    def explore(
        self, tasks: Iterable[TraceTask[None]], effort: Effort, *, until_branch: bool = False
    ) -> None:
        """Look for further branches, until each hop is sure enough or `max_wait` runs out."""
        self._extra += map(_RunningTask, tasks)
        self._last_new_step = self._queries.clock
        while self._advance_extra(effort) and not (until_branch and self.has_branches):
            waited = self._queries.clock - self._last_new_step
            if waited >= effort.max_wait or (waited and self._expects_silence(effort)):
                return
            self._queries.send(probe for running in self._extra for probe in running.wants)
            self._report()

    def locate(self, flow: Probe, guess: int) -> TraceTask[None]:
        """Raise the hop limit from a guess until it reaches the target."""
        silent = 0
        for ttl in range(guess, LARGEST_TTL + 1):
            reply = yield from self._queries.reply_to(replace(flow, ttl=ttl))
            silent = 0 if reply.kind == "expired" else silent + 1
            if reply.kind == "arrived":
                self.arrives(flow, ttl)
            if reply.kind == "arrived" or silent == SILENT_RUN:
                return

    def arrives(self, flow: Probe, ttl: int) -> None:
        """Record that this flow reaches its target at this distance, so it can be traced back."""
        self.has_branches |= self.distances.get(flow.target, ttl) != ttl
        self.arrivals.add(TracedHop(flow.target, ttl))
        self._passes(flow, TracedHop(flow.target, ttl))

    def settled(self) -> set[TracedHop]:
        """The hops that several flows have all reached the same way."""
        stops = self._stops.values()
        return {
            each.hop for each in stops if len(each.ways) == 1 and each.heard >= _FLOWS_TO_SETTLE
        }

    def _passes(self, flow: Probe, hop: TracedHop) -> None:
        self._last_seen_at[flow] = self._stop(hop)
        self._stop(hop).unused_flows.append(flow)

    def _stop(self, hop: TracedHop) -> _Stop:
        if hop not in self._stops:
            self._stops[hop] = _Stop(hop)
        return self._stops[hop]

    def _advance_needed(self) -> bool:
        self._needed = [running for running in self._needed if running.advances()]
        while fresh := [s for s in self._stops.values() if s.unused_flows and not s.asked]:
            self._needed += filter(_RunningTask.advances, map(self._trace_next_flow, fresh))
        return bool(self._needed)

    def _advance_extra(self, effort: Effort) -> bool:
        self._extra = [running for running in self._extra if running.advances()]
        self.connect()
        while self._start_extras(effort):
            self.connect()
        return bool(self._extra)

    def _start_extras(self, effort: Effort) -> bool:
        """Trace more flows back from the least asked hops. Returns whether anything moved."""
        busy = Counter(probe.ttl for running in self._extra for probe in running.wants)
        asked = self._times_asked()
        moved = False
        for stop in sorted(self._stops.values(), key=lambda stop: (stop.asked, stop.hop.ttl)):
            if not stop.unused_flows or not stop.asked:
                continue
            is_spared = _is_spared(stop, effort, asked)
            if self._needs_another_flow(stop, effort, is_spared):
                if busy[stop.hop.ttl - 1] < _EXTRAS_PER_DISTANCE:
                    asked.update(way.near for way in stop.ways)
                    if (running := self._trace_next_flow(stop)).advances():
                        self._extra.append(running)
                        busy[stop.hop.ttl - 1] += 1
                    moved = True
            elif (is_spared or stop.heard == stop.asked) and len(stop.ways) == 1:
                moved = True
                self._pass_on(stop)
        return moved

    def _times_asked(self) -> Counter[TracedHop]:
        """How many answers each router has been asked for."""
        asked = Counter[TracedHop]()
        for stop in self._stops.values():
            asked.update({way.near: stop.asked for way in stop.ways})
        return asked

    def _expects_silence(self, effort: Effort) -> bool:
        """Whether all that is unanswered went to routers that are silent, or past their share."""
        asked = self._times_asked()
        asked.subtract(list(asked))  # The last answer of a share is still awaited.
        return all(each.stop and _is_spared(each.stop, effort, asked) for each in self._extra)

    def _needs_another_flow(self, stop: _Stop, effort: Effort, is_spared: bool) -> bool:
        """Whether a further way into the hop is likely, and worth an answer from its routers."""
        if is_spared and (stop.hop in self.arrivals or stop.asked >= _FLOWS_PAST_SPARED):
            return False
        return stop.asked < flows_needed(len(stop.ways), effort.miss_chance)

    def _pass_on(self, stop: _Stop) -> None:
        """Move a hop's unused flows to its only predecessor, which they are taken to pass."""
        (way,) = stop.ways
        if way.near != START:
            self._stop(way.near).unused_flows += stop.unused_flows
        stop.unused_flows.clear()

    def _trace_next_flow(self, stop: _Stop) -> _RunningTask:
        stop.asked += 1
        return _RunningTask(self._step_back(stop.unused_flows.popleft(), stop), stop=stop)

    def _step_back(self, flow: Probe, stop: _Stop) -> TraceTask[None]:
        """Find the nearest hop before this one that answers on this flow."""
        near, probe, reply = yield from self._hop_before(flow, stop)
        step, origin = TracedStep(near, stop.hop), self._last_seen_at[flow]
        if step not in self.steps and origin is not stop:
            # It was only taken to pass here, and may have left by a branch that is still unknown.
            there = yield from self._queries.reply_to(replace(flow, ttl=stop.hop.ttl))
            if there.hop != stop.hop.address:
                stop.asked -= 1
                origin.asked += 1
                yield from self._step_back(flow, origin)
                return
        if reply.kind == "arrived":
            stop.asked -= 1
            self.arrives(flow, near.ttl)
            return
        self._found(step, probe, stop)
        if near != START:
            self._passes(flow, near)

    def _hop_before(self, flow: Probe, stop: _Stop) -> TraceTask[tuple[TracedHop, Probe, HopReply]]:
        # Where another flow has waited out a silent router, one try is enough.
        silent_from = min((way.near.ttl + 1 for way in stop.ways), default=stop.hop.ttl)
        if gap := [replace(flow, ttl=ttl) for ttl in range(silent_from, stop.hop.ttl)]:
            yield [*gap, replace(flow, ttl=max(1, silent_from - 1))]
        for ttl in range(stop.hop.ttl - 1, 0, -1):
            probe = replace(flow, ttl=ttl)
            if probe in gap and probe not in self._queries.replies:
                continue
            reply = yield from self._queries.reply_to(probe)
            if reply.kind in ("arrived", "expired") and reply.hop:
                return TracedHop(reply.hop, ttl), probe, reply
        return START, flow, HopReply("silent")

    def _found(self, step: TracedStep, probe: Probe, stop: _Stop) -> None:
        stop.heard += 1
        stop.ways[step] = None
        if stop.hop in self.arrivals:
            self.distances.setdefault(stop.hop.address, stop.hop.ttl)
        self.has_branches |= len(stop.ways) > 1
        if step not in self.steps:
            self.steps[step] = probe
            self._last_new_step = self._queries.clock

    def _looking_ahead(self, wanted: Sequence[Probe]) -> list[Probe]:
        """When a few traces stall, ask for the rest of each, so that their waits overlap."""
        stalled = list(islice(filter(self._queries.went_unanswered, wanted), _MAX_STALLED + 1))
        if len(stalled) > _MAX_STALLED:
            return []
        return [replace(probe, ttl=ttl) for probe in stalled for ttl in range(1, probe.ttl or 1)]


def _is_spared(stop: _Stop, effort: Effort, asked: Mapping[TracedHop, int]) -> bool:
    """Whether the router before the hop has given all the answers that it should, or none will."""
    most = effort.answers_per_router
    return most is not None and any(
        (way.silent and way.near == START) or asked[way.near] >= most for way in stop.ways
    )


def flows_needed(branches: int, miss: float) -> int:
    """How many flows must miss a further, equally used branch before it is ruled out."""
    known = max(branches, 1)
    return math.ceil(math.log(miss / (known + 1)) / math.log(known / (known + 1)))
