import typer

from console.commands import async_command
from console.options import Config, DeskName, Json, desk_name_of


@async_command
async def flatten(config: Config = None, desk: DeskName = None, as_json: Json = False) -> None:
    """Halt, and close every position of the trading book."""
    from console.desk_client import DeskClient
    from console.views.command_result import show_command_result

    result = await DeskClient(desk_name_of(config, desk)).flatten()
    left = ", ".join(result.open_symbols or ())
    waiting = f"Halted, and closing every position. Still open, until a worker closes them: {left}."
    show_command_result(result, waiting if left else "Halted, and flat.", as_json)
    if left or not result.stored:
        raise typer.Exit(1)
