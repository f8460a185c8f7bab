from console.commands import async_command
from console.options import Config, DeskName, Json, desk_name_of


@async_command
async def resume(config: Config = None, desk: DeskName = None, as_json: Json = False) -> None:
    """Allow entries again after a pause."""
    from console.desk_client import DeskClient
    from console.views.command_result import show_command_result

    show_command_result(await DeskClient(desk_name_of(config, desk)).resume(), as_json)
