"""How long a packet and its answer take."""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from agent.testbed.forwarding import RoundTrip
from agent.testbed.hops import Hop
from agent.testbed.ospf_routes import OspfRoutes
from agent.testbed.scenario import Scenario, StagedFault

_QUICKEST_ANSWER = 0.3
"""Of the longest that a slow node takes."""

Floats = NDArray[np.float64]


class DelayModel:
    """The queues and long links at each hop, and the nodes that are slow to answer."""

    def __init__(self, scenario: Scenario, routes: OspfRoutes) -> None:
        self._slow_to_answer = scenario.slow_to_answer
        self._queues: dict[Hop, list[StagedFault]] = defaultdict(list)
        for fault in scenario.delays:
            for arrival in fault.arrivals(routes.topology):
                self._queues[routes.hops[arrival]].append(fault)

    def __bool__(self) -> bool:
        return bool(self._queues or self._slow_to_answer)

    def added(self, trip: RoundTrip, sent_at: Floats, random: np.random.Generator) -> Floats:
        """The seconds that they add to the round trip of a packet sent at each of the times."""
        now = sent_at.copy()
        for hop in filter(self._queues.__contains__, trip.out + trip.back):
            for fault in self._queues[hop]:
                now += _waiting(fault, now)
        if longest := self._slow_to_answer.get(trip.node):
            now += longest * random.uniform(_QUICKEST_ANSWER, 1, len(now))
        return now - sent_at


def _waiting(queue: StagedFault, now: Floats) -> Floats:
    assert queue.delay
    least, most = queue.delay
    drained = now % (most - least) if most > least else 0
    return np.asarray((most - drained) * ((queue.starts <= now) & (now < queue.ends)))
