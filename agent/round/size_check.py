"""The check for `mtu` faults: places where large packets vanish, and nobody says so."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice

from msgspec.structs import replace

from agent.round.stages import Stages
from planner.judgement.result import Fault
from planner.measurements.observations import Journey, Observation, Purpose, Signal
from planner.measurements.probes import Batch, Outcome, Probe
from planner.network.parts import parts_of
from planner.selection.degradation_probes import MAX_SAMPLED
from planner.selection.size_search import (
    FIREWALL_LIMITS,
    LARGE,
    SMALL,
    SizeSearch,
    packets_to_rule_out_loss,
)

MAX_SEARCH_STEPS = 12
MAX_NARROWINGS = 4
MAX_NOTED = 3


class SizeCheck:
    """Sends one large packet on each of the plan's main probes, and more where that is lost."""

    signal: Signal = "size"
    purpose: Purpose = "large"

    def __init__(self, stages: Stages) -> None:
        self._stages, self._sender = stages, stages.probing.sender
        self._counted = {seen.probe: seen for seen in stages.observations if seen.counts_packets}
        self._narrow: dict[str, int] = {}
        """The MTU that each address has said "too big" for."""
        self._size: dict[Probe, int] = {}
        """Of each probe's large packets: the most that its path is not known to refuse."""
        self._passed: dict[Probe, int] = {}
        self._failed: dict[Probe, int] = {}
        """Each with its number of packets."""
        self._examined: set[Probe] = set()
        answered = (p for p in stages.covering if p in self._counted and self._counted[p].answered)
        self._try_once(self._admitted(answered))

    @property
    def notes(self) -> Iterator[str]:
        """The narrow links that say so, and are therefore healthy."""
        for address, mtu in islice(sorted(self._narrow.items()), MAX_NOTED):
            router = self._stages.paths.measured.sender(address) or address
            yield f"A link after {router} has an MTU of {mtu}, and says so to larger packets."

    def suspicious(self) -> list[Journey]:
        unsettled = (p for p in self._size if p not in self._passed and p not in self._examined)
        return list(filter(None, map(self._stages.probing.journey, unsettled)))

    def examine(self, journeys: Sequence[Journey]) -> None:
        """Large packets beside smaller ones, which show that loss and filters are not to blame."""
        probes = self._admitted(each.probe for each in journeys if each.probe not in self._passed)
        self._examined.update(probes)
        for _ in range(MAX_NARROWINGS):
            packets = {probe: packets_to_rule_out_loss(self._delivery(probe)) for probe in probes}
            small = [_batch(probe, SMALL, count) for probe, count in packets.items()]
            large = [_batch(probe, self._size[probe], count) for probe, count in packets.items()]
            outcomes = self._sender.measure([*large, *small])
            narrowed = self._take(probes, outcomes)
            for probe in (p for p in probes if p not in self._passed and p not in narrowed):
                beside = outcomes.get(replace(probe, size=SMALL), Outcome())
                if (beside.answered + beside.expired) * 3 > beside.sent * self._delivery(probe):
                    self._failed[probe] = beside.sent
            if not (probes := narrowed):
                break

    def observations(self) -> list[Observation]:
        if not self._failed:
            return []
        failed = filter(None, map(self._way_of_large_packets, self._failed))
        least = min(map(self._size.__getitem__, self._failed))
        return [
            *(each.observed(self._failed[each.probe], 0) for each in failed),
            *self.passing(least),
        ]

    def passing(self, size: int = LARGE) -> list[Observation]:
        probes = (probe for probe in self._passed if self._size[probe] >= size)
        journeys = filter(None, map(self._way_of_large_packets, probes))
        return [j.observed(self._passed[j.probe], self._passed[j.probe]) for j in journeys]

    def measured(self, fault: Fault, failed: Sequence[Observation]) -> Fault | None:
        probe = min((seen.probe for seen in failed), key=lambda p: (bool(p.ttl), bool(p.via)))
        mtu = self._largest_that_passes(probe)
        parts = parts_of(self._stages.paths.topology, fault.names)
        lost = (
            self._stages.probing.journey(each) for each in self._size if each not in self._passed
        )
        behind = [each.probe for each in lost if each and each.crosses(parts)]
        for each in (*behind, *(seen.probe for seen in failed)):
            self._failed.pop(each, None)
            self._examined.add(each)
        if mtu is None or (probe.protocol == "icmp" and mtu in FIREWALL_LIMITS):
            return None
        # Whatever is narrower still shows in the next pass.
        self._size |= dict.fromkeys(behind, mtu)
        self._examined.difference_update(behind)
        self._try_once(behind)
        return replace(fault, mtu=mtu)

    def _admitted(self, probes: Iterable[Probe]) -> list[Probe]:
        """Those that can be padded, each with the size that the station's own interface takes."""
        kinds = ("icmp",) if self._sender.limitation else ("icmp", "tcp")
        usable = [p for p in probes if p.protocol in kinds and not (p.via and p.protocol == "tcp")]
        mtus = self._sender.mtus({_first_address(p) for p in usable if p not in self._size})
        for probe in usable:
            size = min(LARGE, mtus.get(_first_address(probe), LARGE))
            if size > max(SMALL, probe.size):
                self._size.setdefault(probe, size)
        return [probe for probe in usable if probe in self._size]

    def _try_once(self, probes: Sequence[Probe]) -> None:
        """One large packet each, and another where too many are lost to examine them all."""
        for _ in range(MAX_NARROWINGS):
            outcomes = self._sender.measure([_batch(p, self._size[p], 1) for p in probes])
            narrowed = self._take(probes, outcomes)
            lost = [probe for probe in probes if probe not in self._passed]
            if not (probes := lost if MAX_SAMPLED < len(lost) < len(probes) else narrowed):
                break

    def _take(self, probes: Sequence[Probe], outcomes: Mapping[Probe, Outcome]) -> list[Probe]:
        """Note which have passed, and return those that a "too big" has made smaller."""
        got = {p: outcomes.get(replace(p, size=self._size[p]), Outcome()) for p in probes}
        self._passed |= {p: count for p, each in got.items() if (count := _arrived(p, each))}
        self._note_narrow_links(got.values())
        lost = (probe for probe in (*probes, *self._failed) if probe not in self._passed)
        allowed = ((probe, self._said_to_fit(probe, got.get(probe, Outcome()))) for probe in lost)
        smaller = {probe: size for probe, size in allowed if SMALL < size < self._size[probe]}
        self._size |= smaller
        self._failed = {probe: n for probe, n in self._failed.items() if probe not in smaller}
        return list(smaller)

    def _note_narrow_links(self, outcomes: Iterable[Outcome]) -> None:
        for error in (error for outcome in outcomes for error in outcome.errors):
            if error.mtu:
                self._narrow[error.sender] = min(error.mtu, self._narrow.get(error.sender, LARGE))

    def _said_to_fit(self, probe: Probe, outcome: Outcome) -> int:
        """By its own errors or, as routers send few, by those from any router on its way."""
        if own := [error.mtu for error in outcome.errors if error.mtu]:
            return min(own)
        journey, sender = self._stages.probing.journey(probe), self._stages.paths.measured.sender
        routers = ((sender(address), mtu) for address, mtu in self._narrow.items())
        on_its_way = (mtu for r, mtu in routers if not (r and journey) or journey.chance_of(r))
        return min(on_its_way, default=LARGE)

    def _largest_that_passes(self, probe: Probe) -> int | None:
        """None if there is no such limit after all, or if a router turns out to announce it."""
        search = SizeSearch(self._size[probe], self._delivery(probe))
        for _ in range(MAX_SEARCH_STEPS):
            if not (sizes := search.next_sizes()):
                break
            outcomes = self._sender.measure([_batch(probe, *each) for each in sizes.items()])
            self._note_narrow_links(outcomes.values())
            for sized, outcome in outcomes.items():
                search.record(sized.size, outcome.lost, has_passed=bool(_arrived(probe, outcome)))
        if search.is_refuted or search.next_sizes():
            return None
        for patient in True, False:  # After the wait, a router that sends few errors has one.
            too_big = [_batch(probe, search.largest + 1, 1)]
            self._note_narrow_links(self._sender.measure(too_big, patient=patient).values())
        return None if self._said_to_fit(probe, Outcome()) == search.largest else search.largest

    def _delivery(self, probe: Probe) -> float:
        """A cautious guess at the share of its packets that are answered."""
        seen = self._counted.get(probe)
        return min(0.9, (seen.answered + 2) / (seen.sent + 3)) if seen else 2 / 3

    def _way_of_large_packets(self, probe: Probe) -> Journey | None:
        """Only an echo's answer is as large as its request."""
        journey = self._stages.probing.journey(probe)
        if not journey or (probe.protocol == "icmp" and not probe.ttl):
            return journey
        arrival = next(n for n, leg in enumerate(journey.legs, 1) if journey.target in leg)
        return replace(journey, legs=journey.legs[:arrival])


def _first_address(probe: Probe) -> str:
    """The one that the station routes it by."""
    return probe.via[0] if probe.via else probe.target


def _batch(probe: Probe, size: int, packets: int) -> Batch:
    return Batch(replace(probe, size=size), packets)


def _arrived(probe: Probe, outcome: Outcome) -> int:
    return outcome.answered + (outcome.expired if probe.ttl else 0)
