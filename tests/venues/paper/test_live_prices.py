"""A paper desk on a live market's prices."""

import secrets
from contextlib import asynccontextmanager
from dataclasses import replace
from decimal import Decimal as D

import pytest

from steadyhand.clock import WallClock, wall_time
from steadyhand.config import build_settings
from steadyhand.errors import Refused
from steadyhand.execution.desk import new_ledger
from steadyhand.model.instrument import Filters
from steadyhand.model.orders import Order
from steadyhand.store.memory import InMemoryLedgerStore
from steadyhand.venues.paper.matching import Matcher
from tests.exchanges.clients import EXCHANGES, unthrottled_market
from tests.exchanges.lies import ALWAYS, Lies
from tests.support.memory import HOUR, Bench, live_price_desk, live_price_paper_venue
from tests.support.rig import BTC


@asynccontextmanager
async def paper_bench(exchange, coins):
    keys = {
        "symbols": [exchange.symbol(coin) for coin in coins],
        "strategies": [],
        "risk": {"limit_correlation": False},
    }
    settings = build_settings(keys | {"exchange": {"id": exchange.id, "base_url": exchange.url}})
    market, clock = unthrottled_market(settings.exchange), WallClock()
    try:
        store = InMemoryLedgerStore(await new_ledger(secrets.token_hex(16), settings, market, clock))
        matcher = Matcher(store.ledger.instruments, settings.costs, 1)
        venue = live_price_paper_venue(market, settings.capital, matcher)
        yield Bench(live_price_desk(settings, store, venue, market), store)
    finally:
        await market.close()


async def test_a_wrong_ticker_fires_no_paper_stop_and_a_true_one_does(monkeypatch):
    monkeypatch.setattr("steadyhand.market.price_check.REPEAT_SECONDS", 0)
    with EXCHANGES["binance"]() as exchange:
        lies = Lies(exchange)
        async with paper_bench(exchange, ["ETH"]) as bench:
            await bench.order("buy", "ETH/USDT", 500, 1980)
            for price, times in ((20, 1), (20, 2), (1975, ALWAYS)):
                lies.ticker("ETHUSDT", price, times=times)
                await bench.guard()
                assert bench.stops == [(D("0.25"), 1980)]
            exchange.engine.move("ETHUSDT", 1975)
            await bench.guard()
            assert [trade.exit_reason for trade in bench.journal.trades] == ["stop"]


@pytest.mark.parametrize("name", ["binance", "binanceusdm"])
async def test_a_round_asks_for_the_prices_of_all_positions_together(name):
    with EXCHANGES[name]() as exchange:
        coins = [f"C{number}" for number in range(15)]
        exchange.engine.list_coins(coins, 10)
        async with paper_bench(exchange, coins) as bench:
            for coin in coins:
                await bench.order("buy", exchange.symbol(coin), 50, "9.5")
            await bench.guard()
            exchange.requests.clear()
            await bench.guard()
            assert len(bench.stops) == 15 and len(exchange.requests) <= 6


async def test_a_running_paper_venue_goes_by_the_filters_that_the_desk_has_learned(rig):
    await rig.open()
    price = round(rig.price() / 2, 2)
    order = Order("far", BTC, "buy", D("0.01"), "limit", price)
    assert (await rig.venue.submit(order, wall_time() + HOUR)).status == "open"
    async with rig.store.edit() as ledger:
        ledger.instruments[BTC] = replace(ledger.instruments[BTC], filters=Filters(buy_floor=D("0.8")))
    with pytest.raises(Refused, match="band"):
        await rig.venue.submit(replace(order, client_id="again"), wall_time() + HOUR)
