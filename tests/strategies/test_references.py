"""Symbols that a strategy reads beside the one that it is asked about."""

from dataclasses import astuple

import numpy as np
import pytest

from steadyhand.cycle.roster import assemble
from steadyhand.errors import UserError
from steadyhand.isolation.loading import load_roster
from steadyhand.market.history import HistoryDepth, history_of
from steadyhand.market.recorded import RecordedMarket
from steadyhand.market.recording import read_market
from steadyhand.model.candles import Funding
from steadyhand.model.timeframe import epoch
from tests.support.backtests import run_backtest
from tests.support.coins import coin, data_folder, desk, on, run

A, BTC = "AAA/USDT", "BTC/USDT"
FILTERED = """
lookback, references = 3, ("BTC/USDT",)

def analyze(self, history):
    btc = history.references["BTC/USDT"].candles.frame().close
    return {"rising": btc - btc.rolling(3).mean() + 0 * history.candles.frame().close}

def propose(self, view):
    return self.signal(view, int(view.reading["rising"] > 0), "with BTC")
"""


async def test_a_reference_has_one_bar_for_each_of_the_symbols_own(tmp_path):
    coins = {A: coin([1, 1, 1, None, 1, 1, 1]), BTC: coin([11, 12, 13, None, 15, 16], first=1)}
    market = RecordedMarket(desk(tmp_path, symbols=[A]), coins, {})
    market.load_references([BTC])
    history = await history_of(market, A, HistoryDepth("1d", {"1d": 9}, False, (BTC,)), on(6))
    reference = history.references[BTC].candles
    assert reference.frame().index.equals(history.candles.frame().index)
    np.testing.assert_equal(reference.close, [np.nan, 11, 12, 13, 15])
    assert (reference.high[3], reference.volume[3]) == (13, 0)


async def test_a_window_shows_what_the_whole_history_does_and_nothing_that_has_not_closed(tmp_path):
    draw = np.random.default_rng(1)
    own, other = (np.where(draw.random(120) < 0.2, np.nan, 100 + draw.random(120)) for _ in range(2))
    coins = {A: coin(own[30:], first=30, timeframe="4h"), BTC: coin(other, timeframe="4h")}
    funding = Funding(epoch(on(0)) + np.arange(60) * 28_800, np.arange(60.0))
    market = RecordedMarket(desk(tmp_path, symbols=[A], timeframe="4h"), coins, {BTC: funding})
    market.load_references([BTC])

    async def seen(bars, now):
        history = await history_of(market, A, HistoryDepth("4h", {"4h": bars, "1d": bars}, True, (BTC,)), now)
        btc = history.references[BTC]
        assert max(btc.higher["1d"].close_time[-1], btc.funding.time[-1]) <= epoch(now)
        daily, rate = btc.align(btc.higher["1d"].close_time, btc.higher["1d"].close), btc.align(*astuple(btc.funding))
        return np.column_stack([btc.candles.close, daily, rate])

    whole = await seen(999, on(20))
    for bar in range(45, 120):
        closed = coins[A].count_closed(on(bar / 6))
        np.testing.assert_equal(await seen(5, on(bar / 6)), whole[closed - 5 : closed])


def test_a_reference_that_is_not_traded_is_read_from_the_folder(tmp_path):
    settings = desk(tmp_path, FILTERED, symbols=[A])
    folder = data_folder(tmp_path, {A: coin([1] * 12), BTC: coin([9, 9, 9, 9, 10, 11, 12, 9, 9, 9, 9, 9])})
    result = run_backtest(settings, read_market(folder, settings), None)
    assert [(trade.symbol, trade.opened, trade.closed) for trade in result.journal.trades] == [(A, on(5), on(8))]


def test_nothing_is_read_across_a_jump_of_the_reference(tmp_path):
    coins = {A: coin([1] * 14), BTC: coin([9] * 5 + [9000] * 5 + [9100] * 4)}
    result = run(desk(tmp_path, FILTERED, symbols=[A]), coins)
    assert [booking.fill.time for booking in result.journal.bookings] == [on(11), on(13)]


def test_a_reference_without_data_is_an_error_before_the_run(tmp_path):
    settings = desk(tmp_path, FILTERED, symbols=[A])
    with pytest.raises(UserError, match=r"has the reference BTC/USDT\. .*no 1d candles for BTC/USDT"):
        run_backtest(settings, read_market(data_folder(tmp_path, {A: coin([1] * 5)}), settings), None)


@pytest.mark.parametrize("references", ['"BTC/USDT"', '("btc",)', "None"])
def test_references_that_are_not_symbols_are_refused(tmp_path, references):
    with pytest.raises(UserError, match="must list its references as symbols"):
        assemble(desk(tmp_path, f"references = {references}"))


async def test_references_set_in_init_reach_the_worker_from_the_users_process(tmp_path):
    body = "def __init__(self, *given):\n    super().__init__(*given)\n    self.references = ['ETH/USDT']"
    assert (await load_roster(desk(tmp_path, body))).lineup.depth.references == ("ETH/USDT",)
