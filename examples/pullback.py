"""Buys a dip while the daily trend is up, and sells the bounce. An example of the interface, not advice."""

import talib
from pandas import DataFrame

from steadyhand import History, Parameter, Signal, Strategy, View


class Pullback(Strategy):
    name = "pullback"
    parameters = {
        "buy_rsi": Parameter(default=40, low=30, high=45, step=5),
        "sell_rsi": Parameter(default=65, low=55, high=75, step=10),
        "trend_days": Parameter(default=50, low=25, high=100, step=25),
    }
    lookback = 300  # RSI is recursive, and needs this many bars to forget where it began.
    higher = {"1d": 100}

    def analyze(self, history: History) -> DataFrame:
        bars, daily = history.candles.frame(), history.higher["1d"]
        closes = daily.frame().close
        above_average = closes / closes.rolling(int(self.values["trend_days"])).mean() - 1
        bars["trend"] = history.align(daily.close_time, above_average)
        bars["rsi"] = talib.RSI(history.candles.close, 14)
        bars["floor"] = bars.low.rolling(30).min()
        return bars[["trend", "rsi", "floor"]]

    def propose(self, view: View) -> Signal | None:
        trend, rsi, floor = view.reading["trend"], view.reading["rsi"], view.reading["floor"]
        if view.position is None and trend > 0 and rsi < self.values["buy_rsi"]:
            return self.signal(view, 1, f"RSI dipped to {rsi:.0f} in an uptrend", stop=0.95 * floor)
        if view.position and rsi > self.values["sell_rsi"]:
            return self.signal(view, 0, f"RSI is back at {rsi:.0f}")
        return None
