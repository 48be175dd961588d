"""A round's dealings with its backend: the packet budget, the waiting, and the totals."""

import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Sequence

from msgspec.structs import replace

from agent.backends import Backend
from agent.round.pace import FASTEST, HOP_PACE, HOP_PACKETS, AnswerRates, may_have_run_out
from agent.round.warm_up import load_inference
from agent.settings.options import Options
from planner.judgement.result import PacketTotals
from planner.measurements.counts import Counts
from planner.measurements.observations import Journey
from planner.measurements.probes import ICMP_ERROR_GAP, Batch, Outcome, Probe
from planner.paths.hop_facts import HopFacts
from planner.paths.memory import PaceLimit
from planner.selection.first_plan import Planned, within

GRACE_SECONDS = 0.05
"""The least wait for an answer."""
GENTLE_SECONDS = 4.0
"""How long a probe may take to stay under a rate limit."""
POLICED_SECONDS = 20.0
"""How long a stage may take behind a policer. It gets fewer packets if need be."""
LEAST_RATE = 5.0
OUTAGE_TIMEOUTS = 2.4
"""No outage is reported until this many timeouts after the first ping. Full buffers hold 2 s."""
LONGEST_WAIT = 10.0
"""Seconds. Late answers stretch the timeout up to here."""
_OVERDUE_SECONDS = 0.2


class Sender:
    """Sends one round's stages through a backend, within its budget, and keeps its totals."""

    def __init__(self, backend: Backend, options: Options, limit: PaceLimit | None) -> None:
        self._backend = backend
        self._options = options
        self._slowest_rtt = 0.0
        self._totals: Counter[str] = Counter()
        self._rates = AnswerRates()
        self.pace_limit = limit
        self._exchange_times: set[float] = set()
        self.seconds = 0.0
        """Spent sending and waiting."""
        self.planned_seconds = 0.0
        """What the rates allow for the packets so far. It is the same in a simulation."""
        self._send_errors: Counter[str] = Counter()
        self.limitation = backend.limitation

    @property
    def notes(self) -> list[str]:
        """What limited the sending, in words for the result."""
        notes = [self.limitation] if self.limitation else []
        if limit := self.pace_limit:
            packets = "source-routed probes" if limit.only_steered else "probes"
            notes.append(
                f"A router limits {packets}, so they were sent at {limit.rate:.0f} a second."
            )
        if self._send_errors:
            reasons = "; ".join(reason for reason, _ in self._send_errors.most_common(3))
            notes.append(f"This host could not send {self._totals['not_sent']} packets: {reasons}.")
        return notes

    @property
    def patience(self) -> float:
        """The seconds after which a packet is lost: the timeout, or more if answers take longer."""
        return max(self._options.timeout, min(LONGEST_WAIT, 1.5 * self._slowest_rtt))

    @property
    def packets(self) -> PacketTotals:
        return PacketTotals(*(self._totals[name] for name in PacketTotals.__struct_fields__))

    def share_of_budget(self, share: float) -> int:
        """That share of the packets that the round may still send."""
        if not self._options.max_packets:
            return 2**62
        used = self._totals["sent"] + self._totals["not_sent"]
        return math.ceil(share * (self._options.max_packets - used))

    def count(
        self,
        planned: list[Planned],
        counts: Counts,
        *,
        share: float,
        patient: bool,
        any_flow: Callable[[Journey], bool] = lambda _: False,
    ) -> dict[Probe, Outcome]:
        """Send probes whose losses are evidence, and add them to the counts.

        `any_flow` picks those whose SYNs may each take a flow of their own.
        """
        room = self.share_of_budget(share)
        if self.pace_limit and not self.pace_limit.only_steered:
            room = min(room, max(len(planned), int(self.pace_limit.rate * POLICED_SECONDS)))
        planned = within(planned, room)
        batches, earlier = [self._batch(each, any_flow) for each in planned], self.planned_seconds
        outcomes = self._exchange(batches, self._wait(patient=patient))
        seconds = self.planned_seconds - earlier + GRACE_SECONDS
        self._rates.add(batches, outcomes, seconds)
        counted = {}
        for (journey, _), outcome in zip(planned, outcomes, strict=True):
            if not (journey.kind == "hop" and may_have_run_out(outcome, seconds)):
                counts.add(journey, outcome)
                counted[journey.probe] = outcome
        return counted

    def slow_down(self, policed: Sequence[Journey]) -> None:
        """From now on, stay below the rate at which these probes have got through a policer."""
        rate = self._rates.shared_pace(policed)
        rate = min(rate, self._options.rate_per_node or rate)
        only_steered = all(journey.probe.via for journey in policed)
        if earlier := self.pace_limit:
            rate, only_steered = min(rate, earlier.rate / 2), only_steered and earlier.only_steered
        self.pace_limit, self._rates = PaceLimit(max(rate, LEAST_RATE), only_steered), AnswerRates()

    def halve_pace(self) -> None:
        """From now on, send half as fast as the present limit allows."""
        if limit := self.pace_limit:
            self.pace_limit = PaceLimit(max(limit.rate / 2, LEAST_RATE), limit.only_steered)

    def explore(
        self, batches: Sequence[Batch], *, share: float, patient: bool = False
    ) -> dict[Probe, Outcome]:
        """Send probes whose silence means nothing, as many as fit."""
        room, fitting = self.share_of_budget(share), []
        for batch in batches:
            if (room := room - batch.count) >= 0:
                fitting.append(batch)
        outcomes = self._exchange(fitting, self._wait(patient=patient))
        return {batch.probe: outcome for batch, outcome in zip(fitting, outcomes, strict=True)}

    def measure(self, batches: Sequence[Batch], *, patient: bool = False) -> dict[Probe, Outcome]:
        """Send probes whose times or sizes are evidence, as many as fit."""
        return self.explore(batches, share=0.5, patient=patient)

    def wait_out(self, silent: Probe) -> list[tuple[Probe, Outcome]]:
        """Let the round get old enough for an outage, while one more packet tries its way."""
        [nothing] = self._backend.exchange([Batch(silent, 0)], 0)
        needed = OUTAGE_TIMEOUTS * self._options.timeout
        left = needed - (nothing.at - min(self._exchange_times))
        if not (0 < left < needed and self.share_of_budget(1)):
            return []
        return [(silent, each) for each in self._exchange([Batch(silent)], left)]

    def mtus(self, addresses: Collection[str]) -> dict[str, int]:
        return self._backend.mtus(addresses) if addresses else {}

    def with_station_routes(self, facts: HopFacts, addresses: Collection[str]) -> HopFacts:
        """The facts, and what the station's tables say of the first hop toward each address."""
        backend = self._backend
        return replace(facts, gateways=backend.gateways(addresses), neighbours=backend.neighbours())

    def late_replies(self) -> list[tuple[Probe, Outcome]]:
        """What has come back since the last call for packets that this round took for lost."""
        late = [each for each in self._backend.late_replies() if each[1].at in self._exchange_times]
        self._count_replies([outcome for _, outcome in late])
        return late

    def _batch(self, planned: Planned, any_flow: Callable[[Journey], bool]) -> Batch:
        journey, packets = planned
        is_free = journey.probe.protocol == "tcp" and any_flow(journey)
        batch = Batch(journey.probe, packets, journey.target, any_flow=is_free)
        if journey.kind == "hop" and not journey.gentle:
            return replace(batch, count=max(packets, HOP_PACKETS), gap=1 / HOP_PACE)
        if not journey.gentle:
            return batch
        pace = self._rates.gentle_pace(journey)
        packets = min(packets, math.ceil(pace * max(GENTLE_SECONDS, packets / FASTEST)))
        return replace(batch, count=packets, gap=1 / pace)

    def _within_limit(self, batch: Batch) -> Batch:
        """The batch in one queue with all others that the policer counts."""
        limit = self.pace_limit
        is_gentle = batch.gap > 1 / HOP_PACE or (batch.gap and not batch.probe.ttl)
        if not limit or is_gentle or (limit.only_steered and not batch.probe.via):
            return batch
        return replace(batch, responder="*", gap=1 / limit.rate)

    def _sending_seconds(self, batches: Sequence[Batch]) -> float:
        least_gap = 1 / (self._options.rate_per_node or math.inf)
        busy: dict[str, float] = {}
        for batch in batches:
            seconds = batch.count * max(batch.gap, least_gap)
            busy[batch.responder] = busy.get(batch.responder, 0) + seconds
        packets = sum(batch.count for batch in batches)
        return max([packets / (self._options.rate or math.inf), *busy.values()])

    def _wait(self, *, patient: bool) -> float:
        """The whole timeout, or else a few of the slowest round trip."""
        return min(self.patience, math.inf if patient else GRACE_SECONDS + 3 * self._slowest_rtt)

    def _exchange(self, batches: Sequence[Batch], timeout: float) -> list[Outcome]:
        if not batches:
            return []
        batches = [self._within_limit(_paced_for_its_answers(batch)) for batch in batches]
        seconds = self._sending_seconds(batches)
        self.planned_seconds += seconds
        # An overdue answer means that inference will be needed, so load it during the wait.
        loader = threading.Timer(seconds + _OVERDUE_SECONDS, load_inference)
        if timeout >= self.patience:
            loader.start()
        started = time.monotonic()
        try:
            outcomes = self._backend.exchange(batches, timeout)
        finally:
            loader.cancel()
        self.seconds += time.monotonic() - started
        self._exchange_times.add(outcomes[0].at)
        self._count_sent(outcomes)
        self._count_replies(outcomes)
        return outcomes

    def _count_sent(self, outcomes: Sequence[Outcome]) -> None:
        self._totals["sent"] += sum(outcome.sent for outcome in outcomes)
        self._totals["not_sent"] += sum(outcome.not_sent for outcome in outcomes)
        self._send_errors.update(outcome.send_error for outcome in outcomes if outcome.send_error)

    def _count_replies(self, outcomes: Sequence[Outcome]) -> None:
        self._totals["answered"] += sum(outcome.answered + outcome.expired for outcome in outcomes)
        rtts = (max(outcome.rtts) for outcome in outcomes if outcome.rtts)
        self._slowest_rtt = max(self._slowest_rtt, max(rtts, default=0.0))


def _paced_for_its_answers(batch: Batch) -> Batch:
    """A UDP probe is answered by port unreachable messages, of which hosts send few."""
    is_udp = batch.probe.protocol == "udp"
    return replace(batch, gap=max(batch.gap, ICMP_ERROR_GAP)) if is_udp else batch
