"""The agent that computes the standard indicators, and combines them into a direction and a strength."""

from collections.abc import Mapping

import numpy as np

from steadyhand.model.candles import Candles, Floats, History
from steadyhand.model.timeframe import Timeframe
from steadyhand.strategies.agent import Agent, Reading, rounded
from steadyhand.strategies.indicators import LONGEST_LOOKBACK, compare, deviation, mean, restart_after_gaps

HIGHER: Mapping[Timeframe, Timeframe] = {
    "1m": "5m",
    "3m": "15m",
    "5m": "30m",
    "15m": "1h",
    "30m": "2h",
    "1h": "4h",
    "2h": "8h",
    "4h": "1d",
    "6h": "1d",
    "8h": "1d",
    "12h": "1d",
}
HIGHER_FAST, HIGHER_SLOW = 20, 50
BAND_BARS = 20
LEAST_SCORE = 0.3


def trend_indicators(candles: Candles) -> dict[str, Floats]:
    import talib  # It imports pandas, which takes half a second.

    return {
        "ema_fast": talib.EMA(candles.close, 9),
        "ema_mid": talib.EMA(candles.close, 21),
        "ema_slow": talib.EMA(candles.close, 50),
        "adx": talib.ADX(candles.high, candles.low, candles.close, 14),
        "atr": talib.ATR(candles.high, candles.low, candles.close, 14),
    }


def ema_order(columns: Mapping[str, Floats]) -> Floats:
    """Returns 1 where the three averages are stacked upwards, and -1 where they are stacked downwards."""
    return (compare(columns["ema_fast"], columns["ema_mid"]) + compare(columns["ema_mid"], columns["ema_slow"])) / 2


def _indicators(candles: Candles) -> dict[str, Floats]:
    import talib

    macd, macd_signal, _ = talib.MACD(candles.close, 12, 26, 9)
    return trend_indicators(candles) | {"rsi": talib.RSI(candles.close, 14), "macd": macd, "macd_signal": macd_signal}


def _outside(values: Floats, low: float, high: float) -> Floats:
    level = rounded(values)
    return (level > high).astype(np.float64) - (level < low)


class Technical(Agent):
    name = "technical"
    lookback = LONGEST_LOOKBACK

    def __init__(self, timeframe: Timeframe, values: Mapping[str, float] | None = None) -> None:
        super().__init__(timeframe, values)
        self.higher = {HIGHER[timeframe]: HIGHER_SLOW + 1} if timeframe in HIGHER else {}

    def analyze(self, history: History) -> Mapping[str, Floats]:
        candles = history.candles
        columns = restart_after_gaps(candles, _indicators)
        width = 4 * deviation(candles.close, BAND_BARS, noise=0)
        bollinger = 0.5 + (candles.close - mean(candles.close, BAND_BARS)) / width
        macd, macd_signal = (rounded(columns[name] / candles.close) for name in ("macd", "macd_signal"))
        volume_ratio = candles.volume / mean(candles.volume, BAND_BARS)
        higher_trend = self._higher_trend(history)
        score = rounded(
            0.30 * ema_order(columns)
            + 0.20 * np.sign(macd - macd_signal)
            + 0.15 * _outside(columns["rsi"], 45, 55)
            + 0.10 * _outside(bollinger, 0.25, 0.75)
            + 0.25 * higher_trend
        )
        direction = np.sign(score) * (np.abs(score) >= LEAST_SCORE)
        backing = 0.5 + 0.4 * np.minimum(1, rounded(columns["adx"]) / 40) + 0.1 * np.minimum(1, volume_ratio)
        return {
            "direction": direction,
            "strength": direction * score * backing,
            **columns,
            "bollinger": bollinger,
            "volume_ratio": volume_ratio,
            "higher_trend": higher_trend,
        }

    def _higher_trend(self, history: History) -> Floats:
        """Returns the higher timeframe's trend from -1 to 1, or 0 where it has too little history."""
        candles = history.higher.get(HIGHER[self.timeframe]) if self.higher else None
        if not candles:
            return np.zeros(len(history.candles))
        fast, slow = mean(candles.close, HIGHER_FAST), mean(candles.close, HIGHER_SLOW)
        trend = (compare(candles.close, fast) + compare(fast, slow)) / 2
        return np.nan_to_num(history.align(candles.close_time, trend))

    def describe(self, reading: Reading) -> str:
        levels = f"RSI {reading['rsi']:.0f}, ADX {reading['adx']:.0f}"
        if not reading["direction"]:
            return f"no direction, {levels}"
        return f"{'up' if reading['direction'] > 0 else 'down'}, strength {reading['strength']:.2f}, {levels}"
