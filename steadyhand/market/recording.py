"""Which recorded market, and which span of it, a backtest or a replay runs on."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from steadyhand.errors import UserError
from steadyhand.market.folder import read_candles, read_funding
from steadyhand.market.recorded import RecordedMarket
from steadyhand.market.synthetic import synthetic_candles, synthetic_funding
from steadyhand.model.timeframe import SECONDS, utc
from steadyhand.settings.desk import Settings

_SYNTHETIC_WARMUP_BARS = 1800
_SLACK = timedelta(days=1)
"""Dates are whole days, and data may begin or end inside one."""


@dataclass(frozen=True, slots=True)
class Recording:
    start: datetime
    end: datetime
    """The end is exclusive. Bars before `start` are the warm-up."""
    folder: str | None = None
    """Without a folder, the market is synthetic."""
    seed: int = 0

    def load(self, settings: Settings) -> RecordedMarket:
        if self.folder is not None:
            return read_market(Path(self.folder), settings)
        first = self.start - timedelta(seconds=_SYNTHETIC_WARMUP_BARS * settings.bar_seconds)
        return RecordedMarket(
            settings,
            {s: synthetic_candles(s, settings.timeframe, first, self.end, self.seed) for s in settings.symbols},
            {symbol: synthetic_funding(symbol, first, self.end, self.seed) for symbol in settings.symbols},
        )


def read_market(folder: Path, settings: Settings) -> RecordedMarket:
    return RecordedMarket(
        settings,
        {symbol: read_candles(folder, symbol, settings.timeframe) for symbol in settings.symbols},
        {symbol: read_funding(folder, symbol) for symbol in settings.symbols},
    )


def checked_span(market: RecordedMarket, start: datetime | None, end: datetime | None) -> tuple[datetime, datetime]:
    """Return the span, by default all of the data, from its first bar's open to its last bar's close."""
    for symbol, bars in market.series.items():
        if not len(bars):
            raise UserError(f"the candles of {symbol} do not fill one {bars.timeframe} bar")
    spans = {symbol: (utc(bars.time[0]), utc(bars.close_time[-1])) for symbol, bars in market.series.items()}
    first, last = min(span[0] for span in spans.values()), max(span[1] for span in spans.values())
    if start and end and start >= end:
        raise UserError(f"the start, {start:%F}, must be before the end, {end:%F}, which is exclusive")
    start, end = start or first, end or last
    asked = f"{start:%F} to {end:%F}"
    if not (first - _SLACK < start < last and first < end < last + _SLACK):
        raise UserError(f"{asked} is outside the data, which runs from {first:%F %H:%M} to {last:%F %H:%M}")
    opens, closes = [], []
    for symbol, bars in market.series.items():
        inside = bars.close_time[(bars.time >= start.timestamp()) & (bars.time < end.timestamp())]
        if not len(inside):
            raise UserError(
                f"{symbol} has no bars from {asked}: its data runs from {spans[symbol][0]:%F} to {spans[symbol][1]:%F}"
            )
        opens.append(inside[0] - SECONDS[bars.timeframe])
        closes.append(inside[-1])
    return utc(min(opens)), utc(max(closes))
