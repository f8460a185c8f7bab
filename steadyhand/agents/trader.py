"""The neutral trader, following its plain rule."""

from collections.abc import Mapping

from steadyhand.agents.strategy import Strategy, View
from steadyhand.agents.technical import Technical
from steadyhand.model.candles import Floats, History
from steadyhand.model.signal import Signal
from steadyhand.model.timeframe import Timeframe


class Trader(Strategy):
    name = "trader"
    least_confidence = 0.60
    least_reward_to_risk = 2.0

    def __init__(self, timeframe: Timeframe, values: Mapping[str, float] | None = None) -> None:
        super().__init__(timeframe, values)
        self._technical = Technical(timeframe)
        self.lookback, self.higher = self._technical.lookback, self._technical.higher

    def analyze(self, history: History) -> Mapping[str, Floats]:
        columns = self._technical.columns(history)
        return {name: columns[name] for name in ("direction", "strength", "atr")}

    def propose(self, view: View) -> Signal | None:
        direction, distance = int(view.reading["direction"]), 2 * view.reading["atr"]
        reward = 1.25 * self.least_reward_to_risk * distance
        if not direction or reward >= view.close:
            return None
        return self.signal(
            view,
            direction,
            "rule-based: the technical direction",
            strength=view.reading["strength"],
            exposure=0.75,
            stop=view.close - direction * distance,
            target=view.close + direction * reward,
        )
