"""Many symbols' prices and candles, within the exchange's limits."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal as D

import pytest

from steadyhand.market import pace
from steadyhand.risk.evidence import KnownPrice
from steadyhand.settings.exchange import ExchangeSettings
from tests.exchanges.clients import EXCHANGES, on, on_all_but, unthrottled_market
from tests.exchanges.lies import Lies
from tests.exchanges.server import Answer

COINS = [f"C{number}" for number in range(30)]


@pytest.fixture(params=EXCHANGES)
def exchange(request):
    with EXCHANGES[request.param]() as exchange:
        exchange.engine.list_coins(COINS, 10)
        yield exchange


@pytest.fixture
async def market(exchange):
    market = unthrottled_market(ExchangeSettings(id=exchange.id, base_url=exchange.url))
    await market.instruments([exchange.symbol("ETH")])
    exchange.requests.clear()
    yield market
    await market.close()


async def read(market, exchange):
    known = {exchange.symbol(coin): KnownPrice(D(10)) for coin in COINS}
    return await market.quotes(list(known), datetime.now(UTC), known)


@on_all_but("hyperliquid")  # Only its list of markets tells of a delisting.
async def test_a_delisted_symbol_costs_the_others_neither_their_prices_nor_their_batch(market, exchange):
    del exchange.engine.markets["C0USDT"]
    for most in (3, 2):
        quotes = await read(market, exchange)
        assert (len(quotes.found), list(quotes.failed)) == (29, [exchange.symbol("C0")])
        assert len(exchange.requests) <= most
        exchange.requests.clear()


async def test_an_outage_is_not_asked_for_every_symbol(market, exchange):
    exchange.inject("503", "public", times=99)
    assert (await read(market, exchange)).found == {} and len(exchange.requests) == 4


async def test_a_whole_market_that_falls_is_believed_at_once_and_one_that_only_seems_to_is_not(market, exchange):
    lies = Lies(exchange)
    for coin in COINS:
        lies.ticker(f"{coin}USDT", 8)
    assert len((await read(market, exchange)).disputed) == 30
    exchange.requests.clear()
    for coin in COINS:
        exchange.engine.move(f"{coin}USDT", 8)
    assert [quote.price for quote in (await read(market, exchange)).found.values()] == [8] * 30
    assert len(exchange.requests) == 6


@on("kraken", "hyperliquid")
@pytest.mark.parametrize("days_ago", [0, 3, 364])
async def test_an_exchange_with_recent_bars_only_gives_a_whole_window_of_an_earlier_day(market, exchange, days_ago):
    then = datetime.now(UTC) - timedelta(days=days_ago)
    assert len(await market.candles(exchange.symbol("ETH"), "1d", then, 30)) == 30


@on("kraken")
async def test_candles_that_kraken_turns_away_are_asked_for_again(market, exchange, monkeypatch):
    monkeypatch.setattr(pace, "RETRY_SECONDS", (0, 0))
    exchange.inject(Answer(200, {"error": ["EGeneral:Too many requests"]}), "public", times=2)
    assert len(await market.candles("ETH/USDT", "1h", datetime.now(UTC), 5)) == 5
