"""Which symbols move together."""

from collections.abc import Iterable, Mapping

import numpy as np

from steadyhand.model.candles import Candles
from steadyhand.model.timeframe import DAY
from steadyhand.settings.desk import Settings

_LEAST_BARS = 20


def correlation_bars(settings: Settings) -> int:
    return settings.risk.correlation_days * DAY // settings.bar_seconds + 1


def correlated(symbols: Iterable[str], candles: Mapping[str, Candles], threshold: float) -> dict[str, tuple[str, ...]]:
    """For each of `symbols`, the others in `candles` whose returns, over the bars that both have, are that close."""
    return {
        symbol: tuple(
            other for other in candles if other != symbol and _correlation(candles[symbol], candles[other]) >= threshold
        )
        for symbol in symbols
    }


def _correlation(one: Candles, other: Candles) -> float:
    _, mine, theirs = np.intersect1d(one.time, other.time, assume_unique=True, return_indices=True)
    if len(mine) < _LEAST_BARS:
        return 0.0
    x, y = np.diff(np.log(one.close[mine])), np.diff(np.log(other.close[theirs]))
    x, y = x - x.mean(), y - y.mean()
    spread = float(np.sqrt(x.dot(x) * y.dot(y)))
    return round(float(x.dot(y)) / spread, 8) if spread > 0 else 0.0
