"""One round of diagnosis. The service, `diagnose-now` and `simulate` all run this."""

import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from agent.backends import Backend
from agent.round.degradation import passed, run_check
from agent.round.delay_check import DelayCheck
from agent.round.delivery_check import check_delivery
from agent.round.probing import Probing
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
from planner.paths.estimate import Paths
from planner.paths.flows import Flows
from planner.paths.hop_facts import HopFacts
from planner.paths.memory import PathMemory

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

    def begin(flows: Flows) -> Stages:
        paths = Paths(flows, HopFacts(errors=said), memory)
        return Stages(Probing(paths, sender, options.steering), options, parameters)

    stages, wasted = check_delivery(begin, flows, sender)
    now = time.time()
    delay = DelayCheck(stages, options.detect_delay, now, only_lasting=only_lasting_delay)
    size = SizeCheck(stages)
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
            *delay.notes,
            *size.notes,
        ],
    )
    memory = replace(stages.memory(now), delays=delay.usual_delays())
    clean = [*passed(delay), *passed(size)] if targets else []
    return Round(topology, result, observations, parameters, memory, clean)


def _size_notes(asked: int, sent: int) -> Iterator[str]:
    if sent != asked:
        yield f"A router says that {asked} bytes are too big, so packets of {sent} were checked."
