from typing import Annotated

import typer

from console.commands import async_command
from console.options import Config, DeskName, Json, desk_name_of
from console.terminal import print_result


@async_command
async def reset(
    agent: Annotated[str | None, typer.Option(metavar="NAME", help="Only clear what this agent has learned.")] = None,
    config: Config = None,
    desk: DeskName = None,
    as_json: Json = False,
) -> None:
    """Lift a halt or a close-only state, and measure drawdown from here."""
    from console.desk_client import DeskClient
    from console.views.command_result import reply_to

    result = await DeskClient(desk_name_of(config, desk)).reset(agent)
    print_result(reply_to(result), as_json, desk=result.desk)
