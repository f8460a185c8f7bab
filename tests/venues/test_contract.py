"""What the saga relies on, from every venue."""

from decimal import Decimal as D

import pytest

from steadyhand.errors import Refused
from tests.exchanges.clients import EXCHANGES, order, send, venue_at


class Live:
    def __init__(self, exchange, venue):
        self.exchange, self.venue, self.symbol = exchange, venue, exchange.symbol("ETH")
        self.perpetual = exchange.engine.perpetual
        exchange.engine.fee_rate = D("0.001")

    async def move(self, price):
        self.exchange.engine.move("ETHUSDT", price)


@pytest.fixture(params=EXCHANGES)
async def at(request):
    """A venue with 100,000 USDT, ETH at 2,000 and a fee of 0.1%."""
    with EXCHANGES[request.param]() as exchange:
        async with venue_at(exchange) as venue:
            yield Live(exchange, venue)


async def place(at, *terms):
    wanted = order(at.symbol, *terms)
    await send(at.venue, wanted)
    return wanted


async def held(at):
    account = await at.venue.account()
    return account.contracts.get(at.symbol, 0) if at.perpetual else account.balances.get("ETH", 0)


async def test_a_market_order_fills_and_its_fills_explain_the_account(at):
    wanted = await place(at, "buy", "0.333")
    report = await at.venue.lookup(wanted)
    [fill] = report.fills
    assert (report.status, report.filled) == ("filled", D("0.333"))
    assert (fill.client_id, fill.symbol, fill.side) == (wanted.client_id, at.symbol, "buy")
    assert (fill.quantity, fill.price, fill.value, fill.fee_value) == (D("0.333"), 2000, 666, D("0.666"))
    assert await held(at) == fill.quantity - fill.fee * (fill.fee_asset == "ETH")
    spent = fill.value * (not at.perpetual) + fill.fee * (fill.fee_asset == "USDT")
    assert (await at.venue.account()).balances["USDT"] == 100_000 - spent
    assert await at.venue.lookup(wanted) == report


async def test_an_order_that_was_never_sent_is_not_found_and_can_be_cancelled(at):
    for never in (order(at.symbol, "buy", "1"), order(at.symbol, "sell", "1", "stop", "1881", "1900")):
        await at.venue.cancel(never)
        assert await at.venue.lookup(never) is None


async def test_an_immediate_order_fills_inside_its_cap_and_never_rests(at):
    inside, outside = await place(at, "buy", "1", "ioc", "2010"), await place(at, "buy", "1", "ioc", "1990")
    await at.move(1900)
    assert (await at.venue.lookup(inside)).fills[0].price == 2000
    report = await at.venue.lookup(outside)
    assert (report.status, report.filled) == ("cancelled", 0)


async def test_a_limit_rests_until_the_market_trades_through_it(at):
    wanted = await place(at, "buy", "1", "limit", "1950")
    assert (await at.venue.lookup(wanted)).status == "open"
    await at.move(1949)
    report = await at.venue.lookup(wanted)
    assert (report.status, report.fills[0].price) == ("filled", 1950)


async def test_a_cancelled_order_is_still_found_and_never_fills(at):
    wanted = await place(at, "buy", "1", "limit", "1950")
    await at.venue.cancel(wanted)
    await at.venue.cancel(wanted)
    await at.move(1900)
    report = await at.venue.lookup(wanted)
    assert (report.status, report.filled) == ("cancelled", 0)


async def test_a_stop_waits_for_its_trigger_and_a_late_cancel_leaves_its_fill(at):
    await place(at, "buy", "2")
    stop = await place(at, "sell", "1", "stop", "1881", "1900")
    await at.move(1901)
    report = await at.venue.lookup(stop)
    assert (report.status, report.triggered) == ("open", False)
    await at.move(1895)
    await at.venue.cancel(stop)
    report = await at.venue.lookup(stop)
    assert (report.status, report.triggered) == ("filled", True)
    assert [(fill.client_id, fill.side, fill.price) for fill in report.fills] == [(stop.client_id, "sell", 1895)]


async def test_a_cancelled_stop_frees_the_position(at):
    await place(at, "buy", "1")
    stop = await place(at, "sell", "0.999", "stop", "1881", "1900")
    await at.venue.cancel(stop)
    assert (await at.venue.lookup(stop)).status == "cancelled"
    assert (await at.venue.lookup(await place(at, "sell", "0.999"))).filled == D("0.999")


@pytest.mark.parametrize(
    "terms",
    [("buy", "1000"), ("sell", "1"), ("buy", "0.002"), ("buy", "1.0005"), ("buy", "1", "limit", "1950.005")],
    ids=["too little cash", "nothing to sell", "under the minimum", "off the step", "off the tick"],
)
async def test_an_impossible_order_is_refused_and_leaves_no_trace(at, terms):
    wanted = order(at.symbol, *terms)
    with pytest.raises(Refused) as refusal:
        await send(at.venue, wanted)
    assert not refusal.value.transient
    assert await at.venue.lookup(wanted) is None
    assert (await at.venue.account()).balances == {"USDT": 100_000}
