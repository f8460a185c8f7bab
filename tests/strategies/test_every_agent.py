import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from steadyhand.errors import UserError
from steadyhand.model.timeframe import SECONDS
from steadyhand.strategies.funding import FundingStrategy
from steadyhand.strategies.momentum import Momentum
from steadyhand.strategies.regime import Regime
from steadyhand.strategies.swarm import Swarm
from steadyhand.strategies.technical import Technical
from steadyhand.strategies.trend import Trend
from tests.strategies.markets import as_the_desk_sees, history_of, market, readings, real, rows, signals, walk

STRATEGIES = [Momentum, Trend, FundingStrategy, Swarm]
AGENTS = [Technical, Regime, *STRATEGIES, *Swarm.needs]


def each(kinds):
    return pytest.mark.parametrize("kind", kinds, ids=lambda kind: kind.name)


def assert_desk_matches_backtest(agent, history, bars):
    """The desk's window ends at the bar, so a match also shows that the row does not depend on later bars."""
    backtest = agent.columns(history)
    for bar in bars:
        desk = agent.columns(as_the_desk_sees(history, agent, bar))
        np.testing.assert_equal(
            {name: column[-1] for name, column in desk.items()},
            {name: column[bar] for name, column in backtest.items()},
            err_msg=f"bar {bar}",
        )


@each(AGENTS)
@pytest.mark.parametrize(("timeframe", "price"), [("1m", 1e-7), ("4h", 1), ("1d", 500)])
def test_the_desk_and_the_backtest_agree_on_a_synthetic_market(kind, timeframe, price):
    history = market(price * walk(2000), timeframe)
    assert_desk_matches_backtest(kind(timeframe), history, [0, 60, 180, 300, 700, 1234, 1999])
    assert rows(kind(timeframe), history)[-1]


@each(AGENTS)
@pytest.mark.parametrize(("name", "timeframe"), [("BTC_USDT", "4h"), ("XRP_USDT", "1h")])
def test_the_desk_and_the_backtest_agree_on_real_candles(kind, name, timeframe):
    history = real(name, timeframe)
    assert_desk_matches_backtest(kind(timeframe), history, np.linspace(900, len(history.candles) - 1, 12, dtype=int))


@each(AGENTS)
def test_they_still_agree_after_a_broken_bar_and_an_inactive_market(kind):
    closes = walk(3000)
    closes[500], closes[1300:2100] = np.nan, closes[1299]
    history = market(closes)
    assert_desk_matches_backtest(kind("4h"), history, [500, 501, 640, 1170, 1190, 1310, 2099, 2105, 2260, 2770, 2790])
    assert rows(kind("4h"), history)[1200]
    assert rows(kind("4h"), history)[-1]


@each(STRATEGIES)
@pytest.mark.parametrize("end", ["low", "high"])
def test_the_ends_of_each_parameters_range_work_within_the_bars_an_exchange_serves(kind, end):
    values = {name: getattr(parameter, end) for name, parameter in kind.parameters.items()}
    assert all(kind(timeframe, values).lookback < 700 for timeframe in SECONDS)
    assert_desk_matches_backtest(kind("4h", values), market(walk(1500)), [900, 1499])


def test_the_rescaled_range_agrees_too():
    assert_desk_matches_backtest(Swarm("4h", {"hurst_method": 1}), market(walk(1500)), [200, 900, 1499])


@each(AGENTS)
@pytest.mark.parametrize(
    "history",
    [
        market([]),
        market([100.0]),
        market(np.full(800, 0.1)),
        market(np.zeros(800)),
        market(np.full(800, np.nan)),
        market(walk(800, drift=0.005), volume=0),
    ],
    ids=["empty", "one bar", "flat", "zero prices", "all NaN", "zero volume"],
)
def test_an_inactive_market_gives_no_reading(kind, history):
    assert not any(readings(kind("4h"), history))


@each([Momentum, Trend, Swarm])
def test_too_little_history_gives_no_signal(kind):
    assert not any(signals(kind("4h"), market(walk(30, drift=0.02))))


@each(AGENTS)
@pytest.mark.parametrize("column", ["high", "close", "volume"])
@pytest.mark.parametrize("broken", [np.nan, np.inf])
def test_a_broken_bar_has_no_reading(kind, column, broken):
    history = market(walk(400, drift=0.005))
    values = np.append(getattr(history.candles, column)[:-1], broken)
    *_, before, last = rows(kind("4h"), history_of(replace(history.candles, **{column: values}), history.funding))
    assert before
    assert last is None


@each([Regime, Trend, Swarm])
def test_memory_keeps_its_keys_stays_sound_and_survives_being_stored(kind):
    agent, history = kind("4h"), market(walk(600))
    expected = list(filter(None, readings(agent, history)))
    memory = None
    for row, unbroken in zip(filter(None, rows(agent, history)), expected, strict=True):
        memory = json.loads(json.dumps(agent.remember(memory, row), allow_nan=False, sort_keys=True))
        assert memory == unbroken
        assert memory.keys() == expected[0].keys()
        assert agent.sound(memory)


@each(AGENTS)
def test_every_reading_has_a_short_description(kind):
    agent = kind("4h")
    lengths = {len(agent.describe(reading)) for reading in readings(agent, market(walk(500))) if reading}
    assert 5 < min(lengths) <= max(lengths) < 80


@each(STRATEGIES)
def test_each_strategy_goes_long_within_its_mandate_in_2021_and_in_2022(kind):
    history = real("BTC_USDT")
    history = history_of(history.candles[6000:11000], history.funding)
    longs = [signal for signal in signals(kind("4h"), history) if signal and signal.direction == 1]
    assert {signal.time.year for signal in longs if signal.confidence >= kind.least_confidence} >= {2021, 2022}
    assert all(signal.expected_return > 0 for signal in longs)


@pytest.mark.parametrize(
    ("kind", "values", "message"),
    [
        (Momentum, {"fast": 60}, "fewer bars than its slow"),
        (Momentum, {"fast": 2.5}, "fast must be a whole number"),
        (Momentum, {"slow": 5000}, "slow must be a whole number from 3 to 670"),
        (Trend, {"window": float("nan")}, "window must be"),
        (Trend, {"volatility_target_pct": 0}, "volatility_target_pct must be"),
        (FundingStrategy, {"entry_pct": 0.5}, "strong_pct must be from 0.5"),
        (Swarm, {"hurst_method": 2}, "hurst_method must be"),
        (Swarm, {"weight_adx": -1}, "weight_adx must be from 0 to 1"),
        (Swarm, {f"weight_{kind.name}": 0 for kind in Swarm.needs}, "every weight"),
    ],
)
def test_an_impossible_parameter_is_refused_by_name(kind, values, message):
    with pytest.raises(UserError, match=message):
        kind("4h", values)


def test_importing_the_agents_does_not_import_pandas():
    modules = ", ".join(kind.__module__ for kind in AGENTS)
    code = f"import sys, {modules}; print('pandas' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
