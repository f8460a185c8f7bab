"""Binance's lists of open orders, its account ids and its limits."""

import asyncio
import time
from datetime import UTC, datetime, timedelta

import ccxt.async_support as ccxt
import pytest

from steadyhand.errors import Refused, Throttled, Unavailable
from steadyhand.market.backoff import RateLimitBackoff
from steadyhand.market.exchange import ExchangeMarket
from steadyhand.settings.exchange import ExchangeSettings
from tests.exchanges.clients import on, order, send
from tests.exchanges.server import Answer

both = on("binance", "binanceusdm")
FIREWALL = Answer(403, "<html>Request blocked</html>")


@pytest.fixture
async def market(exchange):
    market = ExchangeMarket(ExchangeSettings(id=exchange.id, base_url=exchange.url))
    yield market
    await market.close()


def begin_at(exchange, second):
    """Set the exchange's clock to this second of a minute, at about noon."""
    exchange.engine.skew = 43_200 + second - time.time() % 86_400


def lists_of_markets(exchange):
    return [request.params for request in exchange.requests if request.path.endswith("exchangeInfo")]


@both
@pytest.mark.parametrize("coins", [["ETH"], ["ETH", "BTC"], ["ETH", "BTC", "XRP"]])
async def test_open_orders_are_listed_by_symbol_until_the_whole_list_takes_fewer_requests(exchange, venue, coins):
    symbol = exchange.symbol("ETH")
    await send(venue, order(symbol, "buy", "1"))
    await send(venue, stop := order(symbol, "sell", "1", "stop", "1881", "1900"))
    owners = exchange.engine.place("ETHUSDT", "buy", 1, price=1950)
    exchange.engine.place("SOLUSDT", "buy", 1, price=99)
    found = await venue.open_orders([exchange.symbol(coin) for coin in coins])
    assert {(seen.order.client_id, seen.order.symbol, seen.resting, seen.triggered) for seen in found} == {
        (stop.client_id, symbol, True, False),
        (owners.client_id, symbol, True, False),
    }
    asked = exchange.seen("open_orders")
    assert len(asked) <= 4 and all(("symbol" in request.params) == (len(coins) < 3) for request in asked)


@both
async def test_an_unreadable_order_of_the_owners_does_not_hide_the_others(exchange, venue):
    owners = exchange.engine.place("ETHUSDT", "buy", 1, price=1950)
    odd = {"symbol": "ETHUSDT", "status": "SOMETHING_NEW", "price": ""}
    exchange.distort = lambda request, body: [odd, *body] if request.operation == "open_orders" else body
    assert [seen.order.client_id for seen in await venue.open_orders([exchange.symbol("ETH")])] == [owners.client_id]


@both
async def test_a_server_without_a_list_of_open_orders_gives_none(exchange, venue):
    exchange.absent |= {"/api/v3/openOrders", "/fapi/v1/openAlgoOrders"}
    assert await venue.open_orders([exchange.symbol("ETH")]) is None


@both
async def test_the_account_has_an_id_only_if_the_server_tells_it(exchange, venue):
    assert await venue.account_id() == str(exchange.account_id)
    exchange.account_id = None
    assert await venue.account_id() is None


@on("binanceusdm")
async def test_liquidations_are_looked_for_only_where_a_position_has_shrunk(exchange, venue):
    exchange.engine.place("ETHUSDT", "buy", 1)
    exchange.engine.liquidate("ETHUSDT")
    symbols, since = [exchange.symbol(coin) for coin in ("BTC", "ETH")], datetime.now(UTC) - timedelta(hours=1)
    [closed] = await venue.charges(symbols, since, shrunk=symbols[1:])
    assert closed.symbol == symbols[1]
    assert [request.params.get("symbol") for request in exchange.seen("history")] == [None, "ETHUSDT"]


@both
async def test_prices_and_orders_share_one_reading_of_the_markets(exchange, venue, market):
    symbol = exchange.symbol("ETH")
    await asyncio.gather(market.instruments([symbol]), send(venue, order(symbol, "buy", "1")))
    await market.instruments([symbol])
    assert lists_of_markets(exchange) == [{} if exchange.engine.perpetual else {"showPermissionSets": "false"}]


@on("binance")
async def test_a_server_that_refuses_the_parameter_is_asked_without_it(exchange, market, venue):
    exchange.inject(exchange.error("unread"), "public")
    assert (await market.instruments(["ETH/USDT"]))["ETH/USDT"].base == "ETH"
    await venue.current_instrument("ETH/USDT")
    assert lists_of_markets(exchange) == [{"showPermissionSets": "false"}, {}, {"symbol": "ETHUSDT"}]


@on("binance")
async def test_only_the_markets_in_use_are_parsed(exchange, market, monkeypatch):
    parsed, parse = [], ccxt.binance.parse_market
    monkeypatch.setattr(
        ccxt.binance, "parse_market", lambda self, row: parsed.append(row["symbol"]) or parse(self, row)
    )
    await market.quote("ETH/USDT", datetime.now(UTC))
    assert parsed == ["ETHUSDT"]


@both
async def test_routine_reads_give_way_as_the_weight_is_used_up(exchange, venue):
    begin_at(exchange, 1)
    for percent, allowed in ((65, 3), (10, 2), (10, 1), (10, 0)):
        exchange.limits.spend(exchange.limits.weight * percent // 100)
        await venue.account()
        room = [await venue.has_room_for(read) for read in ("open_orders", "account", "search")]
        assert room == [True] * allowed + [False] * (3 - allowed)


@pytest.mark.slow
@both
async def test_an_entry_waits_for_the_next_minute_while_a_stop_goes_out(exchange, venue):
    symbol = exchange.symbol("ETH")
    await send(venue, order(symbol, "buy", "1"))
    begin_at(exchange, 58)
    await venue.clock_offset()
    exchange.limits.spend(exchange.limits.weight * 9 // 10)
    await send(venue, order(symbol, "sell", "1", "stop", "1881", "1900"))
    await venue.wait_for_room()
    assert exchange.engine.now() % 60 < 58 and not exchange.limits.refused


@on("binance")
async def test_a_burst_of_entries_leaves_room_in_the_order_count_for_their_stops(exchange, venue):
    exchange.limits.orders[10] = 20
    await venue.open_orders(["ETH/USDT"])
    waiting = [asyncio.create_task(venue.wait_for_room()) for _ in range(20)]
    await asyncio.sleep(0)
    assert sum(task.done() for task in waiting) == 6
    for task in waiting:
        task.cancel()


@on("binance")
async def test_the_end_of_the_days_order_count_is_kept_for_protection(exchange, venue):
    begin_at(exchange, 1)
    exchange.limits.orders[86_400] = 3
    exchange.engine.deposit("ETH", 2)
    stops = [order("ETH/USDT", "sell", "1", "stop", "1881", "1900") for _ in range(2)]
    for stop in stops:
        await send(venue, stop)
    await venue.wait_for_room()
    with pytest.raises(Refused, match="kept for stops"):
        await send(venue, order("ETH/USDT", "buy", "1", "ioc", "2010"))
    with pytest.raises(Throttled, match="no room"):
        await venue.cancel(stops[0])
    assert len(exchange.engine.stops()) == 2


@on("binance")
async def test_a_client_that_is_turned_away_is_never_banned(exchange, venue, market):
    begin_at(exchange, 1)
    exchange.limits.spend(exchange.limits.weight)
    for _ in range(20):
        with pytest.raises(Refused):
            await venue.account()
        with pytest.raises(Unavailable):
            await market.quote("ETH/USDT", datetime.now(UTC))
    assert exchange.limits.refused == {429: 1}


def test_a_firewalls_pause_doubles_until_a_request_passes():
    quiet, pauses = RateLimitBackoff(), []
    for status in (403, 403, 403, 200, 403):
        quiet.until = 0
        pauses.append(getattr(quiet.record_reply("binance", status, {}, ""), "seconds", None))
    assert pauses == [1, 2, 4, None, 1]
    assert quiet.record_reply("binance", 403, {}, "").seconds == 1, "one that was under way at the same time"


def test_a_ban_without_a_header_lasts_until_the_time_in_its_message():
    text = f"Way too many requests; IP(1.2.3.4) banned until {int(time.time() + 300) * 1000}."
    assert 290 < RateLimitBackoff().record_reply("binanceusdm", 418, {}, text).seconds <= 300


@on("binance")
async def test_a_firewall_that_stops_prices_pauses_orders_and_is_named(exchange, venue, market):
    exchange.inject(Answer(403, FIREWALL.body, {"Retry-After": "30"}), "public")
    with pytest.raises(Unavailable, match="firewall"):
        await market.instruments(["ETH/USDT"])
    with pytest.raises(Throttled, match="HTTP 403"):
        await venue.account()
    assert len(exchange.requests) == 1


@on("binance")
async def test_a_proxy_that_forbids_the_list_of_open_orders_is_not_asked_again(exchange, venue):
    exchange.inject(Answer(403, FIREWALL.body, {"Retry-After": "0"}), "open_orders", times=99)
    assert [await venue.open_orders(["ETH/USDT"]) for _ in range(3)] == [None] * 3
    await send(venue, order("ETH/USDT", "buy", "1", "ioc", "2010"))
    assert len(exchange.seen("open_orders")) == 2


@both
async def test_a_restricted_location_is_explained_with_what_works_there(exchange, market):
    exchange.inject(Answer(451, {"code": 0, "msg": "Service unavailable from a restricted location."}), "public")
    with pytest.raises(Unavailable, match=r'(?s)HTTP 451.*id = "kraken".*id = "binanceus"'):
        await market.instruments([exchange.symbol("ETH")])
