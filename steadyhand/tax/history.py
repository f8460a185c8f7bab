"""Everything that has changed what a desk holds, in the order in which it happened."""

from collections.abc import Sequence
from datetime import datetime

from steadyhand.model.account import Correction
from steadyhand.model.journal import Booking, Journal, Transfer
from steadyhand.model.money import ZERO
from steadyhand.model.orders import Payment
from steadyhand.model.records import changed
from steadyhand.portfolio.ledger import Ledger
from steadyhand.settings.desk import Settings
from steadyhand.tax.old_write_downs import old_write_downs

Change = Booking | Payment | Transfer | Correction


def changes(ledger: Ledger, settings: Settings, journal: Journal) -> list[Change]:
    """Returns the changes by their own times, since a fill can be booked long after it happened."""
    transfers = _without_undone(journal.transfers)
    old = old_write_downs(ledger, settings, journal)
    return sorted([*journal.bookings, *journal.payments, *transfers, *ledger.account.corrections, *old], key=_order)


def time_of(change: Change) -> datetime:
    return change.fill.time if isinstance(change, Booking) else change.time


def _order(change: Change) -> tuple[datetime, int]:
    """Within one instant, what joins the desk comes before the fills, and what leaves it comes after them."""
    if isinstance(change, Transfer):
        return change.time, -1 if change.amount > 0 else 1
    return time_of(change), 0


def _without_undone(transfers: Sequence[Transfer]) -> list[Transfer]:
    """Drops the write-downs that were undone. Those coins never left, so their lots keep their dates and costs."""
    kept: list[Transfer] = []
    for transfer in transfers:
        if transfer.reason != "write_down_undone":
            kept.append(transfer)
            continue
        amount, value = transfer.amount, transfer.value
        for earlier in reversed(kept.copy()):
            if amount > ZERO and (earlier.reason, earlier.asset) == ("write_down", transfer.asset):
                kept.remove(earlier)
                amount, value = amount + earlier.amount, value + earlier.value
        kept.append(changed(transfer, amount=amount, value=value))
    return [transfer for transfer in kept if transfer.amount]
