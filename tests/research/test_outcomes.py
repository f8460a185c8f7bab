"""A backtest counts what became of every signal."""

import pytest

from steadyhand.config import build_settings
from steadyhand.market.recorded import RecordedMarket
from steadyhand.research.summary import summarize
from steadyhand.research.tables import tables
from tests.support.backtests import FIRST, day, own_desk, run_backtest, synthetic_market

IN_TURN = """
def propose(self, view):
    is_its_day = view.time.toordinal() % 2 == (view.symbol == "ETH/USDT")
    return self.signal(view, int(is_its_day), "each has its day")
"""
ALWAYS_LONG = """
def propose(self, view):
    return self.signal(view, 1, "always long")
"""
CROSS = ["BTC/USDT", "XRP/USDT", "XRP/BTC"]


def test_each_wish_for_an_entry_is_a_buy_a_veto_or_a_skip(tmp_path):
    """A losing exit starts the cooldown after the same cycle's entry was approved, so that is vetoed as it is sent."""
    risk = {"max_losses_in_a_row": 2, "max_drawdown_pct": 50, "close_only_drawdown_pct": 40, "daily_loss_pct": 40}
    settings = own_desk(tmp_path, IN_TURN, symbols=["BTC/USDT", "ETH/USDT"], timeframe="1d", risk=risk)
    run = run_backtest(settings, synthetic_market(settings))
    summary = summarize(run)
    buys = sum(fill.side == "buy" for fill in summary.fills)
    assert summary.vetoes["cooldown"] > run.vetoes["cooldown"]
    assert buys + sum(summary.vetoes.values()) + sum(summary.skipped.values()) == summary.cycles


def test_the_tables_name_the_cuts_and_the_skips(tmp_path):
    risk = {"max_position_pct": 10, "max_exposure_pct": 11}
    settings = own_desk(tmp_path, ALWAYS_LONG, symbols=["BTC/USDT", "ETH/USDT"], risk=risk)
    summary = summarize(run_backtest(settings, synthetic_market(settings), end=day(1)))
    shown = {table.header[0]: table.rows for table in tables(summary)}
    assert (shown["Cut by"], shown["Skipped"]) == ([["exposure_limit", "1"]], [["exposure_limit", "5"]])


@pytest.mark.parametrize("capital", [{"USDT": 10_000}, {"USDT": 10_000, "BTC": 1}], ids=str)
def test_a_cross_pair_is_traded_if_the_trading_book_has_its_quote_coin_and_named_if_not(tmp_path, capital):
    settings = own_desk(
        tmp_path, ALWAYS_LONG, symbols=CROSS, capital=capital, mandates={"mine": {"symbols": CROSS[2:]}}
    )
    summary, has_btc = summarize(run_backtest(settings, synthetic_market(settings), end=day(3))), "BTC" in capital
    assert {fill.symbol for fill in summary.fills} == ({"XRP/BTC"} if has_btc else set())
    assert any("No strategy can trade XRP/BTC" in line for line in summary.warnings) != has_btc
    assert ("no_cash" in summary.skipped) != has_btc


def test_a_pair_that_could_not_be_paid_for_is_named_also_if_it_was_delisted_before_the_end(tmp_path):
    settings = own_desk(tmp_path, ALWAYS_LONG, symbols=CROSS)
    run = run_backtest(settings, synthetic_market(settings), end=day(3))
    run.ledger.universe.delisted = {"XRP/BTC": day(2)}
    assert any("No strategy can trade XRP/BTC" in line for line in summarize(run).warnings)


def test_a_cross_pair_waits_until_its_quote_coin_has_a_price():
    settings = build_settings({"preset": "thirds"})
    series = dict(synthetic_market(settings).series)
    series["BTC/USDT"] = series["BTC/USDT"][series["BTC/USDT"].time >= day(60).timestamp()]
    run = run_backtest(settings, RecordedMarket(settings, series, {}), FIRST, day(70))
    assert (run.errors, run.skips["no_market"] > 0) == ({}, True)
