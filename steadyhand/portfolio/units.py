"""Keeps returns and the loss limits where they are when money joins or leaves a desk without a trade."""

from collections.abc import Iterable
from decimal import Decimal

from steadyhand.model.journal import Transfer
from steadyhand.model.money import ONE, ZERO
from steadyhand.model.risk_state import Watermarks
from steadyhand.portfolio.ledger import Ledger, Units


def unit_count(ledger: Ledger) -> Decimal:
    if ledger.units:
        return ledger.units.count
    value = ledger.unit_value()
    return max(ZERO, ledger.equity()) / value if ledger.withdrawn and value > 0 else ONE


class Valuation:
    """A ledger's worth just before a transfer. `settle` is called just after it, at the same prices."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._count = ledger, unit_count(ledger)
        self.equity, self.book_equity, self.unit_value = ledger.equity(), ledger.book_equity(), ledger.unit_value()

    def settle(self, value: Decimal) -> Decimal:
        """Books the value that has joined the desk, which is negative if it left, and returns the change in units."""
        ledger = self._ledger
        ledger.withdrawn -= value
        count = max(ZERO, ledger.equity()) / self.unit_value if self.unit_value > 0 else self._count
        ledger.units = Units(count, self.unit_value)
        scale_watermarks(ledger, self.book_equity)
        return count - self._count


def scale_watermarks(ledger: Ledger, book_before: Decimal) -> None:
    """Scales the levels that losses are measured from with the trading book, so each loss keeps its percentage."""
    marks, after = ledger.risk.book, max(ZERO, ledger.book_equity())
    if after == book_before:
        return
    if book_before <= 0:
        marks.last = marks.peak = marks.day_start = marks.week_start = after
        return
    _scale(marks, ZERO, after, book_before)
    for strategy, own in ledger.risk.mandates.items():
        # These are levels of the strategy's profit, and their distance from it is set against the book.
        _scale(own, ledger.strategy_pnl(strategy), after, book_before)


def _scale(marks: Watermarks, centre: Decimal, after: Decimal, before: Decimal) -> None:
    marks.last, marks.peak, marks.day_start, marks.week_start = (
        centre + (level - centre) / before * after
        for level in (marks.last, marks.peak, marks.day_start, marks.week_start)
    )


def profit_since(ledger: Ledger, unit_value: Decimal, transfers: Iterable[Transfer]) -> Decimal:
    """Returns the money made since an equity point with this value. `transfers` are those that came after it."""
    if ledger.units is None:
        return ledger.unit_value() - unit_value
    count, moved = ledger.units.count, ZERO
    for transfer in transfers:
        count, moved = count - transfer.units, moved + transfer.value
    return ledger.equity() - moved - unit_value * count
