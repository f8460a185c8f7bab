"""What the swarm's agents have in common: a z-score, and the σ of that score."""

import numpy as np

from steadyhand.model.candles import Floats
from steadyhand.strategies.agent import Agent, Reading
from steadyhand.strategies.indicators import LONGEST_LOOKBACK, deviation, mean

SCORE_BARS = 100
LEAST_SIGMA_BARS = 20


class Member(Agent):
    """One of the swarm's agents. Its column `z` is positive for a rising market."""

    lookback = LONGEST_LOOKBACK

    def describe(self, reading: Reading) -> str:
        return f"z {reading['z']:+.2f}"


def z_score(values: Floats) -> Floats:
    return (values - mean(values, SCORE_BARS)) / deviation(values, SCORE_BARS)


def sigma_of(scores: Floats) -> Floats:
    return np.where(np.isnan(scores), np.nan, deviation(scores, SCORE_BARS, LEAST_SIGMA_BARS))


def by_inverse_variance(first: Floats, second: Floats) -> Floats:
    """Returns the mean of two scores, in which the steadier counts for more."""
    first_variance, second_variance = sigma_of(first) ** 2, sigma_of(second) ** 2
    return (first * second_variance + second * first_variance) / (first_variance + second_variance)
