"""`hopblame silence`."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import click

from agent.commands.shared.flags import config_flag, json_flag, print_json
from agent.errors import HopblameError
from agent.settings.quantities import Duration


def _moment(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text).astimezone(UTC)
    except (ValueError, OverflowError):
        raise ValueError(f"{text!r} is not a time; write it like 2030-01-31T22:00+01:00") from None


@click.command("silence")
@click.argument("name", required=False)
@config_flag
@click.option("--for", "seconds", type=Duration.parse, metavar="DURATION", help="Such as 2h.")
@click.option("--at", type=_moment, metavar="TIME", help="When it starts.  [default: now]")
@click.option("--reason", default="", help="A note for whoever lists the windows.")
@click.option("--end", is_flag=True, help="Cancel the element's windows instead.")
@json_flag
def command(
    name: str | None,
    config_path: Path,
    seconds: float | None,
    at: datetime | None,
    reason: str,
    end: bool,
    as_json: bool,
) -> None:
    """Hold back the alerts of a node or link for a while. Without NAME, list the windows.

    \b
    Example:
      hopblame silence core1 --for 2h --config /etc/hopblame/hopblame.yaml
    """
    from agent.settings.config import load_config
    from agent.store import Store
    from agent.store.records import Silence, now
    from agent.text.incidents import silence_list

    if bool(seconds) + end != (name is not None) or ((at or reason) and not seconds):
        raise click.UsageError("Give NAME with either --for or --end, or nothing to list.")
    config = load_config(config_path)
    with Store(config.database, read_only=name is None) as store:
        if name and seconds:
            _require_element(name, config.topology)
            starts = at or now()
            if not -timedelta(seconds=seconds) < starts - now() < timedelta(days=3650):
                raise HopblameError("that window is already over, or more than ten years away")
            store.add_silence(Silence(name, starts, starts + timedelta(seconds=seconds), reason))
        elif name is not None and not store.end_silences(name, now()):
            raise HopblameError(f"{name!r} has no window to end")
        silences = store.silences(now())
    if as_json:
        print_json(silences)
    else:
        click.echo(silence_list(silences))


def _require_element(name: str, topology_path: Path) -> None:
    from agent.files.yaml_document import suggestion
    from agent.topology.file import load_topology

    topology = load_topology(topology_path)
    elements = [*topology.elements, *topology.groups]
    if name not in elements:
        raise HopblameError(f"{name!r} is not in {topology_path}{suggestion(name, elements)}")
