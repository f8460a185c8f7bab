"""A position's life: its orders and their fills."""

from dataclasses import dataclass
from datetime import datetime

from console.dashboard.desk import DeskView
from steadyhand.model.intent import Intent
from steadyhand.model.journal import Booking, Journal
from steadyhand.model.position import Trade

_MOST_TRADES = 1000


@dataclass(frozen=True, slots=True)
class OrderLine:
    intent: Intent
    fills: list[Booking]


async def with_fills(desk: DeskView, intents: list[Intent]) -> list[OrderLine]:
    lines = {intent.id: OrderLine(intent, []) for intent in intents}
    for booking in await desk.past.fills_of(list(lines)):
        lines[booking.fill.client_id].fills.append(booking)
    return list(lines.values())


async def orders_of(desk: DeskView, symbol: str, entry_id: str, trade: Trade | None) -> list[Intent]:
    """Of a closed trade, or else of the open position."""
    if trade is None:
        return await desk.past.orders_between(symbol, entry_id, None)
    entries = _entries(desk, symbol, await desk.past.trades_since(symbol, trade.closed, _MOST_TRADES // 100))
    following = entries[entries.index(entry_id) + 1 :] if entry_id in entries else []
    orders = await desk.past.orders_between(symbol, entry_id, next(iter(following), None))
    return [order for order in orders if order.proposal.time <= trade.closed]


async def journal_between(desk: DeskView, symbol: str, since: datetime, until: datetime) -> Journal:
    """As much of the symbol's journal as a chart of that span needs."""
    trades = await desk.past.trades_since(symbol, since, _MOST_TRADES)
    shown = [trade for trade in trades if trade.opened <= until]
    entries = _entries(desk, symbol, trades)
    end = trades[len(shown)].entry_id if len(shown) < len(trades) else None
    orders = await desk.past.orders_between(symbol, entries[0], end) if entries else []
    fills = await desk.past.fills_between(symbol, since, until)
    return Journal({order.id: order for order in orders}, fills, trades=shown)


def _entries(desk: DeskView, symbol: str, trades: list[Trade]) -> list[str]:
    held = desk.ledger.positions.get(symbol)
    return [each.entry_id for each in (*trades, held) if each]
