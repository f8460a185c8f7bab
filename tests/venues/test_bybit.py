"""Orders on Bybit, which acknowledges a request before it has decided on it, and forgets orders."""

import asyncio
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal as D

import pytest

from steadyhand.errors import Refused, Throttled, Unavailable
from steadyhand.execution import orders
from steadyhand.execution.guard import guard
from steadyhand.execution.stop_loss import is_protected
from steadyhand.market.request_budget import RateLimit, RequestBudget
from steadyhand.model.orders import Fill, Payment
from tests.exchanges.bybit import DAY
from tests.exchanges.clients import EXCHANGES, on, order, send
from tests.exchanges.server import Answer
from tests.live.bench import live_bench
from tests.live.test_recovery import backup, restore

spot, linear = on("bybit"), on("bybit-linear")


@pytest.fixture(params=["bybit", "bybit-linear"])
def exchange(request):
    with EXCHANGES[request.param]() as exchange:
        yield exchange


@pytest.fixture
async def bench(exchange, monkeypatch):
    monkeypatch.setattr(orders, "POLL_SECONDS", 0.02)
    async with live_bench(exchange) as bench:
        yield bench


def rejecting(exchange, *, stops, reason="EC_Others"):
    exchange.rejects = lambda params: reason if ("triggerPrice" in params) == stops else None


def acknowledgement(exchange):
    """For a request of which nothing more is heard."""
    return Answer(200, exchange.envelope({"orderId": "1", "orderLinkId": ""}))


def editing_orders(exchange, change):
    def distort(request, body):
        if request.path.startswith("/v5/order/") and request.method == "GET":
            body["result"]["list"] = change(body["result"]["list"])
        return body

    exchange.distort = distort


def age(bench, days):
    """The orders so far were placed that long ago."""
    for placed in bench.engine.orders:
        placed.time -= days * DAY
        placed.ended = placed.ended and placed.ended - days * DAY
    for trade in bench.engine.trades:
        trade.time -= days * DAY


async def test_an_entry_that_is_acknowledged_and_rejected_is_reported_with_its_reason(bench):
    rejecting(bench.exchange, stops=False, reason="EC_ReachRiskPriceLimit")
    await bench.buy()
    [refused] = bench.events("order_refused")
    assert refused.alert and "EC_ReachRiskPriceLimit" in refused.message
    assert (len(bench.engine.orders), bench.position, bench.ledger.working(bench.symbol, "entry")) == (1, 0, None)
    bench.assert_sound()


@pytest.mark.parametrize("fault", [None, "drop_reply", "shown late"])
async def test_a_position_whose_stop_is_acknowledged_and_rejected_is_sold_by_its_saga(bench, fault):
    rejecting(bench.exchange, stops=True)
    if fault == "shown late":
        # The order shows only when the submit has stopped waiting for it.
        bench.exchange.inject(lambda _: setattr(bench.engine, "lag", 0.7), "stop")
        bench.exchange.after = lambda _: setattr(bench.engine, "lag", 0)
    elif fault:
        bench.exchange.inject(fault, "stop")
    await bench.buy()
    assert (bench.position, bench.engine.holding("ETHUSDT")) == (0, 0)
    assert [event.alert for event in bench.events("unprotected")] == [True]
    assert await bench.vetoes() == ["stops_failing"]
    bench.assert_sound()


async def test_a_position_whose_stop_is_acknowledged_and_cancelled_is_sold_by_its_saga(bench):
    bench.exchange.after = lambda _: [bench.engine.cancel(stop) for stop in bench.engine.stops()]
    await bench.buy()
    assert (bench.position, [trade.exit_reason for trade in bench.journal.trades]) == (0, ["unprotected"])
    bench.assert_sound()


@pytest.mark.venues
async def test_a_stop_that_is_acknowledged_and_never_shown_is_no_protection_and_is_sent_again(bench):
    bench.desk.venue.request_life, counted = timedelta(seconds=2), []

    def watch(_):
        if len(bench.exchange.seen("stop")) == 1:
            counted.append(is_protected(bench.ledger, bench.ledger.positions[bench.symbol]))

    bench.exchange.after = watch
    bench.exchange.inject(acknowledgement(bench.exchange), "stop")
    await bench.buy()
    assert counted and not any(counted)
    assert len({request.params["orderLinkId"] for request in bench.exchange.seen("stop")}) == 1
    assert bench.stops == [(1, 1900)]
    bench.assert_sound()


@spot
async def test_a_stop_that_the_matching_engine_has_not_seen_is_not_open(exchange, venue):
    exchange.engine.deposit("ETH", 1)
    editing_orders(exchange, lambda rows: [row | {"orderStatus": "Created"} for row in rows])
    venue.read_lag = timedelta()
    with pytest.raises(Unavailable, match="acknowledged the stop, and does not show it"):
        await send(venue, stop := order("ETH/USDT", "sell", "1", "stop", "1881", "1900"))
    assert await venue.lookup(stop) is None


@pytest.mark.venues
async def test_an_entry_that_is_acknowledged_and_never_shown_is_not_sent_again(bench):
    bench.desk.venue.request_life = timedelta(seconds=2)
    bench.exchange.inject(acknowledgement(bench.exchange), "submit")
    await bench.buy()
    assert (len(bench.exchange.seen("submit")), bench.ledger.working(bench.symbol, "entry")) == (1, None)
    bench.assert_sound()


@spot
async def test_a_repeat_that_is_acknowledged_and_rejected_does_not_hide_the_first_order(exchange, venue):
    await send(venue, wanted := order("ETH/USDT", "buy", "1"))
    repeat = {"orderId": "2", "orderStatus": "Rejected", "rejectReason": "EC_DuplicatedClOrdID", "cumExecQty": "0"}
    editing_orders(exchange, lambda rows: [each for row in rows for each in (row | repeat, row, row | repeat)])
    [listed] = (await venue.orders({"ETH/USDT": datetime.now(UTC) - timedelta(minutes=1)}, ""))["ETH/USDT"]
    assert ((await venue.lookup(wanted)).filled, listed.filled) == (1, 1)


async def test_an_exit_that_is_acknowledged_and_rejected_leaves_the_position_with_its_stop(bench):
    await bench.buy()
    rejecting(bench.exchange, stops=False)
    await bench.close()
    assert (bench.position, bench.stops, len(bench.events("order_refused"))) == (1, [(1, 1900)], 1)
    bench.assert_sound()


@pytest.mark.venues
async def test_a_market_exit_that_finds_nothing_inside_its_price_band_is_sent_anew(bench):
    await bench.buy()
    offers = iter([[]])
    bench.engine.depth = lambda placed: next(offers, [placed.left])
    await bench.close()
    assert ([sold.filled for sold in bench.sent("sell")], bench.position, bench.stops) == ([0, 1], 0, [])
    bench.assert_sound()


@pytest.mark.venues
@pytest.mark.parametrize(("price", "position", "stops"), [(1895, 0, []), (1950, 1, [(1, 1900)])])
async def test_a_stop_that_fires_and_finds_no_buyer_gives_way_to_an_exit_or_a_new_stop(bench, price, position, stops):
    await bench.buy()
    offers = iter([[]])
    bench.engine.depth = lambda placed: next(offers, [placed.left])
    bench.move(1895)
    bench.move(price)
    await bench.guard()
    assert (bench.position, bench.stops) == (position, stops)
    bench.assert_sound()


@pytest.mark.venues
@pytest.mark.parametrize("cancel", ["slow", "dropped"])
async def test_a_stop_has_ended_only_once_a_read_says_so(bench, cancel, monkeypatch):
    monkeypatch.setattr(orders, "POLL_SECONDS", 0.05)
    await bench.buy()
    if cancel == "slow":
        bench.exchange.cancel_delay = 0.2
    else:
        bench.exchange.inject(acknowledgement(bench.exchange), "cancel")
    await bench.close()
    assert (bench.position, bench.engine.resting, bench.events("order_refused")) == (0, {}, [])
    bench.assert_sound()


@spot
@pytest.mark.parametrize("field", ["basePrice", "lastPriceOnCreated", "none"])
async def test_a_spot_stop_that_the_price_has_passed_is_a_take_profit_and_becomes_an_exit(bench, field):
    bench.exchange.price_when_placed = field
    bench.exchange.inject(lambda _: bench.move(1850), "stop")
    await bench.buy()
    if field == "none":
        await bench.guard()
    assert (bench.pnl, bench.position, bench.engine.resting) == (-150, 0, {})


@spot
async def test_a_spot_market_buy_counts_coins_and_a_stop_locks_them(exchange, venue):
    await send(venue, order("ETH/USDT", "buy", "6"))
    await send(venue, order("ETH/USDT", "sell", "6", "stop", "1881", "1900"))
    assert (exchange.engine.holding("ETHUSDT"), exchange.engine.free("ETH")) == (6, 0)
    assert (await venue.account()).balances == {"ETH": 6, "USDT": 88_000}


@spot
async def test_the_default_cap_buys_although_it_lies_beyond_the_price_band(bench):
    # The band follows an index, which has dipped since the decision.
    bench.exchange.price_band = D("0.0049")
    await bench.buy()
    assert (bench.position, bench.stops, bench.events("order_refused")) == (1, [(1, 1900)], [])
    bench.assert_sound()


@spot
@pytest.mark.parametrize(
    ("side", "limit", "sent"),
    [("buy", "2100", "2008.99"), ("sell", "1900", "1991"), ("buy", "1500", "1500"), ("sell", "2500", "2500")],
)
async def test_only_a_limit_beyond_the_price_band_is_moved_and_never_to_a_worse_price(
    exchange, venue, side, limit, sent
):
    exchange.engine.deposit("ETH", 1)
    await send(venue, order("ETH/USDT", side, "1", "limit", limit))
    assert [placed.price for placed in exchange.engine.orders] == [D(sent)]


@spot
@pytest.mark.parametrize("answer", ["503", "zero"])
async def test_an_order_goes_out_unchanged_when_the_price_band_cannot_be_read(exchange, venue, answer):
    no_band = Answer(200, exchange.envelope({"buyLmt": "0", "sellLmt": "0"}))
    await venue.open_orders(["ETH/USDT"])
    exchange.inject(no_band if answer == "zero" else answer, "public")
    await send(venue, order("ETH/USDT", "buy", "1", "ioc", "2010"))
    assert [(placed.price, placed.filled) for placed in exchange.engine.orders] == [(2010, 1)]


async def test_an_exit_above_the_largest_market_order_goes_in_pieces(bench):
    await bench.buy()
    bench.exchange.largest_market_order = D("0.4")
    await bench.close()
    assert [sold.filled for sold in bench.sent("sell")] == [D("0.25"), D("0.375"), D("0.375")]
    assert (bench.position, bench.stops, bench.events("order_refused")) == (0, [], [])
    bench.assert_sound()


async def test_only_an_exit_is_cut_and_not_below_one_step(exchange, venue):
    await send(venue, order(symbol := exchange.symbol("ETH"), "buy", "1"))
    exchange.largest_market_order = D(0)
    for side, requests in (("buy", 1), ("sell", 11)):
        before = len(exchange.seen("submit"))
        with pytest.raises(Refused, match="maximum"):
            await send(venue, order(symbol, side, "1"))
        assert len(exchange.seen("submit")) - before == requests


@linear
async def test_a_contract_whose_terms_are_not_accepted_is_refused_at_once_with_the_reason(bench):
    bench.exchange.inject(bench.exchange.error("terms"), "submit", times=9)
    await bench.buy()
    [refused] = bench.events("order_refused")
    assert "Trading Terms" in refused.message and len(bench.exchange.seen("submit")) == 1


@pytest.mark.parametrize("rate", [D("0.001"), D("-0.0001")])
async def test_a_fee_or_a_rebate_is_in_the_coin_received_on_spot_and_in_money_on_perpetuals(exchange, venue, rate):
    exchange.engine.fee_rate, fees = rate, []
    for side, quantity in (("buy", "2"), ("sell", "1")):
        await send(venue, wanted := order(exchange.symbol("ETH"), side, quantity))
        fees += [(fill.fee, fill.fee_asset, fill.fee_value) for fill in (await venue.lookup(wanted)).fills]
    bought = (4000 * rate, "USDT") if exchange.engine.perpetual else (2 * rate, "ETH")
    assert fees == [(*bought, 4000 * rate), (2000 * rate, "USDT", 2000 * rate)]


@spot
@pytest.mark.parametrize(
    ("side", "rate", "asset"),
    [("buy", "0.001", "ETH"), ("sell", "0.001", "USDT"), ("buy", "-0.001", "USDT"), ("sell", "-0.001", "ETH")],
)
async def test_without_its_currency_a_fee_is_in_the_coin_received_and_a_rebate_in_the_other(
    exchange, venue, side, rate, asset
):
    def without_currency(_, body):
        for row in body["result"].get("list", ()):
            row.pop("feeCurrency", None)
        return body

    exchange.engine.deposit("ETH", 1)
    exchange.engine.fee_rate, exchange.distort = D(rate), without_currency
    await send(venue, wanted := order("ETH/USDT", side, "1"))
    assert [fill.fee_asset for fill in (await venue.lookup(wanted)).fills] == [asset]


async def test_an_order_with_more_trades_than_a_page_holds_is_read_whole(exchange, venue):
    exchange.engine.depth = lambda _: [D("0.001")] * 250
    await send(venue, wanted := order(exchange.symbol("ETH"), "buy", "0.25"))
    assert len({fill.trade_id for fill in (await venue.lookup(wanted)).fills}) == 250


async def test_a_lost_reply_a_restart_at_bybit_and_a_history_that_lags_do_not_double_the_order(bench):
    bench.exchange.inject("drop_reply", "submit")
    bench.exchange.history_lag = 600
    bench.exchange.after = lambda request: request.operation == "submit" and bench.exchange.restart()
    await bench.buy()
    assert (len(bench.exchange.seen("submit")), bench.stops) == (1, [(1, 1900)])
    bench.assert_sound()


@pytest.mark.venues
@pytest.mark.parametrize("days_since_it_fired", [0, 9])
async def test_an_old_stop_that_fired_before_a_restart_at_bybit_is_booked_from_its_trades(bench, days_since_it_fired):
    await bench.buy()
    age(bench, 20)
    bench.move(1895)
    age(bench, days_since_it_fired)
    bench.exchange.restart()
    await bench.guard()
    assert [(trade.pnl, trade.exit_reason) for trade in bench.journal.trades] == [(-105, "stop")]
    bench.assert_sound()


@pytest.mark.venues
async def test_a_stop_that_was_cancelled_and_is_forgotten_is_placed_again(bench):
    await bench.buy()
    bench.engine.cancel(bench.engine.stops()[0])
    age(bench, 2)
    bench.exchange.restart()
    async with bench.store.edit() as ledger:
        stop = ledger.working(bench.symbol, "stop")
        ledger.save_intent(replace(stop, not_after=stop.not_after - timedelta(days=2)))
    await bench.guard()
    assert bench.stops == [(1, 1900)]
    bench.assert_sound()


@pytest.mark.venues
async def test_a_backup_from_three_weeks_ago_catches_up_after_a_restart_at_bybit(bench):
    saved = backup(bench)
    await bench.buy()
    bench.move(1895)
    await bench.guard()
    age(bench, 10)
    await bench.buy(1000, 1800)
    age(bench, 10)
    bench.exchange.restart()
    held, placed = bench.position, len(bench.engine.orders)
    restore(bench, saved)
    bench.ledger.cursors.orders_read_until[bench.symbol] -= timedelta(days=21)
    await bench.guard()
    assert held and (bench.position, bench.pnl, len(bench.engine.orders)) == (held, -105, placed)
    bench.assert_sound()


@linear
async def test_funding_and_liquidations_are_found_over_more_than_a_week(exchange, venue):
    engine, symbols, since = exchange.engine, ["ETH/USDT:USDT"], datetime.now(UTC) - timedelta(days=30)
    engine.skew = -20 * DAY
    for name in ("ETHUSDT", "SOLUSDT"):
        engine.place(name, "buy", 1)
        engine.pay_funding(name, "0.0001")
    engine.skew = -7 * DAY
    engine.pay_funding("ETHUSDT", "-0.0002")
    engine.skew = 0
    engine.move("ETHUSDT", 1400)
    engine.liquidate("ETHUSDT")
    paid, received, closed = await venue.charges(symbols, since)
    assert isinstance(paid, Payment) and (paid.amount, received.amount) == (D("-0.2"), D("0.4"))
    assert isinstance(closed, Fill) and (closed.side, closed.quantity, closed.price) == ("sell", 1, 1400)
    assert await venue.charges(symbols, since, shrunk=()) == [paid, received]


@linear
async def test_a_short_books_its_funding_and_its_liquidation(bench):
    await bench.order("sell", bench.symbol, 2000, 2100)
    assert (bench.engine.holding("ETHUSDT"), bench.stops) == (-1, [(1, 2100)])
    await asyncio.sleep(0.01)
    bench.engine.pay_funding("ETHUSDT", "0.001")
    bench.engine.markets["ETHUSDT"].price = D(2400)
    bench.engine.liquidate("ETHUSDT")
    await bench.guard()
    assert (bench.position, bench.pnl, bench.events("liquidation")[0].alert) == (0, -398, True)
    bench.assert_sound()


@linear
async def test_a_stop_that_fills_beside_its_exit_closes_the_position_once(bench):
    await bench.buy()
    bench.exchange.inject(lambda _: bench.move(1895), "submit")
    await bench.close()
    await bench.guard()
    assert (bench.sent("sell"), bench.pnl, bench.engine.holding("ETHUSDT")) == ([], -105, 0)
    assert (bench.ledger.risk.blocks, bench.events("shortfall")) == ({}, [])


@linear
async def test_an_order_that_would_queue_past_its_time_is_throttled_and_not_sent(exchange, venue):
    # A longer span than Bybit's second, so that a slow machine fills it too.
    venue._limits["v5/order/create"]._answered.limit = RateLimit(10, 60)
    for _ in range(10):
        await send(venue, order("ETH/USDT:USDT", "buy", "0.01"))
    with pytest.raises(Throttled):
        await venue.submit(order("ETH/USDT:USDT", "buy", "1"), datetime.now(UTC) + timedelta(seconds=3))
    assert len(exchange.seen("submit")) == 10


@pytest.mark.venues
async def test_thirty_stops_that_are_cancelled_at_once_are_restored_within_the_rate_limits(exchange):
    coins = [f"C{number}" for number in range(30)]
    exchange.engine.list_coins(coins, 10)
    async with live_bench(exchange, coins) as bench:
        for coin in coins:
            await bench.order("buy", exchange.symbol(coin), 50, "9.5")
        for stop in exchange.engine.stops():
            exchange.engine.cancel(stop)
        # A stop that cannot have its turn before its request expires is left to the next round.
        for _ in range(4):
            await bench.guard()
        assert (len(bench.stops), bench.journal.trades, exchange.limits_hit) == (30, [], 0)
        bench.assert_sound()


@pytest.mark.venues
@spot
async def test_calls_to_many_endpoints_at_once_do_not_get_the_address_banned(exchange, venue):
    await venue.account()
    unknown = order("ETH/USDT", "buy", "1")
    await asyncio.gather(*(call for _ in range(160) for call in (venue.account(), venue.lookup(unknown))))
    assert (len(exchange.private_requests()), exchange.limits_hit) == (641, 0)


@pytest.mark.venues
async def test_a_round_with_100_positions_at_rest_reads_lists_and_no_single_order(exchange, monkeypatch):
    coins = [f"C{number}" for number in range(100)]
    exchange.engine.list_coins(coins, 10)
    # Only so that opening them takes no minute.
    exchange.has_rate_limits = False
    monkeypatch.setattr(RequestBudget, "spend", lambda *_: None)
    async with live_bench(exchange, coins) as bench:
        for coin in coins:
            await bench.order("buy", exchange.symbol(coin), 50, "9.5")
        before = len(exchange.requests)
        assert not (await guard(bench.desk)).problems
        assert (usual := len(exchange.requests) - before) <= 10
        # The search for lost orders adds three lists of 100 orders, each of which ends with an empty third page.
        monkeypatch.setattr("steadyhand.execution.recovery.SEARCH_INTERVAL", timedelta())
        before = len(exchange.requests)
        assert not (await guard(bench.desk)).problems
        assert len(exchange.requests) - before <= usual + 9
        exchange.engine.cancel(exchange.engine.stops()[57])
        exchange.engine.move("C3USDT", "9.49")
        await bench.guard()
        assert len(exchange.engine.stops()) == len(bench.ledger.positions) == 99
