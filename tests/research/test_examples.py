"""The examples do what they say."""

from collections import Counter
from datetime import UTC, datetime
from decimal import Decimal as D

import pandas as pd
import pytest

from steadyhand.config import amend, build_settings, load_settings
from steadyhand.market.recorded import RecordedMarket
from steadyhand.market.recording import read_market
from tests.support.backtests import EXAMPLES, FIRST, day, run_backtest, synthetic_market
from tests.support.memory import BTC, ETH, HOUR, START, scripted
from tests.support.shared import shared_data

NO_COSTS = {"costs": {"fee_pct": 0, "slippage_pct": 0}}


def run_example(name, bars, btc=None):
    """Runs the example on ETH's scripted hourly bars, without costs."""
    settings = amend(load_settings(EXAMPLES / f"{name}.toml"), NO_COSTS | {"symbols": [ETH], "timeframe": "1h"})
    series = {ETH: scripted(bars, padding=0)} | ({BTC: scripted(btc, padding=0)} if btc else {})
    run = run_backtest(settings, RecordedMarket(settings, series, {}), START, START + len(bars) * HOUR)
    assert run.errors == {}
    return run, [booking.fill for booking in run.journal.bookings]


def path(*closes, quiet=300):
    """Bars that go sideways at 100, and then each from the last close to the next."""
    closes = [*(100, 99.9) * (quiet // 2), *closes]
    return [(a, max(a, b), min(a, b), b) for a, b in zip([100, *closes], closes, strict=False)]


@pytest.mark.parametrize(
    ("after", "reason", "price"),
    [
        ([90], "stop", 94.94),
        ([103.1, 90], "stop", 101.21),
        ([106, 90], "stop", 103.35),
        ([120], "target", 111.1),
        ([101] * 24 + [107], "target", 106.05),
        ([101] * 72 + [104], "target", 103.02),
    ],
    ids=["stop", "break-even", "trailing", "first target", "after a day", "after three days"],
)
def test_the_altcoin_rule_leaves_by_its_stops_and_its_roi_table(after, reason, price):
    bars = path(101, *after, after[-1])
    run, _ = run_example("alt_breakout", bars, btc=[100 + row for row in range(len(bars))])
    trade = run.journal.trades[0]
    assert (trade.entry_price, trade.exit_reason, trade.exit_price) == (101, reason, D(str(price)))


def test_the_altcoin_rule_buys_nothing_while_btc_falls():
    bars = path(101, 105, 110)
    assert run_example("alt_breakout", bars, btc=[1000 - row for row in range(len(bars))])[1] == []


def test_safety_orders_spend_the_stake_nine_times_and_no_more():
    run, fills = run_example("safety_orders", path(*range(97, 69, -3), 70, 85, 90, 90))
    *buys, sale = fills
    assert [float(fill.value) for fill in buys] == pytest.approx([200] * 9, abs=0.1)
    assert sale.quantity == sum(fill.quantity for fill in buys)
    assert [(trade.entry_tag, trade.exit_tag) for trade in run.journal.trades] == [("dip", "take profit")]


def test_the_ladder_sells_quarters_and_its_stop_follows():
    run, fills = run_example("ladder", path(101, 105.1, 105, 109.1, 113.2, 112, 100, 100))
    assert [float(fill.quantity / fills[0].quantity) for fill in fills[1:]] == pytest.approx([0.25] * 4, abs=1e-4)
    assert [float(fill.price) for fill in fills] == [101, 105.1, 109.1, 113.2, 109.08]
    assert [(trade.exit_reason, trade.exit_tag) for trade in run.journal.trades] == [("stop", "step 3")]


def rotation_in_pandas(daily, start, end):
    """Returns the coins held after each Monday's trades, and the last equity. Bars are indexed by their opens."""
    opens, low, close = (
        pd.DataFrame({s: bars[name] for s, bars in daily.items()}) for name in ("open", "low", "close")
    )
    known, momentum = close.shift(), (close / close.shift(30) - 1).shift()
    cash, held, stop, weeks = 10_000.0, pd.Series(0.0, close.columns), pd.Series(0.0, close.columns), {}
    for today in close[start:end].index[:-1]:
        if today.weekday() == 0:
            top = momentum.loc[today].nlargest(5).index
            wanted = (
                (0.1 * (cash + (held * known.loc[today]).sum()) / known.loc[today, top]).reindex(held.index).fillna(0)
            )
            stop = stop.where(held > 0, 0.6 * known.loc[today])
            cash, held, weeks[today] = cash - ((wanted - held) * opens.loc[today]).sum(), wanted, set(top)
        stopped = (held > 0) & (low.loc[today] <= stop)
        cash, held = cash + (held * stop.clip(upper=opens.loc[today]))[stopped].sum(), held.mask(stopped, 0)
    return weeks, cash + (held * close.loc[today]).sum()


def check_rotation(symbols, market_of, start, end):
    limits = ("risk_per_trade", "daily_loss", "weekly_loss", "close_only_drawdown", "max_drawdown", "max_bar_volume")
    risk = {f"{name}_pct": 100 for name in limits} | {"price_cap_pct": 10, "max_losses_in_a_row": 0}
    settings = build_settings(
        NO_COSTS
        | {"symbols": symbols, "timeframe": "1d", "risk": risk | {"limit_correlation": False}}
        | {"strategies": ["rotation:Rotation"], "strategy_folder": str(EXAMPLES), "sizing": {"min_change_pct": 0}}
    )
    market = market_of(settings)
    run = run_backtest(settings, market, start, end)
    daily = {
        s: bars.frame().set_axis(pd.to_datetime(bars.time, unit="s", utc=True)) for s, bars in market.series.items()
    }
    weeks, equity = rotation_in_pandas(daily, start, end)
    assert len(weeks) > 15 and len(set().union(*weeks.values())) > 5
    for monday, coins in weeks.items():
        held = Counter()
        for booking in run.journal.bookings:
            if booking.fill.time < monday or (booking.fill.time == monday and booking.role != "stop"):
                held[booking.fill.symbol] += booking.fill.direction * booking.fill.quantity
        assert set(+held) == coins, monday
    # The desk leaves out the changes that are under the exchange's smallest order.
    assert float(run.ledger.equity()) == pytest.approx(equity, rel=0.002)
    return run


def test_the_rotation_holds_what_pandas_would_on_a_synthetic_market():
    symbols = [f"{coin}/USDT" for coin in ("BTC", "ETH", "XRP", "SOL", "ADA", "LTC", "DOT", "BNB")]
    check_rotation(symbols, synthetic_market, FIRST, day(120))


@pytest.mark.slow
def test_the_rotation_holds_what_pandas_would_on_real_coins_through_a_crash():
    folder = shared_data("majors")
    symbols = sorted(file.name.partition("-")[0].replace("_", "/") for file in folder.glob("*-4h.csv.gz"))
    span = datetime(2021, 1, 1, tzinfo=UTC), datetime(2023, 1, 1, tzinfo=UTC)
    run = check_rotation(symbols, lambda settings: read_market(folder, settings), *span)
    assert any(trade.exit_reason == "stop" for trade in run.journal.trades)
