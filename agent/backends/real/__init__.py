"""The backend that sends real packets. docs/packets.md describes them."""

import secrets
import socket
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial

import numpy as np

from agent.backends.real import host, loop, routes
from agent.backends.real.datagrams import DatagramSockets
from agent.backends.real.flow_holds import HeldSchedule, RoundTrips, shared_flows
from agent.backends.real.flow_sockets import FlowSockets
from agent.backends.real.late_replies import LateReplyCollector
from agent.backends.real.outcomes import exchange_outcomes
from agent.backends.real.pacing import Pacer, SendSchedule
from agent.backends.real.packet_log import PacketLog
from agent.backends.real.socket_listener import SocketListener
from agent.backends.real.socket_sender import SocketSender
from agent.backends.real.sockets import SO_TIMESTAMPNS
from agent.backends.real.spare_ports import SparePorts, ports_by_packet
from agent.backends.real.tokens import FLOW_PORTS, TokenSequence
from agent.settings.options import Options
from planner.measurements.probes import Batch, Outcome, Probe

_OpenSender = Callable[[Sequence[Probe], ExitStack], loop.PacketSender]
"""Opens an exchange's sockets. Those that hear its replies last until the stack is closed."""


class RealBackend:
    """Sends probes through raw sockets or, if it has a `limitation`, through ordinary ones."""

    def __init__(self, options: Options, limitation: str | None) -> None:
        self.limitation = limitation
        self._options = options
        # New ports for each backend, so that a NAT's sessions from an earlier run catch nothing.
        port_offset = secrets.randbelow(FLOW_PORTS)
        open_sockets = _ordinary_sockets if limitation else _raw_sockets
        self._listener, self._open_sender = open_sockets(options, port_offset)
        self._round_trips = RoundTrips()
        self._spare_ports = SparePorts()
        self._pacer = Pacer(options.rate, options.rate_per_node)
        self._late = LateReplyCollector(self._listener)
        self._began_at = 0.0

    def exchange(self, batches: Sequence[Batch], timeout: float) -> list[Outcome]:
        """Send all batches, interleaved and paced, and return one outcome for each."""
        self._began_at = _time_after(self._began_at)
        self._late.poll()
        with ExitStack() as listening:
            probes = [batch.probe for batch in batches]
            with (
                closing(self._open_sender(probes, listening)) as sender,
                self._spare_ports.lending(
                    batches, sender.holding.batches, sender.syn_ports
                ) as lent,
            ):
                log = self._run(sender, batches, lent, timeout)
            outcomes = exchange_outcomes(log)
            self._round_trips.learn(sender.holding, batches, outcomes)
            if log.has_lost():
                self._late.watch(log, listening.pop_all())
        return outcomes

    def late_replies(self) -> list[tuple[Probe, Outcome]]:
        """What has come back since the last call, for packets that were returned as lost.

        Each batch with such replies has one outcome, which holds only those and has the `at` of
        its exchange. It never blocks.
        """
        return self._late.take()

    def gateways(self, addresses: Collection[str]) -> dict[str, tuple[str, ...]]:
        """The next hops of the station's own route to each address, where they are known."""
        return routes.gateways(addresses, self._options)

    def mtus(self, addresses: Collection[str]) -> dict[str, int]:
        """The MTU of the station's own interface toward each address that has a route."""
        return routes.mtus(addresses, self._options)

    def neighbours(self) -> dict[str, str]:
        """The MAC address of each usable entry in the station's neighbour table."""
        return routes.neighbours(self._options)

    def close(self) -> None:
        """Close the sockets that still wait for late replies."""
        self._late.close()
        self._listener.close()

    def _run(
        self,
        sender: loop.PacketSender,
        batches: Sequence[Batch],
        lent: Mapping[int, list[int]],
        timeout: float,
    ) -> PacketLog:
        counts = np.array([batch.count for batch in batches], np.int64)
        counts[list(sender.unsendable)] = 0
        schedule: SendSchedule
        new_log = partial(PacketLog, batches, unsendable=sender.unsendable, began_at=self._began_at)
        if flows := shared_flows(sender.holding, batches, exempt=lent):
            paced = self._pacer.paced_schedule(batches, counts, time.monotonic())
            log, exclusive = new_log(paced.batch_of), sender.holding.exclusive
            schedule = HeldSchedule(paced, log, flows, exclusive, self._round_trips, timeout)
        else:
            schedule = self._pacer.schedule(batches, counts, time.monotonic())
            log = new_log(schedule.batch_of)
        if lent:
            log.spare_port = ports_by_packet(lent, log.batch_of)
        if counts.any():
            sender.load(log)
            loop.run(sender, self._listener, schedule, log, timeout)
        return log


@contextmanager
def open_backend(options: Options) -> Iterator[RealBackend]:
    """The most capable backend that this process is allowed, for any number of exchanges."""
    host.check_options(options)
    limitation = host.limitation(options)
    # Linux stamps arrivals only while some socket asks it to, and takes a moment to begin.
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as keep_stamping:
        keep_stamping.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, 1)
        with closing(RealBackend(options, limitation)) as backend:
            yield backend


def _time_after(previous: float) -> float:
    """The wall-clock time, kept past `previous` if the clock stood still or slipped back a bit."""
    now = time.time()
    return previous + 1e-6 if previous - 1 < now <= previous else now


def _raw_sockets(options: Options, port_offset: int) -> tuple[loop.ReplyListener, _OpenSender]:
    from agent.backends.real.raw_listener import RawListener  # Only these need scapy.
    from agent.backends.real.raw_sender import RawSender

    listener = RawListener()
    return listener, partial(RawSender, options, listener, port_offset, TokenSequence())


def _ordinary_sockets(options: Options, port_offset: int) -> tuple[loop.ReplyListener, _OpenSender]:
    listener, opener = SocketListener(), FlowSockets(options, port_offset)
    shared = DatagramSockets(opener, listener)
    return listener, partial(SocketSender, options, listener, opener, shared, TokenSequence())
