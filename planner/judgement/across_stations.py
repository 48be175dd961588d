"""A round's evidence in brief, for other stations, and what theirs adds to a verdict."""

from collections.abc import Iterator, Sequence
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from planner.judgement.degradation import degraded_by
from planner.judgement.judge import explain, judge
from planner.judgement.result import Fault, Result
from planner.judgement.verdict import Verdict
from planner.measurements.coverage import Coverage
from planner.measurements.observations import Observation, Signal
from planner.measurements.probes import Probe
from planner.network.parts import element_of, parts_of
from planner.network.topology import Topology
from planner.parameters import Parameters

MAX_LOSSES = 300
MAX_PACKETS = 1_000_000


class StationEvidence(Struct, frozen=True):
    """One station's round in brief. It grows with the elements, and not with their paths too."""

    station: str
    losses: Annotated[tuple[Observation, ...], Meta(max_length=MAX_LOSSES)]
    """The probes that lost packets, with their paths."""
    clean: dict[str, Annotated[int, Meta(ge=1, le=MAX_PACKETS)]]
    """For each part, the packets of loss-free probes that surely crossed it."""
    pinned: frozenset[str]
    """The elements among those that routing cannot have moved the probes around."""
    degraded: Annotated[tuple[Observation, ...], Meta(max_length=MAX_LOSSES)] = ()
    """The timed and the large probes, where it has found a fault by them."""


def evidence_for_peers(topology: Topology, observations: Sequence[Observation]) -> StationEvidence:
    """A round's observations in brief, with the shortest paths among those that lost packets."""
    known = parts_of(topology, topology.elements)
    lossy = [seen for seen in observations if seen.lost and seen.counts_packets]
    lossy.sort(key=lambda seen: sum(map(len, seen.legs)))
    told = [s for s in lossy if s.kind != "hop" and all(map(known.issuperset, s.legs))][:MAX_LOSSES]
    # Vouching for a part while leaving out its losses would be half the truth.
    untold = set(map(id, lossy)).difference(map(id, told))
    withheld = {part for seen in lossy if id(seen) in untold for leg in seen.legs for part in leg}
    coverage = Coverage(topology, (seen for seen in observations if not seen.lost))
    clean = {
        part: min(packets, MAX_PACKETS)
        for part, packets in coverage.sure_crossings.items()
        if packets and part in known and part not in withheld
    }
    others = (
        s for s in observations if s.signal != "delivery" and all(map(known.issuperset, s.legs))
    )
    degraded = sorted(others, key=lambda seen: not seen.lost)[:MAX_LOSSES]
    pinned = frozenset(coverage.pinned)
    return StationEvidence(topology.station, _counts_of(told), clean, pinned, _counts_of(degraded))


def _counts_of(observations: Sequence[Observation]) -> tuple[Observation, ...]:
    return tuple(seen.journey.observed(seen.sent, seen.answered) for seen in observations)


def narrowed(
    verdict: Verdict,
    faults: Sequence[Fault],
    peers: Sequence[StationEvidence],
    parameters: Parameters,
) -> list[Fault]:
    """The same faults, each with the candidates that remain when all the evidence is judged.

    Others' evidence never adds a fault or a candidate, so it cannot raise a false alarm.
    """
    topology = verdict.topology
    evidence = [*verdict.observations, *(seen for each in peers for seen in each.losses)]
    accused = {part for seen in evidence if seen.lost for leg in seen.legs for part in leg}
    evidence += [seen for each in peers for seen in _clean_crossings(each, accused)]
    joint = list(map(_without_groups, judge(topology, evidence, parameters).faults))
    evidence += [seen for each in peers for seen in each.degraded]
    for signal in {fault.signal for fault in faults} - {"delivery"}:
        joint += _degradations(topology, evidence, parameters, signal)
    return [_narrow(each, joint, topology) for each in faults]


def _degradations(
    topology: Topology, evidence: Sequence[Observation], parameters: Parameters, signal: Signal
) -> list[Fault]:
    own = [replace(seen, kind="ping") for seen in evidence if seen.signal == signal]
    if not (explanation := explain(topology, own, parameters, signal)):
        return []
    confirmed = (each for each in explanation.suspects if each.is_confirmed)
    return [degraded_by(each, explanation.evidence) for each in confirmed]


def with_their_coverage(verdict: Verdict, peers: Sequence[StationEvidence]) -> Result:
    """The result, less the gaps in its coverage that other stations' probes have filled."""
    topology, result = verdict.topology, verdict.result
    clean = {part for peer in peers for part in peer.clean}
    pinned = {name for peer in peers for name in peer.pinned}
    unobserved, unverified, own_unverified = [], [], set(result.unverified)
    for name in (*result.unobserved, *result.unverified):
        parts = parts_of(topology, [name])
        if name not in own_unverified and clean.isdisjoint(parts):
            unobserved.append(name)
        elif not parts <= clean or (name in topology.links and name not in pinned):
            unverified.append(name)
    return replace(result, unobserved=tuple(unobserved), unverified=tuple(unverified))


def _without_groups(fault: Fault) -> Fault:
    """Stations that reach a router by different links would else make a rival of those."""
    single = [each for each in fault.candidates if not each.is_set_of_tried_links]
    if len(single) == len(fault.candidates):
        return fault
    return replace(fault, candidates=tuple(replace(each, probability=1.0) for each in single))


def _clean_crossings(peer: StationEvidence, accused: set[str]) -> Iterator[Observation]:
    """A peer's clean packets across each accused part, as a probe of that part alone."""
    station = peer.station
    for part in sorted(accused.intersection(peer.clean)):
        pinned = (part,) if element_of(part) in peer.pinned else ()
        packets = peer.clean[part]
        yield Observation(
            station,
            "ping",
            Probe(""),
            station,
            ({part: 1.0},),
            pinned,
            sent=packets,
            answered=packets,
        )


def _narrow(own: Fault, joint: Sequence[Fault], topology: Topology) -> Fault:
    matches = [each for each in joint if each.mode == own.mode and each.names & own.names]
    if len(matches) != 1 or not matches[0].names < own.names:
        return own
    [match] = matches
    if own.signal != "delivery" or own.spares_others:
        return replace(own, candidates=match.candidates)
    # A router that others can reach is alive, and still cut off from here.
    acquitted = (own.names - match.names) & topology.nodes.keys() - {topology.station}
    cut_off = sorted({*own.unreachable, *acquitted}) if own.status == "down" else []
    return replace(match, unreachable=tuple(cut_off), delay=own.delay, jitter=own.jitter)
