"""The swarm member that classifies the scores of four other members as a named pattern."""

from collections.abc import Mapping
from enum import IntEnum

import numpy as np

from steadyhand.model.candles import Floats, History
from steadyhand.strategies.agent import Reading
from steadyhand.strategies.swarm.adx import Adx
from steadyhand.strategies.swarm.consensus import Columns
from steadyhand.strategies.swarm.hurst import Hurst
from steadyhand.strategies.swarm.member import Member
from steadyhand.strategies.swarm.momentum_z import MomentumZ
from steadyhand.strategies.swarm.moving_average import MovingAverage


class Pattern(IntEnum):
    NONE = 0
    STRONG_TREND = 1
    BREAKOUT = 2
    MOMENTUM_RUN = 3
    DIVERGENCE = 4
    TREND_FORMING = 5
    ACCELERATION = 6
    RANGE = 7
    TREND_ACCEL = 8


def patterns(hurst: Columns, adx: Columns, average: Columns, momentum: Columns) -> Columns:
    product, product_sigma = average["z"] * momentum["z"], average["sigma"] * momentum["sigma"]
    trendiness, trend_sigma = hurst["trendiness"] + adx["trendiness"], np.sqrt(hurst["sigma"] ** 2 + adx["sigma"] ** 2)
    agree = product > product_sigma
    trending = trendiness > trend_sigma
    accelerating = momentum["acceleration"] * np.sign(momentum["z"]) > momentum["acceleration_sigma"]
    first_match = {
        Pattern.TREND_ACCEL: trending & accelerating,
        Pattern.STRONG_TREND: trending & agree,
        Pattern.BREAKOUT: agree & accelerating,
        Pattern.MOMENTUM_RUN: agree,
        Pattern.DIVERGENCE: product < -product_sigma,
        Pattern.TREND_FORMING: trending,
        Pattern.ACCELERATION: accelerating,
        Pattern.RANGE: trendiness < -trend_sigma,
    }
    pattern = np.select(list(first_match.values()), list(map(float, first_match)), float(Pattern.NONE))
    z = (average["z"] + momentum["z"]) / np.sqrt(average["sigma"] ** 2 + momentum["sigma"] ** 2)
    return {"z": z, "strength": 1 - np.exp(-np.abs(z)), "pattern": np.where(np.isnan(trend_sigma), np.nan, pattern)}


class Patterns(Member):
    name = "patterns"
    parameters = Hurst.parameters

    def analyze(self, history: History) -> Mapping[str, Floats]:
        timeframe = self.timeframe
        inputs = (Hurst(timeframe, self.values), Adx(timeframe), MovingAverage(timeframe), MomentumZ(timeframe))
        return patterns(*(agent.columns(history) for agent in inputs))

    def describe(self, reading: Reading) -> str:
        pattern = Pattern(int(reading["pattern"]))
        return f"{pattern.name.lower() if pattern else 'no pattern'}, {super().describe(reading)}"
