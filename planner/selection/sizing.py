"""How many packets a follow-up probe gets."""

import math

from msgspec.structs import replace

from planner.judgement.explanation import BestExplanation
from planner.measurements.observations import Observation
from planner.selection.first_plan import Planned

DROPS_PER_LOOK = 6
"""A follow-up probe gets the packets that a real fault should drop this many of."""
MAX_REPEATED = 100
"""Packets of a repeated probe, where it needs more than that for a few answers."""
MAX_SHARPENING = 200
"""Packets of a probe that has to tell one rate of loss from another."""
MAX_UDP = 8
"""Packets of a UDP probe, which take a second each."""


def packets_for(loss: float, detect_loss: float, delivery: float = 1.0) -> int:
    """Enough to show a loss, among those of other causes that deliver only this share."""
    loss = max(loss, detect_loss / 8)
    through_noise = 2 * DROPS_PER_LOOK * (1 - delivery) / (max(delivery, 1e-3) * loss**2)
    return math.ceil(max(DROPS_PER_LOOK / loss, min(through_noise, MAX_SHARPENING)))


def repeated(failed: Observation, packets: int) -> Planned:
    """A failed probe again, with enough packets for some answers too, in case they stop."""
    if failed.answered:
        for_answers = math.ceil(DROPS_PER_LOOK * failed.sent / failed.answered)
        packets = max(packets, min(for_answers, MAX_REPEATED))
    return Planned(replace(failed, gentle=False), packets)


def within_its_limit(planned: Planned, explanation: BestExplanation) -> Planned:
    """The same packets, gently if a rate limit at their responder would make them useless."""
    journey = planned.journey
    is_limited = any(c.kind.effect.by_pace and c.name == journey.target for c in explanation.causes)
    return planned._replace(journey=replace(journey, gentle=is_limited))


def as_one_stage(planned: list[Planned]) -> list[Planned]:
    """Each probe once, and nothing else for a router that is being asked gently."""
    spared = {journey.target for journey, _ in planned if journey.gentle}
    kept = (each for each in planned if each.journey.gentle or each.journey.target not in spared)
    largest_last = sorted(map(_without_delay, kept), key=lambda each: each.packets)
    return list({each.journey.probe: each for each in largest_last}.values())


def _without_delay(planned: Planned) -> Planned:
    is_slow = planned.journey.probe.protocol == "udp"
    return planned._replace(packets=min(planned.packets, MAX_UDP)) if is_slow else planned
