"""A backend that forwards packets through a scenario, on a clock of its own."""

import math
from collections.abc import Collection, Sequence
from functools import partial
from itertools import chain, islice

import numpy as np
from numpy.typing import NDArray

from agent.settings.options import Options
from agent.testbed.bursts import NEVER
from agent.testbed.delays import Floats
from agent.testbed.forwarding import RoundTrip
from agent.testbed.late_replies import MAX_LATENESS, LateBatch, LateReplies
from agent.testbed.limits import Limit, RateLimits
from agent.testbed.scenario import MTU, Scenario
from agent.testbed.simulated_network import Packets, SimulatedNetwork
from agent.testbed.timing import SimulatedPacer
from planner.measurements.probes import Batch, IcmpError, Outcome, Probe, sum_errors

_SECONDS_PER_HOP = 0.0002
_MEAN_JITTER = 0.00005
_CLOCK_TICK = 1e-6
_LIMITATION = "The simulated station lacks CAP_NET_RAW, so it cannot steer or ask for timestamps."

Mask = NDArray[np.bool_]


class SimulatedBackend:
    """A backend that computes outcomes from a scenario and a seed, and sends nothing.

    Assign to `scenario` to change the network. Routing follows at the next exchange.
    """

    def __init__(self, scenario: Scenario, options: Options, seed: int = 0) -> None:
        self.scenario = scenario
        self.clock = 0.0
        """Seconds that the exchanges so far would have taken. Add to it to let time pass."""
        self.limitation = None if scenario.privileged else _LIMITATION
        self._began = -math.inf
        self._late = LateReplies()
        self._limits = RateLimits()
        self._random = np.random.default_rng(seed)
        self._pacer = SimulatedPacer(options, self._random)
        self._network = SimulatedNetwork(scenario, 0, options)

    def exchange(self, batches: Sequence[Batch], timeout: float) -> list[Outcome]:
        """One outcome for each batch. The clock moves on by the time that sending would take."""
        # An exchange that sends nothing takes no time, but still has a time of its own.
        self._began = max(self.clock, self._began + _CLOCK_TICK)
        network = self._current_network()
        errors = [network.send_error(batch.probe) for batch in batches]
        sendable = [b for b, error in zip(batches, errors, strict=True) if b.count and not error]
        outcomes = iter(self._send(sendable, timeout) if sendable else ())
        return [
            next(outcomes)
            if batch.count and not error
            else Outcome(not_sent=batch.count, send_error=error, at=self._began)
            for batch, error in zip(batches, errors, strict=True)
        ]

    def late_replies(self) -> list[tuple[Probe, Outcome]]:
        """The replies since the last call to packets that an exchange returned as lost."""
        return self._late.collect(self.clock)

    def gateways(self, addresses: Collection[str]) -> dict[str, tuple[str, ...]]:
        """The next hops of the station's route to each address, and none if it is on-link."""
        tables = self._current_network().station_tables
        found = {address: tables.gateways(address) for address in addresses}
        return {address: hops for address, hops in found.items() if hops is not None}

    def neighbours(self) -> dict[str, str]:
        """The MAC of each address in the station's neighbour table."""
        return self._current_network().station_tables.neighbours()

    def mtus(self, addresses: Collection[str]) -> dict[str, int]:
        """The MTU of the station's interface toward each address."""
        return dict.fromkeys(addresses, MTU)

    def paths(self, probe: Probe) -> list[RoundTrip]:
        """Every way on which the probe would now be answered or expire, if nothing were lost."""
        network = self._current_network()
        trips = [] if network.send_error(probe) else network.round_trips(probe)
        return [trip for trip in trips if trip.node and (trip.expired or not trip.error)]

    def _current_network(self) -> SimulatedNetwork:
        self._network = self._network.updated(self.scenario, self.clock)
        return self._network

    def _send(self, batches: list[Batch], timeout: float) -> list[Outcome]:
        times = self._pacer.times(batches, self.clock)
        packets, ways = self._spread(batches, times)
        starts = [span.start for _, _, span in packets]
        counts = np.diff([*starts, len(times)])
        answered = self._answered(packets, times)
        hops = np.repeat([len(trip.out) + len(trip.back) for _, trip, _ in packets], counts)
        rtts = hops * _SECONDS_PER_HOP + self._random.exponential(_MEAN_JITTER, len(times))
        for _, trip, span in packets if self._network.delays else ():
            rtts[span] += self._network.delays.added(trip, times[span], self._random)
        deadline = times.max() + timeout
        arrivals = times + rtts
        late = answered & (deadline < arrivals) & (arrivals <= deadline + MAX_LATENESS)
        if late.any():
            self._hold(packets, late, arrivals, rtts)
        answered &= arrivals <= deadline
        self.clock = float(arrivals.max() if answered.all() else deadline)
        heard = rtts[answered].tolist()
        ends = np.add.reduceat(answered, starts).cumsum().tolist()
        outcomes = (
            _outcome(trip, self._began, tuple(heard[start:end]), count - end + start)
            for (_, trip, _), count, start, end in zip(
                packets, counts.tolist(), [0, *ends], ends, strict=False
            )
        )
        return [next(outcomes) if n == 1 else _merged(list(islice(outcomes, n))) for n in ways]

    def _spread(self, batches: list[Batch], times: Floats) -> tuple[Packets, list[int]]:
        """The packets by way, and how many ways each batch takes. It reorders `times` to suit."""
        packets: Packets = []
        ways, start = [], 0
        for batch in batches:
            trips, counts = self._network.round_trips(batch.probe), [batch.count]
            if len(trips) > 1:
                counts = self._random.multinomial(batch.count, [t.share for t in trips]).tolist()
                self._random.shuffle(times[start : start + batch.count])
            ways.append(len(counts) - counts.count(0))
            for trip, count in zip(trips, counts, strict=True):
                if count:
                    packets.append((batch.probe, trip, slice(start, start := start + count)))
        return packets, ways

    def _answered(self, packets: Packets, times: Floats) -> Mask:
        """Which packets pass every loss and rate limit, both ways."""
        out, back = self._network.survival(packets, times)
        luck = self._random.random((2, len(times)))
        spared = luck[0] < out, luck[1] < back
        answered: Mask = spared[0] & spared[1]
        reach = self._network.links_before_burst(packets, times, self._random)
        if reach is not None:
            answered &= reach == NEVER
        arrivals: list[tuple[float, int, list[Limit], int]] = []
        for probe, trip, span in packets:
            if not (limits := self._limits.along(self.scenario, probe, trip)):
                continue
            # A packet spends a limit's credit only if it gets that far.
            met = np.zeros(span.stop - span.start, int)
            for links, _ in limits:
                chance = self._network.survival_until(probe, trip, links, times[span])
                if links > len(trip.out):
                    gets_there = spared[0][span] & (luck[1, span] < chance)
                else:
                    gets_there = luck[0, span] < chance
                met += gets_there if reach is None else gets_there & (reach[span] >= links)
            arrivals += [
                (times.item(i), i, limits, n) for i, n in enumerate(met.tolist(), span.start)
            ]
        for time, index, limits, count in sorted(arrivals):
            if not all(admits(time) for _, admits in limits[:count]):
                answered[index] = False
        return answered

    def _hold(self, packets: Packets, late: Mask, arrivals: Floats, rtts: Floats) -> None:
        """Keep the late replies for `late_replies`."""
        for probe, trip, span in packets:
            if (held := late[span]).any():
                outcome = partial(_outcome, trip, self._began)
                self._late.add(LateBatch(probe, arrivals[span][held], rtts[span][held], outcome))


def _outcome(trip: RoundTrip, at: float, rtts: tuple[float, ...], lost: int = 0) -> Outcome:
    if not rtts:
        return Outcome(lost=lost, at=at)
    if trip.error:
        return Outcome(
            errors=(IcmpError(trip.error, trip.responder, len(rtts), trip.mtu),),
            lost=lost,
            responders=(trip.responder,),
            reply_ttl=trip.reply_ttl if trip.expired else None,
            rtts=rtts if trip.expired else (),
            at=at,
        )
    return Outcome(
        answered=len(rtts),
        lost=lost,
        responders=(trip.responder,),
        reply_ttl=trip.reply_ttl,
        rtts=rtts,
        stamped=trip.stamped,
        at=at,
    )


def _merged(parts: list[Outcome]) -> Outcome:
    """One outcome for the packets of a batch that took several ways."""
    parts = sorted(parts, key=lambda part: (not part.answered, not part.expired))
    return Outcome(
        answered=sum(part.answered for part in parts),
        lost=sum(part.lost for part in parts),
        errors=sum_errors([error for part in parts for error in part.errors]),
        responders=tuple(dict.fromkeys(chain.from_iterable(part.responders for part in parts))),
        reply_ttl=parts[0].reply_ttl,
        rtts=tuple(chain.from_iterable(part.rtts for part in parts)),
        stamped=max(part.stamped for part in parts),
        at=parts[0].at,
    )
