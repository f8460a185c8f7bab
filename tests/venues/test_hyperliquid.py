"""Hyperliquid's keys, signed actions, orders and account."""

import asyncio
import logging
import time
import traceback
from contextlib import AsyncExitStack
from datetime import UTC, datetime, timedelta
from decimal import Decimal as D

import pytest

from steadyhand.config import build_settings
from steadyhand.errors import Refused, Throttled, Unavailable, UserError, WrongAccount
from steadyhand.execution import orders
from steadyhand.market import hyperliquid_client
from steadyhand.market.backoff import RateLimitBackoff
from steadyhand.market.client import connect
from steadyhand.market.credentials import Credentials
from steadyhand.market.exchange import ExchangeMarket
from steadyhand.risk.evidence import KnownPrice
from steadyhand.settings.exchange import ExchangeSettings
from steadyhand.store.database import open_database
from steadyhand.store.key_lock import PostgresKeyLock
from steadyhand.venues.preflight import preflight
from tests.exchanges.clients import LocalKeyLock, order, send, venue_at
from tests.exchanges.hyperliquid import Hyperliquid
from tests.exchanges.hyperliquid_signatures import address_of, signer_of
from tests.exchanges.lies import Lies
from tests.exchanges.server import AFTER, Answer
from tests.live.bench import live_bench
from tests.live.test_orders import sent_long_ago
from tests.live.test_recovery import backup, restore

ETH = "ETH/USDC:USDC"
STRANGER = "0x" + "5" * 40


@pytest.fixture
def exchange():
    """Every test also shows that no action but an order or a cancel was sent, and none in another account."""
    with Hyperliquid() as exchange:
        exchange.margin_type, exchange.leverage = "ISOLATED", 1
        yield exchange
    assert {*exchange.actions} <= {"order", "cancelByCloid"}


@pytest.fixture
async def bench(exchange):
    async with live_bench(exchange) as bench:
        yield bench


def buy():
    return order(ETH, "buy", "1")


def nonces(exchange, *operations):
    return [request.params["nonce"] for request in exchange.seen(*operations)]


async def troubles(bench):
    """What the preflight objects to in a worker that has just started."""
    async with venue_at(bench.exchange) as venue:
        checks = await preflight(venue, bench.desk.settings, bench.ledger)
    return {check.name: check.outcome for check in checks if check.outcome != "ok"}


@pytest.mark.parametrize("answers", [True, False])
async def test_the_accounts_own_key_fails_the_preflight_whatever_the_venue_tells(bench, answers):
    bench.exchange.can_withdraw = True
    bench.exchange.inject("html", "profile", times=0 if answers else 3)
    assert (await troubles(bench))["withdrawals"] == "failed"


async def test_an_api_wallet_that_cannot_be_looked_up_is_a_warning_and_sends_nothing(bench):
    bench.exchange.absent.add("userRole")
    assert await troubles(bench) == {"withdrawals": "warning"}
    async with venue_at(bench.exchange) as venue:
        with pytest.raises(Refused):
            await send(venue, buy())
    assert not bench.exchange.actions


@pytest.mark.parametrize(("owner", "said"), [(None, "expired"), (STRANGER, "another account")])
async def test_a_key_that_does_not_sign_for_the_address_sends_nothing(exchange, venue, owner, said):
    exchange.agent_owner = owner
    with pytest.raises(WrongAccount, match=said):
        await venue.account_id()
    with pytest.raises(Refused, match=said):
        await send(venue, buy())
    assert not exchange.actions


@pytest.mark.parametrize(
    ("wallet", "secret", "said"),
    [
        (lambda e: address_of(e.secret), lambda e: e.secret, "is an API wallet's address"),
        (lambda e: e.secret, lambda e: e.wallet, "0x and 64 hex digits"),
        (lambda e: e.secret, lambda e: e.secret, "0x and 40 hex digits"),
        (lambda e: e.wallet, lambda e: "0x" + "0" * 64, "0x and 64 hex digits"),
    ],
)
async def test_mixed_up_credentials_are_named_and_no_key_leaves_the_machine(exchange, wallet, secret, said):
    async with venue_at(exchange, key=("", secret(exchange), "", wallet(exchange))) as venue:
        with pytest.raises(WrongAccount, match=said) as error:
            await venue.account_id()
    assert exchange.secret[2:] not in f"{error.value} {exchange.requests}"


async def test_an_address_in_mixed_case_and_a_key_without_its_prefix_work(exchange):
    async with venue_at(exchange, key=("", exchange.secret[2:], "", "0x" + exchange.wallet[2:].upper())) as venue:
        await send(venue, buy())
    assert exchange.engine.holding("ETHUSDT") == 1


async def test_a_sub_account_is_traded_with_its_masters_api_wallet(exchange, venue):
    exchange.master = exchange.agent_owner = STRANGER
    await send(venue, buy())
    assert exchange.engine.holding("ETHUSDT") == 1
    assert (await venue.profile([])).can_withdraw is False


async def test_an_api_wallet_that_expires_later_is_a_refusal(exchange, venue):
    await send(venue, buy())
    exchange.agent_owner = None
    with pytest.raises(Refused, match="API Wallet") as refusal:
        await send(venue, buy())
    assert not refusal.value.transient


async def test_the_testnet_has_its_own_host_and_signature(exchange):
    client = connect(ExchangeSettings(id="hyperliquid", demo=True))
    await client.close()
    assert {*client.urls["api"].values()} == {"https://api.hyperliquid-testnet.xyz"}
    async with venue_at(exchange, demo=True) as venue:
        with pytest.raises(Refused, match="does not exist"):
            await send(venue, buy())
        exchange.testnet = True
        await send(venue, buy())
        assert (await venue.account_id()).startswith("testnet-")
    assert signer_of(exchange.seen("submit")[-1].params, testnet=True) == address_of(exchange.secret)
    assert len(exchange.engine.orders) == 1


async def test_ccxts_set_up_approves_no_fee_and_sets_no_referrer(exchange):
    client = connect(ExchangeSettings(id="hyperliquid", base_url=exchange.url), Credentials(**exchange.credentials))
    try:
        await client.load_markets()
        await client.initialize_client()
    finally:
        await client.close()
    assert not exchange.actions


async def test_errors_and_debug_logs_hold_no_key_no_address_and_no_signature(exchange, venue, caplog):
    def echo(request):
        return Answer(200, {"status": "err", "response": f"{exchange.wallet} {exchange.secret} {request.body[-250:]}"})

    caplog.set_level(logging.DEBUG)
    shown = []
    for fault in (*AFTER, "503", echo):
        exchange.inject(fault, "submit")
        with pytest.raises(Unavailable) as caught:
            await send(venue, buy())
        shown += traceback.format_exception(caught.value)
    signatures = [request.params["signature"][part] for request in exchange.seen("submit") for part in "rs"]
    text = caplog.text + "".join(shown)
    assert [secret for secret in (exchange.secret, exchange.wallet, *signatures) if secret[2:] in text] == []


async def test_two_workers_never_draw_the_same_nonce_and_count_each_others_weight(exchange, endpoints):
    async with open_database(endpoints.database_url) as database, AsyncExitStack() as stack:
        workers = []
        for _ in range(2):
            hyperliquid_client.BUDGETS.clear()
            lock = PostgresKeyLock(database, exchange.wallet)
            workers.append(await stack.enter_async_context(venue_at(exchange, lock=lock)))
        await asyncio.gather(*(send(venue, buy()) for venue in workers * 10))
        assert len({*nonces(exchange, "submit")}) == len(exchange.engine.orders) == 20
        for budget in (venue.request_budget for venue in workers):
            async with asyncio.timeout(30):
                while not budget.seconds_until(1, budget.limit.weight - exchange.weight_used() + 1):
                    await asyncio.sleep(0.05)
                    await budget.refresh()
            assert not budget.seconds_until(1, budget.limit.weight - exchange.weight_used())


async def test_a_request_that_is_delivered_twice_trades_once_and_is_looked_up(bench):
    bench.exchange.inject(lambda request: bench.exchange.perform(request.params) and None, "submit")
    await bench.buy()
    assert (bench.position, bench.stops) == (1, [(1, 1900)])
    bench.assert_sound()


async def test_a_repeated_client_id_trades_twice_unless_the_nonce_is_repeated_too(exchange, venue):
    wanted, lock = buy(), LocalKeyLock()
    await send(venue, wanted)
    with pytest.raises(Unavailable, match="duplicate nonce"):
        await send(venue, wanted)
    assert exchange.engine.holding("ETHUSDT") == 1
    async with venue_at(exchange, lock=lock) as restarted:
        await send(restarted, wanted)
    assert exchange.engine.holding("ETHUSDT") == 2


async def test_a_rate_limit_between_two_sends_of_an_entry_keeps_its_nonce(exchange, venue):
    await send(venue, wanted := buy())
    exchange.inject(Answer(429, "null", {"Retry-After": "0"}), "submit")
    with pytest.raises(Unavailable, match="duplicate nonce"):
        await send(venue, wanted)
    assert exchange.engine.holding("ETHUSDT") == 1


async def test_a_lost_entry_goes_again_under_its_nonce_and_a_lost_stop_under_a_new_one(exchange, venue):
    for wanted, operation, drawn in (
        (buy(), "submit", 1),
        (order(ETH, "sell", "1", "stop", "1881", "1900"), "stop", 2),
    ):
        exchange.inject("drop_request", operation)
        with pytest.raises(Unavailable):
            await send(venue, wanted)
        await send(venue, wanted)
        assert len({*nonces(exchange, operation)}) == drawn
    assert len(exchange.engine.orders) == 2


async def test_a_server_that_is_behind_the_chain_is_not_believed_that_an_order_is_unknown(bench):
    bench.engine.lag = 3600
    bench.exchange.inject("drop_reply", "submit")
    intent = await sent_long_ago(bench, limit=1950)
    bench.engine.skew = -30
    with pytest.raises(Unavailable, match="behind"):
        await orders.resolve(bench.desk, intent)
    assert bench.ledger.intents[intent.id].state == "sending"


async def test_the_limit_on_an_addresss_actions_is_a_rate_limit(exchange, venue, monkeypatch):
    monkeypatch.setattr(RateLimitBackoff, "pause_for", lambda *_: None)
    refusal = {"status": "err", "response": "Too many cumulative requests sent (10001 > 10000)"}
    exchange.inject(Answer(200, refusal), "submit", times=99)
    with pytest.raises(Throttled):
        await send(venue, buy())


@pytest.mark.parametrize("side", ["buy", "sell"])
@pytest.mark.parametrize(
    ("coin", "price"), [("ETH", "9999.9"), ("ETH", "1000.1"), ("BTC", "123456"), ("SOL", "99.987"), ("XRP", "0.098765")]
)
async def test_every_price_has_five_digits_on_both_sides_of_a_power_of_ten(exchange, coin, price, side):
    sign, price = 1 if side == "buy" else -1, D(price).quantize(D("0.00001"))
    exchange.engine.move(f"{coin}USDT", price)
    async with live_bench(exchange, (coin,)) as bench:
        await bench.order(side, bench.symbol, D(2000), price * (1 - sign * D("0.0312345")))
        assert bench.position * sign > 0 and len(bench.stops) == 1
        await bench.close()
        await bench.order(
            side, bench.symbol, D(2000), price * (1 - sign * D("0.05")), limit=price * (1 + sign * D("0.00123456"))
        )
        assert bench.position * sign > 0 and len(bench.stops) == 1
        assert not bench.events("order_refused")


async def test_a_coin_listed_later_is_closed_at_a_limit_with_all_five_digits(exchange):
    exchange.engine.list_coins(["ADA"], 40)
    async with live_bench(exchange, ("ADA",)) as bench:
        await bench.order("buy", bench.symbol, D(2000), D(30))
        exchange.engine.move("ADAUSDT", D("36.86"))
        await bench.close()
        assert exchange.engine.orders[-1].price == D("33.174") and bench.position == 0


async def test_a_stop_is_a_reduce_only_market_stop_with_room_for_a_gap(bench):
    await bench.buy()
    [terms] = bench.exchange.seen("stop")[0].params["action"]["orders"]
    assert (terms["r"], terms["p"]) == (True, "1710")
    assert terms["t"] == {"trigger": {"isMarket": True, "triggerPx": "1900", "tpsl": "sl"}}


@pytest.mark.parametrize("stays_triggered", [False, True])
@pytest.mark.parametrize("price", [1750, 1600])
async def test_a_position_is_closed_whether_or_not_its_stop_can_fill(bench, price, stays_triggered, monkeypatch):
    monkeypatch.setattr("steadyhand.venues.hyperliquid._SETTLED", timedelta(milliseconds=1))
    bench.exchange.stops_stay_triggered = stays_triggered
    await bench.buy()
    bench.move(price)
    await asyncio.sleep(0.1)
    for _ in range(2):
        await bench.guard()
    assert (bench.position, bench.pnl) == (0, price - 2000)
    bench.assert_sound()


async def test_an_exit_goes_out_when_no_price_can_be_read(exchange, venue):
    await send(venue, buy())
    exchange.inject("503", "public", times=99)
    await send(venue, order(ETH, "sell", "1"))
    assert exchange.engine.holding("ETHUSDT") == 0


@pytest.mark.parametrize("traded", [1, 0])
async def test_an_exit_that_the_venue_trims_counts_only_what_traded(exchange, venue, traded):
    await send(venue, buy())
    exchange.engine.depth = lambda _: [traded]
    await send(venue, wanted := order(ETH, "sell", "3"))
    exchange.engine.skew = 31
    await venue.clock_offset()
    report = await venue.lookup(wanted)
    assert (report.status, report.filled) == ("cancelled", traded)


async def test_a_filled_exit_whose_trades_are_not_listed_still_counts_as_filled(exchange, venue):
    await send(venue, buy())
    await send(venue, wanted := order(ETH, "sell", "1"))
    exchange.engine.skew, exchange.info.most_fills = 31, 0
    await venue.clock_offset()
    assert (await venue.lookup(wanted)).filled == 1


async def test_any_error_in_an_orders_own_status_is_a_refusal(exchange, venue):
    statuses = {"statuses": [{"error": "A reason that is new. asset=1"}]}
    exchange.inject(Answer(200, {"status": "ok", "response": {"type": "order", "data": statuses}}), "submit")
    with pytest.raises(Refused, match="A reason that is new"):
        await send(venue, buy())


async def test_a_stop_that_is_refused_after_an_upgrade_is_placed_later_and_nothing_is_sold(bench, monkeypatch):
    await bench.buy()
    bench.exchange.just_upgraded = True
    bench.engine.cancel(*bench.engine.stops())
    await bench.guard()
    assert (len(bench.exchange.seen("stop")), len(bench.exchange.seen("submit"))) == (2, 1)
    bench.exchange.just_upgraded = False
    monkeypatch.setattr(bench.desk.venue, "_halted_until", 0)
    await bench.guard()
    assert (bench.position, bench.stops, bench.events("unprotected")) == (1, [(1, 1900)], [])


@pytest.mark.parametrize("rate", ["0.00045", "-0.00001"])
@pytest.mark.parametrize("mode", ["default", "unifiedAccount"])
async def test_fees_rebates_and_each_hours_funding_are_booked_in_usdc(exchange, mode, rate):
    exchange.abstraction, exchange.engine.fee_rate = mode, D(rate)
    async with live_bench(exchange) as bench:
        await bench.buy()
        bench.move(2010)
        for funding in ("0.0001", "-0.00003"):
            await asyncio.sleep(0.002)
            bench.engine.pay_funding("ETHUSDT", funding)
            await bench.guard()
        assert [payment.amount for payment in bench.journal.payments] == [D("-0.201"), D("0.0603")]
        assert [(b.fill.fee, b.fill.fee_asset) for b in bench.journal.bookings] == [(2000 * D(rate), "USDC")]
        assert (await bench.desk.venue.account()).balances == {"USDC": bench.engine.balances["USDT"]}
        await bench.close()
        bench.assert_sound()


async def test_a_change_of_the_accounts_mode_is_no_withdrawal(exchange, venue):
    before = await venue.account()
    exchange.abstraction = "unifiedAccount"
    assert await venue.account() == before


async def test_portfolio_margin_fails_the_preflight_and_cross_margin_is_a_warning(bench):
    bench.exchange.margin_type = "CROSSED"
    assert await troubles(bench) == {"margin": "warning"}
    bench.exchange.margin_type, bench.exchange.abstraction = "ISOLATED", "portfolioMargin"
    assert await troubles(bench) == {"account mode": "failed"}


async def test_only_the_accounts_own_liquidation_is_booked_as_one(bench):
    bench.exchange.meets_liquidations = True
    await bench.buy()
    bench.engine.place("ETHUSDT", "buy", 1)
    bench.engine.place("ETHUSDT", "sell", 1)
    assert await bench.desk.venue.charges([ETH], bench.ledger.opened) == []
    bench.engine.liquidate("ETHUSDT")
    await bench.guard()
    assert (bench.position, len(bench.events("liquidation"))) == (0, 1)


async def test_orders_that_have_left_the_history_are_recovered_from_their_fills(bench, monkeypatch):
    saved = backup(bench)
    await bench.buy()
    await bench.close()
    await bench.buy(1000, 1850)
    await asyncio.sleep(0.002)
    for _ in range(2):
        bench.engine.cancel(bench.engine.place("SOLUSDT", "buy", 1, price=90))
    bench.exchange.info.most_orders = 4
    monkeypatch.setattr("steadyhand.venues.hyperliquid._ORDERS_KEPT", 4)
    restore(bench, saved)
    await bench.guard()
    assert (bench.position, len(bench.journal.trades), bench.stops) == (0.5, 1, [(0.5, 1850)])
    bench.assert_sound()


async def test_an_old_order_whose_status_is_forgotten_has_all_its_fills_and_rests_only_while_listed(
    exchange, venue, monkeypatch
):
    engine, since = exchange.engine, datetime.now(UTC) - timedelta(minutes=1)
    await send(venue, filled := order(ETH, "buy", "1", "limit", "1900"))
    await send(venue, resting := order(ETH, "buy", "1", "limit", "1800"))
    for _ in range(2):
        engine.fill(engine.find(filled.client_id), "0.5")
        engine.skew += 60
    engine.place("SOLUSDT", "buy", 1)
    exchange.info.most_orders = 1
    monkeypatch.setattr("steadyhand.venues.hyperliquid._ORDERS_KEPT", 1)
    await venue.orders({ETH: since}, "")
    assert [fill.quantity for fill in (await venue.lookup(filled)).fills] == [0.5, 0.5]
    assert (await venue.lookup(resting)).status == "open"
    engine.cancel(engine.find(resting.client_id))
    engine.place("SOLUSDT", "buy", 1)
    assert await venue.lookup(resting) is None


async def test_a_long_list_is_read_in_pages_that_overlap(exchange, venue):
    start, coins = int(time.time()) - 400 * 3600, ("BTC", "ETH", "SOL")
    exchange.engine.income = [(0, start + h * 3600, f"{coin}USDT", "", D(-1)) for h in range(400) for coin in coins]
    paid = await venue.charges([exchange.symbol(coin) for coin in coins], datetime.fromtimestamp(start, UTC), [])
    assert len({(payment.symbol, payment.time) for payment in paid}) == len(paid) == 1200


async def test_with_the_weight_of_reads_spent_a_stop_and_an_exit_still_go_out(exchange, venue):
    await send(venue, buy())
    venue.request_budget.limit = limit = hyperliquid_client.RATE_LIMIT
    venue.request_budget.spend(int(limit.weight * hyperliquid_client.READ_SHARE) - exchange.weight_used())
    assert not await venue.has_room_for("open_orders")
    async with asyncio.timeout(30):
        await send(venue, order(ETH, "sell", "1", "stop", "1881", "1900"))
        await send(venue, wanted := order(ETH, "sell", "1"))
        assert (await venue.lookup(wanted)).filled == 1


async def test_a_wrong_price_is_refuted_even_when_it_took_the_last_weight_of_reads(exchange, monkeypatch):
    monkeypatch.setattr("steadyhand.market.exchange._SECOND_SOURCE_SECONDS", 1)
    market = ExchangeMarket(settings := ExchangeSettings(id="hyperliquid", base_url=exchange.url))
    async with AsyncExitStack() as stack:
        stack.push_async_callback(market.close)
        await market.quotes([ETH], now := datetime.now(UTC), {})
        budget = hyperliquid_client.budget_for(settings)
        budget.limit = hyperliquid_client.RATE_LIMIT
        # What is left is for the two readings of the price.
        while not budget.seconds_until(hyperliquid_client.READ_SHARE, 5):
            budget.spend(1)
        Lies(exchange).ticker("ETHUSDT", 1895)
        read = await market.quotes([ETH], now, {ETH: KnownPrice(D(2000), floor=D(1900))})
    assert not read.found and "its order book says" in read.disputed[ETH]


@pytest.mark.parametrize(
    ("keys", "said"),
    [({"symbols": ["BTC/USDC"]}, "the perpetual is BTC/USDC:USDC"), ({"universe": {"quote": "USDC"}}, "fixed list")],
)
def test_spot_is_refused_live_and_allowed_on_paper(exchange, keys, said):
    keys = keys | exchange.money | {"exchange": {"id": "hyperliquid"}}
    assert build_settings(keys).mode == "paper"
    with pytest.raises(UserError, match=said):
        build_settings(keys | {"mode": "live"})
