"""Binance's lists of open orders, its account ids and its limits."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.exchanges.clients import on, order, send

both = on("binance", "binanceusdm")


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
