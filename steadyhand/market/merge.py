"""Joining several stretches of one series. Where two have the same time, the earlier in the list wins."""

from collections.abc import Sequence

import numpy as np

from steadyhand.model.candles import Candles, Floats, Funding


def bar_values(candles: Candles) -> Floats:
    return np.column_stack((candles.open, candles.high, candles.low, candles.close, candles.volume))


def join_candles(parts: Sequence[Candles]) -> Candles:
    time, first = np.unique(np.concatenate([part.time for part in parts]), return_index=True)
    values = np.concatenate([bar_values(part) for part in parts])[first]
    return Candles(parts[0].timeframe, time, *np.ascontiguousarray(values.T))


def join_funding(parts: Sequence[Funding]) -> Funding:
    if not parts:
        return Funding()
    time, first = np.unique(np.concatenate([part.time for part in parts]), return_index=True)
    return Funding(time, np.concatenate([part.rate for part in parts])[first])
