"""Values the books on a backtest's bars on which the guard has nothing else to do."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from itertools import repeat
from operator import add, mul
from typing import cast

from steadyhand.execution.guard import only_needs_valuation
from steadyhand.execution.observation import mark_to_market
from steadyhand.market.recorded import RecordedMarket
from steadyhand.model.money import ONE, ZERO
from steadyhand.model.timeframe import epoch, utc
from steadyhand.portfolio.ledger import Ledger
from steadyhand.portfolio.trailing import last_price_before_trailing
from steadyhand.portfolio.universe import priced_symbols
from steadyhand.risk.losses import check_loss_limits_at_each, no_limit_changes
from steadyhand.settings.desk import Settings
from steadyhand.store.memory import InMemoryLedgerStore
from steadyhand.venues.paper.venue import RecordedPaperVenue

_INFINITY = Decimal("Infinity")


async def guard_idle_until(ledger: Ledger, settings: Settings, venue: RecordedPaperVenue) -> datetime | None:
    """Returns until when the guard's rounds would only value the books, unless a cycle orders something."""
    if not only_needs_valuation(ledger):
        return None
    until, now = await venue.unchanged_until(), venue.clock.now()
    trailing_pct = settings.sizing.trailing_pct
    for symbol, held in ledger.positions.items():
        if trailing_pct or held.target:
            trail = last_price_before_trailing(held, trailing_pct, ledger.instruments[symbol])
            gains = [level for level in (held.target, trail) if level]
            if await venue.market.order_quote(symbol, now) is None:
                return None  # In a gap, each round looks at the last bar again, since its exit could not be sent.
            floor, ceiling = (ZERO, min(gains)) if held.direction > 0 else (max(gains), _INFINITY)
            until = min(until, venue.market.in_range_until(symbol, now, floor, ceiling))
        if held.close_by:
            until = min(until, held.close_by - timedelta(microseconds=1))
    return until


class Valuation:
    def __init__(self, store: InMemoryLedgerStore, settings: Settings, market: RecordedMarket) -> None:
        self._store, self._ledger, self._settings, self._market = store, store.ledger, settings, market
        self._last_in_stretch = -1
        # A price in another currency depends on the order of the marks, and a mandate's limit on each bar's profit.
        self._takes_arrays = not (
            any(instrument.quote != settings.currency for instrument in store.ledger.instruments.values())
            or any(mandate.daily_loss_pct or mandate.max_drawdown_pct for mandate in settings.mandates.values())
        )

    def at(self, now: datetime) -> None:
        prices = self._market.prices(priced_symbols(self._ledger, self._settings), now)
        if epoch(now) != self._last_in_stretch:
            mark_to_market(self._ledger, self._settings, prices, now)
            return
        for symbol, price in prices.items():  # A stretch marks only what is held.
            self._ledger.mark(symbol, price)

    def at_each(self, seconds: Sequence[int]) -> None:
        """Does what `at` would on each of these bars, for a desk without core holdings."""
        ledger = self._ledger
        if not self._takes_arrays or (equities := self._equities(seconds)) is None:
            for second in seconds:
                self.at(utc(second))
                self._store.file_entries()
            return
        self._store.file_entries()
        check_loss_limits_at_each(ledger, self._settings, equities, seconds)
        self._store.journal.equity.extend(seconds, equities, bool(ledger.positions))
        ledger.cursors.last_equity_bar, self._last_in_stretch = seconds[-1] // self._settings.bar_seconds, seconds[-1]

    def changes_no_limit(self, seconds: Sequence[int]) -> bool:
        """Tells whether these bars of the present day are known to set and lift no loss limit."""
        if not self._takes_arrays or (equities := self._equities(seconds)) is None:
            return False
        return no_limit_changes(self._ledger, self._settings, min(equities), max(equities), seconds[-1])

    def _equities(self, seconds: Sequence[int]) -> Sequence[Decimal] | None:
        """Gives the ledger's own formula an array of `Decimal` for each price, so every digit is as on a desk."""
        ledger, last = self._ledger, {}
        if ledger.withdrawn or ledger.units:
            return None
        for symbol, instrument in ledger.instruments.items():
            if symbol in ledger.positions or ledger.cash.get(instrument.base) or ledger.dust.get(instrument.base):
                if (closes := self._market.closes_at(symbol, seconds)) is None:
                    return None
                last[symbol] = closes
        for symbol, closes in last.items():
            ledger.mark(symbol, cast(Decimal, _Amounts(closes)))
        equity: Decimal | _Amounts = ledger.book_equity()
        for symbol, closes in last.items():
            ledger.mark(symbol, closes[-1])
        return equity.each if isinstance(equity, _Amounts) else [equity] * len(seconds)


class _Amounts:
    """An amount for each of several bars. numpy's object arrays take longer to set up than a short stretch takes."""

    __slots__ = ("each",)

    def __init__(self, each: list[Decimal]) -> None:
        self.each = each

    def __add__(self, other: "Decimal | _Amounts") -> "_Amounts":
        return _Amounts(list(map(add, self.each, other.each if isinstance(other, _Amounts) else repeat(other))))

    def __mul__(self, factor: Decimal) -> "_Amounts":
        return self if factor is ONE else _Amounts(list(map(mul, self.each, repeat(factor))))

    __radd__, __rmul__ = __add__, __mul__
