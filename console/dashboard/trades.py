"""Reads the orders, fills and funding of a trade or an open position."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from console.dashboard.desk import DeskView
from steadyhand.model.intent import Intent
from steadyhand.model.journal import Booking, Journal
from steadyhand.model.orders import Payment
from steadyhand.model.position import Position, Trade
from steadyhand.portfolio.statement import Statement, statements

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


async def statement_of(desk: DeskView, subject: Trade | Position) -> Statement:
    # A stop on recorded bars has the time of its bar's open, so an earlier fill may have a later time.
    until = subject.closed + timedelta(seconds=desk.settings.bar_seconds) if isinstance(subject, Trade) else None
    bookings = await desk.history.fills_from(subject.symbol, subject.entry_id, until)
    payments = await desk.history.payments_between(subject.symbol, subject.opened, until)
    return next(statements(desk.ledger, [subject], bookings, payments))


def newest_first(statement: Statement) -> list[Booking | Payment]:
    """Returns a statement's fills and payments in one list. A payment in a fill's instant came before that fill."""
    entries: list[Booking | Payment] = [*statement.payments, *statement.bookings]
    return sorted(entries, key=lambda entry: (entry.fill if isinstance(entry, Booking) else entry).time)[::-1]


def last_stop(orders: list[Intent]) -> Intent | None:
    """Returns the stop that filled or, if none did, the last one that the venue took."""
    stops = [order for order in orders if order.order.trigger and order.state not in ("refused", "abandoned")]
    return next(reversed([stop for stop in stops if stop.filled] or stops), None)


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
