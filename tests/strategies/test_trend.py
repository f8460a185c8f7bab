import numpy as np
import pytest

from steadyhand.strategies.trend import RULES, Trend
from tests.strategies.markets import holding, market, readings, view, walk


def proposal(exposure, position, rules_in=3.0):
    return Trend("4h").propose(view({"rules_in": rules_in, "exposure": exposure, "volatility": 0.5}, position=position))


def test_each_rule_goes_in_at_its_high_and_stays_until_its_low():
    closes = walk(1500, seed=3, drift=0.0005)
    memories = readings(Trend("4h"), market(closes))
    for rule, window in zip(RULES, (30, 60, 120, 240, 480), strict=True):
        state, states = 0, set()
        for bar in range(31, len(closes)):
            if bar >= window and closes[bar] > closes[bar - window : bar].max():
                state = 1
            elif bar >= window and closes[bar] < closes[bar - window // 2 : bar].min():
                state = 0
            assert memories[bar][rule] == state
            states.add(state)
        assert states == {0, 1}


def test_a_rule_stays_in_long_after_its_breakout_has_left_the_lookback():
    closes = np.append(walk(600, drift=0.01, sigma=0.001), np.zeros(1000))
    closes[600:] = closes[599] * (1 - 0.001 * (np.arange(1000) % 2))
    assert readings(Trend("4h"), market(closes))[-1]["rule_5"] == 1


def test_a_rule_without_enough_history_is_out():
    reading = readings(Trend("4h"), market(walk(200, drift=0.01, sigma=0.002)))[-1]
    assert [reading[rule] for rule in RULES] == [1, 1, 1, 0, 0]
    assert reading["exposure"] == 0.6


def test_exposure_shrinks_to_the_volatility_target():
    closes = walk(700, drift=0.02, sigma=0.03)
    reading = readings(Trend("4h"), market(closes))[-1]
    yearly = np.diff(np.log(closes))[-180:].std() * (6 * 365) ** 0.5
    assert 0 < reading["exposure"] == pytest.approx(reading["rules_in"] / 5 * 0.6 / yearly, abs=1e-4)


@pytest.mark.parametrize(("timeframe", "fastest"), [("1d", 5), ("8h", 15), ("4h", 30), ("1h", 30)])
def test_windows_keep_their_length_in_time_where_they_fit(timeframe, fastest):
    assert Trend(timeframe).windows == tuple(fastest * times for times in (1, 2, 4, 8, 16))


@pytest.mark.parametrize(("target", "exposure"), [(0.4, 0.6), (0.85, 0.6), (0.9, 0.9), (0.3, 0.3)])
def test_the_exposure_moves_only_by_more_than_the_band(target, exposure):
    signal = proposal(target, holding(0.6))
    assert (signal.direction, signal.exposure, signal.stop) == (1, exposure, None)


def test_one_rule_alone_opens_nothing():
    assert proposal(0.2, None, rules_in=1) is None
    assert proposal(0.4, None, rules_in=2).exposure == 0.4


def test_it_goes_flat_when_every_rule_is_out_and_never_short():
    assert proposal(0.0, holding(0.05), rules_in=0).direction == 0
    assert proposal(0.0, None, rules_in=0) is None


def test_a_rule_that_is_neither_in_nor_out_is_rejected():
    assert not Trend("4h").sound(readings(Trend("4h"), market(walk(100)))[-1] | {"rule_2": 0.5})
