"""Replies that the real exchanges once gave, served to the venues."""

import json
from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal as D

import pytest

from tests.exchanges.clients import on, order, send
from tests.exchanges.server import Answer
from tests.support.shared import shared_data


@pytest.fixture
def real(exchange):
    exchange.engine.list_coins(["LTC"], 90)
    name = exchange.id.removesuffix("usdm")
    return json.loads(shared_data(f"exchange-payloads/{name}-responses.json").read_text())


async def listed(venue, symbol, prefix=""):
    found = (await venue.orders({symbol: datetime.now(UTC)}, prefix))[symbol]
    return [(seen.order.kind, seen.order.side, seen.order.quantity, seen.filled, seen.resting) for seen in found]


@on("binance")
async def test_binance_spot(exchange, venue, real):
    exchange.inject(Answer(200, real["POST /api/v3/order untriggered"]), "stop")
    report = await send(venue, order("ETH/USDT", "sell", "1", "stop", "1881", "1900"))
    assert (report.venue_id, report.status, report.triggered) == ("2672907", "open", False)
    exchange.inject(Answer(200, [real["GET /api/v3/order filled"]]), "history")
    assert await listed(venue, "LTC/USDT") == [("market", "sell", D("0.1"), D("0.1"), False)]


@on("binanceusdm")
async def test_binance_usdm(exchange, venue, real):
    algo = real["POST /fapi/v1/algoOrder"]
    exchange.inject(Answer(200, algo), "stop", "lookup", times=2)
    stop = order("BTC/USDT:USDT", "buy", "0.002", "stop", "102000", "100000")
    assert await send(venue, stop) == await venue.lookup(stop)
    exchange.inject(Answer(200, [real["GET /fapi/v1/openOrder"]]), "history")
    exchange.inject(Answer(200, [algo]), "history")
    assert await listed(venue, "LTC/USDT:USDT") == [
        ("limit", "buy", D("0.2"), 0, True),
        ("stop", "buy", D("0.002"), 0, True),
    ]


@on("kraken")
async def test_kraken(exchange, venue, real):
    exchange.inject(Answer(200, real["AddOrder"]), "submit")
    wanted = replace(order("LTC/USDT", "buy", "0.1"), client_id="ab" * 16)
    assert (await send(venue, wanted)).venue_id == "OL7LNO-R4SAD-6UINEU"
    closed = {key: row | {"cl_ord_id": "ab" * 16} for key, row in real["QueryOrders closed market"]["result"].items()}
    exchange.inject(Answer(200, real["OpenOrders stop-loss-limit"]), "history")
    exchange.inject(Answer(200, {"error": [], "result": {"closed": closed, "count": 1}}), "history")
    assert await listed(venue, "LTC/USDT", "abab") == [("market", "buy", D("0.1"), D("0.1"), False)]
