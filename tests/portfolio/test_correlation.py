import numpy as np

from steadyhand.portfolio.correlation import correlated
from tests.support.memory import scripted

SHARED, OWN = np.random.default_rng(1).normal(0, 0.01, (2, 200))


def candles(returns):
    return scripted((100 * np.exp(np.cumsum(returns))).tolist(), padding=0)


def test_only_symbols_whose_returns_move_together_are_correlated():
    returns = {"a": SHARED, "near": SHARED + OWN / 4, "apart": OWN, "mirror": -SHARED, "still": 0 * OWN}
    assert correlated(["a"], {name: candles(r) for name, r in returns.items()}, 0.8) == {"a": ("near",)}


def test_bars_are_matched_by_time_and_too_few_show_nothing():
    whole = candles(SHARED)
    others = {"holed": whole[np.arange(len(whole)) % 7 > 0], "young": whole[-10:]}
    assert correlated(["a"], {"a": whole, **others}, 0.99) == {"a": ("holed",)}
