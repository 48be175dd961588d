"""One round of diagnosis. The service, `diagnose-now` and `simulate` all run this."""

import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from agent.backends import Backend
from agent.round.sender import Sender
from agent.round.stages import Stages
from agent.settings.options import Options
from planner.judgement.result import Seconds
from planner.judgement.summary import summarise
from planner.judgement.verdict import Verdict
from planner.network.topology import Topology
from planner.parameters import Parameters
from planner.paths.flows import Flows, next_first_flow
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


def run_round(
    topology: Topology,
    backend: Backend,
    options: Options,
    memory: PathMemory = NOTHING_KNOWN,
    parameters: Parameters = _UNCALIBRATED,
    *,
    targets: Collection[str] = (),
) -> Round:
    """Diagnose the network, or only the way to some of its nodes and links."""
    started, inferring = time.monotonic(), 0.0
    sender = Sender(backend, options, memory.pace_limit)
    sources = max(1, len(options.source))
    flows = Flows(topology, targets, options.packet_type, sources, memory.first_flow)
    for attempts_left in reversed(range(MAX_ATTEMPTS)):
        stages = Stages(flows, sender, options, memory, parameters)
        stages.measure_paths()
        stages.send_plan()
        stages.follow_up(give_up_if_misled=attempts_left > 0)
        inferring += stages.seconds_inferring
        if not stages.is_misleading or sender.share_of_budget(1) < sender.packets.sent:
            break
        if stages.behind_a_policer:
            sender.slow_down(stages.behind_a_policer)
        elif stages.network_changed and sender.pace_limit != memory.pace_limit:
            sender.halve_pace()  # Losses that still come and go are the same policer's.
        packet = replace(flows.packet, size=stages.path_mtu or flows.packet.size)
        first = next_first_flow(flows.first) if stages.flows_are_stale else flows.first
        flows = Flows(topology, targets, packet, sources, first)
    planning = max(0.0, time.monotonic() - started - sender.seconds - inferring)
    result = summarise(
        stages.paths,
        stages.observations,
        stages.judgement,
        error=options.target_error,
        packets=sender.packets,
        seconds=Seconds(*(round(each, 4) for each in (planning, sender.seconds, inferring))),
        notes=[*sender.notes, *_size_notes(options.size, stages.paths.flows.packet.size)],
    )
    return Round(topology, result, stages.observations, parameters, stages.memory(time.time()))


def _size_notes(asked: int, sent: int) -> Iterator[str]:
    if sent != asked:
        yield f"A router says that {asked} bytes are too big, so packets of {sent} were checked."
