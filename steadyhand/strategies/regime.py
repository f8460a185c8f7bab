"""The agent that classifies the market's trend and volatility, which set an entry's size and a signal's mood."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Literal

import numpy as np

from steadyhand.model.candles import Floats, History
from steadyhand.model.money import ONE
from steadyhand.model.signal import Mood
from steadyhand.strategies.agent import Agent, Reading, rounded, significant
from steadyhand.strategies.indicators import LONGEST_LOOKBACK, median, restart_after_gaps
from steadyhand.strategies.technical import ema_order, trend_indicators

UP, DOWN, RANGE = 1.0, -1.0, 0.0
HIGH, NORMAL, LOW = 1.0, 0.0, -1.0
UNKNOWN = 2.0

TrendName = Literal["up", "down", "range", "unknown"]
_TRENDS: Mapping[float, TrendName] = {UP: "up", DOWN: "down", RANGE: "range", UNKNOWN: "unknown"}
_VOLATILITIES = {HIGH: "high", NORMAL: "normal", LOW: "low", UNKNOWN: "unknown"}
_MOODS: Mapping[float, Mood] = {UP: "risk_on", DOWN: "risk_off", RANGE: "transition", UNKNOWN: "transition"}
_HALF, _THREE_QUARTERS = Decimal("0.5"), Decimal("0.75")


class Regime(Agent):
    name = "regime"
    lookback = LONGEST_LOOKBACK
    warmup = 200

    def analyze(self, history: History) -> Mapping[str, Floats]:
        """Classifies each bar on its own; `remember` decides whether the regime has changed."""
        columns = restart_after_gaps(history.candles, trend_indicators)
        adx, atr, order = rounded(columns["adx"]), significant(columns["atr"]), ema_order(columns)
        ratio = rounded(atr / median(atr, 100))
        trend = np.select(
            [np.isnan(order), (adx > 25) & (np.abs(order) == 1), adx < 20], [np.nan, order, RANGE], UNKNOWN
        )
        volatility = np.select([~np.isfinite(ratio), ratio > 2, ratio < 0.5], [UNKNOWN, HIGH, LOW], NORMAL)
        return {"trend_seen": trend, "volatility_seen": volatility, "adx": adx}

    def remember(self, previous: Reading | None, reading: Reading) -> Reading:
        if previous is None:
            return {**reading, "trend": UNKNOWN, "volatility": UNKNOWN}
        trend, volatility = reading["trend_seen"], reading["volatility_seen"]
        if trend == UNKNOWN or trend != previous["trend_seen"]:
            trend = previous["trend"]
        if volatility != previous["volatility_seen"]:
            volatility = previous["volatility"]
        return {**reading, "trend": trend, "volatility": volatility}

    def sound(self, memory: Reading) -> bool:
        return memory["trend"] in _TRENDS and memory["volatility"] in _VOLATILITIES

    def describe(self, reading: Reading) -> str:
        return describe_regime(reading)


def describe_regime(reading: Reading | None) -> str:
    return f"trend {trend_of(reading)}, volatility {_VOLATILITIES[reading['volatility'] if reading else UNKNOWN]}"


def trend_of(reading: Reading | None) -> TrendName:
    return "unknown" if reading is None else _TRENDS[reading["trend"]]


def size_factor(reading: Reading | None) -> Decimal:
    if reading is None:
        return _HALF
    factor = _THREE_QUARTERS if reading["trend"] == RANGE else ONE
    if reading["trend"] == UNKNOWN or reading["volatility"] in (HIGH, UNKNOWN):
        return factor * _HALF
    return factor


def mood(reading: Reading | None) -> Mood:
    if reading is None:
        return "transition"
    return "stressed" if reading["volatility"] == HIGH else _MOODS[reading["trend"]]
