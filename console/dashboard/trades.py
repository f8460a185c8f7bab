"""Reads the orders and fills of a trade or an open position."""

from dataclasses import dataclass
from datetime import datetime

from console.dashboard.desk import DeskView
from steadyhand.model.intent import Intent
from steadyhand.model.journal import Booking, Journal
from steadyhand.model.position import Trade

_MAX_TRADES = 1000


@dataclass(frozen=True, slots=True)
class OrderRow:
    intent: Intent
    fills: list[Booking]


async def with_fills(desk: DeskView, intents: list[Intent]) -> list[OrderRow]:
    lines = {intent.id: OrderRow(intent, []) for intent in intents}
    for booking in await desk.history.fills_of(list(lines)):
        lines[booking.fill.client_id].fills.append(booking)
    return list(lines.values())


async def orders_of(desk: DeskView, symbol: str, entry_id: str, trade: Trade | None) -> list[Intent]:
    """Returns the orders of a closed trade or, without `trade`, of the open position."""
    if trade is None:
        return await desk.history.orders_between(symbol, entry_id, None)
    entries = _entry_ids(desk, symbol, await desk.history.trades_since(symbol, trade.closed, _MAX_TRADES // 100))
    following = entries[entries.index(entry_id) + 1 :] if entry_id in entries else []
    orders = await desk.history.orders_between(symbol, entry_id, next(iter(following), None))
    return [order for order in orders if order.proposal.time <= trade.closed]


async def journal_between(desk: DeskView, symbol: str, since: datetime, until: datetime) -> Journal:
    """Reads as much of the symbol's journal as a chart of that span needs."""
    trades = await desk.history.trades_since(symbol, since, _MAX_TRADES)
    shown = [trade for trade in trades if trade.opened <= until]
    entries = _entry_ids(desk, symbol, trades)
    end = trades[len(shown)].entry_id if len(shown) < len(trades) else None
    orders = await desk.history.orders_between(symbol, entries[0], end) if entries else []
    fills = await desk.history.fills_between(symbol, since, until)
    return Journal({order.id: order for order in orders}, fills, trades=shown)


def _entry_ids(desk: DeskView, symbol: str, trades: list[Trade]) -> list[str]:
    held = desk.ledger.positions.get(symbol)
    return [each.entry_id for each in (*trades, held) if each]
