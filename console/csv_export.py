"""A desk's fills and trades as CSV."""

import csv
import io
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from typing import Literal

from steadyhand.model.money import plain
from steadyhand.store.database import Database
from steadyhand.store.desks import StoredDesk
from steadyhand.store.ledger import PostgresLedger

RecordKind = Literal["fills", "trades"]
Cell = str | Decimal | datetime

_FILL_COLUMNS = (
    *("time", "symbol", "side", "quantity", "price", "value", "fee", "fee_asset", "fee_value"),
    *("rate", "currency", "role", "strategy", "order_id", "trade_id", "tag"),
)
_TRADE_COLUMNS = (
    *("closed", "opened", "symbol", "direction", "quantity", "entry_price", "exit_price", "first_stop"),
    *("pnl", "fees", "currency", "return_pct", "strategy", "exit_reason", "entry_order_id"),
    *("entry_tag", "exit_tag"),
)
_FORMULA_STARTS = ("=", "+", "-", "@")


@dataclass(frozen=True, slots=True)
class CsvTable:
    header: tuple[str, ...]
    rows: list[tuple[Cell, ...]]


async def read_table(
    database: Database, desk: StoredDesk, what: RecordKind, start: datetime | None = None, end: datetime | None = None
) -> CsvTable:
    """Reads the fills or trades of a span, in the order of booking. A trade is dated by its close."""
    store, currency = PostgresLedger(database, desk.ledger_id), desk.settings.currency

    def wanted(time: datetime) -> bool:
        return (start is None or start <= time) and (end is None or time < end)

    rows: list[tuple[Cell, ...]]
    if what == "fills":
        bookings = [booking for booking in await store.bookings() if wanted(booking.fill.time)]
        intents = await store.intents([booking.fill.client_id for booking in bookings])
        tags = {client_id: intent.proposal.tag for client_id, intent in intents.items()}
        rows = [
            (
                *(fill.time, fill.symbol, fill.side, fill.quantity, fill.price, fill.value),
                *(fill.fee, fill.fee_asset, fill.fee_value, booking.rate, currency),
                *(booking.role, booking.strategy, f"order-{fill.client_id}", fill.trade_id),
                tags.get(fill.client_id, ""),
            )
            for booking in bookings
            for fill in [booking.fill]
        ]
        return CsvTable(_FILL_COLUMNS, rows)
    rows = [
        (
            *(trade.closed, trade.opened, trade.symbol, "long" if trade.direction > 0 else "short", trade.quantity),
            *(trade.entry_price, trade.exit_price, trade.first_stop, trade.pnl, trade.fees, currency),
            *(Decimal(f"{trade.return_pct:.6f}"), trade.strategy, trade.exit_reason, f"order-{trade.entry_id}"),
            *(trade.entry_tag, trade.exit_tag),
        )
        for trade in await store.trades()
        if wanted(trade.closed)
    ]
    return CsvTable(_TRADE_COLUMNS, rows)


def as_csv(table: CsvTable) -> str:
    text = io.StringIO()
    csv.writer(text).writerows([table.header, *(map(_format_cell, row) for row in table.rows)])
    return text.getvalue()


def _format_cell(cell: Cell) -> str:
    if isinstance(cell, Decimal):
        return plain(cell)
    if isinstance(cell, datetime):
        return cell.astimezone(UTC).isoformat().replace("+00:00", "Z")
    # A spreadsheet would run such text as a formula.
    return f"'{cell}" if cell.lstrip().startswith(_FORMULA_STARTS) else cell
