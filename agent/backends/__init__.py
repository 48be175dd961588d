"""Backends turn probes into outcomes, on the real network or a simulated one."""

from collections.abc import Collection, Sequence
from typing import Protocol

from planner.measurements.probes import Batch, Outcome, Probe


class Backend(Protocol):
    """Whatever sends probes and hears the replies."""

    @property
    def limitation(self) -> str | None:
        """Set when probes can be neither steered nor ask for timestamps: why, and what fixes it.

        Hop limits and flows still work. If pings are forbidden too, it says so.
        """

    def exchange(self, batches: Sequence[Batch], timeout: float) -> list[Outcome]:
        """Send all batches, interleaved and paced, and return one outcome for each.

        Returns once every packet is accounted for, or `timeout` seconds after the last was sent.
        """

    def late_replies(self) -> list[tuple[Probe, Outcome]]:
        """What has come back since the last call for packets that an exchange returned as lost.

        Each outcome has that exchange's `at`. It does not wait.
        """

    def gateways(self, addresses: Collection[str]) -> dict[str, tuple[str, ...]]:
        """The next hops of the station's own route to each address. An on-link one has none.

        An address is absent if it has no route, or only one into a tunnel that names no gateway.
        """

    def mtus(self, addresses: Collection[str]) -> dict[str, int]:
        """The MTU of the station's own interface toward each address that has a route."""

    def neighbours(self) -> dict[str, str]:
        """The MAC address, as in `02:00:5e:10:00:01`, of each neighbour that the station knows."""
