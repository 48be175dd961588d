"""How `diagnose-now` and `simulate` report a round."""

from pathlib import Path
from typing import TYPE_CHECKING

import click
from msgspec.structs import replace

from agent.commands.shared.flags import FILE, Command, json_flag, print_json

if TYPE_CHECKING:
    from agent.round.run import Round

EXIT_STATUS = {"healthy": 0, "lossy": 1, "degraded": 1, "down": 2, "unknown": 3}
"""By the round's status, as a Nagios plugin exits."""


def output_flags(command: Command) -> Command:
    """Add --json, --evidence and --report."""
    evidence = click.option("--evidence", is_flag=True, help="List every probe and its counts.")
    page = click.option(
        "--report",
        "report_path",
        type=FILE,
        help="Also write the round as an HTML page, with a map.",
    )
    return json_flag(evidence(page(command)))


def report(
    done: "Round",
    *,
    as_json: bool,
    evidence: bool,
    page: Path | None,
    simulated: bool = False,
) -> int:
    """Print the round, write its page if one is asked for, and return the exit status."""
    from agent.text.verdict import probe_line, render

    result = done.result
    if evidence:
        result = replace(result, probes=done.probe_reports())
    if as_json:
        print_json(result)
    else:
        click.echo(render(done))
        for probe in result.probes or ():
            click.echo(probe_line(probe))
    if page:
        from agent.page.report import round_content, write_report

        write_report(page, round_content("simulated" if simulated else "single", done))
    return EXIT_STATUS[result.status]
