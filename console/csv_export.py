"""A desk's fills, trades, funding payments and transfers as CSV."""

import csv
import io
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from typing import Literal

from steadyhand.model.journal import Booking, Transfer
from steadyhand.model.money import plain
from steadyhand.model.orders import Payment
from steadyhand.model.position import Trade
from steadyhand.portfolio.statement import Statement, statements
from steadyhand.store.database import Database
from steadyhand.store.desks import StoredDesk
from steadyhand.store.ledger import PostgresLedger

RecordKind = Literal["fills", "trades", "funding", "transfers"]
Cell = str | int | Decimal | datetime | None
Row = tuple[Cell, ...]

_FILL_COLUMNS = (
    *("time", "symbol", "side", "quantity", "price", "value", "fee", "fee_asset", "fee_value"),
    *("rate", "currency", "role", "strategy", "order_id", "trade_id", "tag", "entry_order_id"),
)
_TRADE_COLUMNS = (
    *("closed", "opened", "symbol", "direction", "quantity", "entry_price", "exit_price", "first_stop"),
    *("pnl", "fees", "currency", "return_pct", "strategy", "exit_reason", "entry_order_id"),
    *("entry_tag", "exit_tag", "gross_pnl", "funding", "rate", "unsold_quantity", "unsold_value"),
)
_FUNDING_COLUMNS = ("time", "symbol", "amount", "currency", "payment_id", "entry_order_id", "booked_after_close")
_TRANSFER_COLUMNS = ("time", "asset", "amount", "price", "value", "currency", "reason", "units", "unit_value", "id")
_FORMULA_STARTS = ("=", "+", "-", "@")


@dataclass(frozen=True, slots=True)
class CsvTable:
    header: tuple[str, ...]
    rows: list[Row]


async def read_table(
    database: Database, desk: StoredDesk, what: RecordKind, start: datetime | None = None, end: datetime | None = None
) -> CsvTable:
    """Reads the records of a span, in the order of booking. A trade is dated by its close."""
    store, currency = PostgresLedger(database, desk.ledger_id), desk.settings.currency

    def wanted(time: datetime) -> bool:
        return (start is None or start <= time) and (end is None or time < end)

    if what == "transfers":
        transfers = [each for each in await store.transfers() if wanted(each.time)]
        return CsvTable(_TRANSFER_COLUMNS, [_transfer_row(each, currency) for each in transfers])
    # The fills are read last, so that a desk which trades meanwhile has no trade or position without its fills.
    ledger, trades = await store.read(), await store.trades()
    bookings, payments = await store.bookings(), await store.payments()
    found = list(statements(ledger, [*ledger.positions.values(), *trades], bookings, payments))
    if what == "fills":
        bookings = [booking for booking in bookings if wanted(booking.fill.time)]
        intents = await store.intents([booking.fill.client_id for booking in bookings])
        tags = {client_id: intent.proposal.tag for client_id, intent in intents.items()}
        return CsvTable(_FILL_COLUMNS, _fill_rows(bookings, tags, found, currency))
    if what == "funding":
        return CsvTable(_FUNDING_COLUMNS, _funding_rows([p for p in payments if wanted(p.time)], found, currency))
    rows = [
        _trade_row(trade, statement, currency)
        for statement in found
        if isinstance(trade := statement.subject, Trade) and wanted(trade.closed)
    ]
    return CsvTable(_TRADE_COLUMNS, rows)


def _fill_rows(bookings: list[Booking], tags: dict[str, str], found: list[Statement], currency: str) -> list[Row]:
    entries = {booking: f"order-{each.subject.entry_id}" for each in found for booking in each.bookings}
    return [
        (
            *(fill.time, fill.symbol, fill.side, fill.quantity, fill.price, fill.value),
            *(fill.fee, fill.fee_asset, fill.fee_value, booking.rate, currency),
            *(booking.role, booking.strategy, f"order-{fill.client_id}", fill.trade_id),
            *(tags.get(fill.client_id, ""), entries.get(booking, "")),
        )
        for booking in bookings
        for fill in [booking.fill]
    ]


def _funding_rows(payments: list[Payment], found: list[Statement], currency: str) -> list[Row]:
    late = {payment: (f"order-{each.subject.entry_id}", "true") for each in found for payment in each.late_payments}
    owners = late | {paid: (f"order-{each.subject.entry_id}", "false") for each in found for paid in each.payments}
    return [
        (payment.time, payment.symbol, payment.amount, currency, payment.payment_id, *owners.get(payment, ("", "true")))
        for payment in payments
    ]


def _trade_row(trade: Trade, statement: Statement, currency: str) -> Row:
    return (
        *(trade.closed, trade.opened, trade.symbol, "long" if trade.direction > 0 else "short", trade.quantity),
        *(trade.entry_price, trade.exit_price, trade.first_stop, trade.pnl, trade.fees, currency),
        *(Decimal(f"{trade.return_pct:.6f}"), trade.strategy, trade.exit_reason, f"order-{trade.entry_id}"),
        *(trade.entry_tag, trade.exit_tag, trade.gross_pnl, trade.funding, trade.rate),
        *(statement.unsold.quantity, statement.unsold.value),
    )


def _transfer_row(transfer: Transfer, currency: str) -> Row:
    return (
        *(transfer.time, transfer.asset, transfer.amount, transfer.price, transfer.value, currency),
        *(transfer.reason, transfer.units, transfer.unit_value, transfer.id),
    )


def as_csv(table: CsvTable) -> str:
    text = io.StringIO()
    csv.writer(text).writerows([table.header, *(map(_format_cell, row) for row in table.rows)])
    return text.getvalue()


def _format_cell(cell: Cell) -> str:
    if cell is None:
        return ""
    if isinstance(cell, int):
        return str(cell)
    if isinstance(cell, Decimal):
        return plain(cell)
    if isinstance(cell, datetime):
        return cell.astimezone(UTC).isoformat().replace("+00:00", "Z")
    # A spreadsheet would run such text as a formula.
    return f"'{cell}" if cell.lstrip().startswith(_FORMULA_STARTS) else cell
