"""Probes with a hop limit, repeated until they are answered or the hop counts as silent.

A Linux router sends six time-exceeded messages at once and then one a second. So silence shows a
mute router only once no router has answered for long enough to earn another message.
"""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Collection, Generator, Iterable, Iterator, Mapping, Sequence
from ipaddress import ip_address
from itertools import chain, groupby, zip_longest
from typing import Literal, NamedTuple, TypeVar

from msgspec.structs import replace

from agent.backends import Backend
from agent.discovery.path_loss import PathLoss
from agent.topology.addresses import Numeric, numeric
from planner.measurements.probes import ICMP_ERROR_GAP, Batch, Outcome, Probe
from planner.network.segments import subnet_of

SILENT_RUN = 5
"""How many silent hops in a row end a trace."""
LARGEST_TTL = 254

_DUMMY_ADDRESS = "192.0.0.8"
"""Any router without an IPv4 address answers from this one (RFC 7600), so it names none."""
_SHORTEST_WAIT = 0.55
_REPEATS_PER_SUBNET = 12
_MIN_ANSWERS_TO_INFER = 5
_LONG_QUEUE = 16
_FEW = 60
_GENTLE_GAP = 0.025
_GENTLE_SECONDS = 0.5
_MOST_WAVES = 14
_LONGEST_SILENCE = 10
_COPIES_TOWARD_SILENCE = 3


class HopReply(NamedTuple):
    """How a probe with a hop limit ended, and the address that answered it."""

    kind: Literal["arrived", "expired", "refused", "silent"]
    hop: str | None = None


_Group = tuple[str, int | None]
"""A subnet of targets, and a distance."""

_Result = TypeVar("_Result")
TraceTask = Generator[Sequence[Probe], None, _Result]
"""Yields the probes that it is waiting for, again after every wave, until it is done."""


class HopQueries:
    """Sends probes in waves, within routers' ICMP rate limits, and keeps each one's reply."""

    def __init__(
        self,
        backend: Backend,
        distances: Mapping[str, int],
        gateways: Mapping[str, tuple[str, ...]],
        wait: float,
    ) -> None:
        """`distances` are the likely hop counts of live targets, and `wait` is for an answer."""
        self.loss = PathLoss(distances)
        self.replies: dict[Probe, HopReply] = {}
        self.clock = 0.0
        """Seconds spent waiting in vain. Real time is never less, and a simulation has none."""
        self._backend = backend
        self._distances = distances
        self._gateways = gateways
        self._first_hops: dict[tuple[str, ...], str] = {}
        self._tries: Counter[Probe] = Counter()
        self._wait = max(wait, _SHORTEST_WAIT)
        self._random = random.Random(0)
        self._first_lost: dict[Probe, float] = {}
        self._last_answer = -math.inf
        self._answered: defaultdict[_Group, dict[str, str]] = defaultdict(dict)

    def reply_to(self, probe: Probe) -> TraceTask[HopReply]:
        """A task that waits for the probe's reply, and returns it."""
        while probe not in self.replies:
            yield [probe]
        return self.replies[probe]

    def went_unanswered(self, probe: Probe) -> bool:
        return probe in self._first_lost

    def send(self, probes: Iterable[Probe]) -> None:
        """Send one wave, in random order so that a router does not always ignore the same probe."""
        shuffled = [probe for probe in dict.fromkeys(probes) if probe not in self.replies]
        self._random.shuffle(shuffled)
        wave = self._with_few_repeats(shuffled)
        repeats = list(filter(self.went_unanswered, wave))
        gap = min(_GENTLE_GAP, _GENTLE_SECONDS / len(repeats)) if 0 < len(repeats) <= _FEW else 0
        batches = [self._batch(probe, gap, len(repeats)) for probe in wave]
        pings = self.loss.pings_for(repeats)
        outcomes = self._backend.exchange([*batches, *pings.values()], self._wait)
        for target, outcome in zip(pings, outcomes[len(batches) :], strict=True):
            self.loss.record(target, outcome)
        self._judge(list(zip(batches, outcomes, strict=False)))

    def _judge(self, wave: Sequence[tuple[Batch, Outcome]]) -> None:
        """Keep the replies, and call silent what has been ignored long and often enough."""
        lost = [batch for batch, outcome in wave if outcome.lost == batch.count]
        for batch, outcome in sorted(wave, key=lambda each: _is_unreachable(each[1])):
            if outcome.lost < batch.count:
                self._record(batch.probe, outcome)
        for batch in lost:
            probe = batch.probe
            self._tries[probe] += batch.count
            since = self._first_lost.setdefault(probe, self.clock)
            has_rested = self.clock - max(since, self._last_answer) >= ICMP_ERROR_GAP
            if has_rested and self._outlasts_loss(probe):
                self.replies[probe] = self._instead_of_silence(probe)
        self.clock += self._wait if lost else 0

    def _outlasts_loss(self, probe: Probe) -> bool:
        """Whether it was tried often enough, and long enough for the hop to earn as many errors."""
        needed = self.loss.tries_needed(probe.target)
        seconds = self.clock - self._first_lost[probe]
        return self._tries[probe] >= needed and seconds >= min(needed - 2, _LONGEST_SILENCE)

    def _instead_of_silence(self, probe: Probe) -> HopReply:
        """A first hop that answers no trace is the station's gateway, if that is the only one."""
        gateways = self._gateways.get(probe.target, ())
        if probe.ttl != 1 or len(gateways) != 1:
            return HopReply("silent")
        hop = self._first_hops.get(gateways, gateways[0])
        return HopReply("silent") if ip_address(hop).is_link_local else HopReply("expired", hop)

    def infer_unanswered(self, probes: Iterable[Probe]) -> None:
        """Give each overdue probe the hop that answered for the addresses on both sides of it.

        This spares a gateway a second for each of its hosts. Where a subnet has several routers it
        is less sure, so a short queue waits its turn.
        """
        overdue = [
            probe
            for probe in probes
            if probe not in self.replies
            if self.clock - self._first_lost.get(probe, self.clock) > ICMP_ERROR_GAP
        ]
        for group, members in _grouped(overdue).items():
            if len(set(self._answered[group].values())) > 1 and len(members) < _LONG_QUEUE:
                continue
            for first, last, hop in _runs(self._answered[group]):
                inside = (probe for probe in members if first < numeric(probe.target) < last)
                self.replies |= dict.fromkeys(inside, HopReply("expired", hop))

    def _with_few_repeats(self, probes: Collection[Probe]) -> list[Probe]:
        """The probes to send: only a few repeats for each subnet, while routers are at a limit."""
        was_limited = self.clock - self._last_answer < ICMP_ERROR_GAP
        wave = []
        for members in _grouped(probes).values():
            # Answers for a subnet's outermost addresses let the most be inferred.
            outermost = [pick(members, key=lambda p: numeric(p.target)) for pick in (min, max)]
            ordered = dict.fromkeys([*outermost, *members])
            repeats = list(filter(self.went_unanswered, ordered))
            spared = set(repeats[_REPEATS_PER_SUBNET:] if was_limited else ())
            wave.append([probe for probe in ordered if probe not in spared])
        return list(filter(None, chain.from_iterable(zip_longest(*wave))))

    def _batch(self, probe: Probe, gap: float, repeats: int) -> Batch:
        """The probe's batch. Those that expire at one distance may share a router, so a rate.

        A few repeats keep a `gap` between them, in case a policer on the way dropped them.
        """
        if gap and self.went_unanswered(probe):
            copies = math.ceil(self.loss.tries_needed(probe.target) / _MOST_WAVES)
            if probe.target not in self._distances:  # Its own pings cannot show the loss.
                copies = max(copies, _COPIES_TOWARD_SILENCE)
            return Batch(probe, min(copies, _FEW // repeats), "repeats", gap)
        arrives = (probe.ttl or 0) >= self._distances.get(probe.target, 255)
        return Batch(probe, responder="" if arrives else f"hop {probe.ttl}")

    def _record(self, probe: Probe, outcome: Outcome) -> None:
        if outcome.not_sent and not outcome.responders:
            self.replies[probe] = HopReply("silent")
            return
        self._last_answer = self.clock
        hop = next(iter(outcome.responders), None)
        if outcome.answered:
            self.replies[probe] = HopReply("arrived", probe.target)
        elif outcome.expired and hop == _DUMMY_ADDRESS:
            self.replies[probe] = self._instead_of_silence(probe)
        elif outcome.expired and hop:
            self.replies[probe] = HopReply("expired", hop)
            self._answered[_group(probe)][probe.target] = hop
            self.loss.note_hop(probe, hop)
            if probe.ttl == 1:
                self._first_hops[self._gateways.get(probe.target, ())] = hop
        elif _is_unreachable(outcome):
            # After a failed ARP, the sender is a nearer router or the station.
            before = self.replies.get(replace(probe, ttl=(probe.ttl or 1) - 1))
            is_next = before and before.kind == "expired" and before.hop != hop
            self.replies[probe] = HopReply("refused", hop if is_next else None)
        else:
            self.replies[probe] = HopReply("refused", hop)


def _is_unreachable(outcome: Outcome) -> bool:
    return any(error.kind == "host-unreachable" for error in outcome.errors)


def _group(probe: Probe) -> _Group:
    return subnet_of(probe.target), probe.ttl


def _grouped(probes: Iterable[Probe]) -> dict[_Group, list[Probe]]:
    groups = defaultdict(list)
    for probe in probes:
        groups[_group(probe)].append(probe)
    return groups


def _runs(answered: Mapping[str, str]) -> Iterator[tuple[Numeric, Numeric, str]]:
    """Ranges of addresses in which enough targets, and all that were answered, had one hop."""
    for hop, run in groupby(sorted(answered, key=numeric), key=answered.__getitem__):
        if len(targets := list(run)) >= _MIN_ANSWERS_TO_INFER:
            yield numeric(targets[0]), numeric(targets[-1]), hop
