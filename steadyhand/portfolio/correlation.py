"""Which symbols move together."""

from collections.abc import Iterable, Mapping
from itertools import compress, product

import numpy as np

from steadyhand.model.candles import Candles, Floats
from steadyhand.model.timeframe import DAY
from steadyhand.settings.desk import Settings

_LEAST_BARS = 20


def correlation_bars(settings: Settings) -> int:
    return settings.risk.correlation_days * DAY // settings.bar_seconds + 1


def correlated(symbols: Iterable[str], candles: Mapping[str, Candles], threshold: float) -> dict[str, tuple[str, ...]]:
    """Returns, for each of `symbols`, the others in `candles` whose returns correlate at `threshold` or more."""
    names, series = list(candles), list(candles.values())
    # Symbols with the same bars, as a rule all of them, are compared in one product rather than pair by pair.
    alike: dict[bytes, list[int]] = {}
    for index, bars in enumerate(series):
        alike.setdefault(bars.time.tobytes(), []).append(index)
    close = np.zeros((len(names), len(names)), bool)
    for rows, columns in product(alike.values(), repeat=2):
        times = series[rows[0]].time, series[columns[0]].time
        _, mine, theirs = np.intersect1d(*times, assume_unique=True, return_indices=True)
        if len(mine) >= _LEAST_BARS:
            left = _standard_returns(np.array([series[row].close[mine] for row in rows]))
            right = _standard_returns(np.array([series[column].close[theirs] for column in columns]))
            close[np.ix_(rows, columns)] = np.einsum("it,jt->ij", left, right).round(8) >= threshold
    np.fill_diagonal(close, False)
    return {symbol: tuple(compress(names, close[names.index(symbol)].tolist())) for symbol in symbols}


def _standard_returns(closes: Floats) -> Floats:
    """Standardises each row's returns, so that two rows' product is their correlation. A flat row gives 0."""
    returns = np.diff(np.log(closes))
    returns -= returns.mean(axis=1, keepdims=True)
    length = np.sqrt((returns * returns).sum(axis=1, keepdims=True))
    standard: Floats = returns / np.where(length > 0, length, np.inf)
    return standard
