"""The candles and funding rates that a desk has stored, as a market for a backtest."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta

from steadyhand.market.history import FUNDING_LOOKBACK
from steadyhand.market.merge import join_candles, join_funding
from steadyhand.market.recorded import RecordedMarket
from steadyhand.model.candles import Candles, Funding
from steadyhand.model.records import record
from steadyhand.model.timeframe import SECONDS, Timeframe, epoch, utc
from steadyhand.portfolio.correlation import correlation_bars
from steadyhand.portfolio.universe import priced_symbols
from steadyhand.settings.desk import Settings
from steadyhand.store.candles import StoredMarket
from steadyhand.store.checkpoints import Checkpoint
from steadyhand.store.database import Database

_LOOK_PAST_THE_END = timedelta(days=2)
"""A recorded market takes a symbol for delisted once the others have gone on for a day without it."""


@record
class StoredPrices:
    traded: tuple[str, ...]
    candles: dict[tuple[str, Timeframe], Candles]
    funding: dict[str, Funding]


async def read_prices(database: Database, checkpoints: Sequence[Checkpoint], end: datetime) -> StoredPrices:
    """Reads every series that the checkpoints' configs need, from the warm-up to the end."""
    start, until = checkpoints[0].time, end + _LOOK_PAST_THE_END
    traded = dict.fromkeys(s for each in checkpoints for s in priced_symbols(each.state, each.setup.settings))
    prices = StoredPrices(tuple(traded), {}, {})
    symbols, warm_ups = dict(traded), dict[Timeframe, int]()
    for setup in (each.setup for each in checkpoints):
        depth = setup.lineup.depth
        symbols |= dict.fromkeys(depth.references)
        for timeframe, bars in (*depth.bars.items(), (depth.timeframe, correlation_bars(setup.settings))):
            warm_ups[timeframe] = max(bars, warm_ups.get(timeframe, 0))
    # The source changes with the exchange's address, so each has a part of the series.
    for source in dict.fromkeys(each.setup.source for each in checkpoints):
        stored = StoredMarket(database, source)
        for symbol in symbols:
            for timeframe, bars in warm_ups.items():
                count = bars + 1 + (epoch(until) - epoch(start)) // SECONDS[timeframe]
                candles = await stored.candles(symbol, timeframe, until, count)
                earlier = prices.candles.get((symbol, timeframe))
                prices.candles[symbol, timeframe] = join_candles([candles, earlier]) if earlier else candles
            own = prices.candles[symbol, checkpoints[0].setup.settings.timeframe]
            if len(own):
                rates = await stored.funding(symbol, utc(own.time[0]) - FUNDING_LOOKBACK, until)
                prices.funding[symbol] = join_funding([rates, prices.funding.get(symbol, Funding())])
    return prices


class DeskMarket(RecordedMarket):
    """Serves longer bars as the desk stored them, since those reach further back than its own timeframe's."""

    def __init__(self, settings: Settings, prices: StoredPrices) -> None:
        # The members of a universe come from the desk, which has stored no candles of the other candidates.
        listed = settings.model_copy(update={"universe": None, "symbols": prices.traded})
        own = {symbol: bars for (symbol, timeframe), bars in prices.candles.items() if timeframe == settings.timeframe}
        super().__init__(listed, own, prices.funding)
        self._stored: Mapping[tuple[str, Timeframe], Candles] = prices.candles
        self._timeframe = settings.timeframe

    async def candles(self, symbol: str, timeframe: Timeframe, now: datetime, count: int) -> Candles:
        if timeframe == self._timeframe:
            return await super().candles(symbol, timeframe, now, count)
        return self._stored[symbol, timeframe].closed_by(now, count)
