from console.commands import async_command
from console.options import Config, DeskName, Json, desk_name_of
from console.terminal import print_json


@async_command
async def trades(config: Config = None, name: DeskName = None, as_json: Json = False) -> None:
    """List the closed trades and the open positions, with their fees and funding. The JSON has the closed ones."""
    from console.connections import stored_desk
    from console.views.trades import show_trades
    from steadyhand.store.ledger import PostgresLedger
    from steadyhand.store.llm_calls import PostgresCallLog

    async with stored_desk(desk_name_of(config, name)) as (database, desk):
        store = PostgresLedger(database, desk.ledger_id)
        closed, ledger = await store.trades(), await store.read()
        spending = await PostgresCallLog(database, desk.ledger_id).spending()
    if as_json:
        print_json(closed)
    else:
        show_trades(closed, spending, ledger)
