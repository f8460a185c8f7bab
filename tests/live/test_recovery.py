"""A ledger that is older than what the desk has done at the venue, as after a restore."""

import asyncio
from copy import deepcopy
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal as D

import pytest

from steadyhand.execution import orders
from steadyhand.execution.desk import RecoveryState
from steadyhand.execution.recovery import recover_lost_orders
from steadyhand.model.intent import client_id, core_client_id
from steadyhand.model.timeframe import last_close
from steadyhand.research.backtest import execute
from tests.exchanges.clients import on, order, send
from tests.live.bench import live_bench
from tests.support.rig import BTC


def backup(bench):
    return deepcopy((bench.store.ledger, bench.store.journal))


def restore(bench, saved, *, restart=True):
    bench.store.ledger, bench.store.journal = deepcopy(saved)
    if restart:
        bench.desk.recovery_state = RecoveryState()


async def lose(bench, order_id, kind, price):
    """A buy of one coin that the ledger knows nothing of."""
    await send(bench.desk.venue, replace(order(bench.symbol, "buy", "1", kind, price), client_id=order_id))


async def test_every_backup_of_a_busy_day_catches_up_to_the_same_ledger(bench):
    bench.engine.fee_rate = D("0.001")
    saved = [backup(bench)]
    await bench.buy()
    saved.append(backup(bench))
    await bench.buy(1000, 1950)
    bench.move(1945)
    await bench.guard()
    saved.append(backup(bench))
    await bench.buy(1000, 1800)
    await bench.close()
    await bench.buy(500, 1850)
    placed, pnl, held = len(bench.engine.orders), bench.pnl, bench.position
    trades = [trade.pnl for trade in bench.journal.trades]
    for each in saved:
        restore(bench, each)
        await bench.guard()
        bench.assert_sound()
        assert (len(bench.engine.orders), bench.pnl, bench.position) == (placed, pnl, held)
        assert [trade.pnl for trade in bench.journal.trades] == trades
        assert bench.ledger.positions[bench.symbol].stop == 1850
        assert [event.alert for event in bench.events("recovered")] == [True]


@pytest.mark.parametrize("recorded", [False, True])
async def test_an_order_that_is_decided_again_is_not_sent_again(bench, recorded):
    proposal = (await bench.ask("buy", bench.symbol, 2000, 1900)).proposal
    if recorded:
        await orders.record(bench.desk, proposal)
    saved = backup(bench)
    await execute(bench.desk, proposal)
    restore(bench, saved)
    await execute(bench.desk, proposal)
    assert (len(bench.sent("buy")), bench.position, bench.stops) == (1, 1, [(1, 1900)])
    bench.assert_sound()


@on("binance")
async def test_a_worker_that_kept_running_notices_the_restore(bench):
    saved = backup(bench)
    await bench.buy()
    await bench.guard()
    restore(bench, saved, restart=False)
    await bench.guard()
    assert bench.position == 1


@on("binance")
async def test_no_entry_is_sent_until_the_venue_has_been_searched_but_a_stop_is(bench):
    await bench.buy()
    bench.engine.cancel(bench.engine.stops()[0])
    bench.desk.recovery_state = RecoveryState()
    bench.exchange.inject("503", "history", times=99)
    await bench.guard()
    await bench.buy(500)
    assert (len(bench.sent("buy")), bench.stops) == (1, [(1, 1900)])


@on("binance", "binanceusdm")
async def test_a_server_without_lists_of_orders_can_still_be_traded_on(exchange):
    exchange.absent |= {"/api/v3/allOrders", "/fapi/v1/allAlgoOrders"}
    async with live_bench(exchange) as bench:
        await bench.buy()
        bench.assert_sound()


async def test_a_lost_entry_that_never_got_its_stop_gets_one_and_a_resting_one_is_cancelled(exchange):
    async with live_bench(exchange, strategies=["trend"], risk={"risk_per_trade_pct": 1, "max_position_pct": 20}) as b:
        bar = last_close(b.now, b.desk.settings.timeframe).timestamp()
        await lose(b, client_id(b.ledger.id, bar, b.symbol, "entry"), "ioc", "2000")
        b.desk.recovery_state = RecoveryState()
        await b.guard()
        assert (b.stops, b.ledger.positions[b.symbol].strategy) == ([(1, 1900)], "trend")
        await lose(b, client_id(b.ledger.id, 1), "limit", "1950")
        b.desk.recovery_state = RecoveryState()
        await b.guard()
        assert [placed.status for placed in b.sent("buy")] == ["filled", "cancelled"]
        b.assert_sound()


@on("binance", "kraken")
async def test_a_lost_rebalance_goes_to_the_core_holdings_and_other_orders_stay_the_owners(exchange):
    async with live_bench(exchange, rebalancing={"capital_pct": 70, "targets": {"ETH": 50, "USDT": 50}}) as bench:
        await lose(bench, core_client_id(bench.ledger.id, 1), "limit", "2000")
        await lose(bench, core_client_id("f" * 32, 1), "limit", "2000")
        for _ in range(60):
            bench.engine.place("ETHUSDT", "buy", "0.01")
        await asyncio.gather(recover_lost_orders(bench.desk), recover_lost_orders(bench.desk))
        assert (bench.ledger.core, bench.ledger.positions) == ({"USDT": 5000, "ETH": 1}, {})


async def test_orders_from_many_days_ago_are_found(bench):
    saved = backup(bench)
    await bench.buy()
    for placed in bench.engine.orders:
        placed.time -= 9 * 86_400
    restore(bench, saved)
    bench.ledger.cursors.orders_read_until[bench.symbol] -= timedelta(days=10)
    await bench.guard()
    bench.assert_sound()


async def test_on_the_paper_venue_in_postgres(rig):
    await rig.start()
    ledger_id = rig.desk.ledger_id
    state = await rig.database.fetchval("SELECT state FROM ledgers WHERE id = $1", ledger_id)
    await rig.buy()
    await (await rig.order("close")).result()
    await rig.buy()
    before, sent = await rig.assert_safe(), await rig.sent()
    await rig.stop_worker()
    for table in ("intents", "fills", "trades"):
        await rig.database.execute(f"DELETE FROM {table} WHERE ledger_id = $1", ledger_id)
    await rig.database.execute("UPDATE ledgers SET state = $2 WHERE id = $1", ledger_id, state)
    await rig.start_worker()
    await rig.ledger(lambda ledger: ledger.positions)
    after = await rig.assert_safe()
    assert (after.positions[BTC].quantity, after.cash) == (before.positions[BTC].quantity, before.cash)
    assert await rig.sent() == sent
