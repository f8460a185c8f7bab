from console.commands import async_command
from console.options import Config, DeskName, Json, desk_name_of


@async_command
async def halt(config: Config = None, desk: DeskName = None, as_json: Json = False) -> None:
    """The kill switch: cancel the cycle and resting entries, keep the stops. It holds until `reset`."""
    from console.desk_client import DeskClient
    from console.views.command_result import show_command_result

    result = await DeskClient(desk_name_of(config, desk)).halt()
    show_command_result(result, "Halted: no new entries until `steadyhand reset`. The stops stay.", as_json)
