"""Binance's filters: no entry without room for its stop, and no good stop cancelled for an order that is refused."""

from dataclasses import replace
from decimal import Decimal as D

import pytest

from steadyhand.execution import orders
from steadyhand.execution.filter_checks import obstacle_to_exit
from steadyhand.research.backtest import execute
from steadyhand.venues import binance_limits
from tests.exchanges.clients import on
from tests.exchanges.server import Answer
from tests.live.bench import live_bench

spot, both = on("binance"), on("binance", "binanceusdm")


@pytest.fixture(autouse=True)
def nothing_is_remembered(monkeypatch):
    monkeypatch.setattr(binance_limits, "FILTERS_LIFE_SECONDS", 0)
    monkeypatch.setattr(binance_limits, "AVERAGE_LIFE_SECONDS", 0)


def rise(bench, price):
    bench.move(price)
    bench.engine.settle(bench.name)


async def partial_exit(bench, quantity):
    whole = (await bench.ask("close", bench.symbol)).proposal
    return replace(whole, order=replace(whole.order, quantity=D(quantity)), exposure=0.5)


@spot
@pytest.mark.parametrize("by_side", [True, False])
async def test_a_stop_outside_the_band_rests_at_its_edge_and_the_owner_is_told(exchange, by_side):
    exchange.filters["ETHUSDT"].by_side = by_side
    async with live_bench(exchange) as bench:
        await bench.buy(stop=1550)
        await bench.guard()
        # 2,000 x 0.8 is the lowest limit price, with half a percent to spare, and the trigger lies 1% above it.
        assert (bench.stops, bench.ledger.positions[bench.symbol].stop) == ([(1, D("1624.25"))], D("1624.25"))
        [moved] = bench.events("stop_moved")
        assert moved.alert and "1624.25 instead of 1550" in moved.message
        assert (exchange.filter_failures, await bench.vetoes()) == ([], [])
        bench.assert_sound()


@on("binanceusdm")
async def test_a_perpetuals_narrow_band_does_not_move_its_stop(bench):
    await bench.buy(stop=1550)
    assert bench.stops == [(1, 1550)]


@spot
async def test_the_band_lies_around_the_average_and_not_the_last_price(bench):
    bench.engine.place("ETHUSDT", "buy", 1)
    bench.move(1800)
    await bench.buy(1800, 1500)
    [(_, trigger)] = bench.stops
    assert 1620 < trigger < 1625 and bench.exchange.filter_failures == []


@spot
async def test_without_the_average_a_refusal_leads_to_a_nearer_stop_and_not_to_a_sale(bench):
    bench.exchange.absent.add("/api/v3/avgPrice")
    bench.engine.place("ETHUSDT", "buy", 1)
    bench.move(1800)
    await bench.buy(1800, 1500)
    [(_, trigger)] = bench.stops
    assert 1616 < trigger < 1700 and bench.exchange.filter_failures
    assert (bench.sent("sell"), bench.ledger.risk.blocks) == ([], {})


@spot
async def test_a_wrong_average_neither_moves_a_stop_past_the_price_nor_sells(bench):
    bench.exchange.distort = lambda request, body: {"price": "20000"} if "avgPrice" in request.path else body
    await bench.buy(stop=1700)
    assert bench.engine.orders == []
    bench.exchange.distort = lambda request, body: body
    await bench.buy(stop=1700)
    bench.exchange.distort = lambda request, body: {"price": "20000"} if "avgPrice" in request.path else body
    bench.engine.cancel(bench.engine.stops()[0])
    await bench.guard()
    assert (bench.stops, bench.sent("sell")) == ([(1, 1700)], [])


@spot
async def test_after_a_rise_a_stop_stays_until_it_is_replaced_and_never_moves_back_out(bench):
    await bench.buy(stop=1700)
    rise(bench, 2500)
    await bench.guard()
    assert bench.stops == [(1, 1700)]
    await execute(bench.desk, await partial_exit(bench, "0.5"))
    assert bench.stops == [(D("0.5"), D("2030.31"))]
    rise(bench, 2100)
    await bench.guard()
    assert (bench.stops, bench.exchange.filter_failures) == ([(D("0.5"), D("2030.31"))], [])


@spot
async def test_nothing_is_bought_while_the_band_lies_above_the_price(bench):
    bench.engine.place("ETHUSDT", "buy", 1)
    bench.move(1600)
    await bench.buy(1600, 1500)
    assert bench.sent("buy") == [] and "no room" in bench.events("order_refused")[0].message


@both
@pytest.mark.parametrize("limit", ["max_algo_orders", "max_orders"])
async def test_nothing_is_bought_when_the_owners_orders_leave_no_place_for_a_stop(exchange, limit):
    setattr(exchange.filters["ETHUSDT"], limit, 2)
    async with live_bench(exchange) as bench:
        exchange.engine.place("ETHUSDT", "buy", 2)
        owners = [exchange.engine.place("ETHUSDT", "sell", 1, trigger=1700, price=1690) for _ in range(2)]
        await bench.buy()
        assert bench.sent("buy") == [] and "2 open" in bench.events("order_refused")[0].message
        exchange.engine.cancel(owners[0])
        await bench.buy()
        assert (bench.position, exchange.filter_failures) == (1, [])


@spot
async def test_the_limit_on_the_whole_accounts_stops_counts_other_symbols(exchange):
    exchange.exchange_filters["EXCHANGE_MAX_NUM_ALGO_ORDERS"] = 1
    async with live_bench(exchange, ("ETH", "SOL")) as bench:
        await bench.buy()
        await bench.order("buy", "SOL/USDT", 1000, 90)
        assert (len(bench.sent("buy")), exchange.filter_failures) == (1, [])


@spot
@pytest.mark.parametrize(
    ("name", "limit"), [("max_quantity", "1.5"), ("market_max", "1.5"), ("max_position", "1.5"), ("max_notional", 3000)]
)
async def test_an_add_past_a_maximum_is_vetoed_and_the_stop_stays(exchange, name, limit):
    setattr(exchange.filters["ETHUSDT"], name, D(limit))
    async with live_bench(exchange) as bench:
        await bench.buy()
        assert ({*await bench.vetoes(2000)}, await bench.vetoes(500)) == ({"venue_filter"}, [])


@spot
async def test_a_market_without_stops_and_a_limit_outside_the_band_are_vetoed(exchange):
    exchange.order_types = ["LIMIT", "MARKET"]
    async with live_bench(exchange) as bench:
        assert await bench.vetoes() == ["venue_filter"]
        verdict = await bench.ask("buy", bench.symbol, 200, 280, limit=300)
        assert "price band" in verdict.denials[0].message


@both
async def test_an_exit_over_the_largest_market_order_goes_in_equal_pieces(bench):
    await bench.buy()
    bench.exchange.filters["ETHUSDT"].market_max = D("0.4")
    assert await obstacle_to_exit(bench.desk, (await bench.ask("close", bench.symbol)).proposal) is None
    await bench.close()
    assert [sold.filled for sold in bench.sent("sell")] == [D("0.334"), D("0.333"), D("0.333")]
    assert (bench.position, bench.stops, bench.exchange.filter_failures) == (0, [], [])


@both
async def test_a_trailing_stop_stays_through_a_halt_and_moves_after_it(exchange):
    async with live_bench(exchange, sizing={"trailing_pct": 5}) as bench:
        await bench.buy()
        exchange.filters["ETHUSDT"].status = "HALT"
        rise(bench, 2100)
        await bench.guard()
        await bench.guard()
        assert (bench.stops, len(bench.events("stop_kept")), exchange.seen("cancel")) == ([(1, 1900)], 1, [])
        assert "halted" in await obstacle_to_exit(bench.desk, (await bench.ask("close", bench.symbol)).proposal)
        exchange.filters["ETHUSDT"].status = "TRADING"
        await bench.guard()
        assert bench.stops == [(1, 1995)]


@spot
async def test_a_trailing_stop_stays_where_its_value_would_pass_the_maximum(exchange):
    exchange.filters["ETHUSDT"].max_notional = D(2050)
    async with live_bench(exchange, sizing={"trailing_pct": 5}) as bench:
        await bench.buy()
        rise(bench, 2300)
        await bench.guard()
        assert (bench.stops, exchange.seen("cancel")) == ([(1, 1900)], [])


@spot
async def test_a_stop_that_meets_a_halt_is_placed_after_it_and_nothing_is_sold(bench):
    filters = bench.exchange.filters["ETHUSDT"]
    bench.exchange.inject(lambda _: setattr(filters, "status", "BREAK"), "stop")
    await bench.buy()
    await bench.guard()
    assert (bench.stops, len(bench.exchange.seen("stop")), bench.ledger.risk.blocks) == ([], 1, {})
    filters.status = "TRADING"
    await bench.guard()
    assert (bench.stops, len(bench.exchange.seen("submit"))) == ([(1, 1900)], 1)


@spot
async def test_a_partial_exit_is_held_back_when_the_rest_could_have_no_stop(bench):
    await bench.buy(stop=1700)
    assert await obstacle_to_exit(bench.desk, await partial_exit(bench, "0.5")) is None
    assert "minimum" in await obstacle_to_exit(bench.desk, await partial_exit(bench, "0.998"))
    assert "minimum" in await obstacle_to_exit(bench.desk, await partial_exit(bench, "0.002"))
    rise(bench, 2400)
    bench.move(1900)
    await bench.guard()
    assert "no room" in await obstacle_to_exit(bench.desk, await partial_exit(bench, "0.5"))
    assert await obstacle_to_exit(bench.desk, (await bench.ask("close", bench.symbol)).proposal) is None


@spot
async def test_a_ledger_without_filters_learns_them_before_its_next_stop(bench):
    bench.ledger.instruments[bench.symbol] = replace(bench.ledger.instruments[bench.symbol], filters=None)
    await bench.buy(stop=1550)
    assert (bench.stops, bench.exchange.filter_failures) == ([(1, D("1624.25"))], [])


@spot
async def test_a_band_that_has_narrowed_is_learned_from_one_refusal_by_asking_for_one_symbol(bench):
    bench.exchange.filters["ETHUSDT"].ask_band = (D("0.9"), D(5))
    await bench.buy(stop=1700)
    assert (bench.stops, bench.exchange.filter_failures) == ([(1, D("1827.28"))], ["PERCENT_PRICE_BY_SIDE"])
    asked = [request.params.get("symbol") for request in bench.exchange.requests if "exchangeInfo" in request.path]
    assert asked[0] is None and set(asked[1:]) == {"ETHUSDT"}


@spot
async def test_a_stop_that_meets_the_firewall_is_placed_later_and_nothing_is_sold(bench, monkeypatch):
    monkeypatch.setattr(orders, "POLL_SECONDS", 0.01)
    bench.exchange.inject(Answer(403, "<html>Request blocked</html>", {"Retry-After": "0"}), "stop", times=11)
    await bench.buy()
    assert (bench.stops, bench.sent("sell"), bench.ledger.risk.blocks) == ([(1, 1900)], [], {})


@spot
async def test_old_news_of_a_halt_holds_up_no_exit(bench, monkeypatch):
    await bench.buy()
    closing = (await bench.ask("close", bench.symbol)).proposal
    bench.exchange.filters["ETHUSDT"].status = "HALT"
    assert await obstacle_to_exit(bench.desk, closing)
    bench.exchange.absent.add("/api/v3/exchangeInfo")
    monkeypatch.setattr(binance_limits, "HALT_LIFE_SECONDS", 0)
    assert await obstacle_to_exit(bench.desk, closing) is None


@spot
async def test_an_exit_during_a_halt_leaves_the_stop_and_alerts_once(bench):
    await bench.buy()
    bench.exchange.filters["ETHUSDT"].status = "HALT"
    await bench.close()
    await bench.close()
    assert (bench.stops, bench.exchange.seen("cancel"), len(bench.events("stop_kept"))) == ([(1, 1900)], [], 1)
    bench.exchange.filters["ETHUSDT"].status = "TRADING"
    await bench.close()
    assert (bench.position, bench.stops) == (0, [])
