"""Probes that tell a suspect's rival causes apart."""

from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np
from msgspec.structs import replace

from planner.judgement.explanation import BestExplanation
from planner.judgement.suspect import Suspect
from planner.measurements.observations import Journey, Observation
from planner.network.parts import nodes_of
from planner.network.topology import Topology
from planner.paths.estimate import Paths
from planner.paths.flows import FIRST_FRESH_FLOW
from planner.paths.steering import Steering
from planner.selection.first_plan import Planned
from planner.selection.information import most_informative, sharpening

MAX_HYPOTHESES = 12
MAX_OPTIONS = 150
FRESH_FLOWS = 4


class Splitter:
    """Finds probes that some of a suspect's rival causes would fail and others would not."""

    def __init__(self, steering: Steering) -> None:
        self._steering = steering
        self._flow_numbers = count(FIRST_FRESH_FLOW + 1)

    def fresh_number(self) -> int:
        """A flow number that the round has not used."""
        return next(self._flow_numbers)

    def probes(
        self,
        paths: Paths,
        suspect: Suspect,
        explanation: BestExplanation,
        packets: int,
        faulty: set[str],
    ) -> list[Planned]:
        """The most telling of some steered probes, new flows and nearby old ones."""
        topology, observations = paths.topology, explanation.evidence.observations
        failed = explanation.failures(suspect)
        rivals = [n for n in suspect.rivals if n in topology.links or n in topology.nodes]
        rivals = rivals[:MAX_HYPOTHESES]
        nearby = _nearby(topology, rivals, observations)
        options = [
            *self._steered(topology, rivals, faulty),
            *self._fresh_flows(paths, [*failed, *nearby]),
            *failed[:MAX_HYPOTHESES],
            *nearby,
            *_hops_near(paths, failed),
        ]
        ignoring = set(filter(None, map(_doubted_kind, observations)))
        distinct = {each.probe: replace(each, gentle=False) for each in options}
        useful = [each for each in distinct.values() if _doubted_kind(each) not in ignoring]
        sent = {seen.probe: seen.sent for seen in observations if seen.counts_packets}
        planned = most_informative(topology, useful, sent, suspect.log_odds, packets)
        if suspect.likeliest.loss == 1:
            return planned
        others = explanation.refinement.delivery(without=suspect.rivals)
        share = {
            seen.probe: each * bool(seen.answered)
            for seen, each in zip(observations, others, strict=True)
        }
        delivery = np.array([share.get(each.probe, suspect.delivery) for each in useful])
        return planned + sharpening(topology, useful, delivery, suspect.log_odds)

    def _steered(
        self, topology: Topology, rivals: list[str], faulty: set[str]
    ) -> Iterator[Journey]:
        """For each rival, trails across it that keep clear of the other rivals and known faults."""
        steering = self._steering
        for name in rivals:
            links = [topology.links[name]] if name in topology.links else topology.links_at[name]
            for link in links[:MAX_HYPOTHESES]:
                avoiding = (faulty | set(rivals)) - {name, link.name}
                for spared in (avoiding, avoiding - set(link.ends)):
                    yield from map(steering.journey, steering.trails_across(link, spared))
        if link_at_fault := topology.links.get(next(iter(rivals), "")):
            yield from map(
                steering.journey, steering.trails_one_way(link_at_fault, faulty - set(rivals))
            )

    def _fresh_flows(self, paths: Paths, known: list[Observation]) -> Iterator[Journey]:
        """Flows that are hashed anew, to the nodes of these probes that have equal-cost paths."""
        nodes = dict.fromkeys(seen.target for seen in known if seen.kind == "ping")
        # Which end of a link its subnet is routed to is too uncertain to use its addresses.
        mains = (paths.flows.main[node] for node in nodes if node in paths.flows.main)
        branching = list(filter(paths.ways.has_branches, mains))[:MAX_HYPOTHESES]
        for number in [self.fresh_number() for _ in range(FRESH_FLOWS)]:
            for flow in branching:
                yield from map(paths.journey, paths.hashed_anew(flow, [number]))


def _hops_near(paths: Paths, failed: list[Observation]) -> list[Journey]:
    """SYNs and hop-limited packets for the routers on the failed paths that ignore pings."""
    crossed = {name for seen in failed[:MAX_HYPOTHESES] for name in seen.elements}
    return [
        journey
        for journey in (*paths.syn_journeys(), *paths.hop_journeys())
        if journey.target in crossed
    ]


def _nearby(
    topology: Topology, rivals: list[str], observations: Sequence[Observation]
) -> list[Observation]:
    """The probes sent so far to the rivals and to their neighbours."""
    near = nodes_of(rivals, topology)
    near |= {other for node in near for other in topology.neighbours_of(node)}
    known = (seen for seen in observations if seen.counts_packets and seen.target in near)
    return sorted(known, key=lambda seen: seen.target not in rivals)[:MAX_OPTIONS]


def _doubted_kind(journey: Journey) -> tuple[str, str] | None:
    """The target and protocol of a ping that need not be answered."""
    is_doubted = journey.kind == "ping" and journey.doubted
    return (journey.target, journey.probe.protocol) if is_doubted else None
