"""The copy of a market's history that agents read. It grows past what the exchange still serves."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

import numpy as np

from steadyhand.market.history import FUNDING_LOOKBACK, HistoryDepth
from steadyhand.market.market import Market
from steadyhand.model.candles import Candles, Funding
from steadyhand.model.timeframe import SECONDS, Timeframe, epoch, utc
from steadyhand.store.database import Database

# One binary value reads some ten times faster than its rows would.
_CANDLES = """
SELECT string_agg(
    float8send(time) || float8send(open) || float8send(high) || float8send(low) || float8send(close)
    || float8send(volume), ''::bytea
) FROM (
    SELECT * FROM candles WHERE source = $1 AND symbol = $2 AND timeframe = $3 AND time <= $4
    ORDER BY time DESC LIMIT $5
) AS latest
"""
_FUNDING = """
SELECT time, rate FROM funding_rates WHERE source = $1 AND symbol = $2 AND time > $3 AND time <= $4 ORDER BY time
"""
_SAVE_CANDLES = """
INSERT INTO candles
SELECT $1, $2, $3, * FROM unnest($4::bigint[], $5::float8[], $6::float8[], $7::float8[], $8::float8[], $9::float8[])
ON CONFLICT (source, symbol, timeframe, time) DO UPDATE
SET open = excluded.open, high = excluded.high, low = excluded.low, close = excluded.close, volume = excluded.volume
WHERE candles IS DISTINCT FROM excluded
"""
_SAVE_FUNDING = (
    "INSERT INTO funding_rates SELECT $1, $2, * FROM unnest($3::bigint[], $4::float8[]) ON CONFLICT DO NOTHING"
)


@dataclass(slots=True)
class StoredMarket:
    database: Database
    source: str
    _copied: dict[tuple[str, Timeframe | None], int] = field(default_factory=dict)
    """The time up to which this process has copied each series without a gap."""
    _oldest: dict[str, int] = field(default_factory=dict)
    """The first bar that this process has copied of each symbol, in the desk's timeframe."""
    _reached: dict[str, int] = field(default_factory=dict)
    """The time back to which each reference has been asked for."""

    async def candles(self, symbol: str, timeframe: Timeframe, now: datetime, count: int) -> Candles:
        latest = epoch(now) - SECONDS[timeframe]
        packed = await self.database.fetchval(_CANDLES, self.source, symbol, timeframe, latest, count)
        rows = np.frombuffer(packed or b"", ">f8").reshape(-1, 6)
        return Candles.from_rows(timeframe, rows[rows[:, 0].argsort()])

    async def funding(self, symbol: str, after: datetime, until: datetime) -> Funding:
        rows = await self.database.fetch(_FUNDING, self.source, symbol, epoch(after), epoch(until))
        return Funding(np.array([row[0] for row in rows], np.int64), np.array([row[1] for row in rows], np.float64))

    def deepened(self, reference: str, depth: HistoryDepth, beside: Iterable[str], now: datetime) -> HistoryDepth:
        """Returns the depth at which a reference covers these symbols' bars, which gaps make reach further back."""
        oldest = min((self._oldest[symbol] for symbol in beside if symbol in self._oldest), default=None)
        if oldest is None:
            return depth
        if oldest < self._reached.get(reference, epoch(now)):
            self._reached[reference] = oldest
            self._copied = {key: time for key, time in self._copied.items() if key[0] != reference}
        extra = max(0, epoch(now) - oldest - depth.bars[depth.timeframe] * SECONDS[depth.timeframe])
        return replace(depth, bars={each: count + -(-extra // SECONDS[each]) for each, count in depth.bars.items()})

    async def copy_candles(self, market: Market, symbol: str, depth: HistoryDepth, now: datetime) -> bool:
        """Copies the market's new candles, and returns whether it had the bar that closed at `now`."""
        for timeframe, count in depth.bars.items():
            if (copied := self._copied.get((symbol, timeframe))) is not None:
                if epoch(now) < copied + SECONDS[timeframe]:
                    continue
                # One bar again, in case the exchange corrected it after its close.
                count = min(count, (epoch(now) - copied) // SECONDS[timeframe] + 1)
            bars = await market.candles(symbol, timeframe, now, count)
            if len(bars):
                columns = [c.tolist() for c in (bars.time, bars.open, bars.high, bars.low, bars.close, bars.volume)]
                await self.database.execute(_SAVE_CANDLES, self.source, symbol, timeframe, *columns)
                self._copied[symbol, timeframe] = int(bars.close_time[-1])
                if timeframe == depth.timeframe:
                    self._oldest.setdefault(symbol, int(bars.time[0]))
        return self._copied.get((symbol, depth.timeframe), 0) >= epoch(now)

    async def copy_funding(self, market: Market, symbol: str, depth: HistoryDepth, now: datetime) -> None:
        span = timedelta(seconds=depth.bars[depth.timeframe] * SECONDS[depth.timeframe])
        copied = self._copied.get((symbol, None))
        rates = await market.funding(symbol, utc(copied) if copied else now - span - FUNDING_LOOKBACK, now)
        if len(rates.time):
            await self.database.execute(_SAVE_FUNDING, self.source, symbol, rates.time.tolist(), rates.rate.tolist())
            self._copied[symbol, None] = int(rates.time[-1])
