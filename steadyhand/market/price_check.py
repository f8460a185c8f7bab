"""Fetching the second source that a surprising price needs. The rules are in `risk/evidence.py`."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from decimal import Decimal

from steadyhand.clock import wall_time
from steadyhand.market.market import Quotes
from steadyhand.model.instrument import Quote
from steadyhand.model.money import plain
from steadyhand.risk.evidence import (
    PATIENCE,
    KnownPrice,
    confirmed_price,
    may_outlast_its_candles,
    needs_confirming,
    within_its_book,
)

_MOST_CANDLES = 4
"""Candles cost a request for each symbol, so when a whole market moves only the largest moves are checked by them."""
_REPEAT_SECONDS = 0.3


@dataclass(slots=True)
class PriceCheck:
    tickers: Callable[[Sequence[str], datetime], Awaitable[Quotes]]
    forming_close: Callable[[str], Awaitable[Decimal | None]]
    """The latest price in a symbol's candles, or None if they do not reach the present."""
    believed: dict[str, Decimal] = field(default_factory=dict)
    _disputed_since: dict[str, datetime] = field(default_factory=dict)

    async def quotes(self, symbols: Sequence[str], now: datetime, known: Mapping[str, KnownPrice]) -> Quotes:
        read = await self._read(symbols, now)
        known = {symbol: self._known(symbol, known.get(symbol, KnownPrice())) for symbol in read.found}
        surprises = {s: quote for s, quote in read.found.items() if needs_confirming(quote.price, known[s])}
        if surprises:
            checked = await self._confirm(surprises, known, now)
            for symbol in checked.disputed:
                del read.found[symbol]
            read.found.update(checked.found)
            read.disputed.update(checked.disputed)
        for symbol, quote in read.found.items():
            self.believed[symbol] = quote.price
            self._disputed_since.pop(symbol, None)
        return read

    async def _confirm(self, first: Mapping[str, Quote], known: Mapping[str, KnownPrice], now: datetime) -> Quotes:
        """By the candles, and where they do not settle it, by reading the ticker again."""
        moves = {s: max(q.price / was, was / q.price) for s, q in first.items() if (was := known[s].price)}
        asked = sorted(moves, key=moves.__getitem__, reverse=True)[:_MOST_CANDLES]
        answers = await asyncio.gather(*map(self.forming_close, asked))
        closes = {symbol: close for symbol, close in zip(asked, answers, strict=True) if close}
        checked = Quotes()
        for symbol, close in closes.items():
            if price := confirmed_price(known[symbol], first[symbol].price, close):
                checked.found[symbol] = _at(first[symbol], price)
        if not (left := [symbol for symbol in first if symbol not in checked.found]):
            return checked
        # If the candles refute most of the tickers that they were asked about, the others are no better.
        repeat_counts = 2 * len(checked.found) >= len(closes)
        if moves:
            await asyncio.sleep(_REPEAT_SECONDS)
        again = (await self._read(left, now)).found
        for symbol in left:
            quote, candle = again.get(symbol), closes.get(symbol)
            if quote and (price := self._settle(known[symbol], symbol, first[symbol], quote, candle, repeat_counts)):
                checked.found[symbol] = _at(quote, price)
            else:
                other = f"its candles say {plain(candle)}" if candle else "nothing confirms that"
                checked.disputed[symbol] = f"its ticker says {plain(first[symbol].price)}, and {other}"
        return checked

    def _settle(
        self, known: KnownPrice, symbol: str, first: Quote, again: Quote, close: Decimal | None, repeat_counts: bool
    ) -> Decimal | None:
        if not needs_confirming(again.price, known):
            return again.price
        if close and (price := confirmed_price(known, again.price, close)):
            return price
        price, modest = confirmed_price(known, again.price, first.price), may_outlast_its_candles(again.price, known)
        lasted = wall_time() - self._disputed_since.setdefault(symbol, wall_time()) >= PATIENCE
        if close or not repeat_counts:
            return price if modest and lasted else None
        return price if modest or lasted else None

    async def _read(self, symbols: Sequence[str], now: datetime) -> Quotes:
        read = await self.tickers(symbols, now)
        return replace(read, found={symbol: within_its_book(quote) for symbol, quote in read.found.items()})

    def _known(self, symbol: str, given: KnownPrice) -> KnownPrice:
        return given if given.price else replace(given, price=self.believed.get(symbol))


def _at(quote: Quote, price: Decimal) -> Quote:
    return quote if price == quote.price else Quote(quote.time, price, price, price)
