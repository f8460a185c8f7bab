"""What the commands in `looking` do."""

import secrets
from contextlib import AsyncExitStack, suppress
from pathlib import Path

from rich.table import Table

from console.options import settings_of
from console.session import run_async, stored_desk
from console.terminal import note, print_json, stdout
from console.views.explanation import show_record
from steadyhand.clock import Clock
from steadyhand.council.costs import after_models
from steadyhand.council.panel import panel_of
from steadyhand.cycle.roster import assemble
from steadyhand.errors import UserError
from steadyhand.execution.desk import new_ledger
from steadyhand.execution.pricing import prices
from steadyhand.home import home
from steadyhand.model.money import ZERO, plain
from steadyhand.research.advice import advise
from steadyhand.research.advisory import advisory_council
from steadyhand.store.council import CouncilStore
from steadyhand.store.cycles import CycleStore, find_cycle
from steadyhand.store.database import open_database
from steadyhand.store.ledger import PostgresLedger
from steadyhand.store.llm_calls import PostgresCallLog
from steadyhand.strategies.reading import Memory
from workers import services


def trades(config: Path | None, name: str | None, as_json: bool) -> None:
    async def command() -> None:
        async with stored_desk(config, name) as (database, desk):
            store = PostgresLedger(database, desk.ledger_id)
            closed, ledger = await store.trades(), await store.read()
            spending = await PostgresCallLog(database, desk.ledger_id).spending()
        if as_json:
            print_json(closed)
            return
        table = Table("Opened", "Closed", "Symbol", "Strategy", "Quantity", "Entry", "Exit", "Profit", "Why", box=None)
        for trade in closed:
            table.add_row(
                f"{trade.opened:%F %H:%M}",
                f"{trade.closed:%F %H:%M}",
                trade.symbol,
                trade.strategy,
                plain(trade.direction * trade.quantity),
                f"{float(trade.entry_price):.8g}",
                f"{float(trade.exit_price):.8g}",
                f"{trade.pnl:+,.2f}",
                trade.exit_reason,
            )
        stdout().print(table if closed else "No closed trades yet.")
        if closed:
            trades, profit = "trade" if len(closed) == 1 else "trades", sum(trade.pnl for trade in closed)
            stdout().print(f"{len(closed)} {trades}, {profit:+,.2f} {desk.settings.currency} after fees")
        if spending.calls:
            left = after_models(sum((trade.pnl for trade in closed), ZERO), spending, ledger)
            after = "" if left is None else f", which leaves {left:+,.2f} {desk.settings.currency}"
            stdout().print(f"{spending.calls:,} calls to models cost ${spending.cost_usd:,.2f}{after}")

    run_async(command())


def explain(wanted: str | None, config: Path | None, name: str | None, as_json: bool) -> None:
    async def command() -> None:
        if wanted is None:
            async with stored_desk(config, name) as (database, desk):
                cycles = CycleStore(database, desk.ledger_id)
                latest = next((log for log in await cycles.logs(2) if log.outcome != "running"), None)
                record = latest and await cycles.record(latest.id)
            if not record:
                raise UserError(f"the desk {desk.settings.name!r} has finished no cycle yet")
        else:
            async with open_database(services.database_url(home())) as database:
                found = await find_cycle(database, wanted)
                record = found and await CycleStore(database, found[0]).record(found[1])
            if not record:
                raise UserError(
                    f"no cycle has the id {wanted!r} or made an order with it; ids begin with cycle- or order-"
                )
        show_record(record, as_json)

    run_async(command())


def advice(symbol: str, config: Path | None, preset: str | None, as_json: bool) -> None:
    from steadyhand.market.exchange import ExchangeMarket

    roster = assemble(settings_of(config, preset))
    settings, clock = roster.settings, Clock()
    if symbol not in settings.symbols:
        raise UserError(f"{symbol} is not one of this desk's symbols: {', '.join(settings.symbols)}")

    async def command() -> None:
        ledger = stored = None
        memories: dict[str, dict[str, Memory]] = {}
        async with AsyncExitStack() as stack:
            with suppress(UserError):
                database, desk = await stack.enter_async_context(stored_desk(None, settings.name))
                stored, cycles = CouncilStore(database, desk.ledger_id), CycleStore(database, desk.ledger_id)
                ledger = await PostgresLedger(database, desk.ledger_id).read()
                memories = {agent.name: await cycles.memories(agent) for agent in roster.agents}
            market = ExchangeMarket(settings.exchange)
            stack.push_async_callback(market.close)
            if ledger is None:
                note("The desk is not up, so this is the view of a new one, without positions.")
                ledger = await new_ledger(secrets.token_hex(16), settings, market, clock)
            ledger.instruments |= await market.instruments(settings.symbols)
            current = await prices(market, settings.symbols, clock)
            if missing := [name for name in settings.symbols if name not in current]:
                raise UserError(f"the market gives no price for {', '.join(missing)}")
            for name, price in current.items():
                ledger.mark(name, price)
            ledger.unpriced = []
            now, council = clock.now(), None
            if panel_of(settings.strategies):
                council = await advisory_council(settings, market, stored, now)
                stack.push_async_callback(council.caller.clients.close)
            show_record(await advise(roster, market, ledger, memories, now, council), as_json, symbol)

    run_async(command())
