from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal

import numpy as np
import pytest

from steadyhand.config import build_settings
from steadyhand.errors import UserError
from steadyhand.market.recorded import RecordedMarket
from steadyhand.market.recording import read_market
from steadyhand.model.candles import History
from steadyhand.model.timeframe import utc
from steadyhand.research.summary import summarize
from steadyhand.strategies.broad import BITCOIN, Broad
from tests.strategies.markets import holding, market, rows, view, walk
from tests.support.backtests import run_backtest
from tests.support.shared import shared_data

RISING = walk(300, drift=0.01, sigma=0.003)


def history(closes, bitcoin=RISING, timeframe="1d"):
    return replace(market(closes, timeframe), references={BITCOIN: market(bitcoin, timeframe)})


def coin(name, score, volatility=0.8, **fields):
    return replace(view({"score": score, "volatility": volatility}), symbol=name, **fields)


def targets(*views, others=0):
    everything = [*views, *(coin(f"flat {number}", 0) for number in range(others))]
    return Broad("1d").targets({each.symbol: each for each in everything})


def test_a_rule_is_in_from_its_high_until_its_low_or_a_window_without_a_new_high():
    closes = walk(900, seed=3, drift=0.001)
    expected, expired = np.zeros(len(closes)), 0
    for window in (7, 14, 28, 56, 112):
        last_high = None
        for bar in range(window, len(closes)):
            if closes[bar] > closes[bar - window : bar].max():
                last_high = bar
            elif closes[bar] < closes[bar - window // 2 : bar].min():
                last_high = None
            elif last_high is not None and bar - last_high >= window:
                last_high, expired = None, expired + 1
            expected[bar] += last_high is not None
    assert expired
    assert set(expected) == set(range(6))
    np.testing.assert_equal(Broad("1d", {"follow_btc": 0}).columns(market(closes, "1d"))["rules_in"], expected)


def test_a_rising_coin_scores_only_as_far_as_bitcoin_agrees():
    dipped = np.append(RISING[:-1], RISING[-6])
    scores = [rows(Broad("1d"), history(RISING, bitcoin))[-1]["score"] for bitcoin in (RISING, dipped, RISING[::-1])]
    assert scores == [1, 0.8, 0]


def test_a_broken_bar_of_bitcoin_changes_no_score():
    assert rows(Broad("1d"), history(RISING, np.append(RISING[:-1], np.nan)))[-1]["score"] == 1


def test_its_lookback_is_enough_and_no_later_bar_counts():
    agent, closes, bitcoin = Broad("1d"), walk(900, 3, 0.001), walk(900, 4, 0.001)
    whole = rows(agent, history(closes, bitcoin))
    for end in range(agent.lookback, 900, 13):
        window = slice(end - agent.lookback, end)
        assert rows(agent, history(closes[window], bitcoin[window]))[-1] == whole[end - 1]


def test_shorter_bars_give_the_readings_of_the_last_whole_day():
    short = history(walk(1800, 3, 0.001), walk(1800, 4, 0.001), "4h")
    bitcoin = History(BITCOIN, short.references[BITCOIN].higher["1d"])
    daily = rows(Broad("1d"), History("ETH/USDT", short.higher["1d"], references={BITCOIN: bitcoin}))
    assert len({row["score"] for row in daily if row}) > 5
    assert rows(Broad("4h"), short)[5:-1] == [row for row in daily[:-1] for _ in range(6)]


def test_weights_match_the_worked_example_and_a_calmer_coin_gets_more():
    wanted = targets(coin("wild", 0.6), coin("calm", 0.6, 0.4), coin("weak", 0.08), others=17)
    assert {name: target.weight for name, target in wanted.items()} == pytest.approx({"wild": 0.015, "calm": 0.03})


def test_the_risks_never_add_up_to_more_than_the_budget():
    views = [coin(str(number), 1, 0.4 + number / 20) for number in range(20)]
    wanted = targets(*views)
    assert [wanted[each.symbol].weight * each.reading["volatility"] for each in views] == pytest.approx([0.01] * 20)


def test_a_lone_coin_gets_a_fifth_of_the_budget():
    assert targets(coin("alone", 1))["alone"].weight * 0.8 == pytest.approx(0.04)


def test_a_coin_that_left_the_universe_is_sold():
    assert targets(coin("gone", 1, position=holding(), in_universe=False)) == {}


@pytest.mark.parametrize(("held", "stop"), [(None, 77.06), (60, 77.06), (75, None), (90, None)])
def test_a_stop_starts_a_months_deviation_away_and_only_rises_in_steps(held, stop):
    position = held and replace(holding(), stop=Decimal(held))
    assert targets(coin("it", 1, position=position))["it"].stop == pytest.approx(stop, abs=0.01)


@pytest.mark.parametrize("values", [{"window_days": 21}, {"risk_budget_pct": 0.2}, {"follow_btc": 0.5}])
def test_an_impossible_parameter_is_refused_by_name(values):
    with pytest.raises(UserError, match=f"broad's {next(iter(values))} must be"):
        Broad("1d", values)


def test_a_missing_bar_sells_nothing():
    settings, bars = build_settings({"preset": "broad"}), market(RISING, "1d", volume=1e6).candles
    series = {BITCOIN: bars, "ETH/USDT": bars[np.arange(len(bars)) != 295]}
    run = run_backtest(settings, RecordedMarket(settings, series, {}), utc(bars.time[290]))
    assert set(run.ledger.positions) == set(series)
    assert run.journal.trades == []


@pytest.mark.slow
def test_the_preset_reaches_its_aim_on_the_majors_and_no_limit_holds_it_back():
    settings = build_settings({"preset": "broad"})
    run = run_backtest(settings, read_market(shared_data("majors"), settings), datetime(2019, 1, 1, tzinfo=UTC))
    summary = summarize(run)
    assert summary.sharpe > 1.5
    assert summary.max_drawdown_pct < 15
    assert (run.vetoes, summary.cuts, summary.halts, summary.resets) == ({}, {}, 0, 0)
