"""What the swarm's entries risk, with and without its own sizing."""

from math import sqrt

import numpy as np
import pytest

from steadyhand.config import amend, build_settings
from steadyhand.model.position import TrackRecord
from steadyhand.strategies.swarm import Swarm
from steadyhand.strategies.swarm.sizing import record_sharpe, risk_fraction
from tests.support.backtests import day, run_backtest, synthetic_market


def record(trades, wins, sharpe=0.0, drawdown=0.0):
    """A record whose returns have a standard deviation of 1%, and this Sharpe ratio over all of them."""
    mean = 0.01 * sharpe / sqrt(trades)
    squares = (trades - 1) * 0.01**2 + trades * mean**2
    return TrackRecord(trades, wins, return_sum=trades * mean, return_squares=squares, drawdown=drawdown)


def entries(preset, track_record, monkeypatch):
    """The strength, and the share of equity at risk, of each entry of a swarm whose record stays as given."""
    strengths, propose = {}, Swarm.propose

    def with_the_record(self, view):
        view.record = track_record
        if signal := propose(self, view):
            strengths[view.symbol, view.time] = (signal.confidence - 0.5) / 0.4
        return signal

    # The swarm wins every arbitration, and no limit on value comes before the limits on risk.
    swarm = {"capital_pct": 300, "weight": 1000}
    room = {"risk": {"max_position_pct": 100, "max_exposure_pct": 300}, "mandates": {"swarm": swarm}}
    settings = amend(build_settings({"preset": preset, "symbols": ["BTC/USDT:USDT"]}), room)
    with monkeypatch.context() as patch:
        patch.setattr(Swarm, "propose", with_the_record)
        run = run_backtest(settings, synthetic_market(settings), end=day(60))
    equity = {point.time: point.equity for point in run.journal.equity}
    found = [
        (
            strengths[p.order.symbol, p.time],
            float(p.order.quantity * abs(p.order.price - p.terms.stop) / equity[p.time]),
        )
        for p in (intent.proposal for intent in run.journal.intents.values())
        if p.role == "entry" and p.strategy == "swarm"
    ]
    assert len(found) >= 5
    return np.array(found).T


@pytest.mark.parametrize(
    ("track_record", "fraction"),
    [
        (TrackRecord(), 0.005),
        (record(90, 35, drawdown=0.2), 0.0032),
        (record(90, 35, sharpe=1), 0.006),
        (record(90, 55, sharpe=2), 0.012),
        (record(90, 0, sharpe=-3, drawdown=0.6), 0.002),
    ],
)
def test_a_scaled_fraction_follows_the_record_and_an_unscaled_one_stays_at_its_cap(track_record, fraction):
    assert risk_fraction(track_record, 0.02) == pytest.approx(fraction)
    assert risk_fraction(track_record) == 0.02


def test_a_few_lucky_trades_earn_no_bonus():
    assert record_sharpe(record(9, 9, sharpe=5)) == 0
    assert record_sharpe(record(10, 9, sharpe=5)) == pytest.approx(5)


@pytest.mark.parametrize("preset", ["swarm-long-short", "arbitrated-long-short"])
@pytest.mark.parametrize(("sharpe", "full_risk"), [(0, 0.004), (1, 0.006), (2, 0.008)])
def test_an_entry_risks_more_with_more_strength_and_a_better_sharpe_ratio(preset, sharpe, full_risk, monkeypatch):
    strength, risked = entries(preset, record(90, 35, sharpe), monkeypatch)
    assert risked == pytest.approx(full_risk * strength, rel=0.02)
    assert risked.max() > 1.1 * risked.min()


def test_the_desks_risk_per_trade_still_binds(monkeypatch):
    _, risked = entries("swarm-long-short", record(90, 85, sharpe=2), monkeypatch)
    assert risked == pytest.approx(0.01, rel=0.02)


def test_the_record_changes_no_size_in_the_preset_swarm(monkeypatch):
    plain, proven = (entries("swarm", record(90, 35, sharpe), monkeypatch) for sharpe in (0, 2))
    np.testing.assert_equal(plain, proven)


@pytest.mark.parametrize("preset", ["swarm-long-short", "arbitrated-long-short", "council-long-short"])
def test_a_long_short_preset_trades_both_ways_without_leverage(preset):
    settings = build_settings({"preset": preset})
    run = run_backtest(settings, synthetic_market(settings), end=day(60))
    assert {trade.direction for trade in run.journal.trades} == {1, -1}
    assert (settings.risk.leverage, run.errors) == (1, {})
