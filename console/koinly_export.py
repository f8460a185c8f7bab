"""A year's trades, perpetuals' results and funding in Koinly's universal CSV format.

Koinly matches lots and looks up prices itself, so it gets the fills and no worth. It takes a perpetual as its result
alone: a deposit or a withdrawal with a label.
"""

from collections.abc import Iterator
from datetime import datetime
from decimal import Decimal

from console.csv_export import Cell, CsvTable
from console.tax_export import remark
from steadyhand.model.instrument import assets
from steadyhand.model.journal import Booking
from steadyhand.model.orders import Fill, Payment
from steadyhand.model.records import record
from steadyhand.store.desks import StoredDesk
from steadyhand.tax.gains import Realised

_COLUMNS = (
    *("Date", "Sent Amount", "Sent Currency", "Received Amount", "Received Currency", "Fee Amount", "Fee Currency"),
    *("Net Worth Amount", "Net Worth Currency", "Label", "Description", "TxHash"),
)
_Amount = tuple[Decimal, str] | tuple[None, None]
_NOTHING = None, None


@record
class _Transaction:
    time: datetime
    sent: _Amount
    received: _Amount
    fee: _Amount
    label: str
    description: str
    id: str
    """It differs for each row, since Koinly skips what looks like a duplicate."""


def koinly_table(fills: list[Fill], rows: list[Realised], desk: StoredDesk) -> CsvTable:
    found = [each for fill in fills for each in _of_fill(fill, desk.settings.perpetual)]
    found += [each for row in rows for each in _of_result(row, desk)]
    return CsvTable(_COLUMNS, [_cells(each, desk) for each in sorted(found, key=lambda each: each.time)])


def _cells(each: _Transaction, desk: StoredDesk) -> tuple[Cell, ...]:
    description = f"{desk.kind} desk {desk.settings.name}: {each.description}"
    amounts = *each.sent, *each.received, *each.fee, *_NOTHING
    return f"{each.time:%Y-%m-%d %H:%M:%S} UTC", *amounts, each.label, description, each.id


def _of_fill(fill: Fill, perpetual: bool) -> Iterator[_Transaction]:
    (base, quote), key, what = assets(fill.symbol), f"{fill.symbol}-{fill.trade_id}", f"{fill.side} {fill.symbol}"
    if not perpetual:
        coins, money = (fill.quantity, base), (fill.value, quote)
        sent, received = (money, coins) if fill.side == "buy" else (coins, money)
        fee = (fill.fee, fill.fee_asset) if fill.fee > 0 else _NOTHING
        yield _Transaction(fill.time, sent, received, fee, "", what, key)
    if perpetual or fill.fee < 0:
        label = "futures fee" if perpetual else "fee refund"
        yield from _one_way(fill.time, -fill.fee, fill.fee_asset, label, f"fee to {what}", f"{key}-fee")


def _of_result(row: Realised, desk: StoredDesk) -> Iterator[_Transaction]:
    amount, currency, source = row.proceeds - row.cost, desk.settings.currency, row.source
    if isinstance(source, Payment):
        key = f"{row.asset}-funding-{source.payment_id}"
        yield from _one_way(row.time, amount, currency, "funding fee", f"funding on {row.asset}", key)
    elif row.kind in ("long", "short"):
        key = f"{row.asset}-{source.fill.trade_id if isinstance(source, Booking) else row.time.isoformat()}"
        what = ", ".join(filter(None, (f"{row.kind} {row.asset}", remark(row, desk))))
        yield from _one_way(row.time, amount, currency, "realized gain", what, key)


def _one_way(time: datetime, amount: Decimal, asset: str, label: str, what: str, key: str) -> Iterator[_Transaction]:
    """Yields a deposit, or a withdrawal if the amount is negative, or nothing for zero."""
    if amount:
        moved = abs(amount), asset
        sent, received = (_NOTHING, moved) if amount > 0 else (moved, _NOTHING)
        yield _Transaction(time, sent, received, _NOTHING, label, what, key)
