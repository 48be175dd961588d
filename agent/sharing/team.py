"""One station's view of the others: its share of the work, and their word on its faults.

No clock is compared with another. A peer's evidence counts for a fault only if the peer had heard
of that fault before it began probing, and was in hand before this round saw the fault again. So it
was gathered while the fault lasted, however late it arrives.
"""

import secrets
from collections import deque
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from msgspec.structs import replace

from agent.round.run import Round
from agent.sharing.message import (
    MAX_FAULTS,
    MAX_SILENCE,
    MAX_STATIONS,
    VERSION,
    BadMessageError,
    Message,
    decode,
    digest_of,
    encode,
)
from agent.words import listed
from planner.judgement.across_stations import evidence_for_peers, narrowed, with_their_coverage
from planner.judgement.result import Fault, Result
from planner.network.parts import parts_of
from planner.network.stations import share_of
from planner.network.topology import Topology

SILENT_AFTER_ROUNDS = 3
MAX_WAITING_ROUNDS = 4
"""How many of each peer's own rounds an ambiguous fault's alert waits for its opinion."""
_REMEMBERED_SERIALS = 32


@dataclass
class _Sighting:
    """A fault that this station has seen in every round since it began."""

    names: set[str]
    serials: deque[str] = field(default_factory=lambda: deque(maxlen=_REMEMBERED_SERIALS))
    """Of the messages that told the others."""
    chances: dict[str, set[str]] = field(default_factory=dict)
    """The first few messages of each peer since then, by serial."""
    answered: set[str] = field(default_factory=set)
    """The peers that have given their opinion."""


class Team:
    """The other stations, as one sees them.

    Call `begin_round`, probe the elements that it returns, then call `end_round`.
    """

    def __init__(self) -> None:
        self._peers: dict[str, tuple[Message, float]] = {}
        self._seen_serials: deque[str] = deque(maxlen=_REMEMBERED_SERIALS * MAX_STATIONS)
        self._live: list[Message] = []
        self._sightings: list[_Sighting] = []
        self._cut_off: frozenset[str] = frozenset()
        self._refusals: set[str] = set()

    @property
    def live_stations(self) -> list[str]:
        return [message.station for message in self._live]

    def begin_round(
        self,
        topology: Topology,
        arrivals: Iterable[tuple[bytes, float]],
        now: float,
        watched: Collection[str] = (),
    ) -> set[str]:
        """The elements to probe, or none for all. Times are this host's monotonic seconds."""
        self._refusals = set()
        for packed, arrived in arrivals:
            try:
                self._hear(decode(packed, topology), arrived, topology)
            except BadMessageError as reason:
                self._refusals.add(f"A peer's message is ignored: it {reason}.")
        self._live = [
            message
            for message, arrived in self._peers.values()
            if now - arrived <= message.next_within and message.topology == digest_of(topology)
        ]
        if not self._live:
            return set()
        cut_off = {m.station: m.cut_off for m in self._live} | {topology.station: self._cut_off}
        suspected = self._suspected_by_peers()
        own = (sighting.names for sighting in self._sightings)
        targets = share_of(topology, cut_off).union(suspected, watched, self._cut_off, *own)
        return targets.intersection(topology.elements) | {topology.station}

    def end_round(self, done: Round, period: float) -> tuple[Result, bytes]:
        """The result in the light of the others' evidence, and the message to send them."""
        topology, result, serial = done.topology, done.result, secrets.token_hex(8)
        self._sightings = [self._sighting_of(fault) for fault in result.faults]
        faults = self._with_second_opinions(done)
        for sighting in self._sightings:
            sighting.serials.append(serial)
            for peer in self._live:
                chances = sighting.chances.setdefault(peer.station, set())
                if len(chances) <= MAX_WAITING_ROUNDS:
                    chances.add(peer.serial)
        behind = (name for fault in faults for name in fault.unreachable)
        blind = result.status == "unknown"
        self._cut_off = frozenset(topology.nodes if blind else behind)
        elements = set(topology.elements)
        suspected = parts_of(topology, self._suspected_by_peers())
        clearing = (seen for seen in done.passed if seen.crosses(suspected))
        message = Message(
            version=VERSION,
            topology=digest_of(topology),
            serial=serial,
            heard=tuple(peer.serial for peer in self._live),
            next_within=min(SILENT_AFTER_ROUNDS * period, MAX_SILENCE),
            suspects=tuple(
                tuple(sorted(fault.names & elements)) for fault in result.faults[:MAX_FAULTS]
            ),
            cut_off=self._cut_off,
            evidence=evidence_for_peers(topology, [*done.observations, *clearing]),
        )
        result = with_their_coverage(done, [peer.evidence for peer in self._live])
        notes = (*result.notes, *self._notes(faults))
        return replace(result, faults=faults, notes=notes), encode(message)

    def awaits_opinion(self, fault: Fault) -> bool:
        """Whether an alert should wait for peers, lest each station raise one by another name."""
        sighting = self._sighting_of(fault)
        return len(fault.candidates) > 1 and any(
            0 < len(sighting.chances.get(peer, ())) <= MAX_WAITING_ROUNDS
            for peer in set(self.live_stations) - sighting.answered
        )

    def _suspected_by_peers(self) -> set[str]:
        return {name for peer in self._live for names in peer.suspects for name in names}

    def _hear(self, message: Message, arrived: float, topology: Topology) -> None:
        if message.station == topology.station:
            raise BadMessageError("claims to be this station; give each agent its own `station`")
        if message.station not in self._peers and len(self._peers) >= MAX_STATIONS - 1:
            raise BadMessageError(f"comes from a station past the limit of {MAX_STATIONS}")
        if message.serial not in self._seen_serials:
            self._seen_serials.append(message.serial)
            self._peers[message.station] = message, arrived

    def _sighting_of(self, fault: Fault) -> _Sighting:
        earlier = next((each for each in self._sightings if each.names >= fault.names), None)
        return earlier or _Sighting(fault.names)

    def _with_second_opinions(self, done: Round) -> tuple[Fault, ...]:
        faults = list(done.result.faults)
        by_informed: dict[tuple[int, ...], list[int]] = {}
        for index, sighting in enumerate(self._sightings):
            informed = tuple(
                number
                for number, peer in enumerate(self._live)
                if not set(peer.heard).isdisjoint(sighting.serials)
            )
            sighting.answered.update(self._live[number].station for number in informed)
            if informed and len(faults[index].candidates) > 1:
                by_informed.setdefault(informed, []).append(index)
        for informed, indexes in by_informed.items():
            peers = [self._live[number].evidence for number in informed]
            asked, parameters = [faults[index] for index in indexes], done.parameters
            answers = narrowed(done, asked, peers, parameters)
            for index, answer in zip(indexes, answers, strict=True):
                faults[index] = answer
        return tuple(faults)

    def _notes(self, faults: Iterable[Fault]) -> list[str]:
        notes = sorted(self._refusals)
        if silent := sorted(self._peers.keys() - set(self.live_stations)):
            notes.append(f"No recent word from {listed(silent)}; the others cover that share.")
        known = {name for fault in faults for name in fault.names}
        for peer in self._live:
            if others := [" or ".join(names) for names in peer.suspects if known.isdisjoint(names)]:
                notes.append(f"{peer.station} reports a fault at {listed(others)}.")
        return notes
