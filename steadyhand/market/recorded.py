"""Candles that are all known beforehand, served as if time were passing."""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from functools import cached_property
from hashlib import sha256

import numpy as np

from steadyhand.errors import Unavailable
from steadyhand.market.market import Quotes, missing_bar
from steadyhand.model.candles import Candles, Funding
from steadyhand.model.instrument import Bar, Filters, Instrument, Quote, assets
from steadyhand.model.journal import Event
from steadyhand.model.money import SATOSHI, ZERO, exact
from steadyhand.model.timeframe import Timeframe, epoch, utc
from steadyhand.risk.evidence import KnownPrice
from steadyhand.settings.desk import Settings
from steadyhand.settings.exchange import Steps

_BINANCE_STEPS = {
    ("BTC", "USDT"): (Decimal("0.01"), Decimal("0.00001")),
    ("ETH", "USDT"): (Decimal("0.01"), Decimal("0.0001")),
    ("XRP", "USDT"): (Decimal("0.00001"), Decimal("0.1")),
    ("XRP", "BTC"): (SATOSHI, Decimal(1)),
}
_MIN_NOTIONAL = dict.fromkeys(("USDT", "USDC", "USD", "EUR"), Decimal(5)) | {"BTC": Decimal("0.0001")}
_SEARCHED_BARS = 256
"""One search looks this far ahead, so that its cost does not grow with the data."""


class RecordedMarket:
    """Recorded candles. As a `Market` it shows closed bars only, while the paper venue may look ahead."""

    def __init__(self, settings: Settings, candles: Mapping[str, Candles], funding: Mapping[str, Funding]) -> None:
        self.series = candles
        self.rates = funding
        self._settings = settings
        self._bar = settings.bar_seconds
        self._opens: dict[str, list[int]] = {symbol: bars.time.tolist() for symbol, bars in candles.items()}
        self._closes: dict[str, list[float]] = {symbol: bars.close.tolist() for symbol, bars in candles.items()}
        self._longer: dict[tuple[str, Timeframe], Candles] = {}

    @cached_property
    def source(self) -> str:
        digest = sha256()
        for symbol, bars in self.series.items():
            funding = self.rates.get(symbol, Funding())
            digest.update(symbol.encode())
            for column in (
                bars.time,
                bars.open,
                bars.high,
                bars.low,
                bars.close,
                bars.volume,
                funding.time,
                funding.rate,
            ):
                digest.update(column.tobytes())
        return f"recorded-{digest.hexdigest()[:16]}"

    def timeline(self, start: datetime, end: datetime) -> list[int]:
        """Return the instants in the span at which some symbol has a bar opening. The desk decides at each."""
        first, last = start.timestamp(), end.timestamp()
        opens = np.sort(np.concatenate([bars.time for bars in self.series.values()]))
        opens = opens[(opens >= first) & (opens < last)]
        instants: list[int] = opens[np.diff(opens, prepend=-1) != 0].tolist()
        return instants

    def next_open(self, after: datetime) -> datetime | None:
        second = epoch(after)
        later = [opens[bisect_right(opens, second)] for opens in self._opens.values() if opens and opens[-1] > second]
        return utc(min(later)) if later else None

    async def instruments(self, symbols: Sequence[str], *, skip_unlisted: bool = False) -> dict[str, Instrument]:
        return {symbol: self._instrument(symbol) for symbol in symbols}

    async def candles(self, symbol: str, timeframe: Timeframe, now: datetime, count: int) -> Candles:
        if (symbol, timeframe) not in self._longer:
            self._longer[symbol, timeframe] = self.series[symbol].resample(timeframe)
        return self._longer[symbol, timeframe].closed_by(now, count)

    async def wait_for_bar(self, symbol: str, close: datetime) -> Event | None:
        return missing_bar(symbol, close, alert=False)

    async def funding(self, symbol: str, after: datetime, until: datetime) -> Funding:
        return self.rates.get(symbol, Funding()).between(after, until)

    async def quote(self, symbol: str, now: datetime) -> Quote:
        if (price := self.prices((symbol,), now).get(symbol)) is None:
            raise Unavailable(f"the candles of {symbol} have not begun by {now:%F %H:%M}")
        return Quote(now, price, price, price)

    async def quotes(self, symbols: Sequence[str], now: datetime, known: Mapping[str, KnownPrice]) -> Quotes:
        return Quotes({symbol: Quote(now, price, price, price) for symbol, price in self.prices(symbols, now).items()})

    def prices(self, symbols: Sequence[str], now: datetime) -> dict[str, Decimal]:
        """Return each symbol's last close or, at the very start of its candles, its first open."""
        second, found = epoch(now), {}
        for symbol in symbols:
            opens = self._opens[symbol]
            if closed := bisect_right(opens, second - self._bar):
                found[symbol] = exact(self._closes[symbol][closed - 1])
            elif (first := self._open_at(symbol, second)) is not None:
                found[symbol] = first
        return found

    async def order_quote(self, symbol: str, now: datetime) -> Quote | None:
        """Return the price for an order that arrives now, which is the bar's open, or None if no bar opens."""
        price = self._open_at(symbol, epoch(now))
        return None if price is None else Quote(now, price, price, price)

    async def bars_between(self, symbol: str, since: datetime, now: datetime) -> Sequence[Bar]:
        opens, bars = self._opens[symbol], self.series[symbol]
        rows = range(bisect_left(opens, epoch(since)), bisect_right(opens, epoch(now) - self._bar))
        return [Bar.of(bars, row) for row in rows]

    def in_range_until(self, symbol: str, now: datetime, floor: Decimal, ceiling: Decimal) -> datetime:
        """Return a time until which prices stay strictly between `floor` and `ceiling`."""
        opens, bars = self._opens[symbol], self.series[symbol]
        first = bisect_left(opens, epoch(now))
        if first == len(opens):
            return now
        ahead = slice(first, first + _SEARCHED_BARS)
        inside = (bars.low[ahead] > float(floor)) & (bars.high[ahead] < float(ceiling))
        inside[-1] = False
        return utc(opens[first + int(inside.argmin())])

    async def close(self) -> None:
        """Nothing is open."""

    def _open_at(self, symbol: str, second: int) -> Decimal | None:
        opens = self._opens[symbol]
        index = bisect_left(opens, second)
        return exact(self.series[symbol].open.item(index)) if index < len(opens) and opens[index] == second else None

    def _instrument(self, symbol: str) -> Instrument:
        base, quote = assets(symbol)
        given = self._settings.steps.get(symbol, Steps())
        tick, step = _BINANCE_STEPS.get((base, quote), (SATOSHI, SATOSHI))
        least = _MIN_NOTIONAL.get(quote, ZERO) if given.min_notional is None else given.min_notional
        step = given.step or step
        band = given.price_band_pct
        filters = Filters(buy_ceiling=1 + band / 100, sell_floor=1 - band / 100) if band else None
        return Instrument(symbol, base, quote, given.tick or tick, step, step, least, self._settings.perpetual, filters)
