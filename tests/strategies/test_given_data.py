"""Nothing that a strategy does to what it is given reaches the market, the desk or another agent."""

import pickle

import numpy as np
import pytest

from steadyhand import Strategy
from steadyhand.market.recording import Recording
from steadyhand.strategies.agent import columns_of
from steadyhand.strategies.regime import Regime
from tests.strategies.markets import market, walk
from tests.strategies.test_every_agent import AGENTS, each
from tests.support.backtests import FIRST, day, own_desk, run_backtest, synthetic_market
from tests.support.parity import assert_equal_runs, both_runs

TRADES = """
from steadyhand.strategies.technical import Technical
needs = (Technical,)

def propose(self, view):
    return self.signal(view, int(view.position is None), "in and out")
"""
TRADES_AND_WRITES = """
from steadyhand.strategies.technical import Technical
needs = (Technical,)

def analyze(self, history):
    closes, frame = history.candles.close, history.candles.frame()
    closes /= 1.02
    frame["close"] *= 2
    frame.iloc[0, 0] = 0
    history.candles.low[:] = 0
    history.candles.time[:] = 0
    return {"close": closes}

def propose(self, view):
    view.others["technical"]["atr"] *= 10
    return self.signal(view, int(view.position is None), "in and out")
"""
SIZED_BY_ATR = {"context": ["technical"], "sizing": {}}


def arrays(history):
    series = (history.candles, *history.higher.values())
    columns = [getattr(bars, name) for bars in series for name in ("time", "open", "high", "low", "close", "volume")]
    return [*columns, history.funding.time, history.funding.rate]


def read_only_market():
    history = market(walk(800))
    for array in arrays(history):
        array.flags.writeable = False
    return history


class Overwriting(Strategy):
    name = "overwriting"

    def columns(self, history):
        for array in (*Regime(self.timeframe).columns(history).values(), *arrays(history)):
            array[:] = 0
        return {"close": history.candles.close}


@pytest.mark.parametrize("carried", [lambda history: history, lambda history: pickle.loads(pickle.dumps(history, 5))])
def test_a_users_agent_may_write_into_every_array_and_changes_only_its_own(carried):
    history, untouched = carried(read_only_market()), read_only_market()
    regime = columns_of(Regime("4h"), history)
    assert not columns_of(Overwriting("4h"), history)["close"].any()
    np.testing.assert_equal(arrays(history), arrays(untouched))
    np.testing.assert_equal(regime, columns_of(Regime("4h"), untouched))


@each(AGENTS)
def test_a_built_in_agent_writes_into_nothing(kind):
    assert np.isfinite([column[-1] for column in columns_of(kind("4h"), read_only_market()).values()]).all()


def test_a_backtest_trades_the_same_whatever_the_strategy_writes(tmp_path_factory):
    def equity(body):
        settings = own_desk(tmp_path_factory.mktemp("desk"), body, **SIZED_BY_ATR)
        run = run_backtest(settings, synthetic_market(settings), end=day(5))
        assert run.journal.trades
        assert not run.errors
        return run.journal.equity

    assert equity(TRADES) == equity(TRADES_AND_WRITES)


async def test_a_strategy_that_writes_trades_the_same_on_the_desk(rig, tmp_path):
    settings = own_desk(tmp_path, TRADES_AND_WRITES, **SIZED_BY_ATR)
    backtested, replayed = await both_runs(rig.client, rig.database, settings, Recording(FIRST, day(1), seed=1))
    assert backtested.journal.trades
    assert_equal_runs(backtested, replayed)


def test_replacing_an_array_is_an_error_that_says_what_to_do_and_changes_no_price(tmp_path):
    settings = own_desk(tmp_path, "def analyze(self, history):\n    history.candles.close /= 1.02")
    prices = synthetic_market(settings)
    closes = prices.series["BTC/USDT"].close.copy()
    assert "work on a copy" in run_backtest(settings, prices, end=day(1)).errors["mine"]
    np.testing.assert_equal(prices.series["BTC/USDT"].close, closes)
