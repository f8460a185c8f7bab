import numpy as np
import pytest

from steadyhand.strategies.swarm.adx import Adx
from steadyhand.strategies.swarm.consensus import consensus
from steadyhand.strategies.swarm.hurst import Hurst
from steadyhand.strategies.swarm.member import by_inverse_variance
from steadyhand.strategies.swarm.momentum_z import MomentumZ
from steadyhand.strategies.swarm.moving_average import MovingAverage
from steadyhand.strategies.swarm.patterns import patterns
from tests.strategies.markets import market, rows, walk

both_methods = pytest.mark.parametrize("method", [0, 1], ids=["dfa", "rescaled range"])


def columns(**values):
    return {name: np.array([value]) for name, value in values.items()}


def exponents(method, memory, bars=4000):
    returns = np.random.default_rng(5).normal(0, 0.01, bars)
    for bar in range(1, bars):
        returns[bar] += memory * returns[bar - 1]
    return Hurst("4h", {"hurst_method": method}).columns(market(100 * np.exp(np.cumsum(returns))))["hurst"]


@both_methods
def test_white_noise_has_a_hurst_exponent_of_about_a_half(method):
    assert np.nanmean(exponents(method, 0)) == pytest.approx(0.5, abs=0.04)


@both_methods
def test_hurst_separates_persistent_from_anti_persistent_series(method):
    assert np.nanpercentile(exponents(method, -0.7), 95) < 0.5 < np.nanpercentile(exponents(method, 0.7), 5)


@both_methods
def test_hurst_uses_a_shorter_window_while_data_is_short(method):
    assert np.isfinite(exponents(method, 0, bars=140)[-1])


def test_dfa_matches_fitting_each_segment_by_least_squares():
    closes = walk(400)
    returns = np.diff(np.log(closes))[-256:]
    profile, scales, sizes = np.cumsum(returns - returns.mean()), (8, 16, 32, 64), []
    for scale in scales:
        segments = np.lib.stride_tricks.sliding_window_view(profile, scale).T
        sizes.append(np.sqrt(np.polyfit(np.arange(scale), segments, 1, full=True)[1].mean() / scale))
    expected = np.polyfit(np.log(scales), np.log(sizes), 1)[0]
    assert Hurst("4h").columns(market(closes))["hurst"][-1] == pytest.approx(expected)


@pytest.mark.parametrize("kind", [Hurst, Adx])
@pytest.mark.parametrize("direction", [1, -1])
def test_hurst_and_adx_take_the_sign_of_the_averages_slope(kind, direction):
    reading = rows(kind("4h"), market(walk(500, drift=0.008 * direction)))[-1]
    assert reading["z"] == direction * reading["trendiness"] != 0


@pytest.mark.parametrize("kind", [MovingAverage, MomentumZ])
@pytest.mark.parametrize("direction", [1, -1])
def test_a_sudden_run_scores_in_its_direction(kind, direction):
    closes = walk(400)
    closes[-6:] *= np.exp(0.04 * direction * np.arange(1, 7))
    assert rows(kind("4h"), market(closes))[-1]["z"] * direction > 2


def test_the_steadier_part_counts_for_more():
    swing = (-1.0) ** np.arange(1, 101)
    assert by_inverse_variance(swing, 2 * swing)[-1] == pytest.approx(0.8 * 1 + 0.2 * 2)


def test_consensus_matches_the_worked_example():
    result = consensus(columns(z=0.8, sigma=0.5), columns(z=0.7, sigma=0.5))
    assert (result["agreement"][0], result["z"][0]) == pytest.approx((0.859, 0.568), abs=5e-4)


def test_consensus_is_silent_when_its_inputs_disagree():
    assert consensus(columns(z=2.0, sigma=0.5), columns(z=0.1, sigma=0.5))["z"] == 0


def pattern_of(average, momentum, trendiness=0.0, acceleration=0.0):
    regime = columns(trendiness=trendiness, sigma=0.5)
    moving = columns(z=momentum, sigma=0.6, acceleration=acceleration, acceleration_sigma=1.0)
    return {name: value[0] for name, value in patterns(regime, regime, columns(z=average, sigma=0.4), moving).items()}


def test_patterns_match_the_worked_example():
    result = pattern_of(0.3, 0.9)
    assert (result["z"], result["strength"]) == pytest.approx((1.664, 0.811), abs=5e-4)


@pytest.mark.parametrize(
    ("average", "momentum", "trendiness", "acceleration", "code"),
    [
        (0.2, 0.9, 0.3, 0.9, 0),
        (0.3, 0.9, 0.4, 0, 1),
        (0.3, 0.9, 0, 1.1, 2),
        (0.3, 0.9, 0, -1.1, 3),
        (-0.3, 0.9, 0, 0, 4),
        (0, 0.9, 0.4, 0, 5),
        (0, 0.9, 0, 1.1, 6),
        (0, 0.9, -0.4, 0, 7),
        (0.3, 0.9, 0.4, 1.1, 8),
    ],
)
def test_each_pattern_is_named_alike_going_up_and_down(average, momentum, trendiness, acceleration, code):
    assert pattern_of(average, momentum, trendiness, acceleration)["pattern"] == code
    assert pattern_of(-average, -momentum, trendiness, -acceleration)["pattern"] == code
