from decimal import Decimal

import numpy as np
import pytest

from steadyhand.clock import wall_time
from steadyhand.errors import Refused
from steadyhand.model.candles import Funding
from steadyhand.model.orders import Order
from steadyhand.model.timeframe import epoch
from tests.support.memory import HOUR, PERPETUAL, START, open_desk

WIDE = {"risk_per_trade_pct": 100, "max_position_pct": 300, "max_exposure_pct": 300}


async def holding(bars, direction, stake=1000, stop=None, **config):
    bench = await open_desk({PERPETUAL: bars}, sizing={"stake": stake}, **config)
    await bench.decide(bench.signal(PERPETUAL, direction, stop=stop or 100 - 10 * direction))
    return bench


def funding(**rates):
    """By the hour of settlement, as `h8=0.001`."""
    return Funding(np.array([epoch(START + int(name[1:]) * HOUR) for name in rates]), np.array([*rates.values()]))


async def test_a_short_gains_what_the_price_loses_less_its_costs():
    bench = await holding([100, 90], -1, costs={"fee_pct": 0.1, "slippage_pct": 0.1})
    assert bench.stops == [(10, 110)]
    await bench.step(2)
    bench.assert_sound()
    await bench.decide(bench.signal(PERPETUAL, 0))
    assert bench.fills == [("sell", 10, Decimal("99.9")), ("buy", 10, Decimal("90.09"))]
    (trade,) = bench.journal.trades
    assert (trade.direction, trade.pnl) == (-1, Decimal("98.1") - Decimal("0.999") - Decimal("0.9009"))
    assert bench.account.balances == {"USDT": 10_000 + trade.pnl}


@pytest.mark.parametrize("direction", [1, -1])
async def test_an_opposite_signal_closes_and_opens_the_other_way_in_one_cycle(direction):
    bench = await holding([100], direction)
    await bench.step()
    await bench.decide(bench.signal(PERPETUAL, -direction))
    assert (bench.held(PERPETUAL), len(bench.fills)) == (-10 * direction, 3)
    assert [trade.direction for trade in bench.journal.trades] == [direction]
    assert bench.stops == [(10, 100 + 2 * direction)]
    bench.assert_sound()


@pytest.mark.parametrize("leverage", [1, 2, 3])
async def test_margin_allows_the_leverage_and_no_more(leverage):
    bench = await holding([100, 101], 1, stake=50_000, risk=WIDE | {"leverage": leverage})
    held = bench.held(PERPETUAL)
    assert 99 * leverage < held <= 100 * leverage
    with pytest.raises(Refused, match="is free"):
        await bench.desk.venue.submit(Order("more", PERPETUAL, "buy", Decimal(2 * leverage)), wall_time() + HOUR)
    await bench.step(2)
    assert bench.pnl == held


@pytest.mark.parametrize(("direction", "paid"), [(1, Decimal("-0.58")), (-1, Decimal("0.58"))])
async def test_funding_is_paid_once_on_the_value_held_at_each_settlement(direction, paid):
    bench = await holding([100, 108, 100], direction, funding=funding(h0=0.01, h2=0.001, h3=-0.0005, h5=0.01))
    await bench.step(4)
    await bench.guard()
    await bench.decide(bench.signal(PERPETUAL, 0))
    await bench.step(2)
    assert [payment.time.hour for payment in bench.journal.payments] == [2, 3]
    assert bench.pnl == bench.journal.trades[0].pnl == paid
    bench.assert_sound()


async def test_funding_that_fell_due_while_nobody_looked_is_paid():
    bench = await holding([100], 1, funding=funding(h8=0.001, h16=0.001))
    await bench.skip(20 * HOUR)
    assert bench.pnl == -2


@pytest.mark.parametrize(("direction", "gap"), [(1, 30), (-1, 170)])
async def test_a_gap_past_the_margin_liquidates_and_costs_the_margin_and_no_more(direction, gap):
    bench = await holding([100, gap], direction, stake=900, risk={"leverage": 3})
    await bench.step(3)
    (trade,) = bench.journal.trades
    assert (trade.exit_reason, bench.pnl) == ("liquidation", pytest.approx(-300, abs=0.09))
    assert [event.alert for event in bench.events("liquidation")] == [True]
    assert bench.ledger.risk.losses_in_a_row == 1
    bench.assert_sound()


async def test_a_fall_inside_one_bar_meets_the_stop_before_liquidation():
    bench = await holding([(100, 100, 30, 30)], 1, risk={"leverage": 3})
    await bench.step()
    assert [(trade.exit_reason, trade.pnl) for trade in bench.journal.trades] == [("stop", -100)]


async def test_a_reduce_only_order_never_turns_the_position():
    bench = await holding([100], 1)
    order = Order("close", PERPETUAL, "sell", Decimal(25), reduce_only=True)
    assert (await bench.desk.venue.submit(order, wall_time() + HOUR)).filled == 10
    with pytest.raises(Refused, match="no position"):
        await bench.desk.venue.submit(order, wall_time() + HOUR)
