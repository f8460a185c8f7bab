"""The swarm member that scores the price's momentum and its acceleration."""

from collections.abc import Mapping

from steadyhand.model.candles import Floats, History
from steadyhand.strategies.agent import Reading
from steadyhand.strategies.indicators import lagged, valid_closes
from steadyhand.strategies.swarm.member import Member, by_inverse_variance, sigma_of, z_score

MOMENTUM_BARS = 10
ACCELERATION_BARS = 5


class MomentumZ(Member):
    name = "momentum_z"

    def analyze(self, history: History) -> Mapping[str, Floats]:
        close = valid_closes(history.candles)
        momentum = close / lagged(close, MOMENTUM_BARS) - 1
        acceleration = z_score(momentum - lagged(momentum, ACCELERATION_BARS))
        z = by_inverse_variance(z_score(momentum), acceleration)
        return {
            "z": z,
            "sigma": sigma_of(z),
            "momentum": momentum,
            "acceleration": acceleration,
            "acceleration_sigma": sigma_of(acceleration),
        }

    def describe(self, reading: Reading) -> str:
        return f"{reading['momentum']:+.1%} in {MOMENTUM_BARS} bars, {super().describe(reading)}"
