"""A round on bare targets: map the paths to them, and diagnose those."""

import dataclasses
from collections.abc import Sequence

from msgspec.structs import replace

from agent.backends import Backend
from agent.discovery.remembered import RememberedPaths
from agent.round.run import Round, run_round
from agent.settings.options import Options
from agent.settings.quantities import Duration
from agent.topology.targets import Target, read_targets
from planner.judgement.causes import MUTE
from planner.paths.memory import PathMemory


def diagnose_targets(targets: Sequence[str | Target], backend: Backend, options: Options) -> Round:
    """Diagnose the paths to these targets, and save them for the next outage."""
    wanted = read_targets(targets, None)
    done, paths = _round_on(wanted, backend, options)
    slowest = max((seen.rtt_max or 0 for seen in done.observations), default=0)
    if slowest > options.timeout and paths.has_gaps:
        patient = replace(options, timeout=Duration(2 * slowest))
        done, paths = _round_on(wanted, backend, patient)
    paths.save_habits(done.memory)
    return with_caveats(done, paths.notes(), paths.unresolved)


def _round_on(
    targets: Sequence[Target], backend: Backend, options: Options
) -> tuple[Round, RememberedPaths]:
    paths = RememberedPaths(targets, backend, options)
    if options.steering == "auto":
        # These may be other people's routers, which never agreed to source routing.
        options = replace(options, steering="none")
    habits = replace(paths.memory, paths={})
    done = run_round(paths.topology(), backend, options, habits, errors=paths.errors)
    if _may_have_moved(done, habits) or _depends_on_the_flow(done):
        paths.trace_trusted_paths()
        if (topology := paths.topology()) != done.topology:
            done = run_round(topology, backend, options, habits, errors=paths.errors)
    return done, paths


def with_caveats(done: Round, notes: Sequence[str], unresolved: Sequence[str] = ()) -> Round:
    """The round with these notes before its own. With `unresolved` names it is never healthy."""
    result = replace(done.result, notes=(*notes, *done.result.notes))
    if unresolved:
        status = result.status if result.faults else "unknown"
        result = replace(result, status=status, unresolved=tuple(unresolved))
    return dataclasses.replace(done, result=result)


def _may_have_moved(done: Round, earlier: PathMemory) -> bool:
    """Whether packets went another way, or still arrive past a router that has fallen silent."""
    result, topology = done.result, done.topology
    answered = set(map(topology.owner_of.get, earlier.answering))
    routers = {link.ends[0] for link in topology.links.values()}
    outages = (fault for fault in result.faults if fault.mode == "down")
    bypassed = {name for fault in outages if not fault.unreachable for name in fault.names}
    silent = {each.name for each in result.harmless if each.kind == MUTE.name}
    return bool(result.route_changes or answered & silent or routers & bypassed)


def _depends_on_the_flow(done: Round) -> bool:
    """Whether an outage takes only some of the packets that cross it, as on an unseen branch."""
    outages = [fault for fault in done.result.faults if fault.mode == "down"]
    answering = {seen.target for seen in done.observations if seen.kind == "ping" and seen.answered}
    return any(
        fault.candidates[0].kind == "subnet"
        or not answering.isdisjoint(s.target for s in done.failed_by(fault))
        for fault in outages
    )
