import socket
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import numpy as np
import pytest

from steadyhand.errors import Unavailable, UserError
from steadyhand.market.client import connect
from steadyhand.market.credentials import Credentials
from steadyhand.market.merge import bar_values
from steadyhand.market.synthetic import synthetic_candles, synthetic_funding
from steadyhand.model.instrument import Filters, Instrument
from steadyhand.settings.exchange import ExchangeSettings
from tests.exchanges.clients import unthrottled_market
from tests.support.public_exchange import PublicExchange

NOW = datetime(2023, 6, 1, 10, 30, tzinfo=UTC)
BARS = synthetic_candles("BTC/USDT", "1h", NOW - timedelta(days=130), NOW + timedelta(days=2), 1)
RATES = synthetic_funding("BTC/USDT", NOW - timedelta(days=400), NOW, 1)


@pytest.fixture
def exchange():
    with PublicExchange(
        {"BTC/USDT": BARS}, funding={"BTC/USDT": RATES}, prices={"XRP/BTC": 0.00002}, clock=NOW.timestamp
    ) as server:
        yield server


@asynccontextmanager
async def opened(url, id="binance"):
    market = unthrottled_market(ExchangeSettings(id=id, base_url=url))
    try:
        yield market
    finally:
        await market.close()


def assert_same(bars, expected):
    assert bars.timeframe == expected.timeframe
    assert bars.time.tolist() == expected.time.tolist()
    assert (bar_values(bars) == bar_values(expected)).all()


async def test_the_forming_bar_is_dropped_and_one_request_serves_a_window(exchange):
    async with opened(exchange.url) as market:
        assert_same(await market.candles("BTC/USDT", "4h", NOW, 600), BARS.resample("4h").closed_by(NOW, 600))
    assert [path for path, _ in exchange.requests] == ["/api/v3/exchangeInfo", "/api/v3/klines"]


@pytest.mark.parametrize(("count", "days_ago"), [(2_500, 0), (10_000, 0), (50, 70)])
async def test_pages_reach_across_an_outage_for_the_bars_that_exist(exchange, count, days_ago):
    exchange.candles["BTC/USDT"] = bars = BARS[np.r_[0:1_000, 1_300 : len(BARS)]]
    now = NOW - timedelta(days=days_ago)
    async with opened(exchange.url) as market:
        assert_same(await market.candles("BTC/USDT", "1h", now, count), bars.closed_by(now, count))


async def test_an_impossible_bar_becomes_a_gap(exchange):
    bars = BARS.closed_by(NOW, 10)[np.arange(10)]
    bars.low[4] = 0
    exchange.candles["BTC/USDT"] = bars
    async with opened(exchange.url) as market:
        assert_same(await market.candles("BTC/USDT", "1h", NOW, 10), bars[np.arange(10) != 4])


async def test_kraken_gives_its_last_720_bars_and_a_timeframe_it_lacks_is_resampled(exchange):
    async with opened(exchange.url, "kraken") as market:
        assert_same(await market.candles("BTC/USDT", "1h", NOW, 2_000), BARS.closed_by(NOW, 719))
        assert_same(await market.candles("BTC/USDT", "6h", NOW, 50), BARS.resample("6h").closed_by(NOW, 50))
        assert len((await market.funding("BTC/USDT", NOW - timedelta(days=9), NOW)).time) == 0
        assert (await market.instruments(["BTC/USDT"]))["BTC/USDT"].min_quantity == Decimal("0.00005")
        assert (await market.quote("XRP/BTC", NOW)).price == Decimal("0.00002")


@pytest.mark.parametrize(
    ("id", "symbol", "perpetual"),
    [("binance", "BTC/USDT", False), ("binanceusdm", "BTC/USDT", True), ("binanceusdm", "BTC/USDT:USDT", True)],
)
async def test_an_instrument_keeps_the_users_symbol_and_exact_steps(exchange, id, symbol, perpetual):
    steps = map(Decimal, ("0.01", "0.00001", "0.00001", "5"))
    async with opened(exchange.url, id) as market:
        expected = Instrument(symbol, "BTC", "USDT", *steps, perpetual, Filters(market_stops=perpetual))
        assert await market.instruments([symbol]) == {symbol: expected}


async def test_a_quote_without_a_book_uses_the_last_price(exchange):
    exchange.prices["BTC/USDT"], exchange.half_spread = 29_000.5, 0.25
    async with opened(exchange.url) as spot, opened(exchange.url, "binanceusdm") as futures:
        quotes = [await market.quote("BTC/USDT", NOW) for market in (spot, futures)]
    assert [(str(q.bid), str(q.price), str(q.ask)) for q in quotes] == [
        ("29000.25", "29000.5", "29000.75"),
        ("29000.5", "29000.5", "29000.5"),
    ]


async def test_spot_funding_is_paged_from_the_perpetual_and_stamped_on_the_hour(exchange):
    until = NOW.replace(hour=8, minute=0)
    after = until - timedelta(days=390)
    async with opened(exchange.url) as market:
        funding = await market.funding("BTC/USDT", after, until)
        assert len((await market.funding("XRP/BTC", after, until)).time) == 0
    assert len(funding.time) == 1_170
    assert funding.time.tolist() == RATES.between(after, until).time.tolist()
    assert funding.rate.tolist() == RATES.between(after, until).rate.tolist()


@pytest.mark.parametrize(("symbol", "hint"), [("BTC/USDC", "Did you mean BTC/USDT"), ("BTC/USDT:USDT", "binanceusdm")])
async def test_an_unknown_symbol_is_the_users_to_mend(exchange, symbol, hint):
    async with opened(exchange.url) as market:
        with pytest.raises(UserError, match=hint):
            await market.candles(symbol, "1h", NOW, 5)


@pytest.mark.slow
@pytest.mark.parametrize("reply", [(502, "Bad Gateway"), (429, {"code": -1003}), (200, "<html>Log in</html>")])
async def test_a_bad_answer_is_unavailable_and_the_next_call_recovers(exchange, reply):
    async with opened(exchange.url) as market:
        for _ in ("before the markets are loaded", "after"):
            exchange.outage = reply
            with pytest.raises(Unavailable):
                await market.candles("BTC/USDT", "1h", NOW, 5)
            with pytest.raises(Unavailable):
                await market.quote("BTC/USDT", NOW)
            with pytest.raises(Unavailable):
                await market.funding("BTC/USDT", NOW - timedelta(days=1), NOW)
            exchange.outage = None
            assert len(await market.candles("BTC/USDT", "1h", NOW, 5)) == 5
            assert len((await market.funding("BTC/USDT", NOW - timedelta(days=1), NOW)).time) == 3


async def test_a_closed_port_is_unavailable_and_named():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}"
        async with opened(url) as market:
            with pytest.raises(Unavailable, match=url):
                await market.instruments(["BTC/USDT"])


async def test_with_keys_markets_still_load_in_one_public_request(exchange):
    async with connect(
        ExchangeSettings(base_url=exchange.url + "/", demo=True), Credentials("key", "secret")
    ) as client:
        await client.load_markets()
    assert exchange.requests == [("/api/v3/exchangeInfo", {"showPermissionSets": "false"})]


def test_demo_mode_switches_hosts_where_there_is_one():
    assert "demo" in connect(ExchangeSettings(demo=True)).urls["api"]["private"]
    with pytest.raises(UserError, match="kraken has no demo"):
        connect(ExchangeSettings(id="kraken", demo=True))


def test_an_unknown_exchange_gets_the_nearest_name():
    with pytest.raises(UserError, match="Did you mean kraken"):
        connect(ExchangeSettings(id="krakken"))
