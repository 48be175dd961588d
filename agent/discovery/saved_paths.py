"""paths.json, in which `diagnose-now` keeps its `PathMemory` from one run to the next."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import replace
from platformdirs import user_state_path

from agent.errors import FileError
from agent.files.text import read_text, write_text
from agent.topology.addresses import family_of
from planner.paths.delay_history import address_in
from planner.paths.hop_facts import Span
from planner.paths.memory import KnownPath, PathMemory
from planner.paths.usual_delay import UsualDelay

_MAX_PATHS = 20_000
_FORGOTTEN_AFTER = 365 * 86400

Routers = tuple[tuple[str, ...], ...]
"""The addresses of each router that is known to have several."""


class Destination(NamedTuple):
    """A target, the network from which it is traced, and with which kind of probe."""

    name: str
    address: str
    vantage: str
    """This host's subnet, as a laptop has other paths from each. Empty if there is no route."""
    probe: str


class _Entry(Struct, frozen=True):
    """One path in the file: a `Destination`, its `KnownPath` and the aliases along it."""

    name: str
    address: str
    vantage: str
    spans: tuple[Span, ...]
    routers: Routers
    confirmed: float
    differs_since: float | None = None
    probe: str | UnsetType = UNSET
    answering: frozenset[str] | UnsetType = UNSET
    mute: frozenset[str] | UnsetType = UNSET
    delays: dict[str, UsualDelay] | UnsetType = UNSET

    @property
    def key(self) -> tuple[str, str, str]:
        return self.address, self.vantage, self.probe or "icmp"

    @property
    def hops(self) -> set[str]:
        return {span.far for span in self.spans}.union(*self.routers)


class SavedPaths:
    """The file's paths. Whatever goes wrong with it joins `notes`, and never stops a diagnosis."""

    def __init__(self, notes: list[str]) -> None:
        self.file: Path = user_state_path("hopblame") / "paths.json"
        self._notes = notes
        self._entries = {each.key: each for each in self._read()}
        by_age = sorted(self._entries.values(), key=lambda each: each.confirmed)
        self._last_vantage = {each.address: each.vantage for each in by_age}
        self._newest = {(each.address, each.vantage): each for each in by_age}
        families: defaultdict[str, dict[str, str]] = defaultdict(dict)
        for each in by_age:
            families[each.name][family_of(each.address)] = each.address
        self.addresses = {name: list(known.values()) for name, known in families.items()}
        """The last known address of each name, in each family."""

    def memory(self, destinations: Iterable[Destination]) -> PathMemory:
        """The saved paths to these destinations by address, and the habits of their routers."""
        entries = list(self._entries_of(destinations))
        paths = {
            each.address: KnownPath(
                spans=each.spans, confirmed=each.confirmed, differs_since=each.differs_since
            )
            for each in entries
        }
        answering = frozenset(address for each in entries for address in each.answering or ())
        mute = frozenset(address for each in entries for address in each.mute or ())
        delays = {key: usual for each in entries for key, usual in (each.delays or {}).items()}
        return PathMemory(paths, answering=answering, mute=mute, delays=delays)

    def borrowed(self, destinations: Iterable[Destination]) -> set[str]:
        """The addresses whose saved path, if any, is that of another kind of probe."""
        return {each.address for each in destinations if not self._own_entry(each)}

    def routers(self, destinations: Iterable[Destination]) -> Routers:
        """The aliases along the saved paths to these destinations."""
        return tuple(router for each in self._entries_of(destinations) for router in each.routers)

    def save(
        self, destinations: Iterable[Destination], memory: PathMemory, new: Mapping[str, Routers]
    ) -> None:
        """Write the memory's paths to these destinations, beside the file's other paths.

        `new` has the aliases along each path that was just measured. The others keep their own.
        """
        entries = []
        for each in destinations:
            path, entry = memory.paths.get(each.address), self._own_entry(each)
            if path and each.address in new:
                entry = entry or _Entry(*each[:3], (), (), 0, probe=each.probe)
                entry = replace(entry, name=each.name, spans=path.spans, routers=new[each.address])
            if path and entry:
                entries.append(
                    replace(entry, confirmed=path.confirmed, differs_since=path.differs_since)
                )
        self._update(entries)

    def save_habits(self, destinations: Iterable[Destination], memory: PathMemory) -> None:
        """Write which hops on the paths to these destinations answer and how soon, or are mute."""
        delays: defaultdict[str, dict[str, UsualDelay]] = defaultdict(dict)
        for key, usual in memory.delays.items():
            delays[address_in(key)][key] = usual
        self._update(
            replace(
                entry,
                answering=memory.answering & entry.hops or UNSET,
                mute=memory.mute & entry.hops or UNSET,
                delays={k: v for hop in sorted(entry.hops) for k, v in delays[hop].items()}
                or UNSET,
            )
            for entry in filter(None, map(self._own_entry, destinations))
        )

    def _update(self, entries: Iterable[_Entry]) -> None:
        changed = {each.key: each for each in entries if self._entries.get(each.key) != each}
        self._entries |= changed
        self._last_vantage |= {each.address: each.vantage for each in changed.values()}
        if changed:
            self._write()

    def _entries_of(self, destinations: Iterable[Destination]) -> Iterator[_Entry]:
        for each in destinations:
            if own := self._own_entry(each):
                yield own
            elif other := self._newest.get((each.address, self._vantage(each))):
                # Another kind of probe may go another way, but in an outage it is all there is.
                yield _Entry(*each[:3], other.spans, other.routers, confirmed=0)

    def _own_entry(self, destination: Destination) -> _Entry | None:
        return self._entries.get(
            (destination.address, self._vantage(destination), destination.probe)
        )

    def _vantage(self, destination: Destination) -> str:
        # A host that has lost its network is taken to be where it last was.
        return destination.vantage or self._last_vantage.get(destination.address, "")

    def _read(self) -> list[_Entry]:
        try:
            exists = self.file.exists()
            return msgspec.json.decode(read_text(self.file), type=list[_Entry]) if exists else []
        except (OSError, FileError, msgspec.DecodeError) as error:
            note = f"The saved paths in {self.file} cannot be used ({error})"
            with suppress(OSError):
                aside = self.file.replace(self.file.with_suffix(".unreadable"))
                note += f", and were set aside as {aside.name}"
            self._notes.append(f"{note}.")
            return []

    def _write(self) -> None:
        newest = sorted(self._entries.values(), key=lambda each: -each.confirmed)[:_MAX_PATHS]
        kept = [each for each in newest if each.confirmed > time.time() - _FORGOTTEN_AFTER]
        try:
            self.file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_text(self.file, msgspec.json.encode(kept).decode())
        except (OSError, FileError) as error:
            fix = "Set XDG_STATE_HOME to a folder that you can write"
            note = f"The paths were not saved for the next outage: {error}. {fix}."
            self._notes.extend({note}.difference(self._notes))
