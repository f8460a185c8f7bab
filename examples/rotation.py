"""Holds the five coins that rose most in 30 days, chosen each Monday. An example of the interface, not advice."""

from collections.abc import Mapping

from pandas import Series

from steadyhand import History, Strategy, Target, View


class Rotation(Strategy):
    name, lookback = "rotation", 31

    def analyze(self, history: History) -> dict[str, Series]:
        close = history.candles.frame().close
        return {"momentum": close / close.shift(30) - 1}

    def targets(self, views: Mapping[str, View]) -> dict[str, Target] | None:
        if next(iter(views.values())).time.weekday() != 0:
            return None
        candidates = [view for view in views.values() if view.in_universe]
        best = sorted(candidates, key=lambda view: -view.reading["momentum"])[:5]
        # A coin that is held keeps the stop that it was bought with.
        return {v.symbol: Target(0.1, stop=None if v.position else 0.6 * v.close, tag="top five") for v in best}
