"""Brings the best prices of a desk's positions up to date, before its strategies are asked."""

from datetime import datetime

from steadyhand.execution.ledger_store import LedgerStore
from steadyhand.market.history import HistoryDepth, PriceHistory
from steadyhand.model.timeframe import SECONDS
from steadyhand.portfolio.best_price import with_best_price


async def update_best_prices(store: LedgerStore, past: PriceHistory, depth: HistoryDepth, time: datetime) -> None:
    """Reads all of a position's bars that the desk has copied, so that those of missed cycles count too."""
    timeframe, candles = depth.timeframe, {}
    for symbol, position in (await store.read()).positions.items():
        if count := min(position.bars_closed_by(time, SECONDS[timeframe]), depth.bars[timeframe]):
            candles[symbol] = await past.candles(symbol, timeframe, time, count)
    if candles:
        async with store.edit() as ledger:
            for symbol, bars in candles.items():
                if held := ledger.positions.get(symbol):
                    ledger.positions[symbol] = with_best_price(held, bars, 0, len(bars))
