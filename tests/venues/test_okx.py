"""What is particular to OKX's orders, stops and accounts."""

import asyncio
import logging
import re
import traceback
from collections import Counter
from datetime import UTC, datetime, timedelta
from decimal import Decimal as D
from urllib.parse import urlsplit

import ccxt.async_support as ccxt
import pytest

from steadyhand.errors import Refused, Unavailable
from steadyhand.execution.guard import guard
from steadyhand.market.credentials import Credentials
from steadyhand.model.orders import Fill, Payment
from steadyhand.settings.exchange import ExchangeSettings
from steadyhand.venues.live import live_venue
from steadyhand.venues.preflight import preflight
from tests.exchanges.clients import LocalKeyLock, on, order, send, venue_at
from tests.exchanges.okx import MyOkx, OkxSpot, OkxUs
from tests.exchanges.okx_public import DAY
from tests.exchanges.server import AFTER, Answer
from tests.live.bench import READ_LAG, live_bench
from tests.live.rig import LiveRig
from tests.live.test_recovery import backup, restore
from tests.live.test_running import everything_kept

on_spot, on_swap, on_both = on("okx"), on("okx-swap"), on("okx", "okx-swap")
ORDERS_ONLY = {f"/api/v5/trade/{name}" for name in ("order", "order-algo", "cancel-order", "cancel-algos")}


@pytest.fixture
async def bench(exchange):
    async with live_bench(exchange) as bench:
        yield bench


async def with_stop(exchange, venue):
    """Buys one coin, and returns its stop at 1,900."""
    await send(venue, order(exchange.symbol("ETH"), "buy", "1"))
    await send(venue, stop := order(exchange.symbol("ETH"), "sell", "1", "stop", "1881", "1900"))
    return stop


async def troubles(bench):
    checks = await preflight(bench.desk.venue, bench.desk.settings, bench.ledger)
    return {check.name: f"{check.outcome}: {check.detail}" for check in checks if check.outcome != "ok"}


def echo(request):
    return Answer(400, {"code": "51000", "msg": f"Bad {request.headers['ok-access-passphrase']}", "data": []})


def days_ago(days):
    return datetime.now(UTC) - timedelta(days=days)


@pytest.mark.parametrize("demo", [False, True])
@pytest.mark.parametrize(("site", "host"), [(OkxSpot, "www.okx.com"), (MyOkx, "eea.okx.com"), (OkxUs, "us.okx.com")])
async def test_each_site_is_asked_at_its_own_host_and_the_demo_by_a_header(site, host, demo, monkeypatch):
    fetch, hosts = ccxt.Exchange.fetch, set()

    async def on_loopback(client, url, *request, **named):
        hosts.add(origin := "https://" + urlsplit(url).netloc)
        assert url.startswith(origin)
        return await fetch(client, exchange.url + url.removeprefix(origin), *request, **named)

    monkeypatch.setattr(ccxt.Exchange, "fetch", on_loopback)
    with site() as exchange:
        exchange.demo = demo
        settings, key = ExchangeSettings(id=exchange.id, demo=demo), Credentials(**exchange.credentials)
        venue = live_venue(settings, key, LocalKeyLock(), perpetual=False)
        venue._client.timeout_on_exit = 0
        try:
            assert (await venue.lookup(await with_stop(exchange, venue))).status == "open"
        finally:
            await venue.close()
    assert hosts == {f"https://{host}"}
    assert {request.headers.get("x-simulated-trading") for request in exchange.requests} == {"1" if demo else None}


@pytest.mark.parametrize("site", [MyOkx, OkxUs])
async def test_a_desk_at_a_regional_site_passes_its_preflight_and_is_stopped_out(site):
    with site() as exchange:
        async with live_bench(exchange) as bench:
            assert await troubles(bench) == {}
            await bench.buy()
            bench.move(1890)
            await bench.guard()
            assert (bench.position, bench.pnl, bench.ledger.currency) == (0, -110, exchange.quote)
            bench.assert_sound()


@on_spot
@pytest.mark.parametrize(
    ("theirs", "said"),
    [
        ({"key": "OfAnotherSite"}, "myokx in the EEA"),
        ({"demo": True}, "demo = true"),
        ({"passphrase": "x"}, "PASSPHRASE"),
    ],
)
async def test_a_key_that_does_not_fit_is_refused_with_the_likely_cause(exchange, venue, theirs, said):
    vars(exchange).update(theirs)
    with pytest.raises(Refused, match=said) as refusal:
        await venue.account()
    assert not refusal.value.transient


@on_spot
async def test_the_passphrase_is_in_no_error_and_no_log(exchange, venue, caplog):
    caplog.set_level(logging.DEBUG)
    shown = []
    for fault in (echo, *AFTER):
        exchange.faults.clear()
        exchange.inject(fault, "account", times=9)
        with pytest.raises((Refused, Unavailable)) as caught:
            await venue.account()
        shown += traceback.format_exception(caught.value)
    text = caplog.text + "".join(shown)
    assert "Bad [hidden]" in text and exchange.passphrase not in text


@pytest.mark.venues
@on_swap
async def test_a_desk_that_the_command_line_runs_trades_and_keeps_its_passphrase_nowhere(endpoints, tmp_path, exchange):
    async with LiveRig(endpoints, tmp_path) as rig:
        rig.trade_on(exchange)
        await rig.run("--live")
        exchange.inject(echo, "submit")
        assert [(await rig.buy(rig.eth))["state"] for _ in range(2)] == ["refused", "filled"]
        assert [(stop.quantity, stop.trigger) for stop in exchange.engine.stops()] == [(D("0.5"), 1900)]
        kept = await everything_kept(rig, 2)
    assert b"Bad [hidden]" in kept
    assert [name for name, secret in exchange.credentials.items() if secret.encode() in kept] == []


@on_both
async def test_the_ids_are_the_desks_and_nothing_but_orders_is_ever_posted(bench):
    await troubles(bench)
    await bench.buy()
    await bench.guard()
    await bench.close()
    placing = [request.params for request in bench.exchange.seen("submit", "stop")]
    assert {params["clOrdId"] for params in placing} == bench.journal.intents.keys()
    assert {params.get("algoClOrdId") for params in placing} - {None} < bench.journal.intents.keys()
    assert not any("tag" in params for params in placing)
    assert {request.path for request in bench.exchange.requests if request.method != "GET"} < ORDERS_ONLY


@on_spot
async def test_a_filled_order_that_is_sent_again_trades_twice_and_hides_the_first(exchange, venue):
    wanted = order("ETH/USDT", "buy", "1")
    first, second = await send(venue, wanted), await send(venue, wanted)
    assert exchange.engine.holding("ETHUSDT") == 2 and not venue.rules.refuses_repeat
    assert (await venue.lookup(wanted)).venue_id == second.venue_id != first.venue_id
    assert (await venue.lookup(wanted, first.venue_id)).venue_id == first.venue_id


@on_both
@pytest.mark.parametrize("operation", ["submit", "stop"])
@pytest.mark.parametrize("fault", ["drop_reply", "backend_timeout"])
async def test_an_order_or_a_stop_whose_reply_is_lost_while_reads_lag_is_sent_once(bench, operation, fault):
    bench.engine.lag = READ_LAG / 3
    bench.exchange.inject(fault, operation)
    await bench.buy()
    assert (len(bench.exchange.seen(operation)), bench.position, bench.stops) == (1, 1, [(1, 1900)])
    bench.assert_sound()


@on_both
async def test_a_stop_whose_reply_is_lost_and_that_fires_at_once_is_booked_and_not_placed_again(bench):
    bench.exchange.after = lambda request: request.operation == "stop" and bench.move(1890)
    bench.exchange.inject("drop_reply", "stop")
    await bench.buy()
    await bench.guard()
    assert (len(bench.exchange.seen("stop")), bench.sent("sell"), bench.position, bench.pnl) == (1, [], 0, -110)
    bench.assert_sound()


@pytest.mark.venues
@on_both
async def test_a_stop_that_is_held_up_is_sent_again_only_when_it_can_no_longer_arrive(bench):
    late = []

    def deliver_the_first_and_fire_the_second(request):
        if request.operation == "stop" and not late:
            bench.move(1890)
            bench.move(2000)
            late.append(None)
            late.append(bench.exchange.serve(bench.exchange.seen("stop")[0])[0].body["code"])

    bench.exchange.inject("drop_request", "stop")
    bench.exchange.after = deliver_the_first_and_fire_the_second
    await bench.buy()
    await bench.guard()
    assert (late[1], bench.position, bench.stops) == ("50102", 0, [])
    bench.assert_sound()


@on_both
@pytest.mark.parametrize("skew", [-40, 40])
async def test_a_stops_signature_runs_out_at_its_deadline(exchange, venue, skew):
    exchange.engine.skew = skew
    await send(venue, order(exchange.symbol("ETH"), "buy", "1"))
    exchange.inject("drop_request", "stop")
    not_after = datetime.now(UTC) + venue.request_life
    with pytest.raises(Unavailable):
        await venue.submit(order(exchange.symbol("ETH"), "sell", "1", "stop", "1881", "1900"), not_after)
    exchange.engine.skew += (not_after - datetime.now(UTC)).total_seconds() + 0.002
    answer, _ = exchange.serve(exchange.seen("stop")[0])
    assert (answer.body["code"], exchange.engine.stops()) == ("50102", [])


@on_both
async def test_a_second_stop_with_the_same_id_is_unknown_and_the_first_is_found(exchange, venue):
    stop = await with_stop(exchange, venue)
    with pytest.raises(Unavailable, match="51065"):
        await send(venue, stop)
    assert ((await venue.lookup(stop)).status, len(exchange.engine.stops())) == ("open", 1)


@on_swap
async def test_okx_is_told_contracts_and_the_desk_coins(exchange, venue):
    for base, coins, contracts in (("BTC", "0.025", "2.5"), ("ETH", "1", "10"), ("XRP", "250", "2.5")):
        await send(venue, bought := order(symbol := exchange.symbol(base), "buy", coins))
        await send(venue, order(symbol, "sell", coins, "stop", "0.1", "0.2"))
        assert [request.params["sz"] for request in exchange.seen("submit", "stop")[-2:]] == [contracts] * 2
        [fill], [stop] = (await venue.lookup(bought)).fills, await venue.open_orders([symbol])
        assert fill.quantity == stop.order.quantity == (await venue.account()).contracts[symbol] == D(coins)
        assert fill.value == D(coins) * exchange.engine.markets[f"{base}USDT"].price


@on_swap
async def test_the_balance_has_the_isolated_margin_but_no_open_profit_and_no_cross_position(exchange, venue):
    exchange.cross_positions = {"ETH-USDT-SWAP": 70}
    exchange.engine.place("ETHUSDT", "sell", 2)
    exchange.engine.move("ETHUSDT", 1900)
    account = await venue.account()
    assert (account.balances, account.contracts) == ({"USDT": 100_000}, {"ETH/USDT:USDT": -2})


@on_both
async def test_a_fired_stop_stays_open_until_its_order_can_be_read(exchange, venue):
    stop = await with_stop(exchange, venue)
    exchange.engine.move("ETHUSDT", 1890)
    exchange.inject(lambda _: None, "lookup")
    exchange.inject(exchange.error("not_found"), "lookup")
    lagging, caught_up = await venue.lookup(stop), await venue.lookup(stop)
    assert (lagging.status, lagging.triggered, lagging.filled) == ("open", True, 0)
    assert (caught_up.status, [fill.client_id for fill in caught_up.fills]) == ("filled", [stop.client_id])
    assert caught_up.venue_id == lagging.venue_id


@on_spot
async def test_a_stop_without_a_time_of_update_is_read(exchange, venue):
    stop, algo = await with_stop(exchange, venue), exchange.algo
    exchange.algo = lambda placed: {name: value for name, value in algo(placed).items() if name != "uTime"}
    assert ((await venue.lookup(stop)).status, len(await venue.open_orders([stop.symbol]))) == ("open", 1)


@on_both
async def test_an_old_stop_that_has_just_fired_is_not_taken_for_cancelled_while_its_order_lags(exchange, venue):
    stop = await with_stop(exchange, venue)
    exchange.engine.stops()[0].time -= DAY
    exchange.engine.move("ETHUSDT", 1890)
    exchange.inject(lambda _: None, "lookup")
    exchange.inject(exchange.error("not_found"), "lookup")
    assert [(await venue.lookup(stop)).status for _ in range(2)] == ["open", "filled"]


@on_both
async def test_an_exit_above_the_largest_market_order_goes_in_pieces(bench):
    await bench.buy()
    bench.exchange.largest_market_order = D("0.4")
    await bench.close()
    assert [sold.filled for sold in bench.sent("sell")] == [D("0.25"), D("0.375"), D("0.375")]
    assert (bench.position, bench.stops, bench.events("order_refused")) == (0, [], [])
    bench.assert_sound()


@on_swap
async def test_only_an_exit_is_cut_and_not_below_one_lot(exchange, venue):
    await send(venue, order("ETH/USDT:USDT", "buy", "1"))
    exchange.largest_market_order = D(0)
    for side, requests in (("buy", 1), ("sell", 11)):
        before = len(exchange.seen("submit"))
        with pytest.raises(Refused, match="51202"):
            await send(venue, order("ETH/USDT:USDT", side, "1"))
        assert len(exchange.seen("submit")) - before == requests


@on_both
async def test_a_stop_that_is_split_into_several_orders_is_one_order_with_all_their_fills(exchange, venue):
    stop = await with_stop(exchange, venue)
    exchange.splits_stops, exchange.engine.depth = True, lambda _: [D("0.6"), D("0.4")]
    exchange.engine.move("ETHUSDT", 1890)
    report = await venue.lookup(stop)
    assert (report.status, [fill.quantity for fill in report.fills]) == ("filled", [D("0.6"), D("0.4")])
    listed = (await venue.orders({stop.symbol: days_ago(1)}, ""))[stop.symbol]
    assert sorted((seen.order.kind, seen.filled) for seen in listed) == [("market", 1), ("stop", 1)]


@on_swap
async def test_a_fired_stop_that_rests_at_the_price_band_is_cancelled_and_the_position_closed(bench):
    await bench.buy()
    [stop] = bench.engine.stops()
    stop.price = D(1880)
    bench.move(1850)
    await bench.guard()
    assert (bench.position, bench.pnl, bench.engine.resting) == (0, -150, {})
    bench.assert_sound()


@on_both
@pytest.mark.parametrize(("price", "left"), [(1890, 0), (1950, 1)])
async def test_after_a_stop_whose_order_failed_the_position_is_closed_or_has_a_new_stop(bench, price, left):
    await bench.buy()
    bench.exchange.fail_stop(bench.engine.stops()[0])
    bench.move(price)
    await bench.guard()
    assert (bench.position, bench.stops) == (left, [(1, 1900)] * left)
    bench.assert_sound()


@on_both
@pytest.mark.parametrize("state", ["suspend", "post_only"])
async def test_a_stop_is_not_cancelled_for_an_exit_while_its_market_is_halted(bench, state):
    await bench.buy()
    bench.exchange.state = state
    await bench.close()
    assert (bench.exchange.seen("cancel"), bench.stops) == ([], [(1, 1900)])
    bench.exchange.state = "live"
    await bench.close()
    assert (bench.position, bench.stops) == (0, [])
    bench.assert_sound()


@on_spot
async def test_an_exit_goes_out_when_the_state_of_its_market_cannot_be_read(bench):
    await bench.buy()
    bench.exchange.inject("503", "profile", times=99)
    await bench.close()
    assert (bench.position, bench.stops) == (0, [])


@on_swap
async def test_an_exit_that_is_larger_than_what_a_partial_liquidation_left_still_ends_flat(bench):
    await bench.buy()
    bench.engine.place("ETHUSDT", "sell", "0.4", reduce_only=True, by="exchange")
    await bench.close()
    assert ["51112" in event.message for event in bench.events("order_refused")] == [True]
    await bench.guard()
    assert (bench.position, bench.stops) == (D("0.6"), [(D("0.6"), 1900)])
    await bench.close()
    assert (bench.position, bench.engine.holding("ETHUSDT"), bench.stops) == (0, 0, [])


@on_spot
@pytest.mark.parametrize(
    ("fee_in", "rate", "fee"),
    [
        ("received", "0.001", ("0.0005", "ETH", 1)),
        ("quote", "0.001", (1, "USDT", 1)),
        ("quote", "-0.001", (-1, "USDT", -1)),
    ],
)
async def test_a_fee_is_read_with_its_currency_and_a_rebate_is_negative(exchange, venue, fee_in, rate, fee):
    exchange.engine.fee_in, exchange.engine.fee_rate = fee_in, D(rate)
    await send(venue, bought := order("ETH/USDT", "buy", "0.5"))
    [fill] = (await venue.lookup(bought)).fills
    assert (fill.fee, fill.fee_asset, fill.fee_value) == (D(fee[0]), *fee[1:])


@on_spot
async def test_a_blank_fee_is_no_fee(exchange, venue):
    await send(venue, bought := order("ETH/USDT", "buy", "0.5"))
    exchange.distort = lambda _, body: body | {"data": [row | {"fee": "", "feeCcy": ""} for row in body["data"]]}
    assert [fill.fee for fill in (await venue.lookup(bought)).fills] == [0]


@on_both
async def test_an_order_with_more_trades_than_a_page_holds_is_read_whole(exchange, venue):
    exchange.engine.depth = lambda _: [D("0.001")] * 230
    await send(venue, bought := order(exchange.symbol("ETH"), "buy", "0.23"))
    assert len({fill.trade_id for fill in (await venue.lookup(bought)).fills}) == 230


@on_swap
async def test_funding_and_liquidations_are_found_in_the_archives_too(exchange, venue):
    engine = exchange.engine
    engine.skew = -20 * DAY
    for name in ("ETHUSDT", "SOLUSDT"):
        engine.place(name, "buy", 1)
        engine.pay_funding(name, "0.0001")
    engine.skew = -10 * DAY
    engine.move("ETHUSDT", 1400)
    engine.liquidate("ETHUSDT")
    engine.skew = 0
    engine.place("ETHUSDT", "sell", 1)
    engine.pay_funding("ETHUSDT", "0.0001")
    paid, closed, received = await venue.charges(["ETH/USDT:USDT"], days_ago(30))
    assert isinstance(paid, Payment) and (paid.amount, received.amount) == (D("-0.2"), D("0.14"))
    assert isinstance(closed, Fill) and (closed.side, closed.quantity, closed.price) == ("sell", 1, 1400)


@on_both
async def test_a_stop_that_fired_weeks_ago_is_found_with_its_fills(exchange, venue):
    engine, stop = exchange.engine, order(exchange.symbol("ETH"), "sell", "1", "stop", "1881", "1900")
    engine.skew = -20 * DAY
    engine.place("ETHUSDT", "buy", 1)
    engine.place("ETHUSDT", "sell", 1, client_id=stop.client_id, trigger=1900)
    engine.move("ETHUSDT", 1890)
    engine.skew = 0
    [seen] = (await venue.orders({stop.symbol: days_ago(30)}, stop.client_id[:8]))[stop.symbol]
    assert (seen.filled, seen.resting, seen.order.trigger) == (1, False, 1900)
    assert [fill.price for fill in (await venue.lookup(stop)).fills] == [1890]


@on_both
async def test_a_restore_books_a_split_stop_once(bench):
    saved = backup(bench)
    await bench.buy()
    bench.exchange.splits_stops, bench.engine.depth = True, lambda _: [D("0.6"), D("0.4")]
    bench.move(1890)
    restore(bench, saved)
    await bench.guard()
    assert (bench.position, bench.pnl, [trade.exit_reason for trade in bench.journal.trades]) == (0, -110, ["stop"])
    bench.assert_sound()


@on_spot
async def test_a_market_buy_counts_coins_and_is_never_made_smaller(exchange, venue):
    with pytest.raises(Refused, match="51008"):
        await send(venue, order("ETH/USDT", "buy", "60"))
    await send(venue, order("ETH/USDT", "buy", "40"))
    assert exchange.engine.holding("ETHUSDT") == 40


@on_spot
async def test_a_cap_beyond_the_price_band_is_no_reason_for_a_refusal(exchange, venue):
    await send(venue, bought := order("ETH/USDT", "buy", "1", "ioc", "2200"))
    assert (await venue.lookup(bought)).filled == 1


@on_spot
async def test_orders_follow_the_account_into_another_mode_and_back(exchange, venue):
    for level in ("3", "2", "4", "1"):
        exchange.account_level = level
        await with_stop(exchange, venue)
    assert (exchange.engine.holding("ETHUSDT"), len(exchange.engine.stops())) == (4, 4)


@on_swap
@pytest.mark.parametrize(
    ("word", "error"),
    [("open_interest", Refused), ("not_activated", Refused), ("cooling_off", Refused), ("busy", Unavailable)],
)
async def test_a_limit_on_the_account_is_a_refusal_and_a_busy_system_is_not(exchange, venue, word, error):
    exchange.inject(exchange.error(word), "submit")
    with pytest.raises(error):
        await send(venue, order("ETH/USDT:USDT", "buy", "1"))
    assert len(exchange.seen("submit")) == 1


@pytest.mark.venues
@on_swap
async def test_a_stop_waits_out_the_settlement_of_funding(bench):
    bench.exchange.inject(bench.exchange.error("settling"), "stop")
    await bench.buy()
    assert (bench.position, bench.stops, bench.ledger.risk.blocks) == (1, [(1, 1900)], {})


@pytest.mark.parametrize(
    ("exchange", "account", "check", "said"),
    [
        ("okx", {"can_trade": False}, "key", "failed.*may not trade"),
        ("okx", {"borrows": True}, "account mode", "failed.*turn borrowing off"),
        ("okx", {"borrows": True, "account_level": "3"}, "account mode", "failed.*turn borrowing off"),
        ("okx", {"payable_in": {"ETH-USDT": []}}, "restrictions", "failed.*ETH/USDT .OKX does not offer"),
        ("okx", {"payable_in": {"ETH-USDT": ["USDC"]}}, "restrictions", "failed.*only in USDC"),
        ("okx-swap", {"account_level": "1"}, "account mode", "failed.*spot mode; switch it to futures mode"),
        ("okx-swap", {"account_level": "3"}, "account mode", "failed.*other coins; switch it to futures mode"),
        ("okx-swap", {"hedged": True}, "position mode", "failed.*one-way"),
        ("okx-swap", {"leverage": D("3.5")}, "margin", "failed.*isolated at 4×"),
    ],
    indirect=["exchange"],
)
async def test_the_preflight_names_what_the_owner_has_to_change(bench, account, check, said):
    vars(bench.exchange).update(account)
    assert re.match(said, (await troubles(bench))[check])
    assert {request.method for request in bench.exchange.requests} == {"GET"}


@on_both
async def test_the_fee_is_that_of_the_markets_group(exchange, venue):
    exchange.engine.fee_rate = D("0.0007")
    assert (await venue.profile([symbol := exchange.symbol("ETH")])).taker_pct == {symbol: D("0.07")}


@on_spot
async def test_a_stop_goes_out_while_another_endpoint_is_rate_limited(exchange, venue):
    exchange.engine.deposit("ETH", 1)
    exchange.inject(Answer(429, exchange.error("rate_limit").body, {"Retry-After": "120"}), "account")
    with pytest.raises(Refused, match="rate limit"):
        await venue.account()
    await send(venue, stop := order("ETH/USDT", "sell", "1", "stop", "1881", "1900"))
    assert (await venue.lookup(stop)).status == "open"


@pytest.mark.venues
@on_spot
async def test_a_burst_of_reads_stays_within_its_endpoints_limit_and_holds_no_stop_up(exchange):
    exchange.engine.deposit("ETH", 1)
    async with venue_at(exchange) as venue:
        await venue.account()
        burst = asyncio.gather(*(venue.account() for _ in range(20)))
        await send(venue, order("ETH/USDT", "sell", "1", "stop", "1881", "1900"))
        await burst
    assert exchange.limits_hit == 0
    assert exchange.seen("stop")[0].time < exchange.seen("account")[-1].time


@pytest.mark.venues
@on_both
async def test_a_round_with_100_positions_at_rest_reads_only_lists_and_none_of_them_over_four_times(
    exchange, monkeypatch
):
    """OKX keeps stops apart, in a list for each state with 100 rows a page, but it limits each endpoint apart too."""
    coins = [f"C{number}" for number in range(100)]
    exchange.engine.list_coins(coins, 10)
    async with live_bench(exchange, coins) as bench:
        for coin in coins:
            await bench.order("buy", exchange.symbol(coin), 50, "9.5")
        monkeypatch.setattr("steadyhand.execution.recovery.SEARCH_INTERVAL", timedelta())
        for _ in range(3):
            before = len(exchange.requests)
            assert not (await guard(bench.desk)).problems
            asked = exchange.requests[before:]
            assert max(Counter(request.path for request in asked).values()) <= 4
            assert not [request for request in asked if request.params.keys() & {"instId", "algoId"}]
        exchange.engine.cancel(exchange.engine.stops()[57])
        exchange.engine.move("C3USDT", "9.49")
        await bench.guard()
        assert len(exchange.engine.stops()) == len(bench.ledger.positions) == 99
    assert exchange.limits_hit == 0
