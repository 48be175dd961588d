"""The check for faults that drop packets: attempts, until one is not misled."""

from collections.abc import Callable

from msgspec.structs import replace

from agent.round.sender import Sender
from agent.round.stages import Stages
from planner.paths.flows import Flows, next_first_flow

MAX_ATTEMPTS = 4


def check_delivery(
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
    if not stages.probing.waited_too_little:
        trace_outages(stages, explanation)
        if stages.judge_if_stopped():
            stages.follow_up(give_up_if_misled=give_up_if_misled)
