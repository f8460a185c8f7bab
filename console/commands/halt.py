from console.commands import async_command
from console.options import Config, DeskName, Json, desk_name_of


@async_command
async def halt(config: Config = None, desk: DeskName = None, as_json: Json = False) -> None:
    """The kill switch: cancel the cycle and resting entries, keep the stops. It holds until `reset`."""
    from console.desk_client import DeskClient
    from console.views.command_result import show_command_result

    show_command_result(await DeskClient(desk_name_of(config, desk)).halt(), as_json)
