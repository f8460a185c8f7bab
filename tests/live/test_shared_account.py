"""The owner and the exchange act on the account while the desk runs."""

import asyncio
import time
from decimal import Decimal as D

import pytest

from steadyhand.portfolio.snapshot import snapshot
from steadyhand.risk.controls import apply_command
from steadyhand.venues import binance
from tests.exchanges.clients import on
from tests.exchanges.server import Answer
from tests.live.bench import READ_LAG, live_bench

pytestmark = pytest.mark.slow

spot = on("binance", "kraken")


async def guard_past_the_lag(bench):
    await bench.guard()
    await asyncio.sleep(READ_LAG)
    await bench.guard()


def pnl(bench):
    return snapshot(bench.ledger, bench.now).pnl


async def test_a_surplus_is_the_owners_and_is_neither_counted_nor_sold(bench):
    await bench.buy()
    bench.engine.deposit("USDT", 5000)
    bench.engine.place("ETHUSDT", "buy", 3)
    resting = bench.engine.place("ETHUSDT", "buy", 1, price=1500)
    await guard_past_the_lag(bench)
    assert (bench.ledger.equity(), bench.stops) == (10_000, [(1, 1900)])
    await bench.close()
    assert (bench.engine.holding("ETHUSDT"), resting.status) == (3, "open")
    bench.engine.deposit("USDT", -50_000)
    await guard_past_the_lag(bench)
    assert (bench.ledger.equity(), bench.events("shortfall"), await bench.vetoes()) == (10_000, [], [])


async def test_a_stop_that_the_owner_cancels_is_put_back(bench):
    await bench.buy()
    bench.engine.cancel(bench.engine.stops()[0])
    await bench.guard()
    assert bench.stops == [(1, 1900)]
    bench.assert_sound()


async def test_when_the_owner_sells_a_part_the_rest_is_protected_and_only_that_symbol_is_blocked(exchange):
    async with live_bench(exchange, ("ETH", "SOL")) as bench:
        await bench.buy()
        bench.engine.cancel(bench.engine.stops()[0])
        bench.engine.place("ETHUSDT", "sell", "0.6")
        await guard_past_the_lag(bench)
        assert (bench.position, bench.stops, bench.sent("sell")) == (D("0.4"), [(D("0.4"), 1900)], [])
        assert (pnl(bench), bench.ledger.risk.halt) == (0, None)
        assert [event.alert for event in bench.events("shortfall")] == [True]
        assert (await bench.vetoes(), await bench.vetoes(symbol=exchange.symbol("SOL"))) == (["shortfall"], [])
        apply_command(bench.ledger, "reset", bench.now)
        await bench.guard()
        assert await bench.vetoes() == []


async def test_when_the_owner_sells_everything_the_position_ends_and_no_stop_is_left(bench):
    await bench.buy()
    if not bench.engine.perpetual:
        bench.engine.cancel(bench.engine.stops()[0])
    bench.move(2100)
    bench.engine.place("ETHUSDT", "sell", 1)
    await guard_past_the_lag(bench)
    assert (bench.position, bench.stops, pnl(bench)) == (0, [], 100)
    assert [trade.exit_reason for trade in bench.journal.trades] == ["owner"]


@spot
async def test_an_exit_of_coins_that_are_partly_gone_leaves_the_rest_protected(bench):
    await bench.buy()
    bench.engine.cancel(bench.engine.stops()[0])
    bench.engine.deposit("ETH", "-0.25")
    await bench.close()
    assert bench.stops == [(D("0.75"), 1900)]
    await bench.close()
    assert (bench.position, bench.engine.holding("ETHUSDT")) == (0, 0)


@on("binance")
async def test_a_shortfall_is_still_believed_after_a_refusal_when_the_account_answers_slowly(bench):
    await bench.buy()
    bench.engine.cancel(bench.engine.stops()[0])
    bench.engine.deposit("ETH", "-0.25")
    bench.exchange.inject(lambda _: time.sleep(2 * READ_LAG), "account")
    await bench.guard()
    assert (bench.stops, bench.events("unprotected")) == ([(D("0.75"), 1900)], [])


async def test_a_withdrawal_of_the_desks_cash_is_no_loss_and_its_return_no_profit(bench):
    await bench.buy()
    cash = bench.ledger.holdings()[bench.exchange.quote]
    bench.engine.balances["USDT"] = cash - 4000
    await bench.guard()
    assert await bench.vetoes() == ["shortfall"]
    await guard_past_the_lag(bench)
    bench.engine.deposit("USDT", 9000)
    await bench.guard()
    seen = snapshot(bench.ledger, bench.now)
    assert (seen.equity, seen.pnl, seen.drawdown_pct, seen.halted_by) == (6000, 0, 0, None)
    assert (len(bench.events("shortfall")), bench.stops) == (1, [(1, 1900)])


@on("binance")
async def test_a_balance_that_lags_or_is_empty_for_a_while_costs_no_position(bench):
    await bench.buy()
    stale = {"balances": [{"asset": "USDT", "free": "100000", "locked": "0"}]}
    bench.exchange.inject(Answer(200, stale), "account")
    await guard_past_the_lag(bench)
    assert (bench.events("shortfall"), await bench.vetoes()) == ([], [])
    bench.exchange.inject(Answer(200, {"balances": []}), "account", times=2)
    await guard_past_the_lag(bench)
    await bench.guard()
    assert (bench.position, bench.ledger.equity(), len(bench.engine.orders)) == (1, 10_000, 2)


@spot
async def test_a_stop_whose_fill_shows_late_explains_the_missing_coins(bench):
    await bench.buy()
    await bench.guard()
    bench.engine.lag = 2 * READ_LAG
    bench.move(1895)
    await guard_past_the_lag(bench)
    await guard_past_the_lag(bench)
    assert (bench.events("shortfall"), pnl(bench)) == ([], -105)
    bench.assert_sound()


@on("binance", "binanceusdm")
async def test_a_fee_in_the_owners_bnb_is_a_cost_of_the_desk_and_no_shortfall(exchange, monkeypatch):
    monkeypatch.setattr(binance, "FEE_PRICE_SECONDS", 60)
    exchange.engine.deposit("BNB", 1)
    exchange.engine.fee_rate, exchange.engine.fee_in = D("0.00075"), "BNB"
    async with live_bench(exchange) as bench:
        await bench.buy()
        assert bench.stops == [(1, 1900)]
        await bench.close()
        await guard_past_the_lag(bench)
        assert (pnl(bench), bench.journal.trades[0].pnl, bench.events("shortfall")) == (-3, -3, [])
        bench.assert_sound()


@on("binance")
async def test_fees_paid_from_the_desks_own_bnb_shrink_that_position_at_no_second_cost(exchange):
    exchange.engine.fee_in = "BNB"
    async with live_bench(exchange, ("BNB", "ETH")) as bench:
        await bench.buy(1000, 450)
        bench.engine.cancel(bench.engine.stops()[0])
        exchange.engine.fee_rate = D("0.001")
        await bench.order("buy", "ETH/USDT", 2000, 1900)
        await guard_past_the_lag(bench)
        assert (bench.position, pnl(bench)) == (D("1.996"), -2)
        bench.assert_sound()


@on("binanceusdm")
async def test_only_the_desks_share_of_funding_and_of_a_liquidation_is_booked(bench):
    engine = bench.engine
    engine.place("ETHUSDT", "buy", 3)
    engine.pay_funding("ETHUSDT", "-0.01")
    await asyncio.sleep(0.01)
    await bench.buy()
    await bench.guard()
    engine.pay_funding("ETHUSDT", "0.001")
    await bench.guard()
    assert pnl(bench) == -2
    engine.markets["ETHUSDT"].price = D(1500)
    engine.liquidate("ETHUSDT")
    await guard_past_the_lag(bench)
    assert (bench.position, pnl(bench), bench.events("shortfall")) == (0, -502, [])
    assert bench.events("liquidation")[0].alert


@spot
async def test_coins_that_the_owner_has_locked_raise_an_alert_and_are_protected_once_free(bench):
    await bench.buy()
    bench.engine.cancel(bench.engine.stops()[0])
    theirs = bench.engine.place("ETHUSDT", "sell", 1, price=3000)
    await bench.guard()
    assert (theirs.status, bench.position, await bench.vetoes()) == ("open", 1, ["stops_failing"])
    assert bench.events("unprotected")[0].alert
    bench.engine.cancel(theirs)
    await bench.guard()
    assert (bench.stops, await bench.vetoes()) == ([(1, 1900)], [])
