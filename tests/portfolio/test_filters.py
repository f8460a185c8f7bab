"""A price band and a venue's maximums, on recorded candles."""

from dataclasses import replace
from decimal import Decimal as D

import pytest

from steadyhand.model.instrument import Filters, Instrument
from steadyhand.portfolio.filters import allowed_stop
from steadyhand.portfolio.stops import stop_limit
from tests.support.memory import ETH, open_desk


@pytest.mark.parametrize(("steps", "rests_at"), [({}, 1550), ({ETH: {"price_band_pct": 20}}, D("1624.25"))])
async def test_a_backtest_moves_a_stop_only_if_it_is_given_a_band(steps, rests_at):
    bench = await open_desk({ETH: [2000]}, steps=steps)
    await bench.order("buy", ETH, 400, 1550)
    assert bench.stops == [(D("0.2"), rests_at)]
    bench.assert_sound()


async def test_a_signal_is_cut_to_the_largest_position_that_one_order_can_close():
    bench = await open_desk({ETH: [2000]})
    bench.ledger.instruments[ETH] = replace(
        bench.ledger.instruments[ETH], filters=Filters(max_market_quantity=D("0.3"))
    )
    [verdict] = bench.verdicts(bench.signal(ETH))
    assert (verdict.proposal.order.quantity, verdict.denials) == (D("0.3"), ())


@pytest.mark.parametrize("tick", ["0.00000001", "0.01", "1", "50"])
def test_a_moved_stops_limit_is_inside_the_band_and_the_price_limits_on_any_tick(tick):
    filters = Filters(sell_floor=D("0.8"), min_price=D(550), max_price=D(3000))
    instrument = Instrument(ETH, "ETH", "USDT", D(tick), D(1), D(1), D(5), filters=filters)
    for reference in map(D, ("600", "1999.99", "2345.678")):
        limit = stop_limit(allowed_stop(D(1), 1, reference, instrument), 1, instrument)
        assert limit >= max(reference * D("0.8"), 550)
    assert stop_limit(allowed_stop(D(9000), -1, D(2000), instrument), -1, instrument) <= 3000
