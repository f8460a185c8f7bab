"""The swarm member that scores the price's distance from its moving average, and that average's slope."""

from collections.abc import Mapping

import numpy as np

from steadyhand.model.candles import Floats, History
from steadyhand.strategies.agent import Reading, rounded
from steadyhand.strategies.indicators import lagged, mean, valid_closes
from steadyhand.strategies.swarm.member import Member, by_inverse_variance, sigma_of, z_score

AVERAGE_BARS = 20
SLOPE_BARS = 5


def _slope(average: Floats) -> Floats:
    return average / lagged(average, SLOPE_BARS) - 1


def with_direction(trendiness: Floats, history: History) -> dict[str, Floats]:
    """Turns a score of how much the market trends into a signed one, using the moving average's slope."""
    direction = np.sign(rounded(_slope(mean(valid_closes(history.candles), AVERAGE_BARS))))
    return {"z": trendiness * direction, "sigma": sigma_of(trendiness), "trendiness": trendiness}


class MovingAverage(Member):
    name = "moving_average"

    def analyze(self, history: History) -> Mapping[str, Floats]:
        close = valid_closes(history.candles)
        average = mean(close, AVERAGE_BARS)
        distance = close / average - 1
        z = by_inverse_variance(z_score(distance), z_score(_slope(average)))
        return {"z": z, "sigma": sigma_of(z), "distance": distance}

    def describe(self, reading: Reading) -> str:
        return f"price {reading['distance']:+.1%} from its average, {super().describe(reading)}"
