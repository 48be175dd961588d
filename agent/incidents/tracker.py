"""Faults across rounds, as incidents. It counts rounds, so no step of the clock can upset it."""

import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from msgspec.structs import asdict, replace

from agent.settings.config import Config
from agent.store.records import Incident, Notice
from planner.judgement.result import Fault, gravest_mode

RETURNS_OF_A_FLAP = 2
"""How often a fault must return to an open incident before that is called flapping."""


@dataclass(frozen=True)
class Change:
    """An incident before and after a round. A new one has no before."""

    before: Incident | None
    after: Incident

    @property
    def notice(self) -> Notice | None:
        """What receivers should hear of it, if anything."""
        before, after = self.before, self.after
        if not after.announced:
            return None
        if after.closed:
            return Notice("closed", after)
        if not before or before.closed or not before.announced:
            return Notice("opened", after)
        if (before.element, before.worst) != (after.element, after.worst):
            return Notice("changed", after, before)
        return None


@dataclass
class _Track:
    incident: Incident
    faulty_rounds: int = 0
    clear_rounds: int = 0
    """How many rounds in a row showed the fault, or its repair. One is always zero."""
    cleared_at: datetime | None = None
    returns: int = 0


class Tracker:
    """Opens, updates and closes incidents as rounds report faults."""

    def __init__(self, config: Config, station: str, incidents: Iterable[Incident]) -> None:
        self.config = config
        self.station = station
        self._tracks = [
            _Track(incident, returns=RETURNS_OF_A_FLAP * incident.flapping)
            for incident in incidents
        ]
        self._rounds_since_loss: dict[str, int] = {}

    @property
    def open_incidents(self) -> list[Incident]:
        return [track.incident for track in self._tracks if not track.incident.closed]

    def update(
        self,
        at: datetime,
        faults: Sequence[Fault],
        is_repaired: Callable[[Fault], bool],
        silenced: Callable[[Fault], bool],
    ) -> list[Change]:
        """Take in a round that has a verdict, and return the incidents that differ for it."""
        before = {track.incident.id: track.incident for track in self._tracks}
        fault_of = dict(self._pairs(faults))
        for track in self._tracks:
            if fault := fault_of.get(track.incident.id):
                self._saw_fault(track, fault, silenced(fault))
            elif track.incident.closed or is_repaired(track.incident):
                self._saw_clear(track, at)
            else:
                track.incident = replace(track.incident, hidden=True)
        for fault in faults:
            if fault not in fault_of.values() and self._is_convincing(fault):
                self._tracks.append(_Track(self._opened(fault, at, silenced(fault)), 1))
        changes = [Change(before.get(each.incident.id), each.incident) for each in self._tracks]
        self._forget_the_past(faults)
        return [change for change in changes if change.before != change.after]

    def _pairs(self, faults: Sequence[Fault]) -> Iterator[tuple[str, Fault]]:
        """Match incidents and faults one to one: open ones first, then by shared probability."""
        overlaps = [
            (track.incident, fault, shared)
            for fault in faults
            for track in self._tracks
            if (shared := _shared_probability(track.incident, fault)) is not None
        ]
        overlaps.sort(key=lambda overlap: (bool(overlap[0].closed), -overlap[2]))
        taken: set[str | Fault] = set()
        for incident, fault, _ in overlaps:
            if taken.isdisjoint((incident.id, fault)):
                taken |= {incident.id, fault}
                yield incident.id, fault

    def _is_convincing(self, fault: Fault) -> bool:
        """Whether it opens an incident. Loss must show twice, as in a year chance shows it once."""
        return not fault.is_partial or not fault.names.isdisjoint(self._rounds_since_loss)

    def _opened(self, fault: Fault, at: datetime, silenced: bool) -> Incident:
        return Incident(
            **asdict(fault),
            id=secrets.token_hex(6),
            opened=min(at, datetime.fromtimestamp(fault.since, UTC)) if fault.since else at,
            closed=None,
            station=self.station,
            element=fault.candidates[0].name,
            worst=fault.mode,
            flapping=False,
            hidden=False,
            announced=not silenced,
        )

    def _saw_fault(self, track: _Track, fault: Fault, silenced: bool) -> None:
        old = track.incident
        track.returns += RETURNS_OF_A_FLAP if old.closed else track.clear_rounds > 0
        track.faulty_rounds, track.clear_rounds = track.faulty_rounds + 1, 0
        if track.faulty_rounds > self.config.flap_rounds:
            track.returns = 0
        standing = old.announced and not old.closed
        new = replace(
            old,
            **asdict(fault),
            closed=None,
            flapping=track.returns >= RETURNS_OF_A_FLAP,
            hidden=False,
            announced=standing or not silenced,
        )
        # Either of these would make a standing alert ring again, so a silence holds them too.
        if not (standing and silenced):
            element = old.element if old.element in fault.names else fault.candidates[0].name
            new = replace(new, element=element, worst=gravest_mode([old.worst, fault.mode]))
        track.incident = new

    def _saw_clear(self, track: _Track, at: datetime) -> None:
        incident = track.incident
        if not track.clear_rounds:
            track.cleared_at = max(at, incident.opened)
        track.faulty_rounds, track.clear_rounds = 0, track.clear_rounds + 1
        needed = max(self.config.close_after, self.config.flap_rounds * incident.flapping)
        closed = incident.closed or (track.cleared_at if track.clear_rounds >= needed else None)
        track.incident = replace(incident, closed=closed, hidden=False)

    def _forget_the_past(self, faults: Sequence[Fault]) -> None:
        memory = self.config.flap_rounds
        self._tracks = [
            track
            for track in self._tracks
            if not track.incident.closed or track.clear_rounds < memory
        ]
        aged = {name: age + 1 for name, age in self._rounds_since_loss.items() if age < memory}
        fresh = {name: 1 for fault in faults if fault.is_partial for name in fault.names}
        self._rounds_since_loss = aged | fresh


def _shared_probability(earlier: Fault, later: Fault) -> float | None:
    """The chance that two faults are in one element, or None if they share no candidate."""
    shared = [
        old.probability * new.probability
        for old in earlier.candidates
        for new in later.candidates
        if old.name == new.name
    ]
    return sum(shared) if shared else None
