"""The prices that paper orders meet."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Protocol

from steadyhand.market.market import Market, Quotes
from steadyhand.model.candles import Funding
from steadyhand.model.instrument import Bar, Quote
from steadyhand.risk.evidence import KnownPrice

_MINUTE = timedelta(minutes=1)
_MOST_MINUTES = 30 * 24 * 60


class Tape(Protocol):
    async def dealing(self, symbol: str, now: datetime) -> Quote | None:
        """The price for an order that arrives now; None while the symbol is not trading."""

    async def traded(self, symbol: str, since: datetime, now: datetime) -> Sequence[Bar]: ...

    def calm_until(self, symbol: str, now: datetime, floor: Decimal, ceiling: Decimal) -> datetime:
        """A time until which prices are known to stay strictly inside the range: `now`, unless they are recorded."""

    async def quote(self, symbol: str, now: datetime) -> Quote: ...

    async def quotes(self, symbols: Sequence[str], now: datetime, known: Mapping[str, KnownPrice]) -> Quotes: ...

    async def funding(self, symbol: str, after: datetime, until: datetime) -> Funding: ...


class LiveTape:
    """The current quote. After a time without a look, first the minute bars in between, as an exchange would have."""

    def __init__(self, market: Market) -> None:
        self._market = market

    async def dealing(self, symbol: str, now: datetime) -> Quote | None:
        return await self.quote(symbol, now)

    async def traded(self, symbol: str, since: datetime, now: datetime) -> Sequence[Bar]:
        if (minutes := (now - since) // _MINUTE) < 2:
            return ()
        candles = await self._market.candles(symbol, "1m", now, min(minutes, _MOST_MINUTES))
        return [Bar.of(candles, row) for row in range(len(candles))]

    def calm_until(self, symbol: str, now: datetime, floor: Decimal, ceiling: Decimal) -> datetime:
        return now

    async def quote(self, symbol: str, now: datetime) -> Quote:
        return await self._market.quote(symbol, now)

    async def quotes(self, symbols: Sequence[str], now: datetime, known: Mapping[str, KnownPrice]) -> Quotes:
        return await self._market.quotes(symbols, now, known)

    async def funding(self, symbol: str, after: datetime, until: datetime) -> Funding:
        return await self._market.funding(symbol, after, until)
