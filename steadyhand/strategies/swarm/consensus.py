"""The swarm member that combines the Hurst and ADX scores, weighted by how far they agree."""

from collections.abc import Mapping

import numpy as np

from steadyhand.model.candles import Floats, History
from steadyhand.strategies.agent import Reading
from steadyhand.strategies.swarm.adx import Adx
from steadyhand.strategies.swarm.hurst import Hurst
from steadyhand.strategies.swarm.member import Member

Columns = Mapping[str, Floats]


def consensus(hurst: Columns, adx: Columns) -> Columns:
    agreement = np.maximum(0, 1 - np.abs(hurst["z"] - adx["z"]) / np.sqrt(hurst["sigma"] ** 2 + adx["sigma"] ** 2))
    return {"z": np.tanh((hurst["z"] + adx["z"]) / 2 * agreement), "agreement": agreement}


class Consensus(Member):
    name = "consensus"
    parameters = Hurst.parameters

    def analyze(self, history: History) -> Columns:
        return consensus(Hurst(self.timeframe, self.values).columns(history), Adx(self.timeframe).columns(history))

    def describe(self, reading: Reading) -> str:
        return f"Hurst and ADX agree {reading['agreement']:.0%}, {super().describe(reading)}"
