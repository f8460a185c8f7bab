"""The agent that reports the last bar's close, volume and volatility, which every decision starts from."""

from collections.abc import Mapping
from datetime import datetime

import numpy as np

from steadyhand.model.candles import Floats, History
from steadyhand.model.intent import MarketFacts
from steadyhand.model.money import exact
from steadyhand.model.timeframe import epoch, utc
from steadyhand.settings.desk import Settings
from steadyhand.strategies.agent import Agent, Reading

_RETURNS = 100


class MarketData(Agent):
    name = "market_data"
    lookback = _RETURNS + 1

    def analyze(self, history: History) -> Mapping[str, Floats]:
        candles = history.candles
        returns = np.nan_to_num(np.diff(np.log(candles.close), prepend=np.nan), posinf=0, neginf=0)
        count = np.clip(np.arange(len(candles)), 1, _RETURNS)
        mean, square = (np.convolve(x, np.ones(_RETURNS))[: len(candles)] / count for x in (returns, returns**2))
        return {
            "closed": candles.close_time.astype(np.float64),
            "close": candles.close,
            "volume": candles.volume,
            "sigma": np.sqrt(np.maximum(square - mean**2, 0)),
        }

    def describe(self, reading: Reading) -> str:
        return f"closed at {reading['close']:.8g} on {utc(reading['closed']):%Y-%m-%d %H:%M}"


def facts_of(reading: Reading, time: datetime, settings: Settings, correlated: tuple[str, ...] = ()) -> MarketFacts:
    """Returns what the risk rules need from a reading. `time` is the close of the bar that should be the latest."""
    return MarketFacts(
        (epoch(time) - int(reading["closed"])) // settings.bar_seconds, exact(reading["volume"]), correlated
    )
