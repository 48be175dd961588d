"""The check for `slow` faults, and the learning of usual delays."""

import math
from collections.abc import Iterator, Sequence
from statistics import median

from msgspec.structs import replace

from agent.round.stages import Stages
from planner.judgement.degradation import without_own_affairs
from planner.judgement.lateness import Timing, observed, on_time
from planner.judgement.result import Fault
from planner.measurements.observations import Journey, Observation, Purpose, Signal
from planner.measurements.probes import Batch, Probe
from planner.measurements.round_trips import RttSummary
from planner.network.parts import parts_of
from planner.paths.delay_history import DelayHistory
from planner.paths.usual_delay import Spell, UsualDelay

PACKETS = 4
GAPS = 0.041, 0.067, 0.029
"""Seconds between the packets of each series. A queue in step with one shows in the others."""
MOST_A_SECOND = 300
"""Packets of all probes, so that they make no queue of their own."""
_LEAST_ANSWERS = 3


class DelayCheck:
    """Times again what seemed late. A stall of this host, or a queue of ours, is gone by then."""

    signal: Signal = "delay"
    purpose: Purpose = "timed"

    def __init__(self, stages: Stages, smallest: float, now: float, *, only_lasting: bool) -> None:
        """With `only_lasting`, a delay counts once it has been there for some rounds."""
        self._stages, self._sender = stages, stages.probing.sender
        self._smallest, self._now = smallest, now
        self._only_lasting = only_lasting
        has_outage = any(fault.mode == "down" for fault in stages.judgement.faults)
        self._history = DelayHistory(stages.paths, has_outage=has_outage)
        self._found: list[tuple[set[str], float]] = []
        self.notes: list[str] = []
        self._examined: set[Probe] = set()
        self._timings = {
            each.probe: self._timing(each, rtts)
            for each, rtts in stages.probing.round_trips()
            if rtts
        }
        self._of_every_round = set(self._timings)

    def suspicious(self) -> list[Journey]:
        fresh = (each for probe, each in self._timings.items() if probe not in self._examined)
        if not (late := list(filter(self._seems_late, fresh))):
            return []
        slow = {each.journey.target for each in late}
        failed = (observed(each, 0) for each in late)
        others = (seen for seen in self.passing() if seen.target not in slow)
        return [seen.journey for seen in without_own_affairs([*failed, *others]) if seen.lost]

    def examine(self, journeys: Sequence[Journey]) -> None:
        rtts: dict[Probe, list[float]] = {each.probe: [] for each in journeys}
        stretch = max(1, len(rtts) / MOST_A_SECOND / median(GAPS))
        for gap in (stretch * each for each in GAPS):
            batches = [Batch(probe, _packets(probe), str(n), gap) for n, probe in enumerate(rtts)]
            for probe, outcome in self._sender.measure(batches).items():
                rtts[probe] += outcome.rtts if outcome.answered or probe.ttl else ()
        for journey in journeys:
            if len(rtts[journey.probe]) >= _LEAST_ANSWERS:
                self._examined.add(journey.probe)
                self._timings[journey.probe] = self._timing(journey, rtts[journey.probe])

    def observations(self) -> list[Observation]:
        if not self._examined:
            return []
        timings = [self._revised(each) for each in self._timings.values()]
        examined = (each for each in timings if each.journey.probe in self._examined)
        if not (late := [each for each in examined if each.is_late(self._smallest)]):
            return []
        # A node that is slow to answer is quick now and then, so a glance at it proves nothing.
        slow = {each.journey.target for each in late}
        trusted = [
            t for t in timings if t.journey.target not in slow or t.journey.probe in self._examined
        ]
        return [*(observed(each, 0) for each in late), *on_time(trusted, late, self._smallest)]

    def passing(self) -> list[Observation]:
        return on_time(self._timings.values(), (), self._smallest)

    def measured(self, fault: Fault, failed: Sequence[Observation]) -> Fault | None:
        timings = [self._timings[seen.probe] for seen in failed]
        spells = list(self._lasting_spells(timings))
        if not timings or (self._only_lasting and not spells):
            return None
        # Those with a history show the whole delay, and the others only how far it swings.
        timings = [each for each in timings if each.usual] or timings
        if not timings[0].usual:
            self.notes.append(
                f"The delay at {fault.candidates[0].name} may be greater. With no usual round trip "
                "to go by, it is only how far the queue swings."
            )
        delay = median(each.added - each.known_delay for each in timings)
        jitter = median(each.seen.jitter or 0 for each in timings)
        self._found.append((parts_of(self._stages.paths.topology, fault.names), delay))
        self._timings = {p: self._timing(t.journey, t.rtts) for p, t in self._timings.items()}
        since = math.floor(min(spell.since for spell in spells)) if self._only_lasting else None
        return replace(fault, delay=round(delay, 4), jitter=round(jitter, 4), since=since)

    def usual_delays(self) -> dict[str, UsualDelay]:
        """The memory's, with this round's."""
        regular = (each for probe, each in self._timings.items() if probe in self._of_every_round)
        round_trips = ((each.journey, each.seen) for each in regular)
        return self._history.with_round(round_trips, self._smallest, self._now)

    def _seems_late(self, timing: Timing) -> bool:
        """With no history, a lesser swing is worth a closer look, as the plan's packets are few."""
        smallest = self._smallest if timing.usual else self._smallest / 2
        return timing.is_late(smallest)

    def _lasting_spells(self, timings: Sequence[Timing]) -> Iterator[Spell]:
        for each in timings:
            spell = self._history.after(each.journey, each.seen, self._smallest, self._now).spell
            if spell and spell.has_lasted:
                yield spell

    def _timing(self, journey: Journey, rtts: Sequence[float]) -> Timing:
        known = sum(delay for parts, delay in self._found if journey.crosses(parts))
        return Timing(journey, rtts, RttSummary.of(rtts), self._history.usual(journey), known)

    def _revised(self, timing: Timing) -> Timing:
        journey = self._stages.probing.journey(timing.journey.probe)
        return timing._replace(journey=journey) if journey else timing


def _packets(probe: Probe) -> int:
    """Half as many where the answers are ICMP errors, of which Linux sends six at once."""
    return PACKETS // 2 if probe.ttl or probe.protocol == "udp" else PACKETS
