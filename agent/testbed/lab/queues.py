"""Delay as real queues: a shaper on a port, and frames of our own that keep its queue standing."""

import fcntl
import math
import socket
import struct
import termios
import threading
from collections import defaultdict
from contextlib import suppress
from itertools import cycle

from agent.testbed.address_plan import AddressPlan, Port
from agent.testbed.lab.namespaces import enter, network_of, run
from agent.testbed.scenario import Scenario

_BITS_A_SECOND = 10_000_000
_FRAME_BYTES = 1250
_FRAME_SECONDS = 8 * _FRAME_BYTES / _BITS_A_SECOND
_EXPERIMENTAL_ETHERTYPE = b"\x88\xb5"
_FRAMES_A_SOCKET = 50
"""They fit the default send buffer, which only the host's root may raise."""
_SHAPER = f"root tbf rate {_BITS_A_SECOND}bit burst 10k limit 100m"

Delay = tuple[float, float]


class Queues:
    """The queues that stand in a lab."""

    def __init__(self, plan: AddressPlan) -> None:
        self._plan = plan
        self._standing: dict[tuple[str, str, Delay], _Queue] = {}

    def stage(self, scenario: Scenario, now: float) -> None:
        """Put the delays that are active `now` in force. Those of one port add up."""
        totals: dict[tuple[str, str], Delay] = defaultdict(lambda: (0, 0))
        for fault in scenario.delays:
            for link, end in fault.arrivals(scenario.topology) if fault.is_active(now) else ():
                assert fault.delay
                least, most = totals[link, end]
                totals[link, end] = least + fault.delay[0], most + fault.delay[1]
        wanted = {(link, end, delay) for (link, end), delay in totals.items()}
        for key in self._standing.keys() - wanted:
            self._standing.pop(key).remove()
        for link, end, delay in wanted - self._standing.keys():
            far = self._plan.ports[end][link]
            self._standing[link, end, delay] = _Queue(self._plan.peer(far), far, delay)


class _Queue:
    """A thread that fills a port's queue to the most delay, whenever it is down to the least."""

    def __init__(self, near: Port, far: Port, delay: Delay) -> None:
        self._port = near
        header = bytes.fromhex((far.mac + near.mac).replace(":", "")) + _EXPERIMENTAL_ETHERTYPE
        self._frame = header.ljust(_FRAME_BYTES, b"\0")
        self._least, self._most = (round(seconds / _FRAME_SECONDS) for seconds in delay)
        self._removed = threading.Event()
        self._tc("replace", _SHAPER)
        self._thread = threading.Thread(target=self._keep_filled, daemon=True)
        self._thread.start()

    def remove(self) -> None:
        self._removed.set()
        self._thread.join()
        self._tc("delete", "root")

    def _tc(self, action: str, qdisc: str) -> None:
        inside = "nsenter", f"--net={network_of(self._port.node)}"
        run(*inside, "tc", "qdisc", action, "dev", self._port.name, *qdisc.split())

    def _keep_filled(self) -> None:
        enter(network_of(self._port.node))
        count = math.ceil((self._most + 1) / _FRAMES_A_SOCKET) + 1
        sockets = [socket.socket(socket.AF_PACKET, socket.SOCK_RAW) for _ in range(count)]
        senders, frame_cost, pause = cycle(sockets), 0, 0.0
        while not self._removed.wait(pause):
            queued = sum(map(_queued_bytes, sockets)) // frame_cost if frame_cost else 0
            for _ in range(self._most + 1 - queued if queued <= self._least else 0):
                sender = next(senders)
                before = _queued_bytes(sender)
                with suppress(OSError):  # A dead link's frames are refused.
                    sender.sendto(self._frame, (self._port.name, 0))
                # The kernel charges a socket more than a frame's length, by a rule of its own.
                frame_cost = max(frame_cost, _queued_bytes(sender) - before)
                queued += 1
            pause = max(1, queued - self._least) * _FRAME_SECONDS
        for each in sockets:
            each.close()


def _queued_bytes(sender: socket.socket) -> int:
    return int(struct.unpack("i", fcntl.ioctl(sender, termios.TIOCOUTQ, bytes(4)))[0])
