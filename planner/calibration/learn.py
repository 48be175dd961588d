"""One attempt to calibrate: leaks, priors and escape, each adopted or not on its own merit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from planner.calibration.clean_packets import CleanPackets
from planner.calibration.escape import learn_escape
from planner.calibration.findings import HELD_OUT_EVERY, Calibration, Finding
from planner.calibration.leaks import MIN_HELD_OUT_BLOCKS, learn_leaks
from planner.calibration.past_rounds import BLOCK_ROUNDS, History
from planner.calibration.priors import PastIncident, learn_priors
from planner.measurements.observations import Journey
from planner.network.topology import Topology
from planner.parameters import Parameters

MIN_ROUNDS = BLOCK_ROUNDS * HELD_OUT_EVERY * MIN_HELD_OUT_BLOCKS


@dataclass(frozen=True)
class Past:
    """All that calibration learns from."""

    history: History
    probes: Mapping[int, Journey]
    """By the ids that the history uses."""
    incidents: Sequence[PastIncident]
    hours: float
    """How long the network has been watched."""


def calibrate(
    topology: Topology, past: Past, current: Parameters, smallest_loss: float, half_life: float
) -> Calibration:
    """New parameters, and why. `half_life` is the age in rounds at which a packet counts half."""
    blocks = past.history.blocks
    rounds = sum(block.rounds for block in blocks)
    if rounds < MIN_ROUNDS or not topology.links:
        problem = f"{rounds} of the {MIN_ROUNDS} rounds needed"
        leaks = Calibration(current, (Finding("leaks", "too little data", problem),))
    else:
        packets = CleanPackets(blocks, past.probes, topology, half_life / BLOCK_ROUNDS)
        leaks = learn_leaks(topology, packets, current, smallest_loss, f"{rounds:,} rounds")
    incidents = [each for each in past.incidents if not 0 < each.fault.proven_loss < smallest_loss]
    priors = learn_priors(topology.elements, incidents, past.hours, leaks.parameters)
    escape = learn_escape(past.history, past.probes, priors.parameters)
    findings = leaks.findings + priors.findings + escape.findings
    return Calibration(escape.parameters, findings, leaks.withheld)
