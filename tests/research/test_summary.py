from decimal import Decimal

import pytest

from steadyhand.config import build_settings
from steadyhand.market.recorded import RecordedMarket
from steadyhand.research.stop_history import stop_history
from steadyhand.research.summary import summarize
from tests.support.backtests import day, own_desk, run_backtest, synthetic_market
from tests.support.memory import BTC, ETH, HOUR, START, scripted

BY_THE_CLOCK = """
    def propose(self, view):
        if view.symbol == "BTC/USDT" and view.time.hour in (0, 2, 3, 6):
            return self.signal(view, int(view.time.hour != 2), "by the clock", expected_return=0.01)
"""


@pytest.fixture
def run(tmp_path):
    """10 coins each time: in at 100 and out at 110; in at 100 and stopped at 95; in at 100 and still open at 102."""
    costs, sizing = {"fee_pct": 0.1, "slippage_pct": 0}, {"stake": 1000, "stop_pct": 5}
    settings = own_desk(tmp_path, BY_THE_CLOCK, symbols=[BTC, ETH], timeframe="1h", costs=costs, sizing=sizing)
    btc = scripted([100, 110, (110, 110, 100, 100), 100, (100, 100, 90, 100), 100, 100, (100, 102, 100, 102)])
    market = RecordedMarket(settings, {BTC: btc, ETH: scripted([50, 50, None, 25])}, {})
    return run_backtest(settings, market, START, START + 8 * HOUR)


def test_the_figures_of_three_trades_worked_out_on_paper(run):
    summary = summarize(run)
    assert (summary.trades, len(summary.fills), summary.cycles) == (2, 5, 8)
    assert summary.fees == Decimal("1") * 3 + Decimal("1.1") + Decimal("0.95")
    assert summary.pnl == Decimal("97.9") - Decimal("51.95") + 19
    assert (summary.win_rate_pct, summary.profit_factor) == (50, pytest.approx(97.9 / 51.95))
    assert summary.win_to_loss == pytest.approx(97.9 / 51.95)
    assert summary.time_in_market_pct == 75
    assert summary.turnover == pytest.approx(5050 / 10_050 * 365 * 3, rel=0.01)
    assert summary.exits == {"signal": 1, "stop": 1}
    assert [(held.symbol, held.pnl) for held in summary.open_positions] == [(BTC, 19)]
    assert summary.benchmark.return_pct == pytest.approx((2 - 50) / 2)


def test_it_states_its_assumptions_and_the_gaps_in_the_data(run):
    summary = summarize(run)
    assert any("gaps past it" in line and "the stop comes first" in line for line in summary.assumptions)
    assert summary.warnings == ["ETH/USDT: no data for 1 of 8 bars; the longest gap is 1 h, from 2024-01-01 02:00."]


def test_each_stop_is_drawn_for_as_long_as_it_lay(run):
    levels = stop_history(run.journal, BTC, run.end)
    assert [(level.since.hour, level.until.hour, level.price) for level in levels] == [
        (0, 2, 95),
        (3, 4, 95),
        (6, 8, 95),
    ]


@pytest.mark.parametrize("preset", ["arbitrated", "thirds"])
def test_symbols_strategies_and_years_add_up_to_the_whole(preset):
    settings = build_settings({"preset": preset})
    summary = summarize(run_backtest(settings, synthetic_market(settings), day(-20), day(40)))
    for shares in (summary.by_symbol, summary.by_strategy):
        assert sum(share.pnl for share in shares) + summary.holdings_pnl == pytest.approx(summary.pnl)
        assert sum(share.trades for share in shares) == summary.trades > 0
    assert sum(share.fees for share in summary.by_symbol) == pytest.approx(summary.fees)
    first, second = (1 + year.return_pct / 100 for year in summary.by_year)
    assert first * second == pytest.approx(float(summary.equity / summary.capital))


def test_a_strategy_that_is_never_asked_is_pointed_out(tmp_path):
    settings = own_desk(tmp_path, "def analyze(self, history):\n    return {'x': history.candles.close * float('nan')}")
    (warning,) = summarize(run_backtest(settings, synthetic_market(settings), end=day(2))).warnings
    assert "NaN" in warning


def test_entries_that_slippage_puts_past_the_price_cap_are_pointed_out():
    settings = build_settings({"costs": {"slippage_pct": 1}})
    summary = summarize(run_backtest(settings, synthetic_market(settings), end=day(30)))
    assert summary.fills == []
    assert "did not fill" in summary.warnings[0]


def test_funding_rates_that_end_early_are_pointed_out():
    settings = build_settings({"symbols": ["BTC/USDT:USDT"]})
    market = synthetic_market(settings)
    market.rates = {symbol: rates.between(day(-1), day(2)) for symbol, rates in market.rates.items()}
    warnings = summarize(run_backtest(settings, market, end=day(5))).warnings
    assert "funding rates cover only 2023-01-01 to 2023-01-03" in warnings[0]
