"""Gathering what agents need to read."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Protocol

from steadyhand.model.candles import Candles, Funding, History
from steadyhand.model.timeframe import Timeframe, utc
from steadyhand.portfolio.correlation import correlated, correlation_bars
from steadyhand.portfolio.ledger import Ledger
from steadyhand.settings.desk import Settings
from steadyhand.strategies.agent import Agent

FUNDING_LOOKBACK = timedelta(days=7)


class PriceHistory(Protocol):
    """A market, or the store's copy of one."""

    async def candles(self, symbol: str, timeframe: Timeframe, now: datetime, count: int) -> Candles: ...

    async def funding(self, symbol: str, after: datetime, until: datetime) -> Funding: ...


@dataclass(frozen=True, slots=True)
class HistoryDepth:
    """Says how many bars of each timeframe to read, and whether to read funding rates."""

    timeframe: Timeframe
    bars: dict[Timeframe, int]
    funding: bool


def depth_of(agents: Sequence[Agent], earlier: int | None = None) -> HistoryDepth:
    """Return the depth for the latest bar's readings and `earlier` ones before it; by default, for a warm-up."""
    timeframe = agents[0].timeframe
    bars: dict[Timeframe, int] = {}
    for agent in agents:
        extra = agent.warmup if earlier is None else earlier
        bars[timeframe] = max(bars.get(timeframe, 0), agent.lookback + extra)
        for longer, lookback in agent.higher.items():
            bars[longer] = max(bars.get(longer, 0), lookback + extra)
    return HistoryDepth(timeframe, bars, any(agent.uses_funding for agent in agents))


async def history_of(past: PriceHistory, symbol: str, depth: HistoryDepth, now: datetime) -> History:
    higher = {timeframe: await past.candles(symbol, timeframe, now, count) for timeframe, count in depth.bars.items()}
    candles = higher.pop(depth.timeframe)
    if not (depth.funding and len(candles)):
        return History(symbol, candles, higher)
    return History(symbol, candles, higher, await past.funding(symbol, utc(candles.time[0]) - FUNDING_LOOKBACK, now))


async def correlations(
    past: PriceHistory, symbols: Sequence[str], ledger: Ledger, settings: Settings, now: datetime
) -> dict[str, tuple[str, ...]]:
    """Return, for each symbol that may be entered, the held or entered symbols that move with it."""
    involved = [symbol for symbol in settings.symbols if symbol in symbols or symbol in ledger.positions]
    if not (settings.risk.limit_correlation and symbols and len(involved) > 1):
        return {}
    count = correlation_bars(settings)
    candles = {symbol: await past.candles(symbol, settings.timeframe, now, count) for symbol in involved}
    return correlated(symbols, candles, settings.risk.correlation_threshold)
