"""Live public prices from any exchange that ccxt knows."""

import asyncio
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from datetime import datetime
from decimal import Decimal
from typing import Any

import ccxt.async_support as ccxt
import numpy as np

from steadyhand.clock import wall_time
from steadyhand.errors import Unavailable, Unlisted, UserError
from steadyhand.market.checks import Rows, bar_faults, faulty, rate_faults, settlement
from steadyhand.market.client import (
    BINANCE_MARKETS,
    PERPETUALS_AT,
    connect,
    instrument,
    load_markets,
    market_symbol,
    perpetual_of,
)
from steadyhand.market.exchanges import facts_of
from steadyhand.market.failures import exchange_message, failure_in_words
from steadyhand.market.market import Quotes, missing_bar
from steadyhand.market.merge import join_candles, join_funding
from steadyhand.market.pace import CandlePace
from steadyhand.market.price_check import PriceCheck
from steadyhand.market.retry import retry_read
from steadyhand.market.tickers import Tickers
from steadyhand.model.candles import Candles, Funding
from steadyhand.model.instrument import Instrument, Quote
from steadyhand.model.journal import Event
from steadyhand.model.money import exact
from steadyhand.model.timeframe import SECONDS, Timeframe, epoch, last_close
from steadyhand.risk.evidence import KnownPrice, bar_needs_confirming
from steadyhand.settings.exchange import ExchangeSettings

_LATE_BAR_SECONDS = 10
"""For this long after a bar's close, the exchange is asked again for a bar that it lacks."""
_SECOND_SOURCE_SECONDS = 5
_CURRENT_SECONDS = 120
"""A minute bar that opened longer ago than this says nothing about the present price."""


class ExchangeMarket:
    def __init__(self, settings: ExchangeSettings) -> None:
        self._settings = settings
        self._client = connect(settings)
        self._perpetuals: ccxt.Exchange | None = None
        tickers = Tickers(self._client, self._translating_errors, self._load)
        self._check = PriceCheck(tickers, self._forming_close, self._book_middle)
        self._pace = CandlePace(self._client)
        self.recent_bars_only = facts_of(settings.id).recent_bars_only
        """If this is set, the exchange serves only that many of its latest bars, whatever it is asked for."""

    @property
    def source(self) -> str:
        settings = self._settings
        return settings.id + ("-demo" if settings.demo else "") + (f"@{settings.base_url}" if settings.base_url else "")

    async def instruments(self, symbols: Sequence[str], *, skip_unlisted: bool = False) -> dict[str, Instrument]:
        """Read the markets again, since an exchange changes its steps from time to time."""
        await self._load(self._client, again=bool(symbols))
        found = {}
        for symbol in symbols:
            with suppress(Unlisted) if skip_unlisted else nullcontext():
                found[symbol] = instrument(self._client, symbol)
        return found

    async def listed(self, quote: str) -> dict[str, bool]:
        await self._load(self._client, again=True)
        markets, ending = self._client.markets, f"/{quote}" if self._client.has["spot"] else f"/{quote}:{quote}"
        with self._translating_errors("its markets"):
            return {name: markets[name].get("active") is not False for name in markets if name.endswith(ending)}

    async def candles(self, symbol: str, timeframe: Timeframe, now: datetime, count: int) -> Candles:
        """Read closed bars. If the last closes far from what is known, it is read again; the nearer one counts."""
        bars = await self._pace(lambda: self._candles(symbol, timeframe, now, count))
        known: list[float] = bars.close[-2:-1].tolist()
        if price := self._check.believed.get(symbol):
            known.append(float(price))
        if not (len(bars) and bar_needs_confirming(bars.close.item(-1), known)):
            return bars
        again = await self._pace(lambda: self._candles(symbol, timeframe, now, count))
        if not len(again) or again.time[-1] != bars.time[-1]:
            return again
        return min(again, bars, key=lambda read: abs(read.close.item(-1) - known[-1]))

    async def _candles(self, symbol: str, timeframe: Timeframe, now: datetime, count: int) -> Candles:
        served = self.served_timeframe(timeframe)
        length, ratio = SECONDS[served], SECONDS[timeframe] // SECONDS[served]
        end, wanted = epoch(last_close(now, timeframe)), count * ratio
        # The reply ends at the present, so it must also reach past the bars that closed after `now`.
        later = (epoch(wall_time()) - end) // length
        latest = await self._bars(symbol, served, None, min(wanted + max(ratio, later + 1) + 1, self._page_size))
        bars = latest[latest.time < end]
        # Counted in bars that exist, so an outage means reaching further back.
        while len(bars.resample(timeframe)) < count and not self.recent_bars_only:
            edge = int(bars.time[0]) if len(bars) else end
            since = max(0, edge - max(wanted + ratio - len(bars), self._page_size) * length)
            earlier = [page async for page in self.candle_pages(symbol, served, since, edge)]
            if not earlier:
                break
            bars = join_candles([*earlier, bars])
        return bars.resample(timeframe).closed_by(now, count)

    async def wait_for_bar(self, symbol: str, close: datetime) -> Event | None:
        if (wall_time() - close).total_seconds() > _LATE_BAR_SECONDS:
            return missing_bar(symbol, close, alert=True)
        await asyncio.sleep(1)
        return None

    async def funding(self, symbol: str, after: datetime, until: datetime) -> Funding:
        return join_funding([page async for page in self.funding_pages(symbol, epoch(after) + 1, epoch(until) + 1)])

    async def quote(self, symbol: str, now: datetime) -> Quote:
        return (await self.quotes([symbol], now, {})).of(symbol)

    async def quotes(self, symbols: Sequence[str], now: datetime, known: Mapping[str, KnownPrice]) -> Quotes:
        return await self._check.quotes(symbols, now, known)

    def confirm_prices_by(self, streamed: Callable[[str], Decimal | None]) -> None:
        """Take a stream's latest trade as a second source, which saves the request for a candle."""
        self._check.streamed = streamed

    async def ccxt_markets(self, symbols: Collection[str]) -> dict[str, Mapping[str, Any]]:
        """Return ccxt's record of each of these symbols that is listed."""
        await self._load(self._client)
        found = {}
        for symbol in symbols:
            with suppress(UserError):
                found[symbol] = self._client.markets[market_symbol(self._client, symbol)]
        return found

    async def clock_offset(self) -> float:
        """Return how many seconds the exchange's clock is ahead of this machine's."""
        with self._translating_errors("its time"):
            return float(await self._client.fetch_time()) / 1000 - wall_time().timestamp()

    async def close(self) -> None:
        await self._client.close()
        if self._perpetuals:
            await self._perpetuals.close()

    def served_timeframe(self, timeframe: Timeframe) -> Timeframe:
        """Return the coarsest bars that the exchange serves and that add up to `timeframe`."""
        offered = (self._client.timeframes or {}) if self._client.has.get("fetchOHLCV") else {}
        for finer in reversed(SECONDS):
            if finer in offered and SECONDS[timeframe] % SECONDS[finer] == 0:
                return finer
        raise UserError(f"{self._settings.id} serves no candles from which {timeframe} bars can be made.")

    async def candle_pages(self, symbol: str, timeframe: Timeframe, since: int, until: int) -> AsyncIterator[Candles]:
        """Yield the bars of a served timeframe that open from `since` and close by `until`, oldest first."""
        length = SECONDS[timeframe]
        since = -(-since // length) * length
        while since + length <= until:
            bars = await self._bars(symbol, timeframe, since, self._page_size)
            bars = bars[bars.time >= since]
            if len(page := bars[bars.close_time <= until]):
                yield page
            if self.recent_bars_only:
                return
            if len(bars):
                since = int(bars.close_time[-1])
            elif self._settings.id in BINANCE_MARKETS:
                return
            else:
                # Binance skips ahead to its next bar; others answer for one page's span, which may be empty.
                since += self._page_size * length

    async def funding_pages(self, symbol: str, since: int, until: int) -> AsyncIterator[Funding]:
        """Yield the settlements from `since` and before `until`, oldest first."""
        client = self._perpetual_client()
        if not client.has.get("fetchFundingRateHistory"):
            return
        await self._load(client)
        if (name := perpetual_of(symbol)) not in client.markets:
            return
        while since < until:
            with self._translating_errors(f"the funding rates of {symbol}"):
                reply = await _funding_rates(client, name, max(0, since - 30) * 1000, (until + 30) * 1000)
                rows = _rows([(entry["timestamp"], entry["fundingRate"]) for entry in reply], 2)
            sound = ~faulty(rate_faults(rows))
            time, first = np.unique(settlement(rows.milliseconds[sound]), return_index=True)
            if (inside := (time >= since) & (time < until)).any():
                yield Funding(time[inside], rows.values[sound][first, 0][inside])
            if not len(time) or time[-1] < since:
                return
            since = int(time[-1]) + 60

    @property
    def _page_size(self) -> int:
        if self.recent_bars_only:
            return self.recent_bars_only
        if self._settings.id in BINANCE_MARKETS:
            return 1000
        features = self._client.features or {}
        market = features.get("spot") or (features.get("swap") or {}).get("linear") or {}
        return min(1000, int((market.get("fetchOHLCV") or {}).get("limit") or 100))

    def _perpetual_client(self) -> ccxt.Exchange:
        if self._perpetuals is None and (other := PERPETUALS_AT.get(self._settings.id)):
            self._perpetuals = connect(self._settings.model_copy(update={"id": other}))
        return self._perpetuals or self._client

    async def _bars(self, symbol: str, timeframe: Timeframe, since: int | None, limit: int) -> Candles:
        """Make one request. A bar that cannot be true is left out, as a gap; the forming bar is still in."""
        await self._load(self._client)
        name = market_symbol(self._client, symbol)
        with self._translating_errors(f"the candles of {symbol}"):
            reply = await self._client.fetch_ohlcv(name, timeframe, None if since is None else since * 1000, limit)
            rows = _rows([bar[:6] for bar in reply], 6)
        faults = bar_faults(rows, timeframe)
        sound = ~faulty(faults)
        if len(rows) > 1 and not sound.any():
            reason = next(reason for reason, mask in faults.items() if mask[0])
            raise Unavailable(f"{self.source} gave only unusable candles for {symbol}: {reason}")
        time, first = np.unique(rows.milliseconds[sound] // 1000, return_index=True)
        return Candles(timeframe, time, *np.ascontiguousarray(rows.values[sound][first].T))

    async def _forming_close(self, symbol: str) -> Decimal | None:
        with suppress(Unavailable, UserError, TimeoutError):
            async with asyncio.timeout(_SECOND_SOURCE_SECONDS):
                bars = await retry_read(lambda: self._bars(symbol, self.served_timeframe("1m"), None, 2))
            if len(bars) and bars.time[-1] >= epoch(wall_time()) - _CURRENT_SECONDS:
                return exact(bars.close.item(-1))
        return None

    async def _book_middle(self, symbol: str) -> Decimal | None:
        with suppress(Unavailable, UserError, TimeoutError), self._translating_errors(f"the order book of {symbol}"):
            async with asyncio.timeout(_SECOND_SOURCE_SECONDS):
                book = await self._client.fetch_order_book(market_symbol(self._client, symbol), 5)
            return (exact(book["bids"][0][0]) + exact(book["asks"][0][0])) / 2
        return None

    async def _load(self, client: ccxt.Exchange, *, again: bool = False) -> None:
        if again or not client.markets:
            with self._translating_errors("its markets"):
                await load_markets(client)
                if not client.markets:
                    raise ccxt.BadResponse("the list is empty")

    @contextmanager
    def _translating_errors(self, what: str) -> Iterator[None]:
        try:
            yield
        except ccxt.AuthenticationError as error:
            raise Unavailable(f"{self.source} does not give {what} without a key: {exchange_message(error)}") from error
        # ccxt's parsers raise the built-in errors when a reply has another shape than they expect.
        except (ccxt.BaseError, ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            cause = failure_in_words(error)
            raise Unavailable(f"{self.source} did not answer when asked for {what} ({cause})") from error


async def _funding_rates(client: ccxt.Exchange, name: str, start: int, end: int) -> list[Mapping[str, Any]]:
    """Read at least the first rates between these times, which are in milliseconds."""
    if not facts_of(client.id).pages_funding_backwards:
        return list(
            await client.fetch_funding_rate_history(name, start, 1000 if client.id in BINANCE_MARKETS else None)
        )
    rates: list[Mapping[str, Any]] = []
    while start <= end:
        page = await client.fetch_funding_rate_history(name, start, None, {"until": end})
        if not page or page[0]["timestamp"] > end:
            break
        rates, end = page + rates, page[0]["timestamp"] - 1
    return rates


def _rows(records: object, width: int) -> Rows:
    table = np.array(records, dtype=np.float64).reshape(-1, width)
    if not np.isfinite(table[:, 0]).all():
        raise ValueError("a record has no time")
    return Rows(table[:, 0].clip(-1, 1e15).astype(np.int64), table[:, 1:])
