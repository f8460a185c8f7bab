"""Loss limits, candles, clocks and nonces on each live venue."""

import asyncio
import sys
from datetime import UTC, datetime
from decimal import Decimal as D

import pytest

from steadyhand.execution import orders
from steadyhand.execution.desk import RecoveryState
from steadyhand.portfolio.ledger import Ledger
from steadyhand.research.backtest import execute
from steadyhand.store.database import decode, encode, open_database
from tests.exchanges.clients import on
from tests.exchanges.server import Answer
from tests.live.bench import live_bench
from tests.support.rig import finish

WIDE = {"daily_loss_pct": 50, "weekly_loss_pct": 50, "risk_per_trade_pct": 50}


async def test_after_a_halt_and_a_restart_a_waiting_entry_is_never_sent_while_stops_and_exits_work(exchange):
    async with live_bench(exchange, ("ETH", "SOL"), risk=WIDE | {"max_drawdown_pct": 5}) as bench:
        await bench.buy(4000, 1650)
        waiting = (await bench.ask("buy", exchange.symbol("SOL"), 1000, 90)).proposal
        await orders.record(bench.desk, waiting)
        bench.move(1745)
        exchange.engine.cancel(exchange.engine.stops()[0])
        await bench.guard()
        bench.store.ledger, bench.desk.recovery_state = decode(Ledger, encode(bench.ledger)), RecoveryState()
        await execute(bench.desk, waiting)
        assert (bench.ledger.equity(), bench.ledger.risk.halt.by) == (9490, "drawdown")
        assert (len(bench.sent("buy")), bench.stops) == (1, [(2, 1650)])
        await bench.close()
        assert bench.position == 0


async def test_drawdown_is_measured_from_the_peak(exchange):
    async with live_bench(exchange, risk=WIDE) as bench:
        await bench.buy()
        for price, halted in ((4300, False), (3071, False), (3069, True)):
            bench.move(price)
            await bench.guard()
            assert bool(bench.ledger.risk.halt) == halted


async def test_candles_are_chosen_by_time_and_stale_ones_allow_no_entry(exchange):
    engine, served = exchange.engine, exchange.engine.candles
    async with live_bench(exchange, timeframe="1h") as bench:
        now = datetime.now(UTC)
        last_closed = (now.timestamp() // 3600 - 1) * 3600
        for newest in (last_closed + 3600, last_closed):
            engine.candles = lambda *asked, newest=newest: [bar for bar in served(*asked) if bar[0] <= newest]
            assert (await bench.desk.market.candles(bench.symbol, "1h", now, 5)).time[-1] == last_closed
        engine.candles = lambda *asked: [bar for bar in served(*asked) if bar[0] <= last_closed - 7200]
        assert await bench.vetoes() == ["stale_data"]


@on("binance", "binanceusdm")
@pytest.mark.parametrize("limited", ["open_orders", "public"])
async def test_during_a_ban_neither_prices_nor_orders_are_asked_for_and_the_stop_stays(bench, limited):
    await bench.buy()
    bench.exchange.inject(Answer(418, {}, {"Retry-After": "120"}), limited)
    await bench.guard()
    asked = len(bench.exchange.requests)
    await bench.guard()
    assert bench.exchange.requests[-1].operation == limited
    assert (len(bench.exchange.requests), bench.stops) == (asked, [(1, 1900)])


async def test_a_clock_that_falls_behind_is_measured_again_and_one_order_is_placed(bench):
    bench.engine.skew = 7
    await bench.buy()
    assert (len(bench.sent("buy")), bench.stops, bench.ledger.risk.blocks) == (1, [(1, 1900)], {})


@on("binance", "binanceusdm")
async def test_a_clock_that_stays_wrong_alerts_once_and_blocks_entries_until_it_is_right(bench):
    bench.exchange.inject(bench.exchange.error("timestamp"), "account", times=99)
    await bench.guard()
    await bench.guard()
    assert ([event.alert for event in bench.events("out_of_step")], await bench.vetoes()) == ([True], ["out_of_step"])
    bench.exchange.faults.clear()
    await bench.guard()
    assert await bench.vetoes() == []


@on("kraken")
async def test_a_deadline_that_is_always_refused_alerts_and_blocks_entries(bench, monkeypatch):
    monkeypatch.setattr(orders, "POLL_SECONDS", 0.01)
    bench.exchange.inject(bench.exchange.error("deadline"), "submit", times=99)
    await bench.buy()
    assert (bench.engine.orders, await bench.vetoes()) == ([], ["out_of_step"])
    assert bench.events("out_of_step")[0].alert


@on("kraken")
async def test_two_processes_on_one_key_never_send_a_nonce_out_of_order(exchange, endpoints):
    async with open_database(endpoints.database_url):
        command = (sys.executable, "-m", "tests.live.kraken_caller", exchange.url, endpoints.database_url, exchange.key)
        finished = await asyncio.gather(finish(*command), finish(*command))
    assert [(each.code, each.err) for each in finished] == [(0, "")] * 2
    assert (len(exchange.seen("submit")), exchange.bad_nonces) == (20, 0)
    assert (len(exchange.engine.by_client_id), exchange.engine.holding("ETHUSDT")) == (20, D(2))
