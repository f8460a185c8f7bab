"""The commands that only look at a desk. They answer with the command line's views."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

from console.connections import as_user_errors, stored_desk
from console.dashboard.desk import DeskView
from console.desk_client import DeskClient
from console.telegram.replies import Reply, printed
from console.views.explanation import show_record, symbols_of
from console.views.positions import show_positions
from console.views.status import show_status
from steadyhand.errors import UserError
from steadyhand.model.money import signed_percent
from steadyhand.model.text import desk_command, one_line
from steadyhand.store.cycles import CycleStore

_STATUS_SLOTS, _VIEW_SLOTS = asyncio.Semaphore(4), asyncio.Semaphore(4)
"""A burst of messages must not take the workers' connections to Postgres. A status may wait for a worker."""


async def status(client: DeskClient) -> Reply:
    async with _STATUS_SLOTS:
        found, temporal_problem = await client.status()
    return Reply(temporal_problem or "", for_chat(printed(lambda: show_status(found, as_json=False)), client.name))


async def positions(client: DeskClient) -> Reply:
    async with desk_view(client) as desk:
        held = desk.status.positions
    if not held:
        return Reply(f"No open positions.\n{valuation(desk)}")
    return Reply(valuation(desk), printed(lambda: show_positions(held, desk.ledger.capital)))


async def profit(client: DeskClient) -> Reply:
    async with desk_view(client) as desk:
        closed = await desk.history.trade_totals()
    now, money = desk.status, desk.money
    parts = {
        f"Closed trades ({closed.count:,}, of which {closed.wins:,} won)": closed.pnl,
        f"Open positions ({len(now.positions)})": sum(held.pnl for held in now.positions),
    }
    if money(rest := now.pnl - sum(parts.values())) != money(0):
        parts["Late funding, and fees in other coins" if desk.settings.perpetual else "Coins outside any trade"] = rest
    lines = [
        f"Profit {money(now.pnl, True)} {now.currency} since {desk.ledger.opened:%F}, after fees and funding",
        *(f"  {label}: {money(amount, True)}" for label, amount in parts.items()),
        f"Return {signed_percent(desk.return_pct)}, drawdown {now.drawdown_pct:.1f}%",
        f"Equity {money(now.equity)} {now.currency}",
        valuation(desk),
    ]
    return Reply("\n".join(lines))


async def explain(client: DeskClient, symbol: str | None = None) -> Reply:
    async with desk_view(client) as desk:
        record = await CycleStore(desk.database, desk.ledger.id).last_finished()
    if record is None:
        return Reply("The desk has finished no cycle yet.")
    only = symbol and find_symbol(symbol, symbols_of(record), "the last decision")
    return Reply(view=printed(lambda: show_record(record, as_json=False, symbol=only, with_prompts=False)))


@asynccontextmanager
async def desk_view(client: DeskClient) -> AsyncIterator[DeskView]:
    """Yields the desk as Postgres holds it, which needs neither Temporal nor a worker."""
    with as_user_errors():
        async with _VIEW_SLOTS, stored_desk(client.name) as (database, stored):
            yield await DeskView.of(database, stored)


def valuation(desk: DeskView) -> str:
    """Says how old the prices are."""
    late = " The guard is late, so its worker may be down: see /status." * desk.guard_is_late
    return f"Prices are of {desk.valued_at:%F %H:%M:%S} UTC.{late}"


def find_symbol(typed: str, symbols: Iterable[str], where: str) -> str:
    """Returns the one symbol that is `typed` or begins with it, so that BTC finds BTC/USDT."""
    known = list(symbols)
    found = [symbol for symbol in known if typed in (symbol, symbol.partition(":")[0], symbol.partition("/")[0])]
    if len(found) != 1:
        problem = "fits several symbols of" if found else "is not in"
        raise UserError(f"{one_line(typed, 50)} {problem} {where}: {', '.join(found or known) or 'none'}")
    return found[0]


def for_chat(text: str, desk: str) -> str:
    """Suggests the chat's own command, where the text suggests one of the command line's that the chat has."""
    for name in ("reset", "resume", "flatten"):
        text = text.replace(desk_command(desk, name), f"/{name} {desk}")
    return text
