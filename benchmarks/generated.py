"""The score on generated scenarios: `python -m benchmarks.generated`.

tests/generated/scoring.py has the rules.
"""

import argparse
import dataclasses
import os
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import pairwise
from statistics import mean
from typing import NamedTuple

from msgspec.structs import asdict

from agent.testbed.scenario import Scenario
from agent.text.verdict import probe_line, render
from agent.topology.writer import topology_yaml
from tests.generated.cases import Case, generate
from tests.generated.modes import mode_of
from tests.generated.running import Run, run_in_lab, simulate
from tests.generated.scoring import OUTCOMES, Score, score

_PROBABILITY_BANDS = (0, 0.2, 0.4, 0.6, 0.8, 0.95, 1.01)


class Row(NamedTuple):
    case: Case
    run: Run | None
    """None after a crash."""
    score: Score


def main():
    parser = arguments()
    parser.add_argument("--show", type=int, metavar="SEED", help="Print one scenario whole.")
    parser.add_argument("--lab", action="store_true", help="Use real packets.")
    parser.add_argument("--command", default="hopblame", help="The one to run in the lab.")
    parser.add_argument("--plain", action="store_true", help="Give it no roles, ports or optional.")
    parser.add_argument(
        "--only-loss", action="store_true", help="Stage dead and lossy faults alone."
    )
    args = parser.parse_args()
    runner = partial(run_in_lab, command=args.command, plain=args.plain) if args.lab else simulate
    cases = partial(_as_in_lab if args.lab else generate, only_loss=args.only_loss)
    if args.show is None:
        benchmark(args, runner, cases)
    else:
        show(cases(args.show), runner)


def arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=5000)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--failures", action="store_true", help="List all that are not right.")
    return parser


def benchmark(args, runner, cases=generate):
    """Run and score the seeds that the arguments ask for, and print the tables."""
    seeds = range(args.first_seed, args.first_seed + args.count)
    with ProcessPoolExecutor(args.jobs) as pool:
        rows = list(pool.map(partial(_row, runner, cases), seeds))
    for row in rows:
        if not row.run or (args.failures and row.score.outcome != "right"):
            print(_one_line(row))
    _print_scores("All", rows, lambda row: ["all"])
    _print_scores("Shape", rows, lambda row: [row.case.shape])
    _print_scores("Input", rows, lambda row: [row.case.input])
    _print_scores("Habit", rows, lambda row: row.case.habits)
    _print_scores("Fault", rows, _kinds_of_fault)
    _print_calibration([pair for row in rows for pair in row.score.candidates])


def show(case, runner):
    """Print a scenario, its verdict with every probe, and its score."""
    print(f"# The true network\n{topology_yaml(case.scenario.topology)}")
    defaults = asdict(Scenario(case.scenario.topology))
    for field, value in asdict(case.scenario).items():
        if value != defaults[field] and field != "background_loss":
            print(f"{field}: {value}")
    given = topology_yaml(case.written) if case.written else " ".join(case.targets)
    print(f"\n# What the operator gave\n{given}")
    if case.history:
        print(f"It ran on the healthy network {case.history} s ago.")
    run = runner(case)
    if run.round:
        print(f"\n# The verdict\n{render(run.round)}\n\n# The evidence")
        print("\n".join(map(probe_line, run.round.probe_reports())))
    print(f"\n{_one_line(Row(case, run, score(case, run.report)))}")


def _as_in_lab(seed, *, only_loss):
    """`diagnose-now` remembers the paths to bare targets, and nothing of a topology."""
    case = generate(seed, only_loss=only_loss)
    return dataclasses.replace(case, history=None) if case.written else case


def _row(runner, cases, seed):
    case = cases(seed)
    try:
        run = runner(case)._replace(round=None)
    except Exception as error:
        return Row(case, None, Score("wrong", f"crash: {error!r:.200}", case.faults))
    return Row(case, run, score(case, run.report))


def _one_line(row):
    case, run, (outcome, reason, visible, _) = row
    staged = ", ".join(_fault_text(f) + " (excused)" * (f not in visible) for f in case.faults)
    reported = "; ".join(map(_blame_text, run.report.faults)) or run.report.status if run else "-"
    return (
        f"{case.seed} {outcome} {case.shape} {case.input} [{' '.join(case.habits)}] "
        f"STAGED {staged or 'nothing'} REPORTED {reported}" + f" WHY {reason}" * bool(reason)
    )


def _fault_text(fault):
    direction = f">{fault.toward}" if fault.toward else ""
    stop = f"@{fault.reason}:{','.join(sorted(fault.destinations))}"
    effects = {
        "lossy": f"@{fault.loss:.0%}",
        "slow": "@" + "-".join(f"{seconds * 1000:.0f}ms" for seconds in fault.delay or ()),
        "mtu": f"@mtu:{fault.larger_than}",
        "blocked": stop,
        "loop": stop,
    }
    return fault.element + direction + effects.get(mode_of(fault), "")


def _blame_text(fault):
    candidates = " | ".join(f"{each.name} {each.probability:.0%}" for each in fault.candidates)
    return f"{fault.mode} {candidates}"


def _kinds_of_fault(row):
    links, visible = row.case.scenario.topology.links, row.score.visible
    kinds = {
        f"{mode_of(fault)} "
        + (
            fault.reason
            or ("direction" if fault.toward else "link" if fault.element in links else "node")
        )
        for fault in visible
    }
    return [*kinds, f"{len(visible)} to see"]


def _print_scores(title, rows, labels_of):
    groups = defaultdict(list)
    for row in rows:
        for label in labels_of(row):
            groups[label].append(row)
    _print_heading(title, "Scenarios", *map(str.title, OUTCOMES), "Packets", "Seconds")
    for label, group in sorted(groups.items()):
        counts = Counter(row.score.outcome for row in group)
        shares = (f"{counts[outcome] / len(group):.1%}" for outcome in OUTCOMES)
        costs = [(row.run.packets, row.run.seconds) for row in group if row.run] or [(0, 0)]
        packets, seconds = map(mean, zip(*costs, strict=True))
        _print_cells(label, len(group), *shares, f"{packets:,.0f}", f"{seconds:.1f}")


def _print_calibration(candidates):
    _print_heading("Candidates given", "Number", "Mean given", "Right")
    for low, high in pairwise(_PROBABILITY_BANDS):
        if band := [pair for pair in candidates if low <= pair[0] < high]:
            given, right = map(mean, zip(*band, strict=True))
            label = f"{low:.0%} to {min(high, 1):.0%}"
            _print_cells(label, len(band), f"{given:.1%}", f"{right:.1%}")


def _print_heading(*cells):
    print()
    _print_cells(*cells)
    _print_cells(*["---"] * len(cells))


def _print_cells(*cells):
    print(f"| {' | '.join(map(str, cells))} |")


if __name__ == "__main__":
    main()
