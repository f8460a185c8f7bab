"""Reading many symbols' tickers in one request."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import ccxt.async_support as ccxt

from steadyhand.errors import Unavailable, Unlisted
from steadyhand.market.client import market_symbol, positive
from steadyhand.market.market import Quotes
from steadyhand.model.instrument import Quote
from steadyhand.model.money import ZERO

_PROBES = 2
"""If this many single tickers fail after the batch did, the exchange is down, and the rest are not asked for."""


@dataclass(slots=True)
class Tickers:
    client: ccxt.Exchange
    translating_errors: Callable[[str], AbstractContextManager[None]]
    """This context turns ccxt's errors into `Unavailable`."""
    load_markets: Callable[[ccxt.Exchange], Awaitable[None]]
    _failed_alone: set[str] = field(default_factory=set)
    """These symbols failed on their own. One that is delisted would make the exchange refuse the whole batch."""

    async def __call__(self, symbols: Sequence[str], now: datetime) -> Quotes:
        read, names = Quotes(), {}
        try:
            await self.load_markets(self.client)
        except Unavailable as error:
            return Quotes(failed=dict.fromkeys(symbols, error))
        for symbol in symbols:
            try:
                names[symbol] = market_symbol(self.client, symbol)
            except Unlisted as error:
                read.failed[symbol] = error
        together = {symbol: name for symbol, name in names.items() if symbol not in self._failed_alone}
        # An unknown symbol makes an exchange refuse a list, but not the request for its whole market.
        if not (await self._batch(together, now, read) or await self._batch(together, now, read, whole_market=True)):
            probes = sorted(names, key=self._failed_alone.__contains__)[:_PROBES]
            await asyncio.gather(*(self._single(symbol, names[symbol], now, read) for symbol in probes))
            if not read.found:
                return read
            await self._batch({s: name for s, name in together.items() if s not in probes}, now, read)
        left = [symbol for symbol in names if symbol not in read.found and symbol not in read.failed]
        await asyncio.gather(*(self._single(symbol, names[symbol], now, read) for symbol in left))
        self._failed_alone = (self._failed_alone | read.failed.keys()) - read.found.keys()
        return Quotes({symbol: read.found[symbol] for symbol in symbols if symbol in read.found}, failed=read.failed)

    async def _batch(self, names: Mapping[str, str], now: datetime, read: Quotes, whole_market: bool = False) -> bool:
        """Read these tickers in one request, and tell whether it gave any price."""
        found = {}
        if len(names) > 1 and self.client.has.get("fetchTickers"):
            with suppress(Unavailable), self.translating_errors("its prices"):
                tickers = await self.client.fetch_tickers(None if whole_market else list(names.values()))
                found = {s: quote for s, name in names.items() if (quote := _quote(tickers.get(name, {}), now))}
        read.found.update(found)
        return bool(found)

    async def _single(self, symbol: str, name: str, now: datetime, read: Quotes) -> None:
        try:
            with self.translating_errors(f"the price of {symbol}"):
                if quote := _quote(await self.client.fetch_ticker(name), now):
                    read.found[symbol] = quote
        except Unavailable as error:
            read.failed[symbol] = error


def _quote(ticker: Mapping[str, Any], now: datetime) -> Quote | None:
    last, bid, ask = (positive(ticker.get(key)) for key in ("last", "bid", "ask"))
    if not (price := last or ((bid + ask) / 2 if bid and ask else ZERO)):
        return None
    return Quote(now, price, bid, ask) if 0 < bid <= ask else Quote(now, price, price, price)
