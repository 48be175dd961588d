"""One round of diagnosis. The service, `diagnose-now` and `simulate` all run this."""

import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from agent.backends import Backend
from agent.round.degradation import passed, run_check
from agent.round.delay_check import DelayCheck
from agent.round.sender import Sender
from agent.round.size_check import SizeCheck
from agent.round.stages import Stages
from agent.settings.options import Options
from planner.judgement.result import Seconds
from planner.judgement.summary import summarise
from planner.judgement.verdict import Verdict
from planner.measurements.observations import Observation
from planner.measurements.probes import IcmpError
from planner.network.topology import Topology
from planner.parameters import Parameters
from planner.paths.flows import Flows, next_first_flow
from planner.paths.hop_facts import HopFacts
from planner.paths.memory import PathMemory

MAX_ATTEMPTS = 4
NOTHING_KNOWN = PathMemory()
_UNCALIBRATED = Parameters()


@dataclass(frozen=True)
class Round(Verdict):
    """A round's verdict, with what it was judged by and what it hands on."""

    parameters: Parameters
    memory: PathMemory
    """What the next round should start from."""
    passed: Sequence[Observation] = ()
    """In a round on part of a network: the timed and the large probes that show no fault."""


def run_round(
    topology: Topology,
    backend: Backend,
    options: Options,
    memory: PathMemory = NOTHING_KNOWN,
    parameters: Parameters = _UNCALIBRATED,
    *,
    targets: Collection[str] = (),
    errors: Mapping[str, IcmpError] | None = None,
    only_lasting_delay: bool = False,
) -> Round:
    """Diagnose the network, or only the way to some of its nodes and links.

    `errors` are those that pings to some addresses have just drawn.
    """
    started = time.monotonic()
    sender = Sender(backend, options, memory.pace_limit)
    flows = Flows(
        topology, targets, options.packet_type, len(options.source) or 1, memory.first_flow
    )
    said = {f.probe: errors[f.probe.target] for f in flows if errors and f.probe.target in errors}
    begin = partial(
        Stages,
        facts=HopFacts(errors=said),
        sender=sender,
        options=options,
        memory=memory,
        parameters=parameters,
    )
    stages, wasted = _check_delivery(begin, flows, sender)
    now = time.time()
    delay = DelayCheck(stages, sender, options.detect_delay, now, only_lasting=only_lasting_delay)
    size = SizeCheck(stages, sender)
    degradations = [run_check(check, stages) for check in (delay, size)]
    judgement = stages.judgement.with_degradations(degradations)
    observations = [*stages.observations, *(s for each in degradations for s in each.observations)]
    inferring = wasted + stages.seconds_inferring
    planning = max(0.0, time.monotonic() - started - sender.seconds - inferring)
    result = summarise(
        stages.paths,
        observations,
        judgement,
        error=options.target_error,
        packets=sender.packets,
        seconds=Seconds(*(round(each, 4) for each in (planning, sender.seconds, inferring))),
        notes=[
            *sender.notes,
            *_size_notes(options.size, stages.paths.flows.packet.size),
            *size.notes,
        ],
    )
    memory = replace(stages.memory(now), delays=delay.usual_delays())
    clean = [*passed(delay), *passed(size)] if targets else []
    return Round(topology, result, observations, parameters, memory, clean)


def _check_delivery(
    begin: Callable[[Flows], Stages], flows: Flows, sender: Sender
) -> tuple[Stages, float]:
    """The first attempt that does not mislead, and the seconds that the others spent inferring."""
    wasted, known_limit = 0.0, sender.pace_limit
    for attempts_left in reversed(range(MAX_ATTEMPTS)):
        stages = begin(flows)
        stages.measure_paths()
        stages.send_plan()
        stages.follow_up(give_up_if_misled=attempts_left > 0)
        if not (attempts_left and stages.is_misleading):
            _check_outages(stages, give_up_if_misled=attempts_left > 0)
        is_spent = not attempts_left or sender.share_of_budget(1) < sender.packets.sent
        if is_spent or not stages.is_misleading:
            break
        wasted += stages.seconds_inferring
        if stages.behind_a_policer:
            sender.slow_down(stages.behind_a_policer)
        elif stages.network_changed and sender.pace_limit != known_limit:
            sender.halve_pace()  # Losses that still come and go are the same policer's.
        packet = replace(flows.packet, size=stages.path_mtu or flows.packet.size)
        first = next_first_flow(flows.first) if stages.flows_are_stale else flows.first
        flows = flows.with_packets(packet, first)
    return stages, wasted


def _check_outages(stages: Stages, *, give_up_if_misled: bool) -> None:
    """Make sure that what seems dead is not just late, or stopped by a router that lives."""
    explanation = stages.judgement.explanation
    if not (explanation and any(fault.status == "down" for fault in stages.judgement.faults)):
        return
    from agent.round.stop_check import trace_outages

    stages.wait_out()
    if not stages.waited_too_little:
        trace_outages(stages, explanation)
        if stages.judge_if_stopped():
            stages.follow_up(give_up_if_misled=give_up_if_misled)


def _size_notes(asked: int, sent: int) -> Iterator[str]:
    if sent != asked:
        yield f"A router says that {asked} bytes are too big, so packets of {sent} were checked."
