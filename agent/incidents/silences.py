"""Which faults a maintenance window holds back."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from agent.store.records import Silence
from planner.judgement.result import Fault
from planner.network.parts import with_their_links
from planner.network.topology import Topology


class Maintenance:
    """The silences in force. Each covers its element, its links, and all that they cut off.

    What was cut off stays covered until the window ends, because hosts often come back later
    than their gateway does.
    """

    def __init__(self) -> None:
        self.silences: Sequence[Silence] = ()
        self._covered: dict[Silence, set[str]] = {}

    def update(self, at: datetime, faults: Iterable[Fault], topology: Topology) -> None:
        """Take in a round: windows begin and end, and cover what its faults cut off."""
        self._covered = {
            silence: self._covered.get(silence) or _elements_of(silence, topology)
            for silence in self.silences
            if silence.starts <= at < silence.ends
        }
        for fault in faults:
            for covered in self._covered.values():
                if covered & fault.names:
                    covered |= with_their_links(fault.unreachable, topology)

    def covers(self, fault: Fault) -> bool:
        """Whether a window holds this fault's alert back."""
        return any(covered & fault.names for covered in self._covered.values())


def _elements_of(silence: Silence, topology: Topology) -> set[str]:
    name = silence.element
    return with_their_links([name, *topology.groups.get(name, ())], topology)
