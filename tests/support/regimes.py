"""A seeded market whose regimes favour different trader styles."""

import numpy as np

from steadyhand.model.candles import Candles

START = 1_577_836_800


def shifting_market(seed, bars):
    """Calm trends, which pay the largest position, alternate with wild ranges, which punish whoever follows a move."""
    random = np.random.default_rng(seed)
    returns, trending = [], True
    while len(returns) < bars:
        drift, gap = random.choice([-0.003, 0.003]), 0.0
        for noise in random.normal(size=random.integers(150, 300)):
            returns.append(drift + 0.006 * noise if trending else 0.016 * noise - 0.2 * gap)
            gap += returns[-1]
        trending = not trending
    prices = 1000 * np.exp(np.cumsum([0, *returns[:bars]]))
    opens, closes = prices[:-1], prices[1:]
    wick = 1 + 0.3 * np.abs(returns[:bars])
    high, low = np.maximum(opens, closes) * wick, np.minimum(opens, closes) / wick
    return Candles("4h", START + 14_400 * np.arange(bars), opens, high, low, closes, random.uniform(5e4, 1e5, bars))
