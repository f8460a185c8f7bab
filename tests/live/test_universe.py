"""A universe and a price jump with real orders."""

from datetime import timedelta
from decimal import Decimal

import pytest

from steadyhand.errors import Unavailable
from steadyhand.execution.guard import guard
from steadyhand.execution.membership import refresh_members
from steadyhand.venues.preflight import preflight
from tests.exchanges.clients import on
from tests.live.bench import live_bench
from tests.live.test_recovery import backup, restore


def show_a_jump(engine, factor, monkeypatch, times=1000):
    """In the next long replies, all but the last two bars have the price before a jump."""
    candles, left = engine.candles, iter(range(times))

    def with_a_jump(*asked):
        *old, latest, forming = rows = candles(*asked)
        if len(old) < 2 or next(left, None) is None:
            return rows
        old = [(time, *(f"{Decimal(x) / factor:f}" for x in rest[:4]), rest[4]) for time, *rest in old]
        return [*old, latest, forming]

    monkeypatch.setattr(engine, "candles", with_a_jump)


@on("binance", "kraken")
async def test_a_member_is_checked_bought_and_protected(exchange):
    async with live_bench(exchange, (), universe={"exclude": ["BTC"]}) as bench:
        assert sorted(bench.ledger.universe.members) == ["BNB/USDT", "ETH/USDT", "SOL/USDT", "XRP/USDT"]
        checks = await preflight(bench.desk.venue, bench.desk.settings, bench.ledger)
        assert "failed" not in {check.outcome for check in checks}
        await bench.order("buy", "ETH/USDT", Decimal(2000), Decimal(1900))
        assert bench.stops == [(1, 1900)]


@on("binance")
async def test_a_ledger_from_before_a_coin_joined_finds_its_position_and_buys_no_second(exchange):
    async with live_bench(exchange, (), universe={"exclude": ["ETH"]}) as bench:
        bench.ledger.universe.chosen_at -= timedelta(days=7)
        saved, universe = backup(bench), bench.desk.settings.universe.model_copy(update={"exclude": ()})
        settings = bench.desk.settings.model_copy(update={"universe": universe})
        for is_restored in (False, True):
            if is_restored:
                restore(bench, saved)
                await bench.guard()
            await refresh_members(bench.ledger, settings, bench.desk.market, bench.desk.clock)
            await bench.order("buy", "ETH/USDT", Decimal(2000), Decimal(1900))
        assert (len(bench.sent("buy")), bench.held("ETH/USDT")) == (1, 1)


@on("binance", "kraken")
@pytest.mark.parametrize("factor", [Decimal(1000), Decimal("0.001")])
async def test_a_position_leaves_the_books_at_the_last_price_and_nothing_is_sold(exchange, factor, monkeypatch):
    async with live_bench(exchange) as bench:
        await bench.buy()
        engine = bench.engine
        engine.cancel(engine.stops()[0])
        engine.balances["ETH"] /= factor
        bench.move(2000 * factor)
        show_a_jump(engine, factor, monkeypatch)
        await bench.guard()
        await bench.guard()
        assert [(t.exit_reason, abs(t.pnl) < 10) for t in bench.journal.trades] == [("price_jump", True)]
        assert not (bench.sent("sell") or bench.stops or bench.ledger.risk.blocks or bench.ledger.risk.halt)
        assert (bench.ledger.equity(), bench.ledger.withdrawn) == (8000, 2000 + bench.journal.trades[0].pnl)
        assert bench.ledger.risk.book.peak == pytest.approx(8000, abs=10)
        assert "yours to sell" in bench.events("price_jump")[0].message


@on("binance")
async def test_a_crash_that_looks_like_a_jump_is_sold_and_booked_while_the_account_has_the_coins(exchange, monkeypatch):
    async with live_bench(exchange) as bench:
        await bench.buy()
        bench.move(20)  # The price has passed the stop's limit, so the coins are unsold.
        show_a_jump(bench.engine, Decimal("0.01"), monkeypatch)
        await bench.guard()
        assert [(t.exit_reason, t.pnl < -1900) for t in bench.journal.trades] == [("stop", True)]
        assert (bench.engine.balances["ETH"], bench.ledger.withdrawn, bench.ledger.universe.jumps) == (0, 0, {})


@on("binance")
async def test_a_jump_cancels_no_stop_while_the_account_cannot_be_read(exchange, monkeypatch):
    async def unreadable():
        raise Unavailable("no answer")

    async with live_bench(exchange) as bench:
        await bench.buy()
        bench.move(20_000)
        show_a_jump(bench.engine, Decimal(10), monkeypatch)
        monkeypatch.setattr(bench.desk.venue, "account", unreadable)
        await guard(bench.desk)
        assert (bench.stops, bench.position, bench.ledger.marks[bench.symbol]) == ([(1, 1900)], 1, 2000)


@on("binance")
async def test_one_reply_of_candles_makes_no_jump(exchange, monkeypatch):
    async with live_bench(exchange) as bench:
        bench.move(20)
        show_a_jump(bench.engine, Decimal("0.01"), monkeypatch, times=1)
        await bench.guard()
        assert (bench.ledger.universe.jumps, bench.ledger.marks[bench.symbol]) == ({}, 20)


@on("binance")
async def test_a_restored_ledger_finds_the_position_of_a_coin_that_leaves_before_its_first_search(exchange):
    async with live_bench(exchange, (), universe={"exclude": ["BTC"]}) as bench:
        bench.ledger.universe.chosen_at -= timedelta(days=7)
        saved, universe = backup(bench), bench.desk.settings.universe.model_copy(update={"exclude": ("ETH",)})
        await bench.order("buy", "ETH/USDT", Decimal(2000), Decimal(1900))
        restore(bench, saved)
        settings = bench.desk.settings.model_copy(update={"universe": universe})
        await refresh_members(bench.ledger, settings, bench.desk.market, bench.desk.clock)
        await bench.guard()
        assert (bench.held("ETH/USDT"), bench.stops) == (1, [(1, 1900)])
