"""Changing only those lines of a topology file that must change, so that comments survive."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

import yaml

from agent.errors import FileError
from agent.files.yaml_document import KeyPath, YamlDocument
from agent.topology.file import topology_in
from agent.topology.writer import inline_yaml, keyed_line, link_entries, node_line, topology_yaml
from planner.network.topology import Topology


@dataclass(frozen=True)
class Difference:
    """The entries in which two topologies differ, as the file spells them."""

    added: list[str]
    removed: list[str]
    changed: list[tuple[str, str]]


def difference(old: Topology, new: Topology, names: Mapping[str, str]) -> Difference:
    """What changes from `old` to `new`. `names` has the new name of each element that remains."""
    before, after = _entries(old), _entries(new)
    remaining = set(names.values())
    pairs = [(entry, after[names[name]]) for name, entry in before.items() if name in names]
    if old.station and old.station != new.station:
        pairs.insert(0, (_station_entry(old), _station_entry(new)))
    groups = [(_group_entry(old, name), _group_entry(new, name)) for name in old.groups]
    pairs += [(was, now) for was, now in groups if now]
    gone = [entry for name, entry in before.items() if name not in names]
    return Difference(
        added=[entry for name, entry in after.items() if name not in remaining],
        removed=gone + [was for was, now in groups if not now],
        changed=[(was, now) for was, now in pairs if was != now],
    )


def edited(document: YamlDocument, old: Topology, new: Topology, names: Mapping[str, str]) -> str:
    """The document's text, changed from holding `old` to holding `new`.

    Where entries share a line or an anchor, the file is laid out afresh under its comments.
    """
    lines = _Lines(document)
    with suppress(FileError):
        text = _patched(lines, old, new, names)
        if topology_in(YamlDocument(document.path, text)) == new:
            return text
    return "".join(f"{comment}\n" for comment in lines.comments.values()) + topology_yaml(new)


def _entries(topology: Topology) -> dict[str, str]:
    """The line of each node and link, by name."""
    links = (f"- {inline_yaml(entry)}" for entry in link_entries(topology))
    nodes = {name: node_line(node) for name, node in topology.nodes.items()}
    return nodes | dict(zip(topology.links, links, strict=True))


def _group_entry(topology: Topology, name: str) -> str:
    return keyed_line(name, topology.groups[name]) if name in topology.groups else ""


def _station_entry(topology: Topology) -> str:
    return f"station: {inline_yaml(topology.station)}"


def _patched(lines: "_Lines", old: Topology, new: Topology, names: Mapping[str, str]) -> str:
    before, after = _entries(old), _entries(new)
    places: dict[str, KeyPath] = {name: ("nodes", name) for name in old.nodes}
    places |= {name: ("links", index) for index, name in enumerate(old.links)}
    groups = [("groups", name) for name in old.groups]
    lines.divide([("station",), ("nodes",), ("links",), ("groups",), *places.values(), *groups])
    for name, members in old.groups.items():
        if new.groups.get(name) != members:
            lines.replace(("groups", name), _group_entry(new, name))
    if old.station != new.station:
        lines.replace(("station",), _station_entry(new))
    for name, place in places.items():
        if (entry := after.get(names.get(name, ""))) != before[name]:
            lines.replace(place, entry)
    remaining = set(names.values())
    nodes, links = (
        [after[n] for n in part if n not in remaining] for part in (new.nodes, new.links)
    )
    lines.append(("nodes", next(reversed(old.nodes))), nodes)
    if old.links:
        lines.append(("links", len(old.links) - 1), links)
    elif links:
        lines.start_links(links)
    return lines.text()


class _Lines:
    """A file's lines by index. An edit leaves every index as it was."""

    def __init__(self, document: YamlDocument) -> None:
        self._document = document
        self._newline = "\r\n" if "\r\n" in document.text else "\n"
        self._source = document.text.replace("\r\n", "\n").removesuffix("\n").split("\n")
        self._output = [[line] for line in self._source]
        self._spans: dict[KeyPath, range] = {}
        self._code_ends = dict(_token_ends(document.text))
        tails = (line[self._code_ends.get(i, 0) :].strip() for i, line in enumerate(self._source))
        self.comments = {i: tail for i, tail in enumerate(tails) if tail.startswith("#")}

    def divide(self, places: list[KeyPath]) -> None:
        """Give each entry the lines from its start to its last code before the next entry."""
        present = [place for place in places if place[0] in self._document.data]
        starts = sorted(((self._document.line_of(p) or 1) - 1, i) for i, p in enumerate(present))
        stops = [start for start, _ in starts[1:]] + [len(self._source)]
        for (start, index), stop in zip(starts, stops, strict=True):
            last = max((i for i in range(start, stop) if i in self._code_ends), default=start)
            self._spans[present[index]] = range(start, min(last + 1, len(self._source)))

    def replace(self, place: KeyPath, entry: str | None) -> None:
        """Replace an entry, or remove it with None. Its comments stay either way."""
        span, indent = self._spans[place], self._indent(place)
        for index in span:
            comment = self.comments.get(index)
            code = entry if index == span.start else None
            line = "  ".join(filter(None, (code, comment)))
            self._output[index] = [indent + line] if line else []

    def append(self, place: KeyPath, entries: list[str]) -> None:
        if span := self._spans[place]:
            self._output[span[-1]] += [self._indent(place) + entry for entry in entries]

    def start_links(self, entries: list[str]) -> None:
        indented = [f"  {entry}" for entry in entries]
        if ("links",) in self._spans:
            self.replace(("links",), "links:")
            self.append(("links",), indented)
        else:
            self._output.append(["links:", *indented])

    def text(self) -> str:
        return "".join(line + self._newline for lines in self._output for line in lines)

    def _indent(self, place: KeyPath) -> str:
        start = self._spans[place].start
        line = "".join(self._source[start : start + 1])
        return line[: len(line) - len(line.lstrip(" "))]


def _token_ends(text: str) -> Iterator[tuple[int, int]]:
    """The line and column at which each token ends. Only a comment can follow a line's last."""
    for token in yaml.scan(text, yaml.CBaseLoader):
        start, end = token.start_mark, token.end_mark
        if start and end and (start.line, start.column) != (end.line, end.column):
            yield end.line, end.column
