"""The swarm member that measures whether moves persist (a Hurst exponent above 0.5) or reverse (below it).

Both methods measure a segment ending at every bar, once, and then average the segments inside each window. That uses
overlapping segments, which is steadier than cutting each window afresh, and far quicker.
"""

from collections.abc import Mapping
from math import gamma, log, pi, sqrt
from typing import ClassVar

import numpy as np

from steadyhand.model.candles import Floats, History
from steadyhand.model.timeframe import Timeframe
from steadyhand.strategies.agent import Parameter, Reading
from steadyhand.strategies.indicators import deviation, int_parameter, lagged, mean, valid_closes
from steadyhand.strategies.swarm.member import Member, z_score
from steadyhand.strategies.swarm.moving_average import with_direction

WINDOW = 256
SHORTEST_WINDOW = 128
SCALES = (8, 16, 32, 64)


def dfa(closes: Floats) -> Floats:
    """Estimates the exponent by detrended fluctuation analysis, with the log price as the profile."""
    prices = np.log(closes)
    return _exponent([np.sqrt(_in_window(_residual_variance(prices, scale), scale)) for scale in SCALES])


def rescaled_range(closes: Floats) -> Floats:
    """Estimates the exponent by R/S relative to that of noise, which plain R/S reads as persistent at these scales."""
    prices = np.log(closes)
    return 0.5 + _exponent([_in_window(_range(prices, scale), scale) / _range_of_noise(scale) for scale in SCALES])


def _paths(prices: Floats, scale: int) -> Floats:
    """Row k is the change over the first k + 1 returns of the segment that ends at each bar."""
    padded = np.concatenate((np.full(scale, np.nan), prices))
    steps = np.lib.stride_tricks.sliding_window_view(padded, len(prices))
    paths: Floats = steps[1:] - steps[0]
    return paths


def _residual_variance(prices: Floats, scale: int) -> Floats:
    total, squares, tilt = np.zeros((3, len(prices)))
    for step, change in enumerate(_paths(prices, scale)):
        total += change
        squares += change * change
        tilt += (step - (scale - 1) / 2) * change
    variance: Floats = np.maximum(0, squares - total**2 / scale - tilt**2 * 12 / (scale**3 - scale)) / scale
    return variance


def _range(prices: Floats, scale: int) -> Floats:
    paths = _paths(prices, scale)
    paths -= np.arange(1, scale + 1)[:, None] / scale * paths[-1]
    spread: Floats = np.ptp(paths, axis=0)
    return spread / deviation(prices - lagged(prices), scale)


def _range_of_noise(scale: int) -> float:
    """Returns Anis and Lloyd's expected R/S of independent returns."""
    return gamma((scale - 1) / 2) / (sqrt(pi) * gamma(scale / 2)) * sum(sqrt(scale / k - 1) for k in range(1, scale))


def _in_window(segments: Floats, scale: int) -> Floats:
    return mean(segments, WINDOW - scale + 1, least=SHORTEST_WINDOW - scale + 1)


def _exponent(sizes: list[Floats]) -> Floats:
    """Returns the slope of log size on log scale."""
    centre = sum(map(log, SCALES)) / len(SCALES)
    offsets = [log(scale) - centre for scale in SCALES]
    slope = np.zeros(len(sizes[0]))
    for offset, size in zip(offsets, sizes, strict=True):
        slope += offset * np.log(size)
    return slope / sum(offset * offset for offset in offsets)


class Hurst(Member):
    name = "hurst"
    parameters: ClassVar[Mapping[str, Parameter]] = {"hurst_method": Parameter(0, 0, 0, 1)}

    def __init__(self, timeframe: Timeframe, values: Mapping[str, float] | None = None) -> None:
        super().__init__(timeframe, values)
        self._method = (dfa, rescaled_range)[int_parameter(self, "hurst_method", 0, 1)]

    def analyze(self, history: History) -> Mapping[str, Floats]:
        close = valid_closes(history.candles)
        exponent = np.where(np.isnan(close), np.nan, self._method(close))
        return with_direction(z_score(exponent), history) | {"hurst": exponent}

    def describe(self, reading: Reading) -> str:
        return f"Hurst {reading['hurst']:.2f}, {super().describe(reading)}"
