import typer

from console.commands import async_command
from console.options import Config, Json, Preset, settings_of


@async_command
async def doctor(config: Config = None, preset: Preset = None, as_json: Json = False) -> None:
    """Check the services, workers, keys, clock, data and ledger, and say what to do. Exits 1 if a check fails."""
    from console.views.findings import show_findings
    from steadyhand.home import home
    from steadyhand.isolation.loading import load_roster
    from workers.doctor import findings

    settings = (await load_roster(settings_of(config, preset))).settings
    if not await show_findings(findings(home(), settings), as_json):
        raise typer.Exit(1)
