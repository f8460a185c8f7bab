"""The options that several commands share."""

from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from steadyhand.errors import UserError

if TYPE_CHECKING:
    from steadyhand.settings.desk import Settings

DEFAULT_CONFIG = Path("steadyhand.toml")

Config = Annotated[Path | None, typer.Option("--config", metavar="FILE", help="The config. Default: steadyhand.toml.")]
Preset = Annotated[str | None, typer.Option("--preset", metavar="NAME", help="Supplies what the config does not say.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON value on stdout.")]
Yes = Annotated[bool, typer.Option("--yes", help="Do not ask before spending money on models.")]
Data = Annotated[Path, typer.Option("--data", metavar="DIR", help="The folder of candles.")]
Start = Annotated[str | None, typer.Option("--start", metavar="DATE", help="UTC. Earlier bars are the warm-up.")]
End = Annotated[str | None, typer.Option("--end", metavar="DATE", help="UTC, exclusive.")]
DeskName = Annotated[str | None, typer.Option("--desk", metavar="NAME", help="A desk or replay, if not the config's.")]


def config_path(config: Path | None) -> Path | None:
    return config or (DEFAULT_CONFIG if DEFAULT_CONFIG.exists() else None)


def settings_of(config: Path | None, preset: str | None = None) -> "Settings":
    """Without `--config` and without a steadyhand.toml here, the preset alone."""
    from steadyhand.config import load_settings

    return load_settings(config_path(config), preset)


def date_of(text: str | None) -> datetime | None:
    if text is None:
        return None
    try:
        moment = datetime.fromisoformat(text)
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise UserError(f"{text!r} is not a date; write it like 2021-04-01 or 2021-04-01T12:00") from None
