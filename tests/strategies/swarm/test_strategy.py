from decimal import Decimal
from math import tanh

import numpy as np
import pytest

from steadyhand.model.position import TrackRecord
from steadyhand.strategies.swarm import Swarm
from steadyhand.strategies.swarm.adx import Adx
from steadyhand.strategies.swarm.hurst import Hurst
from steadyhand.strategies.swarm.sizing import performance_fraction, reward_to_risk, risk_fraction, win_rate
from steadyhand.strategies.swarm.softmax import gate
from tests.strategies.markets import market, readings, rows, signals, view, walk

NAMES = [kind.name for kind in Swarm.needs]
HISTORY = market(walk(1200))
SIX_IN_TEN = TrackRecord(trades=10, wins=7, drawdown=0.2)


@pytest.fixture(scope="module")
def memories():
    return list(filter(None, readings(Swarm("4h"), HISTORY)))


def proposal(memory, scores, values=None, record=None, sigma=0.01):
    others = {name: {"z": z} for name, z in scores.items()}
    return Swarm("4h", values).propose(view(memory | {"threshold": 0.5, "sigma": sigma}, others=others, record=record))


def test_size_matches_the_worked_example():
    assert performance_fraction(0.6, drawdown=0.2, sharpe=1.6) == pytest.approx(0.432)
    assert risk_fraction(SIX_IN_TEN) == 0.02


def test_the_win_rate_starts_even_and_has_a_floor():
    assert win_rate(TrackRecord()) == 0.5
    assert win_rate(TrackRecord(trades=100)) == 0.25


def test_reward_to_risk_lies_between_the_mandates_least_and_five():
    assert reward_to_risk(TrackRecord(trades=100)) > Swarm.least_reward_to_risk
    assert reward_to_risk(TrackRecord(trades=100, wins=100)) == 5


@pytest.mark.parametrize(("z", "stop", "target"), [(1, "97", "107.5"), (-1, "103", "92.5")])
def test_stop_and_target_match_the_worked_example(memories, z, stop, target):
    signal = proposal(memories[-1], {"adx": z}, record=SIX_IN_TEN)
    assert (signal.direction, signal.stop, signal.target) == (z, Decimal(stop), Decimal(target))
    assert signal.risk_fraction == pytest.approx(0.02 * tanh(1))


@pytest.mark.parametrize("z", [2, -2])
def test_wild_volatility_still_gives_prices_above_zero(memories, z):
    signal = proposal(memories[-1], {"adx": z}, sigma=0.9, record=SIX_IN_TEN)
    assert min(signal.stop, signal.target) > 0


def test_it_is_silent_inside_its_threshold_or_with_nobody_to_hear(memories):
    assert proposal(memories[-1], {"adx": 0.5}) is None
    assert proposal(memories[-1], {}) is None


def test_it_signals_when_the_gate_over_its_agents_passes_the_threshold():
    swarm = Swarm("4h")
    scores = [kind("4h").columns(HISTORY)["z"] for kind in Swarm.needs]
    directions = set()
    for bar, (memory, signal) in enumerate(zip(readings(swarm, HISTORY), signals(swarm, HISTORY), strict=True)):
        if bar > 300:
            combined, shares = gate([z[bar] for z in scores], [memory[f"weight_{name}"] for name in NAMES])
            direction = signal.direction if signal else 0
            assert direction == np.sign(combined) * (abs(combined) > memory["threshold"])
            assert [memory[f"share_{name}"] for name in NAMES] == pytest.approx(shares)
            directions.add(direction)
    assert directions == {-1, 0, 1}


def test_a_disabled_agent_is_left_out():
    memory = readings(Swarm("4h", {"weight_hurst": 0}), HISTORY)[-1]
    assert memory["weight_hurst"] == memory["share_hurst"] == 0
    assert proposal(memory, {"hurst": 9, "adx": -1}, {"weight_hurst": 0}).direction == -1
    assert not Swarm("4h").sound(memory)


def test_an_agent_that_raises_costs_only_itself_and_those_that_build_on_it(monkeypatch):
    monkeypatch.setattr(Hurst, "analyze", lambda self, history: 1 / 0)
    memory = readings(Swarm("4h"), market(walk(400)))[-1]
    assert [name for name in NAMES if memory[f"share_{name}"]] == ["adx", "moving_average", "momentum_z"]


def test_the_threshold_is_a_half_and_then_the_running_standard_deviation(memories):
    assert memories[28]["threshold"] == 0.5
    assert memories[-1]["threshold"] == pytest.approx(np.std([memory["combined"] for memory in memories]))


def test_a_weight_follows_how_well_its_last_score_predicted_the_next_return(memories):
    returns = np.diff(np.log(HISTORY.candles.close))[-100:]
    row = rows(Swarm("4h"), HISTORY)[-1]
    assert row["correlation_adx"] == pytest.approx(np.corrcoef(Adx("4h").columns(HISTORY)["z"][-101:-1], returns)[0, 1])
    before = memories[-2] | {"weight_adx": 0.5, "weight_hurst": 0.05}
    after = Swarm("4h").remember(before, row | {"sigma": 0.25, "correlation_adx": 1.0, "correlation_hurst": -1.0})
    assert (after["weight_adx"], after["weight_hurst"]) == pytest.approx((0.6, 0.05))


def test_it_says_whether_the_weights_have_reached_what_they_follow():
    swarm, row, memory = Swarm("4h"), rows(Swarm("4h"), HISTORY)[-1], None
    for correlation, bars, words in [
        (0.2, 100, "still moving"),
        (0.2, 400, "have converged"),
        (0.8, 20, "still moving"),
    ]:
        for _ in range(bars):
            memory = swarm.remember(memory, row | {f"correlation_{name}": correlation for name in NAMES})
        assert words in swarm.describe(memory)


@pytest.mark.parametrize(
    "damage", [{"weight_adx": -3}, {"weight_hurst": 40}, {"bars": 0}, {"squares": -1}, {"mean": 9}, {"threshold": 5}]
)
def test_a_corrupt_memory_is_rejected(memories, damage):
    assert not Swarm("4h").sound(memories[-1] | damage)
