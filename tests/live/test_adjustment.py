"""A strategy moves its stop and changes its size on each live venue."""

import asyncio
from dataclasses import replace
from decimal import Decimal as D

from steadyhand.model.timeframe import epoch
from steadyhand.portfolio.planner import SizingContext
from tests.exchanges.clients import on
from tests.live.bench import live_bench
from tests.support.adjusting import adjustment


async def adjust(bench, **changes):
    """Gives the bench's position to the strategy, which then adjusts it. Returns the codes of the outcomes."""
    symbol, now = bench.symbol, bench.now
    bench.ledger.positions[symbol] = replace(bench.ledger.positions[symbol], strategy="alpha", exposure=0.5)
    bar = {"closed": epoch(now), "close": float(bench.ledger.marks[symbol]), "volume": 1e6}
    bench.situation = lambda: SizingContext(now, now, {symbol: {"market_data": bar}})
    return [outcome.code for outcome in await bench.outcomes(adjustment(bench, symbol, **changes))]


async def test_the_stop_at_the_exchange_follows_each_adjustment(bench):
    await bench.buy()
    for changes, stop in [
        ({"stop": 1950}, (1, 1950)),
        ({"stop": 1800}, (1, 1800)),
        ({"stop": 1850, "exposure": 0.25}, (D("0.5"), 1850)),
    ]:
        assert not any(await adjust(bench, **changes))
        assert bench.stops == [stop]
        await bench.guard()
        assert bench.stops == [stop]
    assert not any(event.alert for event in bench.journal.events)
    bench.assert_sound()


async def test_a_stop_above_the_price_sells_the_position_once(bench):
    await bench.buy()
    await adjust(bench, stop=2010, tag="too tight")
    assert [(trade.exit_reason, trade.exit_tag) for trade in bench.journal.trades] == [("stop", "too tight")]
    assert (len(bench.sent("sell")), bench.stops, bench.ledger.risk.blocks) == (1, [], {})
    bench.assert_sound()


async def test_the_old_stop_that_fills_while_it_is_replaced_leaves_no_second_one(bench):
    await bench.buy()
    bench.exchange.inject(lambda _: bench.move(1895), "cancel")
    await adjust(bench, stop=1800)
    assert (bench.position, bench.stops, bench.pnl) == (0, [], -105)
    bench.assert_sound()


@on("binance")
async def test_a_wider_stop_outside_the_price_band_is_skipped_and_the_old_one_stays(bench):
    await bench.buy()
    assert await adjust(bench, stop=1500) == ["venue_filter"]
    assert (bench.stops, bench.exchange.seen("cancel")) == ([(1, 1900)], [])


@on("binance")
async def test_stops_that_move_together_are_cancelled_only_as_far_as_the_rate_limit_takes_new_ones(exchange):
    exchange.limits.orders = {86_400: 1000}
    async with live_bench(exchange, ("ETH", "SOL", "XRP", "BNB")) as bench:
        symbols = bench.desk.settings.symbols
        for symbol in symbols:
            await bench.order("buy", symbol, 1000, bench.ledger.marks[symbol] * D("0.9"))
        for _ in range(1000 - 7):
            exchange.limits.count_order()
        await bench.desk.venue.cancel(bench.ledger.working(symbols[0], "stop").order)
        await bench.guard()  # The new stop's reply tells the desk how many orders are left.
        for symbol, held in bench.ledger.positions.items():
            bench.ledger.positions[symbol] = replace(held, stop=bench.ledger.marks[symbol] * D("0.95"))
        await asyncio.gather(*map(bench.desk.place_stop, symbols), return_exceptions=True)
        assert (len(bench.stops), exchange.limits.refused) == (4, {})
