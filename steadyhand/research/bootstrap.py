"""How much of a result could be the luck of which months came, and in what order."""

from dataclasses import dataclass

import numpy as np

from steadyhand.model.timeframe import DAY
from steadyhand.research.curve import Curve

BLOCK_DAYS = 30
"""The length of the runs in which days are drawn, which keeps volatile spells and short trends together."""
DRAWS = 1000
COVERAGE_PCT = 90

Interval = tuple[float, float]


@dataclass(frozen=True, slots=True)
class Intervals:
    sharpe: Interval
    return_pct: Interval
    max_drawdown_pct: Interval


def intervals(curve: Curve) -> Intervals:
    """Estimates intervals by a seeded circular block bootstrap of the daily returns."""
    _, daily = curve.returns("D")
    days, random = len(daily), np.random.default_rng(0)
    time, drawn = np.arange(days + 1, dtype=np.int64) * DAY, []
    for starts in random.integers(days, size=(DRAWS, days // BLOCK_DAYS + 1, 1)):
        growth = 1 + daily.take((starts + np.arange(BLOCK_DAYS)).ravel()[:days], mode="wrap")
        figures = Curve(time, np.append(1.0, growth.cumprod())).performance()
        drawn.append((figures.sharpe, figures.return_pct, figures.max_drawdown_pct))
    lows, highs = np.percentile(drawn, [50 - COVERAGE_PCT / 2, 50 + COVERAGE_PCT / 2], axis=0).tolist()
    return Intervals(*zip(lows, highs, strict=True))
