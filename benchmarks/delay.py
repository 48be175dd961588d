"""The delay detector on recorded round trips: `python -m benchmarks.delay FOLDER`.

Each CSV file in the folder is one series. A row has three fields, parted by semicolons: the time as
a date or in seconds, the round trip in ms, which is not above zero if the measurement
failed, and 1 where a change is labelled.
"""

import argparse
import csv
import random
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime
from functools import partial
from itertools import cycle, pairwise
from pathlib import Path
from statistics import median
from typing import NamedTuple
from unittest.mock import patch

from msgspec.structs import replace

from agent.round.run import NOTHING_KNOWN, run_round
from agent.settings.options import Options
from agent.testbed.simulator import SimulatedBackend
from planner.measurements.round_trips import RttSummary
from planner.paths.usual_delay import UsualDelay
from tests.support.networks import network
from tests.support.rounds import staged

RISE, RISE_SAMPLES, NEAR = 0.02, 5, 3
THRESHOLDS = (0.005, 0.01, 0.015, 0.02, 0.03, 0.04, 0.05, 0.075, 0.1)
STRETCH = 250
"""Rounds that one replayed service runs for, at most."""


class Series(NamedTuple):
    times: list[float]
    rtts: list[float]
    changes: list[int]

    @property
    def stretches(self):
        """The places of the good samples between each two labelled changes."""
        bounds = pairwise([0, *self.changes, len(self.rtts)])
        return [[i for i in range(*pair) if self.rtts[i] > 0] for pair in bounds]

    @property
    def rises(self):
        """The labelled changes after which the median is 20 ms higher, for 5 samples or more."""
        levels = [median(self.rtts[i] for i in each) if each else None for each in self.stretches]
        ends = [*self.changes[1:], len(self.rtts)]
        return [
            change
            for change, end, pair in zip(self.changes, ends, pairwise(levels), strict=False)
            if None not in pair and end - change >= RISE_SAMPLES and pair[1] - pair[0] >= RISE
        ]


def read(path):
    with path.open(encoding="utf-8-sig") as file:
        _, *rows = csv.reader(file, delimiter=";")
    times = [_seconds(row[0]) for row in rows]
    rtts = [float(row[1].replace(",", ".")) / 1000 for row in rows]
    return Series(times, rtts, [i for i, row in enumerate(rows) if int(row[2])])


def _seconds(time):
    if time.isdigit():
        return float(time)
    form = "%d/%m/%Y %H:%M" if "/" in time else "%Y-%m-%d %H:%M:%S"
    return datetime.strptime(time, form).replace(tzinfo=UTC).timestamp()


def slow_rounds(series, places):
    """Each sample in which the service would report `slow`, with the one that it dates that to."""
    smallest, usual = Options().detect_delay, None
    place_at = {series.times[i]: i for i in reversed(places)}
    for i in places:
        seen = RttSummary.of([series.rtts[i]])
        is_late = usual is not None and usual.has_risen(seen, smallest)
        usual = usual.after(seen, smallest, series.times[i]) if usual else UsualDelay(seen.median)
        if is_late and usual.spell and usual.spell.has_lasted:
            yield i, place_at[usual.spell.since]


def alerts(series):
    """For each alert, the sample that it is dated to and the one in which it is raised."""
    good = [i for each in series.stretches for i in each]
    return dict(reversed([(since, i) for i, since in slow_rounds(series, good)]))


def over_threshold(series, threshold):
    """The onsets of a fixed threshold over the first day's median, held for three samples."""
    good = [i for each in series.stretches for i in each]
    limit = threshold + median(
        series.rtts[i] for i in good if series.times[i] < series.times[good[0]] + 86400
    )
    over = [False, *(series.rtts[i] > limit for i in good)]
    return [i for n, i in enumerate(good) if over[n : n + 4] == [False, True, True, True]]


def f1(all_series, all_onsets):
    """Recall is over the rises, and precision takes any labelled change for a reason."""
    found, justified = [], []
    for series, onsets in zip(all_series, all_onsets, strict=True):
        found += [_is_near(rise, onsets) for rise in series.rises]
        justified += [_is_near(onset, series.changes) for onset in onsets]
    recall, precision = sum(found) / len(found), sum(justified) / max(1, len(justified))
    return 2 * recall * precision / (recall + precision or 1), recall, precision


def _is_near(place, others):
    return any(abs(place - other) <= NEAR for other in others)


class Replay(SimulatedBackend):
    """The chain s, a, b, h, in which the link from a to b takes the recorded time."""

    def __init__(self):
        super().__init__(staged(network("s-a a-b b-h"), steering="none"), Options())
        self.delays = iter(())

    def exchange(self, batches, timeout):
        outcomes = zip(batches, super().exchange(batches, timeout), strict=True)
        return [self._delayed(*pair) for pair in outcomes]

    def _delayed(self, batch, outcome):
        is_near = batch.probe.ttl == 1 or self.scenario.topology.owner_of[batch.probe.target] == "a"
        return replace(
            outcome, rtts=tuple(t + (not is_near and next(self.delays)) for t in outcome.rtts)
        )


def replayed(stretch, *, by_packet):
    """How many of a service's rounds say `slow`, with one sample for each round or each packet."""
    backend, memory, slow = Replay(), NOTHING_KNOWN, 0
    backend.delays = cycle(rtt for _, rtt in stretch)
    for time, rtt in stretch:
        backend.delays = backend.delays if by_packet else cycle([rtt])
        with patch("time.time", return_value=time):
            topology = backend.scenario.topology
            done = run_round(topology, backend, Options(), memory, only_lasting_delay=True)
        memory, slow = done.memory, slow + (done.result.status == "degraded")
    return slow


def healthy_stretches(all_series, rounds):
    """Pieces from between labelled changes, drawn at random until there are so many rounds."""
    pieces = [
        [(series.times[i], series.rtts[i]) for i in places[start : start + STRETCH]]
        for series in all_series
        for places in series.stretches
        for start in range(0, len(places), STRETCH)
    ]
    random.Random(0).shuffle(pieces)
    for piece in pieces:
        if rounds > 0:
            yield piece[:rounds]
        rounds -= len(piece)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rounds", type=int, default=10_000, help="Healthy ones to replay.")
    args = parser.parse_args()
    with ProcessPoolExecutor() as pool:
        all_series = list(pool.map(read, sorted(args.folder.glob("*.csv"))))
        raised = list(pool.map(alerts, all_series))
        fixed = (f1(all_series, [over_threshold(s, t) for s in all_series]) for t in THRESHOLDS)
        scores = {
            "The service, by the time that an alert is dated to": f1(all_series, raised),
            "The same, by the time that it is raised": f1(all_series, [r.values() for r in raised]),
            "The best fixed threshold": max(fixed),
        }
        print(f"{len(all_series)} series, {sum(len(each.rises) for each in all_series)} rises")
        print("\n| Detector | F1 | Recall | Precision |\n| --- | --- | --- | --- |")
        for name, score in scores.items():
            print(f"| {name} | {' | '.join(f'{each:.2f}' for each in score)} |")
        between = [(series, places) for series in all_series for places in series.stretches]
        slow = sum(len(list(slow_rounds(*each))) for each in between)
        print(f"\nSlow between changes: {slow:,} of {sum(len(p) for _, p in between):,} samples")
        pieces = list(healthy_stretches(all_series, args.rounds))
        for by_packet, unit in enumerate(("round", "packet")):
            slow = sum(pool.map(partial(replayed, by_packet=by_packet), pieces))
            print(f"A sample for each {unit}: {slow} of {sum(map(len, pieces)):,} rounds say slow")


if __name__ == "__main__":
    main()
