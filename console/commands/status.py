import typer

from console.commands import async_command
from console.options import Config, DeskName, Json, desk_name_of
from console.terminal import note


@async_command
async def status(config: Config = None, desk: DeskName = None, as_json: Json = False) -> None:
    """Show the desk's state, health and positions. Exits 1 if no worker answers."""
    from console.desk_client import DeskClient
    from console.views.status import show_status

    status, temporal_problem = await DeskClient(desk_name_of(config, desk)).status()
    if temporal_problem:
        note(temporal_problem)
    show_status(status, as_json)
    if status.stale:
        raise typer.Exit(1)
