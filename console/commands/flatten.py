import typer

from console.commands import async_command
from console.options import Config, DeskName, Json, desk_name_of
from console.terminal import note


@async_command
async def flatten(config: Config = None, desk: DeskName = None, as_json: Json = False) -> None:
    """Halt, and close every position of the trading book."""
    from console.desk_client import DeskClient
    from console.views.command_result import show_command_result

    client = DeskClient(desk_name_of(config, desk))
    if (sent := await client.send("flatten")).open_symbols and sent.signalled:
        note(f"Waiting up to a minute for a worker to close {', '.join(sent.open_symbols)}.")
    result = await client.wait_until_flat(sent)
    show_command_result(result, as_json)
    if result.open_symbols or not result.stored:
        raise typer.Exit(1)
