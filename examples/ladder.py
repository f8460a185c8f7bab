"""Buys a breakout, and sells a quarter at each of four profits. An example of the interface, not advice."""

from pandas import DataFrame

from steadyhand import History, Signal, Strategy, View

PROFITS = (0.04, 0.08, 0.12, 0.20)


class Ladder(Strategy):
    name, lookback = "ladder", 61

    def analyze(self, history: History) -> DataFrame:
        bars = history.candles.frame()
        bars["breakout"] = bars.close > bars.high.rolling(60).max().shift()
        return bars[["breakout"]]

    def propose(self, view: View) -> Signal | None:
        position = view.position
        if position is None:
            if view.reading["breakout"]:
                return self.signal(view, 1, "a 60-bar high", stop=0.93 * view.close, tag="breakout")
            return None
        entry = float(position.entry_price)
        reached = sum(view.close >= entry * (1 + profit) for profit in PROFITS)
        exposure = 1 - reached / len(PROFITS)
        if exposure >= position.exposure:
            return None
        # The stop follows one step behind: to the entry after the first sale, to the first profit after the second.
        stop = entry * (1 + (0, *PROFITS)[reached - 1])
        return self.adjust(view, f"{PROFITS[reached - 1]:.0%} up", stop=stop, exposure=exposure, tag=f"step {reached}")
