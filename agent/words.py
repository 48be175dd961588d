"""Percentages, counts, lists, times and tables as text."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

MAX_LISTED = 8


def percent(share: float) -> str:
    """A share as `35%`, or with two significant digits if it is small."""
    return f"{100 * share:.0f}%" if share >= 0.095 else f"{100 * share:.2g}%"


def counted(count: int, noun: str) -> str:
    """A count and its noun, as in `1 link` or `1,200 links`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[str], most: int = MAX_LISTED) -> str:
    """The names joined by commas. Those after the first `most` are only counted."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def remarks(notes: Mapping[str, Sequence[str]]) -> list[str]:
    """A sentence for each remark that applies to something."""
    return [f"{remark}: {listed(things)}." for remark, things in notes.items() if things]


def utc(moment: datetime) -> str:
    """A time that is already in UTC, to the second."""
    return f"{moment:%Y-%m-%d %H:%M:%S}"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Rows as aligned columns under a header, with control characters escaped."""
    cells = [[_printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def _printable(text: str) -> str:
    return text if text.isprintable() else repr(text)[1:-1]


def milliseconds(seconds: float) -> str:
    """Such as "0.4 ms" or "1,250 ms"."""
    return f"{seconds * 1000:,.{int(seconds < 0.00995)}f} ms"
