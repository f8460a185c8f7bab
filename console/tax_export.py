"""A year's realised gains as CSV: one row for each lot that was disposed of, perpetual's result or funding payment."""

from decimal import Decimal

from console.csv_export import Cell, CsvTable
from steadyhand.model.account import Correction
from steadyhand.model.intent import client_id_prefix
from steadyhand.model.journal import Booking
from steadyhand.model.money import plain
from steadyhand.model.orders import Payment
from steadyhand.store.desks import StoredDesk
from steadyhand.tax.gains import Realised

_COLUMNS = (
    *("disposed", "kind", "asset", "quantity", "acquired", "days_held", "proceeds", "cost", "fees", "gain"),
    *("currency", "cost_known", "note", "symbol", "strategy", "order_id", "trade_id", "mode"),
)
_ORIGINS = {
    "opening": "the desk began with these coins: cost and date are those of its opening",
    "added": "these coins were added to the desk: cost and date are those of the transfer",
    "outside": "your own coins, which the desk never held: their value then stands in for the cost",
}


def tax_table(rows: list[Realised], desk: StoredDesk) -> CsvTable:
    return CsvTable(_COLUMNS, [_cells(row, desk) for row in rows])


def remark(row: Realised, desk: StoredDesk) -> str:
    """Returns what the owner should know of a row before relying on it, if there is anything."""
    if isinstance(row.source, Correction):
        return "closed outside the desk, and booked at the last price: the exchange has the real result"
    is_forced = isinstance(row.source, Booking) and not _order_id(row.source, desk)
    if is_forced and row.kind in ("long", "short"):
        return "liquidation"
    return _ORIGINS.get(row.lot.origin, "") if row.lot else ""


def _cells(row: Realised, desk: StoredDesk) -> tuple[Cell, ...]:
    quantity, acquired = (row.lot.quantity, row.lot.acquired) if row.lot else (None, None)
    match row.source:
        case Booking(fill=fill, strategy=strategy):
            source = fill.symbol, strategy, _order_id(row.source, desk), fill.trade_id
        case Payment(symbol=symbol, payment_id=payment_id):
            source = symbol, "", "", payment_id
        case Correction(key=symbol):
            source = symbol, "", "", ""
    cells = (
        *(row.time, row.kind, row.asset, quantity, acquired),
        (row.time.date() - acquired.date()).days if acquired else None,
        *(row.proceeds, row.cost, row.fees, row.gain, desk.settings.currency),
        *("yes" if row.cost_known else "no", remark(row, desk), *source, desk.kind),
    )
    # JSON would show the trailing zeros that arithmetic leaves.
    return tuple(Decimal(plain(cell)) if isinstance(cell, Decimal) else cell for cell in cells)


def _order_id(booking: Booking, desk: StoredDesk) -> str:
    """Returns the id of the desk's order. A liquidation has none, since the exchange made its order."""
    client_id = booking.fill.client_id
    return f"order-{client_id}" if client_id.startswith(client_id_prefix(desk.ledger_id)) else ""
