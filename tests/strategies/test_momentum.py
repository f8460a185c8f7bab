import numpy as np
import pytest

from steadyhand.strategies.momentum import Momentum
from tests.strategies.markets import market, signals, walk


def test_every_signal_follows_the_formula():
    closes = walk(500)
    directions = set()
    for bar, signal in list(enumerate(signals(Momentum("4h"), market(closes))))[50:]:
        seen = closes[: bar + 1]
        fast, slow = seen[-20:].mean(), seen[-50:].mean()
        direction = 1 if seen[-1] > fast > slow else -1 if seen[-1] < fast < slow else 0
        directions.add(direction)
        if not direction:
            assert signal is None
            continue
        spread, share = abs(fast - slow) / slow, np.mean(np.diff(seen[-21:]) * direction > 0)
        assert signal.direction == direction
        assert signal.confidence == pytest.approx(np.clip(0.4 + 10 * spread + 0.3 * (share - 0.5), 0.35, 0.9))
        assert signal.expected_return == pytest.approx(0.3 * spread)
    assert directions == {-1, 0, 1}


@pytest.mark.parametrize(("timeframe", "minutes"), [("1h", 240), ("4h", 240), ("1d", 1440)])
def test_the_horizon_is_four_hours_or_one_bar(timeframe, minutes):
    assert signals(Momentum(timeframe), market(np.arange(100, 200), timeframe))[-1].horizon_minutes == minutes
