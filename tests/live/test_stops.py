"""Stops on each live venue."""

from decimal import Decimal as D

import pytest

from steadyhand.execution import orders
from tests.exchanges.clients import on
from tests.exchanges.server import Answer
from tests.live.bench import live_bench


async def test_a_position_whose_stop_is_refused_is_sold_and_entries_wait_for_stops_to_work(bench):
    bench.exchange.inject("refuse", "stop", times=99)
    await bench.buy()
    assert ([sold.filled for sold in bench.sent("sell")], bench.position) == ([1], 0)
    assert [event.alert for event in bench.events("unprotected")] == [True]
    await bench.guard()
    assert await bench.vetoes() == ["stops_failing"]
    bench.assert_sound()


async def test_a_stop_that_the_price_has_already_passed_becomes_an_exit(bench):
    bench.exchange.inject(lambda _: bench.move(1850), "stop")
    await bench.buy()
    assert ([trade.exit_reason for trade in bench.journal.trades], bench.pnl) == (["stop"], -150)
    assert bench.ledger.risk.blocks == {}


async def test_a_refused_exit_gets_its_stop_back(bench):
    await bench.buy()
    bench.exchange.inject("refuse", "submit")
    await bench.close()
    assert (bench.position, bench.stops) == (1, [(1, 1900)])
    bench.assert_sound()


async def test_no_sell_is_sent_when_the_stop_fills_during_its_cancel(bench):
    bench.engine.place("ETHUSDT", "buy", 5)
    await bench.buy()
    await bench.guard()
    bench.exchange.inject(lambda _: bench.move(1895), "cancel")
    await bench.close()
    assert (len(bench.exchange.seen("submit")), bench.pnl, bench.engine.holding("ETHUSDT")) == (1, -105, 5)


@on("binanceusdm")
async def test_a_perpetual_keeps_its_stop_through_a_ban_that_meets_its_exit(bench, monkeypatch):
    monkeypatch.setattr(orders, "POLL_SECONDS", 0.001)
    await bench.buy()
    bench.exchange.inject(Answer(418, {}, {"Retry-After": "120"}), "submit")
    await bench.close()
    assert (bench.position, bench.stops) == (1, [(1, 1900)])


@on("binanceusdm")
@pytest.mark.parametrize("during", ["lookup", "submit"])
async def test_a_perpetuals_stop_that_fills_beside_its_exit_closes_it_once(bench, during):
    await bench.buy()
    bench.exchange.inject(lambda _: bench.move(1895), during)
    await bench.close()
    await bench.guard()
    assert (bench.sent("sell"), bench.pnl, bench.engine.holding("ETHUSDT")) == ([], -105, 0)
    assert (bench.ledger.risk.blocks, bench.events("shortfall")) == ({}, [])
    bench.assert_sound()


async def test_an_exit_waits_out_a_cancel_whose_request_or_reply_is_lost(bench):
    await bench.buy()
    bench.exchange.inject("drop_request", "cancel")
    bench.exchange.inject("drop_reply", "cancel")
    await bench.close()
    assert (bench.position, bench.stops) == (0, [])
    bench.assert_sound()


async def test_a_stop_is_rounded_towards_the_entry_and_vetoed_where_a_tick_is_wider(exchange):
    markets = exchange.engine.markets
    markets["ETHUSDT"].tick = D("0.05")
    markets["XRPUSDT"].tick, markets["XRPUSDT"].price = D("0.00000001"), D("0.00000015")
    async with live_bench(exchange, ("ETH", "XRP")) as bench:
        await bench.buy(stop="1899.97")
        [stop] = exchange.engine.stops()
        assert stop.trigger == 1900
        assert stop.price is None or stop.price <= D("1899.95")
        assert "stop_wrong_side" in await bench.vetoes(100, D("0.0000001425"), exchange.symbol("XRP"))


async def test_a_target_leaves_no_old_stop_to_close_the_next_position(bench):
    await bench.buy(target=2200)
    bench.move(2200)
    await bench.guard()
    assert (bench.pnl, bench.stops) == (200, [])
    bench.move(2000)
    await bench.buy(stop=1800)
    bench.move(1890)
    await bench.guard()
    assert (bench.position, bench.stops) == (1, [(1, 1800)])


async def test_a_moved_stop_that_fills_while_no_worker_looks_is_booked_and_counts_as_a_loss(exchange):
    config = {"sizing": {"trailing_pct": 2.5}, "risk": {"daily_loss_pct": 0.5, "max_losses_in_a_row": 1}}
    async with live_bench(exchange, **config) as bench:
        await bench.buy()
        await bench.guard()
        assert bench.stops == [(1, 1950)]
        bench.move(1945)
        await bench.guard()
        assert [(trade.pnl, trade.exit_reason) for trade in bench.journal.trades] == [(-55, "stop")]
        assert bench.ledger.risk.cooldown_until and bench.ledger.risk.book.day_lost
        bench.assert_sound()


async def test_what_a_triggered_stop_leaves_unsold_is_sold(bench):
    await bench.buy()
    offered = iter([D("0.4")])
    bench.engine.depth = lambda order: [next(offered, order.left)]
    bench.move(1895)
    await bench.guard()
    assert ([sold.filled for sold in bench.sent("sell")], bench.position) == ([D("0.6")], 0)
    bench.assert_sound()


async def test_a_jump_past_the_stop_and_its_limit_closes_the_position(bench):
    await bench.buy()
    bench.move(1700)
    await bench.guard()
    assert (bench.pnl, bench.position, bench.engine.resting) == (-300, 0, {})


@on("binanceusdm")
async def test_a_short_has_its_stop_above_and_is_bought_back_there(bench):
    await bench.order("sell", bench.symbol, 2000, 2100)
    assert (bench.engine.holding("ETHUSDT"), bench.stops) == (-1, [(1, 2100)])
    bench.move(2110)
    await bench.guard()
    assert (bench.pnl, bench.position) == (-110, 0)
    bench.assert_sound()


async def test_a_stop_is_placed_again_on_steps_that_the_exchange_has_changed(bench):
    await bench.buy(2470, "1899.97")
    market = bench.engine.markets["ETHUSDT"]
    market.tick, market.step = D("0.1"), D("0.01")
    bench.engine.cancel(bench.engine.stops()[0])
    await bench.guard()
    assert (bench.position, bench.stops) == (D("1.235"), [(D("1.23"), 1900)])
