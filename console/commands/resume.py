from console.commands import async_command
from console.options import Config, DeskName, Json, desk_name_of


@async_command
async def resume(config: Config = None, desk: DeskName = None, as_json: Json = False) -> None:
    """Allow entries again after a pause."""
    from console.desk_client import DeskClient
    from console.views.command_result import show_command_result

    result = await DeskClient(desk_name_of(config, desk)).resume()
    still_halted = " The desk is still halted; `steadyhand reset` lifts that." if result.halted else ""
    show_command_result(result, f"Resumed.{still_halted}", as_json)
