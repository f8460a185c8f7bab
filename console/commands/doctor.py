from collections.abc import AsyncIterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from console.commands import async_command
from console.options import Config, Json, Preset, settings_of
from steadyhand.errors import UserError

if TYPE_CHECKING:
    from steadyhand.settings.desk import Settings
    from workers.doctor.finding import Finding

Rehearse = Annotated[
    bool, typer.Option("--rehearse", help="Instead, try the order protocol at the exchange with the smallest order.")
]
Symbol = Annotated[str | None, typer.Option("--symbol", metavar="SYMBOL", help="What the rehearsal trades.")]
TranscriptFile = Annotated[Path | None, typer.Option("--transcript", metavar="FILE", help="Where it is recorded.")]
Yes = Annotated[bool, typer.Option("--yes", help="Do not ask before the rehearsal sends orders.")]


@async_command
async def doctor(
    config: Config = None,
    preset: Preset = None,
    as_json: Json = False,
    rehearse: Rehearse = False,
    symbol: Symbol = None,
    transcript: TranscriptFile = None,
    yes: Yes = False,
) -> None:
    """Check the services, workers, keys, clock, data and ledger, and say what to do. Exits 1 if a check fails."""
    from console.views.findings import show_findings
    from steadyhand.isolation.loading import load_roster

    if rehearse:
        from console.running.rehearsal import run_rehearsal

        passed = await run_rehearsal(settings_of(config, preset), symbol, transcript, yes=yes, as_json=as_json)
    elif symbol or transcript or yes:
        raise UserError("--symbol, --transcript and --yes belong to --rehearse")
    else:
        settings = (await load_roster(settings_of(config, preset))).settings
        passed = await show_findings(_findings(settings), as_json)
    if not passed:
        raise typer.Exit(1)


async def _findings(settings: "Settings") -> AsyncIterator["Finding"]:
    from steadyhand.home import home
    from workers.doctor import findings

    async for finding in findings(home(), settings):
        yield finding
    if settings.telegram.allowed_users:
        from console.telegram.doctor import check_telegram

        async for finding in check_telegram(settings.telegram):
            yield finding
