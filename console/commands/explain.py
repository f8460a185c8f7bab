from typing import Annotated

import typer

from console.commands import async_command
from console.options import Config, DeskName, Json, desk_name_of
from steadyhand.errors import UserError


@async_command
async def explain(
    cycle: Annotated[
        str | None, typer.Argument(metavar="[CYCLE]", help="A cycle's id, or an order's. Default: the latest cycle.")
    ] = None,
    config: Config = None,
    name: DeskName = None,
    as_json: Json = False,
) -> None:
    """Show a decision: its inputs, each agent's view, the scores, every rule's verdict, the orders."""
    from console.connections import open_postgres, stored_desk
    from console.views.explanation import show_record
    from steadyhand.store.cycles import CycleStore, find_cycle

    if cycle is None:
        async with stored_desk(desk_name_of(config, name)) as (database, desk):
            record = await CycleStore(database, desk.ledger_id).last_finished()
        if not record:
            raise UserError(f"the desk {desk.settings.name!r} has finished no cycle yet")
    else:
        async with open_postgres() as database:
            found = await find_cycle(database, cycle)
            record = found and await CycleStore(database, found[0]).record(found[1])
        if not record:
            raise UserError(f"no cycle has the id {cycle!r} or made an order with it; ids begin with cycle- or order-")
    show_record(record, as_json)
