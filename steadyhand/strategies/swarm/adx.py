"""The swarm member that scores the trend's strength (ADX) against its recent values."""

from collections.abc import Mapping

import numpy as np

from steadyhand.model.candles import Candles, Floats, History
from steadyhand.strategies.agent import Reading
from steadyhand.strategies.indicators import restart_after_gaps
from steadyhand.strategies.swarm.member import Member, z_score
from steadyhand.strategies.swarm.moving_average import with_direction


def _adx(candles: Candles) -> dict[str, Floats]:
    import talib  # It imports pandas, which takes half a second.

    return {"adx": talib.ADX(candles.high, candles.low, candles.close, 14)}


class Adx(Member):
    name = "adx"

    def analyze(self, history: History) -> Mapping[str, Floats]:
        # The swarm reads 300 bars of it, and the oldest of those has had only the rest of the lookback to settle.
        adx = np.round(restart_after_gaps(history.candles, _adx)["adx"], 2)
        return with_direction(z_score(adx), history) | {"adx": adx}

    def describe(self, reading: Reading) -> str:
        return f"ADX {reading['adx']:.0f}, {super().describe(reading)}"
