"""No position and no indicator crosses a price jump, and the size of a price changes no result."""

from decimal import Decimal

import numpy as np
import pytest

from steadyhand.config import build_settings
from steadyhand.council import deliberation
from steadyhand.market.folder import list_series
from steadyhand.market.merge import join_candles
from steadyhand.market.recording import read_market
from steadyhand.market.synthetic import synthetic_candles
from steadyhand.model.candles import Funding, bars_since
from steadyhand.model.timeframe import epoch
from steadyhand.research.caveats import warnings
from tests.support.backtests import run_backtest
from tests.support.coins import ALWAYS_LONG, LOOSE, coin, desk, events, on, run, scaled
from tests.support.shared import shared_data

A, B = "AAA/USDT", "BBB/USDT"


@pytest.mark.parametrize("exchange", ["binance", "binanceusdm"])
@pytest.mark.parametrize(("factor", "pause"), [(1000, 4), (0.001, 4), (0.125, 4), (1000, 0), (0.001, 0)])
def test_a_position_ends_at_the_last_price_before_a_jump(tmp_path, factor, pause, exchange):
    coins = {A: coin([10] * 5 + [12] + [None] * pause + [12 * factor] * (10 - pause)), B: coin([1] * 16)}
    result = run(desk(tmp_path, symbols=[A, B], exchange={"id": exchange}), coins)
    [trade] = result.journal.trades
    assert (trade.exit_price, trade.pnl, trade.exit_reason) == (12, 200, "price_jump")
    assert max(point.equity for point in result.journal.equity) == result.ledger.equity() == 10_200
    assert result.ledger.positions[A].opened == on(7 + pause)
    assert "AAA/USDT jumps from 12 to" in events(result, "price_jump")[0].message
    assert any(line.startswith("AAA/USDT jumps from 12 to") for line in warnings(result))


def test_no_exit_target_or_resting_entry_fills_at_the_new_price(tmp_path):
    strategy = """
    def propose(self, view):
        if view.time.day == 8:
            return self.signal(view, int(view.symbol == "BBB/USDT"), "on the day of the jump", stop=5)
        if view.time.day == 3 and view.symbol != "BBB/USDT":
            return self.signal(view, 1, "before", stop=5, target=20)
    """
    up, down = coin([10] * 6 + [10_000] * 4), coin([10] * 6 + [0.01] * 4)
    sizing = {"stake": 1000, "stop_pct": 50, "entry_order": "limit"}
    result = run(desk(tmp_path, strategy, symbols=[A, B], sizing=sizing), {A: up, B: down})
    assert [(b.fill.symbol, b.fill.price) for b in result.journal.bookings] == [(A, 10), (A, 10)]
    assert result.ledger.equity() == 10_000


def test_funding_is_not_paid_on_the_new_price(tmp_path):
    funding = Funding(np.array([epoch(on(7))]), np.array([0.001]))
    settings = desk(tmp_path, symbols=[A], exchange={"id": "binanceusdm"})
    result = run(settings, {A: coin([10] * 6 + [10_000] * 4)}, funding={A: funding})
    assert [payment.amount for payment in result.journal.payments] == [-1]


def test_a_jump_inside_the_desks_bar_is_found_in_the_finer_candles(tmp_path):
    hourly = coin([10] * (24 * 5 + 12) + [0.01] * (12 + 24 * 4), timeframe="1h")
    result = run(desk(tmp_path, symbols=[A]), {A: hourly})
    assert [(trade.pnl, trade.exit_reason) for trade in result.journal.trades] == [(0, "price_jump")]


def test_a_real_collapse_is_a_real_loss(tmp_path):
    bars = coin([10] * 5 + [0.01] * 5)
    bars.open[5] = bars.high[5] = 10
    result = run(desk(tmp_path, symbols=[A]), {A: bars})
    assert [(trade.pnl, trade.exit_reason) for trade in result.journal.trades] == [(-500, "stop")]


def test_neither_an_indicator_nor_a_memory_reads_across_a_jump(tmp_path):
    strategy = """
    lookback, warmup = 3, 5

    def analyze(self, history):
        return {"mean": history.candles.frame().close.rolling(3).mean()}

    def remember(self, previous, reading):
        return reading | {"lowest": min(reading["mean"], previous["lowest"] if previous else 1e9)}

    def propose(self, view):
        assert view.reading == {"mean": view.close, "lowest": view.close}, view.reading
        return None if view.position else self.signal(view, 1, "always long")
    """
    result = run(desk(tmp_path, strategy, symbols=[A]), {A: coin([10] * 8 + [10_000] * 8)})
    assert not result.errors
    assert result.ledger.positions[A].opened == on(11)


def test_coins_outside_a_position_keep_their_value(tmp_path):
    settings = desk(tmp_path, "", symbols=[A], capital={"USDT": 1000, "AAA": 100})
    result = run(settings, {A: coin([10] * 5 + [10_000] * 5)})
    assert (result.ledger.equity(), result.ledger.cash["AAA"]) == (2000, Decimal("0.1"))


def test_a_member_that_jumps_is_a_new_listing(tmp_path):
    coins = {A: coin([10] * 10 + [10_000] * 20), B: coin([1] * 30)}
    result = run(desk(tmp_path, universe={"volume_days": 7, "min_age_days": 7}), coins)
    assert [(each.time, A in each.members) for each in result.memberships][1:] == [
        (on(7), True),
        (on(11), False),
        (on(21), True),
    ]
    assert result.ledger.positions[A].opened == on(21)


@pytest.mark.parametrize("preset", ["trend", "swarm"])
def test_a_coin_at_a_tiny_price_gives_the_result_of_the_same_market_at_one(preset):
    bars = synthetic_candles("XRP/USDT", "4h", on(-200), on(90), 1)
    settings = build_settings({"preset": preset, "symbols": [A]})
    usual, tiny = (run(settings, {A: scaled(bars, factor)}, on(0)) for factor in (2, 4e-9))
    assert [b.fill.time for b in tiny.journal.bookings] == [b.fill.time for b in usual.journal.bookings] != []
    assert float(tiny.ledger.equity()) == pytest.approx(float(usual.ledger.equity()), abs=0.05)


@pytest.mark.slow
def test_real_coins_through_a_collapse_and_every_redenomination(tmp_path):
    folder = shared_data("universe")
    limits = dict.fromkeys(("daily_loss_pct", "weekly_loss_pct", "close_only_drawdown_pct", "max_drawdown_pct"), 90)
    settings = desk(
        tmp_path,
        ALWAYS_LONG.replace("/ 2", "/ 50"),
        symbols=[series.symbol for series in list_series(folder)],
        capital={"USDT": 1_000_000},
        risk=LOOSE["risk"] | limits | {"max_entries_per_day": 500, "max_exposure_pct": 100},
    )
    result = run_backtest(settings, read_market(folder, settings), None)
    luna = [(t.exit_reason, t.pnl < -800) for t in result.journal.trades if t.symbol == "LUNA/USDT"]
    assert luna == [("stop", True), ("price_jump", True)]
    assert len(events(result, "price_jump")) == 13
    assert max(trade.return_pct for trade in result.journal.trades) < 600


def test_the_councils_traders_gain_nothing_from_a_jump(monkeypatch):
    bars, moves = synthetic_candles("XRP/USDT", "4h", on(-150), on(150), 1), []
    after = scaled(bars_since(bars, epoch(on(10))), 1000)
    update = deliberation.update_stances

    def watched(before, styles, pitches, close, cost):
        moves.append(close / before.close)
        return update(before, styles, pitches, close, cost)

    monkeypatch.setattr(deliberation, "update_stances", watched)
    coins = {A: join_candles([bars[bars.time < after.time[0]], after])}
    result = run(build_settings({"preset": "council", "symbols": [A]}), coins, on(0))
    assert result.journal.bookings[-1].fill.price > 100
    assert max(moves) < 1.2
