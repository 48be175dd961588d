"""What the simulator works out from a scenario once, and keeps between exchanges."""

import errno
import os
from collections.abc import Iterator
from functools import cached_property, lru_cache

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from agent.settings.options import Options
from agent.testbed.addresses import is_ipv6, own_address
from agent.testbed.bursts import BurstModel, Crossing
from agent.testbed.delays import DelayModel, Floats
from agent.testbed.forwarding import Forwarder, RoundTrip
from agent.testbed.losses import LossModel, SizeAndClass
from agent.testbed.routing import Routing
from agent.testbed.scenario import MTU, Scenario
from agent.testbed.station_tables import StationTables
from planner.measurements.probes import Probe

_TRIPS_KEPT_PER_ELEMENT = 16

Packets = list[tuple[Probe, RoundTrip, slice]]
"""Each way of each probe, and where the packets that take it are in an exchange's arrays."""


class SimulatedNetwork:
    """A scenario's routes, round trips, losses and delays."""

    def __init__(self, scenario: Scenario, now: float, options: Options) -> None:
        self._routing = Routing(scenario, scenario.avoided(now), scenario.wrong_routes(now))
        self._options = options
        self._set_faults(scenario)
        topology = scenario.topology
        self._own_addresses = set(topology.addresses_of(topology.station))
        self._sources = {
            ipv6: [address for address in options.source if is_ipv6(address) == ipv6]
            or [own_address(topology, topology.station, ipv6) or ""]
            for ipv6 in (False, True)
        }
        kept = _TRIPS_KEPT_PER_ELEMENT * len(topology.elements)
        self._round_trips = lru_cache(kept)(Forwarder(scenario, self._routing).round_trips)

    def updated(self, scenario: Scenario, now: float) -> "SimulatedNetwork":
        """The network for this scenario and time: this one, if no path has changed."""
        old, routing = self._scenario, self._routing
        if (
            scenario.avoided(now) != routing.ospf.dead
            or scenario.wrong_routes(now) != routing.wrong_routes
            or replace(scenario, faults=old.faults, background_loss=old.background_loss) != old
        ):
            return SimulatedNetwork(scenario, now, self._options)
        if scenario is not old:
            self._set_faults(scenario)
        return self

    def _set_faults(self, scenario: Scenario) -> None:
        self._scenario = scenario
        drops, burst, routes = scenario.drops, scenario.burst, self._routing.ospf
        self._losses = LossModel([each for each in drops if not each.is_bursty(burst)], routes)
        bursty = [each for each in drops if each.is_bursty(burst)]
        self._bursts = BurstModel(bursty, burst, routes) if bursty else None
        self.delays = DelayModel(scenario, routes)

    @cached_property
    def station_tables(self) -> StationTables:
        return StationTables(self._routing)

    def source(self, probe: Probe) -> str:
        """The address that the probe is sent from, or "" if the station has none of its family."""
        sources = self._sources[is_ipv6(probe.target)]
        return sources[probe.flow % len(sources)]

    def send_error(self, probe: Probe) -> str | None:
        """Why the station's kernel would refuse to send the probe, if it would."""
        if not self._scenario.privileged and _needs_raw_socket(probe):
            return os.strerror(errno.EPERM)
        if (source := self.source(probe)) not in self._own_addresses:
            return os.strerror(errno.EADDRNOTAVAIL if source else errno.ENETUNREACH)
        return os.strerror(errno.EMSGSIZE) if probe.size > MTU else None

    def round_trips(self, probe: Probe) -> list[RoundTrip]:
        return self._round_trips(probe, self.source(probe))

    def survival(self, packets: Packets, times: Floats) -> tuple[Floats, Floats]:
        """For each packet, the chances that independent losses spare it, and its answer."""
        out, back, losses = np.zeros(len(times)), np.zeros(len(times)), self._losses
        for probe, trip, span in packets:
            if not trip.node:
                continue
            out[span] = losses.steady_survival(trip.out)
            back[span] = losses.steady_survival(trip.back)
            if losses.are_selective:
                request, answer = _sizes_and_classes(probe, trip)
                out[span] *= losses.selective_survival(trip.out, request, times[span])
                back[span] *= losses.selective_survival(trip.back, answer, times[span])
        return out, back

    def survival_until(
        self, probe: Probe, trip: RoundTrip, links: int, times: Floats
    ) -> Floats | float:
        """The same for the direction in which a round trip's first so many links end."""
        is_back = links > len(trip.out)
        path = trip.back[: links - len(trip.out)] if is_back else trip.out[:links]
        steady = self._losses.steady_survival(path)
        if not self._losses.are_selective:
            return steady
        packet = _sizes_and_classes(probe, trip)[is_back]
        return steady * self._losses.selective_survival(path, packet, times)

    def links_before_burst(
        self, packets: Packets, times: Floats, random: np.random.Generator
    ) -> NDArray[np.int64] | None:
        """How far each packet gets before a run of losses takes it. None if there are no runs."""
        if not self._bursts:
            return None
        return self._bursts.links_survived(_crossings(packets), times, random)


def _needs_raw_socket(probe: Probe) -> bool:
    is_padded_syn = probe.protocol == "tcp" and probe.size > (80 if is_ipv6(probe.target) else 60)
    return bool(probe.via or probe.stamps or is_padded_syn)


def _crossings(packets: Packets) -> Iterator[Crossing]:
    for probe, trip, span in packets:
        request, answer = _sizes_and_classes(probe, trip)
        yield trip.out, 0, request, span
        yield trip.back, len(trip.out), answer, span


def _sizes_and_classes(probe: Probe, trip: RoundTrip) -> tuple[SizeAndClass, SizeAndClass]:
    """Those of the request, and of the answer that Linux makes to it."""
    ipv6 = is_ipv6(probe.target)
    header = 40 if ipv6 else 20
    request = SizeAndClass(max(probe.size, header + 20), probe.dscp)
    if trip.error or probe.protocol == "udp":
        # An error quotes what fits. In IPv4 it has the precedence of internetwork control.
        size = min(header + 8 + request.size, 1280 if ipv6 else 576)
        return request, SizeAndClass(size, 0 if ipv6 else 48 | probe.dscp & 7)
    if probe.protocol == "tcp":
        return request, SizeAndClass(header + 20, probe.dscp)
    return request, request
