"""A universe and a price jump with real orders."""

from datetime import timedelta
from decimal import Decimal

import pytest

from steadyhand.execution.membership import refresh_members
from steadyhand.venues.preflight import preflight
from tests.exchanges.clients import on
from tests.live.bench import live_bench
from tests.live.test_recovery import backup, restore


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
        engine, candles = bench.engine, bench.engine.candles
        engine.cancel(engine.stops()[0])
        engine.balances["ETH"] /= factor
        bench.move(2000 * factor)

        def with_a_jump(*asked):
            *old, forming = candles(*asked)
            return [(time, *(f"{Decimal(x) / factor:f}" for x in rest[:4]), rest[4]) for time, *rest in old] + [forming]

        monkeypatch.setattr(engine, "candles", with_a_jump)
        await bench.guard()
        await bench.guard()
        assert [(t.exit_reason, abs(t.pnl) < 10) for t in bench.journal.trades] == [("price_jump", True)]
        assert not (bench.sent("sell") or bench.stops or bench.ledger.risk.blocks or bench.ledger.risk.halt)
        assert (bench.ledger.equity(), bench.ledger.withdrawn) == (8000, 2000 + bench.journal.trades[0].pnl)
        assert bench.ledger.risk.book.peak == pytest.approx(8000, abs=10)
        assert "yours to sell" in bench.events("price_jump")[0].message
