from dataclasses import replace

import numpy as np
import pytest

from steadyhand.errors import UserError
from steadyhand.market.recorded import RecordedMarket
from steadyhand.model.candles import Candles
from steadyhand.model.timeframe import DAY, epoch
from steadyhand.research.search import Search
from steadyhand.research.walk_forward import walk_forward
from tests.support.backtests import FIRST, day, own_desk

ONE_SIDE = """
    parameters = {"side": Parameter(default=0, low=-1, high=1, step=1)}

    def propose(self, view):
        return self.signal(view, int(self.values["side"]), "all the time", expected_return=0.01)
"""
PERPETUAL = "BTC/USDT:USDT"
SEARCH = Search(train_days=10, test_days=10, objective="return")


def study(folder, moves, search=SEARCH, jobs=1, body=ONE_SIDE, searched=()):
    """Each move is the daily change over ten days."""
    keys = {"sizing": {"stake": 1000, "stop_pct": 40}, "risk": {"risk_per_trade_pct": 10}}
    settings = own_desk(folder, body, symbols=[PERPETUAL], timeframe="1d", **keys)
    prices = 100 * np.cumprod([1, 1, *np.repeat(1 + np.array(moves), 10)])
    rows = [
        (epoch(FIRST) + (index - 1) * DAY, first, max(first, last), min(first, last), last, 1e9)
        for index, (first, last) in enumerate(zip(prices.round(2), prices[1:].round(2), strict=False))
    ]
    market = RecordedMarket(settings, {PERPETUAL: Candles.from_rows("1d", rows)}, {})
    return walk_forward(settings, market, FIRST, day(10 * len(moves)), search, jobs, keys=searched)


def test_each_window_trades_what_was_best_before_it_and_only_later_windows_count(tmp_path):
    result = study(tmp_path, [0.01, 0.01, -0.01, -0.01, 0.01])
    assert [(w.train_start, w.start, w.end) for w in result.windows] == [
        (day(first), day(first + 10), day(first + 20)) for first in (0, 10, 20, 30)
    ]
    assert [window.parameters["mine"]["side"] for window in result.windows] == [1, 1, -1, -1]
    assert [window.return_pct > 0 for window in result.windows] == [True, False, True, False]
    assert result.latest == {"mine": {"side": 1}}
    assert 1 + result.chosen.return_pct / 100 == pytest.approx(
        np.prod([1 + w.return_pct / 100 for w in result.windows])
    )
    assert result.defaults.return_pct == 0
    assert result.benchmark.return_pct == pytest.approx(100 * (0.99**20 * 1.01**20 - 1), abs=0.02)


def test_a_window_pays_to_open_and_to_close(tmp_path):
    (window,) = study(tmp_path, [0.01, 0]).windows
    assert window.return_pct == pytest.approx(-2 * 0.15 / 10, abs=0.001)  # The fill is rounded up to a tick.
    assert (window.trades, window.open_at_end) == (0, 1)


@pytest.mark.slow
def test_two_processes_give_what_one_does(tmp_path):
    assert study(tmp_path, [0.01, -0.01], jobs=2) == study(tmp_path, [0.01, -0.01])


def test_a_candidate_that_raises_is_reported_and_never_chosen(tmp_path):
    body = ONE_SIDE.replace(
        "        return", "        assert self.values['side'] < 1 or view.time.day < 9\n        return"
    )
    result = study(tmp_path, [0.01, 0.01], body=body)
    assert result.windows[0].parameters == {"mine": {"side": 0}}
    assert result.errors["mine"].startswith("AssertionError")


@pytest.mark.parametrize("days", [20, 10**12])
def test_a_span_with_nothing_to_test_on_is_refused(tmp_path, days):
    with pytest.raises(UserError, match="leaves none to test on"):
        study(tmp_path, [0.01, 0.01], replace(SEARCH, train_days=days))


@pytest.mark.slow
def test_the_configs_own_values_compete_off_the_grid_and_values_that_do_not_go_together_are_passed_over(tmp_path):
    body = ONE_SIDE.replace("default=0", "default=0.5").replace(
        'int(self.values["side"])', "-1 if self.values['side'] < 0 else 1"
    )
    body += """
    def __init__(self, *arguments):
        super().__init__(*arguments)
        if self.values["side"] == 0:
            raise ValueError("no side")
    """
    result = study(tmp_path, [0.01, 0.01], body=body)
    assert (result.candidates, result.grid, result.latest) == (3, 3, {"mine": {"side": 0.5}})
    assert not any("failed" in warning for warning in result.warnings)


@pytest.mark.slow
def test_it_searches_a_key_of_the_config_and_keeps_the_config_where_no_candidate_can_win(tmp_path):
    result = study(tmp_path, [0.01, 0.01], searched=["mine.side=1", "sizing.stake=500,1500"])
    assert result.toml == "[parameters.mine]\nside = 1\n\n[sizing]\nstake = 1500"

    result = study(tmp_path, [0.01, 0.01], replace(SEARCH, min_trades=5))
    assert result.latest == {"mine": {"side": 0}}
    assert "In 2 of 2 searches no candidate could win, so the config's values stood." in result.warnings
