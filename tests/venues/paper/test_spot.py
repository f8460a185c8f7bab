from decimal import Decimal

import pytest

from steadyhand.clock import wall_time
from steadyhand.errors import Refused
from steadyhand.model.orders import Order
from steadyhand.store.database import decode
from steadyhand.venues.paper.account import PaperAccount
from tests.support.memory import ETH, HOUR, open_desk


async def send(bench, side, quantity, kind="market", price=None, trigger=None):
    amounts = (amount and Decimal(str(amount)) for amount in (price, trigger))
    order = Order(f"{side}{kind}", ETH, side, Decimal(str(quantity)), kind, *amounts)
    await bench.desk.venue.submit(order, wall_time() + HOUR)
    return order


async def test_an_order_fills_at_the_next_open_with_slippage_and_a_fee():
    bench = await open_desk({ETH: [100, 100.3]}, costs={"fee_pct": 0.1, "slippage_pct": 0.05})
    await bench.step()
    await bench.order("buy", ETH, 1000, 98)
    assert bench.fills == [("buy", 10, Decimal("100.36"))]
    assert bench.account.balances == {"USDT": 10_000 - Decimal("1003.6") * Decimal("1.001"), "ETH": 10}


async def test_an_open_past_the_price_cap_fills_nothing_and_nothing_rests():
    bench = await open_desk({ETH: [100, 100.51]})
    await bench.step()
    await bench.order("buy", ETH, 1000, 98)
    assert (bench.fills, bench.account.resting) == ([], {})


async def test_a_limit_fills_only_when_traded_through_and_at_its_own_price():
    bench = await open_desk({ETH: [(100, 100, 95, 100), (100, 100, 94.99, 100)]}, costs={"slippage_pct": 1})
    order = await send(bench, "buy", 1, "limit", 95)
    for prices in ([], [95]):
        await bench.step()
        assert [fill.price for fill in (await bench.desk.venue.lookup(order)).fills] == prices


async def test_a_missing_bar_is_not_invented():
    bench = await open_desk({ETH: [100, None, 100]})
    await bench.step()
    with pytest.raises(Refused, match="not trading"):
        await send(bench, "buy", 1)


@pytest.mark.parametrize(
    ("order", "reason"),
    [
        (("buy", 1.00001), "steps"),
        (("buy", 1, "limit", 99.001), "steps"),
        (("buy", 0.04), "minimum"),
        (("buy", 91), "9000 is free"),
        (("sell", 1), "0 is free"),
        (("sell", 1, "stop", 99, 100), "trigger at once"),
    ],
)
async def test_it_refuses_what_an_exchange_would_and_a_stop_locks_its_coins(order, reason):
    bench = await open_desk({ETH: [100]})
    await bench.order("buy", ETH, 1000, 98)
    with pytest.raises(Refused, match=reason):
        await send(bench, *order)


def test_an_account_that_release_0_1_0_stored_with_its_faults_opens():
    fault = '{"call": "submit", "effect": "refuse", "times": 0, "kind": "stop", "share": "0.5"}'
    account = decode(PaperAccount, '{"balances": {"USDT": "12.5"}, "faults": [' + fault + '], "sequence": 7}')
    assert account == PaperAccount({"USDT": Decimal("12.5")}, sequence=7)
