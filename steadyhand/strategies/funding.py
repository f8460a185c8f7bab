"""Trades against the side that pays an unusually high funding rate."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from steadyhand.model.candles import Floats, History
from steadyhand.model.signal import Signal
from steadyhand.model.timeframe import Timeframe
from steadyhand.strategies.agent import Parameter, Reading
from steadyhand.strategies.indicators import INACTIVE_BARS, float_parameter, lagged, valid_bars
from steadyhand.strategies.strategy import Strategy, View

HOUR = 3_600
HORIZON_MINUTES = 8 * 60
STRESSED_PCT = 0.2
LONGEST_INTERVAL_HOURS = 24


class FundingStrategy(Strategy):
    name = "funding"
    parameters: ClassVar[Mapping[str, Parameter]] = {
        "entry_pct": Parameter(0.05, 0.02, 0.08, 0.01),
        "strong_pct": Parameter(0.10, 0.10, 0.20, 0.05),
    }
    lookback = INACTIVE_BARS
    uses_funding = True
    least_confidence = 0.55

    def __init__(self, timeframe: Timeframe, values: Mapping[str, float] | None = None) -> None:
        super().__init__(timeframe, values)
        self._entry = float_parameter(self, "entry_pct", 0, 10)
        self._strong = float_parameter(self, "strong_pct", self._entry, 10)

    def analyze(self, history: History) -> Mapping[str, Floats]:
        funding = history.funding
        settled = funding.time.astype(np.float64)
        # Exchanges change a market's interval, and stamp a settlement a moment late.
        hours = np.maximum(1, np.rint((settled - lagged(settled)) / HOUR))
        hours[hours > LONGEST_INTERVAL_HOURS] = np.nan
        fresh = history.candles.close_time <= history.align(funding.time, settled + hours * HOUR)
        rate_pct = history.align(funding.time, 100 * funding.rate * 8 / hours)
        return {"rate_pct": np.where(fresh & valid_bars(history.candles), rate_pct, np.nan)}

    def propose(self, view: View) -> Signal | None:
        rate = view.reading["rate_pct"]
        size = abs(rate)
        if size <= self._entry:
            return None
        return self.signal(
            view,
            -1 if rate > 0 else 1,
            f"{'longs' if rate > 0 else 'shorts'} are crowded: they pay {size:.3f}% per 8 h",
            strength=min(1.0, size / STRESSED_PCT),
            confidence=0.75 if size > self._strong else 0.55,
            horizon_minutes=HORIZON_MINUTES,
            time_limit_minutes=HORIZON_MINUTES,
            mood="stressed" if size >= STRESSED_PCT else None,
        )

    def describe(self, reading: Reading) -> str:
        return f"funding {reading['rate_pct']:+.3f}% per 8 h"
