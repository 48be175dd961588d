"""A round's verdict: its result, and what explains each of its probes.

The terminal, the service and the page read this, and draw no conclusions of their own.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

from planner.judgement.result import Fault, HarmlessCause, ProbeReport, Result
from planner.measurements.observations import Observation
from planner.network.parts import element_of
from planner.network.topology import Topology


@dataclass(frozen=True)
class Verdict:
    """A result, with the network that it speaks of and the observations that it rests on."""

    topology: Topology
    result: Result
    observations: Sequence[Observation]

    @cached_property
    def explanations(self) -> list[tuple[Fault | HarmlessCause, ...]]:
        """For each observation, the causes that account for its losses. Background has none."""
        found: list[tuple[Fault | HarmlessCause, ...]] = [()] * len(self.observations)
        for cause, places in self._places.items():
            for place in places:
                found[place] += (cause,)
        return found

    @property
    def lost_on_the_way(self) -> int:
        """The packets that a fault or the background dropped, and not those that were ignored."""
        pairs = zip(self.observations, self.explanations, strict=True)
        return sum(
            seen.lost
            for seen, causes in pairs
            if seen.counts_packets
            if not causes or any(isinstance(cause, Fault) for cause in causes)
        )

    def failed_by(self, fault: Fault) -> list[Observation]:
        """The probes whose losses a fault explains, those that lost the most first."""
        return [self.observations[place] for place in self._failed_by(fault)]

    def cleared_beside(self, fault: Fault) -> Iterator[tuple[str, Observation]]:
        """The likeliest candidate's neighbours on a failed path, each with its best clean probe."""
        likeliest = fault.candidates[0]
        paths = (seen.elements for seen in self.failed_by(fault))
        if not (path := next((each for each in paths if likeliest.name in each), None)):
            return
        place = path.index(likeliest.name)
        neighbours = likeliest.ends or path[max(0, place - 1) : place + 2]
        clean = [seen for seen in self._measuring(fault) if not seen.lost]
        for name in (name for name in neighbours if name not in fault.names):
            pinned = (seen for seen in clean if name in map(element_of, seen.pinned))
            if best := max(pinned, key=lambda seen: seen.answered, default=None):
                yield name, best

    def probe_reports(self) -> tuple[ProbeReport, ...]:
        """Every probe, with what explains it."""
        return self._reports(range(len(self.observations)))

    def reports_on(self, fault: Fault, most: int) -> tuple[ProbeReport, ...]:
        """Up to `most` probes that a fault explains, and as many that were answered next to it."""
        failed = self._failed_by(fault)[:most]
        shortest = min((self.observations[i].elements for i in failed), key=len, default=[])
        around = set(shortest) - fault.names - {self.topology.station}
        numbered = enumerate(self.observations)
        answered = ((i, s.elements) for i, s in numbered if s.answered and s.signal == fault.signal)
        nearness = {
            place: shared
            for place, path in answered
            if (shared := len(around.intersection(path))) and fault.names.isdisjoint(path)
        }
        return self._reports([*failed, *sorted(nearness, key=lambda i: -nearness[i])[:most]])

    def shows_repaired(self, earlier: Fault) -> bool:
        """Whether an earlier fault was seen to be gone, rather than just not seen."""
        causes = (earlier.causes(each, self.topology) for each in earlier.candidates)
        if not (likeliest := next(filter(None, causes), None)):
            return True  # Its candidates have left the topology.
        if earlier.spares_others and (stopped := self.topology.nodes.keys() & earlier.unreachable):
            return any(seen.answered and seen.target in stopped for seen in self.observations)
        parts = {part for cause in likeliest for part in cause.parts(self.topology)}
        return self._out_of_sight.isdisjoint(earlier.names) and any(
            seen.answered
            and seen.crosses(parts)
            and any(c.kind.reason or c.kind.packets.include(seen) for c in likeliest)
            for seen in self.observations
        )

    def _measuring(self, fault: Fault) -> Iterator[Observation]:
        """The probes whose counts could show a fault of this mode."""
        counted = (seen for seen in self.observations if seen.kind not in ("trace", "detour"))
        return (seen for seen in counted if seen.signal == fault.signal)

    @cached_property
    def _out_of_sight(self) -> set[str]:
        faults = (fault for fault in self.result.faults if fault.signal == "delivery")
        return {name for fault in faults for name in fault.names | fault.behind(self.topology)}

    @cached_property
    def _places(self) -> dict[Fault | HarmlessCause, list[int]]:
        """The observations whose losses each cause explains."""
        if not (self.result.faults or self.result.harmless):
            return {}
        from planner.judgement.attribution import Attribution  # A healthy round needs no scipy.

        failed = [place for place, seen in enumerate(self.observations) if seen.lost]
        attribution = Attribution(self.topology, [self.observations[i] for i in failed])
        reaches = attribution.reaches(self.result)
        return {cause: list(compress(failed, probes)) for cause, probes in reaches}

    def _failed_by(self, fault: Fault) -> list[int]:
        def plainness(place: int) -> tuple[int, int]:
            seen = self.observations[place]
            return -round(seen.lost / seen.sent), -seen.lost

        return sorted(self._places.get(fault, ()), key=plainness)

    def _reports(self, places: Iterable[int]) -> tuple[ProbeReport, ...]:
        return tuple(_report(self.observations[i], self.explanations[i]) for i in places)


def _report(seen: Observation, causes: Sequence[Fault | HarmlessCause]) -> ProbeReport:
    return ProbeReport(
        kind=seen.kind,
        target=seen.target,
        elements=tuple(seen.elements),
        sent=seen.sent,
        answered=seen.answered,
        address=seen.probe.target,
        via=seen.probe.via,
        rtt=seen.rtt,
        explained_by=tuple(
            cause.candidates[0].name if isinstance(cause, Fault) else cause.kind for cause in causes
        ),
    )
