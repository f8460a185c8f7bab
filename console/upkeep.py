"""The commands that keep an installation in good order."""

from pathlib import Path
from typing import Annotated

import typer

from console.options import Config, Json, Preset


def doctor(config: Config = None, preset: Preset = None, as_json: Json = False) -> None:
    """Check the services, workers, keys, clock, data and ledger, and say what to do. Exits 1 if a check fails."""
    from console.checkup import examine

    examine(config, preset, as_json)


def test_alert(config: Config = None, as_json: Json = False) -> None:
    """Send a test message to each alert URL, and call the heartbeat URL. Exits 1 if one fails."""
    from console.checkup import try_alerts

    try_alerts(config, as_json)


def backup(
    target: Annotated[
        Path | None, typer.Argument(metavar="[PATH]", help="A new file, or a folder. Default: the home's `backups`.")
    ] = None,
    keep: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Then delete all but the folder's N newest backups.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Save the whole database in one file. The desks may be running."""
    from console import backups

    backups.backup(target, keep, as_json)


def restore(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Made by `steadyhand backup`.")],
    replace: Annotated[bool, typer.Option("--replace", help="Replace the desks that the database holds.")] = False,
    as_json: Json = False,
) -> None:
    """Put a backup in place of the database. Its desks start paused, and book what their venues did since."""
    from console import backups

    backups.restore(file, replace, as_json)
