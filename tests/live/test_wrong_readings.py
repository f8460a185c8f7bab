"""One wrong reading does no harm, and a true one is still acted on."""

import asyncio
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal as D

import pytest

from steadyhand.errors import Refused
from steadyhand.execution import orders
from steadyhand.execution.executor import perform
from steadyhand.execution.guard import guard
from steadyhand.risk import evidence
from steadyhand.risk.controls import apply_command
from steadyhand.venues import binance_limits
from tests.exchanges.clients import on, on_all_but
from tests.exchanges.lies import ALWAYS, Lies
from tests.exchanges.server import Answer
from tests.live.bench import READ_LAG, live_bench
from tests.live.test_shared_account import guard_past_the_lag, pnl

pytestmark = pytest.mark.slow

spot = on("binance", "kraken")


@pytest.fixture(autouse=True)
def no_pause(monkeypatch):
    monkeypatch.setattr("steadyhand.market.price_check.REPEAT_SECONDS", 0)


@pytest.fixture
def lies(exchange):
    return Lies(exchange)


def assert_untouched(bench, stop=1900):
    """As the entry and its stop left it."""
    marks = bench.ledger.risk.book
    assert (bench.position, bench.stops, len(bench.engine.orders)) == (1, [(1, stop)], 2)
    assert (bench.ledger.equity(), marks.peak, marks.day_lost, bench.ledger.risk.halt) == (
        10_000,
        10_000,
        False,
        None,
    )


def without(exchange, *endings):
    exchange.absent |= {path for _, path in exchange._routes if path.lower().endswith(endings)}


async def test_a_wrong_ticker_neither_sells_nor_moves_a_stop_or_the_peak(exchange, lies, monkeypatch):
    monkeypatch.setattr(evidence, "PRICE_CONFIRMATION_WAIT", timedelta())
    async with live_bench(exchange, sizing={"trailing_pct": 5}) as bench:
        await bench.buy(target=2030)
        for price in ("0.000001", 20, 1895, 2015, 2035, 20_000):
            for book, times in ((False, ALWAYS), (True, 1), (True, ALWAYS)):
                lies.ticker("ETHUSDT", price, book=book, times=times)
                await bench.guard()
                await bench.guard()
                lies.stop()
                assert_untouched(bench)


@on("binance")
async def test_a_small_error_that_would_reach_a_loss_limit_is_checked_too(exchange, lies):
    async with live_bench(exchange, risk={"daily_loss_pct": 0.5}) as bench:
        await bench.buy(4000)
        lies.ticker("ETHUSDT", 1965)
        await bench.guard()
        assert (bench.ledger.equity(), bench.ledger.risk.book.day_lost) == (10_000, False)
        bench.move(1965)
        await bench.guard()
        assert bench.ledger.risk.book.day_lost


@on("binance")
async def test_a_price_in_doubt_is_named_and_takes_no_entry_while_an_exit_goes_ahead(bench, lies):
    await bench.buy()
    lies.ticker("ETHUSDT", 20)
    assert list(map(str, (await guard(bench.desk)).problems)) == [
        "ETH/USDT: its ticker says 20, and its candles say 2000"
    ]
    with pytest.raises(Refused, match="in doubt"):
        await bench.vetoes()
    await bench.close()
    assert (bench.position, bench.pnl) == (0, 0)


@pytest.mark.parametrize("price", [1700, 20])
async def test_a_real_crash_past_the_stop_is_acted_on_in_the_same_round(bench, price):
    await bench.buy()
    bench.move(price)
    await bench.guard()
    assert (bench.position, bench.pnl, bench.engine.resting) == (0, price - 2000, {})


@on("binance")
async def test_the_order_book_decides_between_the_ticker_and_stuck_candles(bench):
    await bench.buy()
    stuck = bench.engine.candles("ETHUSDT", 60, 2)
    bench.engine.candles = lambda *_: stuck
    bench.move(1700)
    await bench.guard()
    assert bench.position == 0


async def test_without_candles_the_order_book_refutes_a_wrong_ticker_and_confirms_a_true_one(bench, lies):
    await bench.buy(target=2030)
    bench.engine.candles = lambda *_: []
    for price in (1895, 2035):
        lies.ticker("ETHUSDT", price)
        [problem] = (await guard(bench.desk)).problems
        assert f"its ticker says {price}, and its order book says" in str(problem)
        lies.stop()
        assert_untouched(bench)
    bench.move(2035)
    await bench.guard()
    assert bench.position == 0


@on("binance")
async def test_with_no_other_source_a_ticker_has_to_repeat_itself_and_a_collapse_to_last(bench, lies, monkeypatch):
    await bench.buy()
    without(bench.exchange, "klines", "depth")
    lies.ticker("ETHUSDT", 1700, times=1)
    await bench.guard()
    assert_untouched(bench)
    bench.move(20)
    await bench.guard()
    assert bench.position == 1
    monkeypatch.setattr(evidence, "PRICE_CONFIRMATION_WAIT", timedelta())
    await bench.guard()
    assert bench.position == 0


@on("binance")
async def test_a_bar_that_is_wrong_once_never_reaches_the_strategies(bench):
    def halve(request, rows):
        bench.exchange.distort = lambda request, body: body
        return [*rows[:-2], [*rows[-2][:3], "1000", "1000", *rows[-2][5:]], rows[-1]]

    bench.exchange.distort = halve
    assert (await bench.desk.market.candles(bench.symbol, "1h", bench.now, 5)).close.min() > 1900


@on("binance")
async def test_a_wrong_ticker_does_not_inflate_a_fee_in_a_third_coin(exchange, lies):
    exchange.engine.deposit("BNB", 1)
    exchange.engine.fee_rate, exchange.engine.fee_in = D("0.001"), "BNB"
    async with live_bench(exchange) as bench:
        lies.ticker("BNBUSDT", 500_000)
        await bench.buy()
        assert pnl(bench) == -2


async def test_a_resting_stop_proves_the_coins_however_long_the_account_leaves_them_out(bench, lies):
    await bench.buy()
    for assets in (["ETH"], ["ETH", "USDT"]):
        lies.balance_without(*assets)
        await guard_past_the_lag(bench)
        await guard_past_the_lag(bench)
        assert_untouched(bench)
        assert await bench.vetoes() == ["shortfall"]
        lies.stop()
    assert [event.alert for event in bench.events("balance_disputed")] == [True]
    await bench.guard()
    assert (await bench.vetoes(), bench.events("shortfall")) == ([], [])


async def test_a_flatten_sells_the_coins_that_the_account_leaves_out(bench, lies):
    await bench.buy()
    lies.balance_without("ETH")
    await guard_past_the_lag(bench)
    apply_command(bench.ledger, "flatten", bench.now)
    await bench.guard()
    assert (bench.position, bench.engine.holding("ETHUSDT"), bench.journal.trades[0].exit_reason) == (0, 0, "flatten")


@pytest.mark.parametrize("held", [False, True])
async def test_cash_that_was_written_down_on_a_wrong_reading_comes_back(bench, lies, held):
    if held:
        await bench.buy()
    lies.balance_without("USDT")
    await guard_past_the_lag(bench)
    assert bench.ledger.equity() <= 2000
    lies.stop()
    await guard_past_the_lag(bench)
    marks = bench.ledger.risk.book
    assert (bench.ledger.equity(), pnl(bench), marks.peak, marks.day_start) == (10_000, 0, 10_000, 10_000)
    assert (await bench.vetoes(), [event.alert for event in bench.events("shortfall_undone")]) == ([], [True])
    bench.assert_sound()


@on("binance")
async def test_a_halt_that_only_the_written_down_book_reached_goes_with_the_write_down(bench, lies):
    await bench.buy(stop=1700)
    lies.balance_without("USDT")
    await guard_past_the_lag(bench)
    bench.move(1790)
    await bench.guard()
    assert bench.ledger.risk.halt
    lies.stop()
    await guard_past_the_lag(bench)
    await bench.guard()
    assert (bench.ledger.risk.halt, bench.ledger.risk.book.peak, pnl(bench)) == (None, 10_000, -210)


@spot
@pytest.mark.parametrize("gone", ["0.4", "1"])
async def test_coins_that_were_written_down_and_are_there_again_get_their_stop_back(bench, gone):
    await bench.buy()
    bench.move(2100)
    bench.engine.cancel(bench.engine.stops()[0])
    bench.engine.deposit("ETH", f"-{gone}")
    await guard_past_the_lag(bench)
    assert bench.position == 1 - D(gone)
    bench.engine.deposit("ETH", gone)
    await guard_past_the_lag(bench)
    assert (bench.position, bench.stops, pnl(bench)) == (1, [(1, 1900)], 100)
    await bench.close()
    assert sum(trade.pnl for trade in bench.journal.trades) == 100
    bench.assert_sound()


@on("binance")
async def test_coins_that_the_owner_buys_back_and_money_put_back_after_a_reset_are_the_owners(bench):
    await bench.buy()
    bench.engine.cancel(bench.engine.stops()[0])
    bench.engine.place("ETHUSDT", "sell", 1)
    await guard_past_the_lag(bench)
    bench.engine.place("ETHUSDT", "buy", 1)
    await guard_past_the_lag(bench)
    assert (bench.position, bench.stops) == (0, [])
    bench.engine.deposit("USDT", -95_000)
    await guard_past_the_lag(bench)
    apply_command(bench.ledger, "reset", bench.now)
    bench.engine.deposit("USDT", 95_000)
    await guard_past_the_lag(bench)
    assert bench.ledger.equity() == 3000


@on("binance")
@pytest.mark.parametrize("age", [timedelta(), timedelta(days=2)])
async def test_coins_that_an_older_limit_order_of_the_owner_buys_back_are_the_owners(bench, age):
    await bench.buy()
    bench.engine.cancel(bench.engine.stops()[0])
    bench.engine.place("ETHUSDT", "sell", 1)
    bench.engine.place("ETHUSDT", "buy", 1, price=1990).time -= age.total_seconds()
    await guard_past_the_lag(bench)
    assert bench.position == 0
    bench.move(1985)
    await guard_past_the_lag(bench)
    assert (bench.position, bench.stops, bench.ledger.account.write_downs) == (0, [], [])


@on("binanceusdm")
async def test_a_perpetual_that_is_gone_without_a_trade_is_settled_by_a_refused_close(bench):
    await bench.buy()
    bench.engine.positions.clear()
    await guard_past_the_lag(bench)
    assert bench.position == 1
    await bench.close()
    await bench.guard()
    assert (bench.position, bench.stops) == (0, [])


@on("binanceusdm")
async def test_a_large_funding_payment_that_is_listed_once_is_not_booked(bench):
    await bench.buy()
    row = {"tranId": 7, "time": int(bench.now.timestamp() * 1000) + 1, "symbol": "ETHUSDT", "incomeType": "FUNDING_FEE"}
    bench.exchange.inject(Answer(200, [row | {"income": "9000"}]), "history")
    await bench.guard()
    assert_untouched(bench)


@on("binance")
@pytest.mark.parametrize("said", ["CANCELED", "missing"])
async def test_a_stop_is_not_given_up_on_one_reading_that_it_has_ended(bench, lies, said):
    await bench.buy()
    if said == "missing":
        async with bench.store.edit() as ledger:
            stop = ledger.working(bench.symbol, "stop")
            ledger.save_intent(replace(stop, not_after=stop.not_after - timedelta(minutes=1)))
        bench.exchange.inject(bench.exchange.error("not_found"), "lookup", times=2)
    else:
        wrong = bench.exchange.order(bench.engine.stops()[0]) | {"status": said}
        bench.exchange.inject(Answer(200, wrong), "lookup")
    lies.no_open_orders(times=1)
    await bench.guard()
    assert not any(fault.times for fault in bench.exchange.faults)
    assert_untouched(bench)


async def test_an_earlier_sale_by_the_owner_does_not_make_a_wrong_balance_true(bench, lies):
    bench.engine.place("ETHUSDT", "buy", 2)
    await bench.buy()
    await bench.guard()
    bench.engine.place("ETHUSDT", "sell", 2)
    await bench.guard()
    lies.balance_without("ETH")
    await guard_past_the_lag(bench)
    assert (bench.position, bench.stops) == (1, [(1, 1900)])


@on("binanceusdm")
async def test_a_perpetual_that_the_owners_older_limit_order_closes_is_written_down(bench):
    bench.engine.place("ETHUSDT", "sell", 1, price=2050)
    await asyncio.sleep(0.01)
    await bench.buy()
    await bench.guard()
    bench.move(2060)
    await guard_past_the_lag(bench)
    assert (bench.position, bench.stops) == (0, [])


@on("binance")
async def test_a_round_between_the_cancel_and_the_exit_writes_nothing_off(bench, lies):
    await bench.buy()
    lies.balance_without("ETH")
    await guard_past_the_lag(bench)
    closing = (await bench.ask("close", bench.symbol)).proposal
    for step in ("record", "clear", "submit", "follow", "protect"):
        await perform(bench.desk, step, closing)
        await guard(bench.desk)
    assert (bench.engine.holding("ETHUSDT"), bench.events("shortfall")) == (0, [])


@on("binance")
async def test_a_small_sale_by_hand_is_written_down_once(bench):
    await bench.buy()
    bench.engine.cancel(bench.engine.stops()[0])
    bench.engine.place("ETHUSDT", "sell", "0.004")
    for _ in range(3):
        await guard_past_the_lag(bench)
    assert (bench.stops, len(bench.events("shortfall")), bench.events("shortfall_undone")) == (
        [(D("0.996"), 1900)],
        1,
        [],
    )


@on("binance")
async def test_two_desks_that_wrote_down_on_the_same_reading_both_undo_it(exchange, lies, monkeypatch):
    async def others(store):
        return {each.ledger.id: each.ledger for each in benches if each.store is not store}

    async with live_bench(exchange) as first, live_bench(exchange) as second:
        benches = first, second
        monkeypatch.setattr(type(first.store), "other_live_ledgers", others)
        for bench in benches:
            bench.ledger.account.surpluses.clear()
            await bench.guard()
        lies.balance_without("USDT")
        for equity in (0, 10_000):
            for bench in benches:
                await guard_past_the_lag(bench)
                assert bench.ledger.equity() == equity
            lies.stop()


@on("binance", "binanceusdm")
async def test_an_undo_on_a_later_day_brings_back_the_true_peak(bench, lies):
    await bench.buy(stop=1700)
    lies.balance_without("USDT")
    await guard_past_the_lag(bench)
    for price in (2030, 2005):
        bench.move(price)
        await bench.guard()
    bench.ledger.account.write_downs[0].time -= timedelta(days=7)
    lies.stop()
    await guard_past_the_lag(bench)
    await bench.guard()
    marks = bench.ledger.risk.book
    assert (marks.peak, marks.day_start, marks.week_start, bench.ledger.risk.halt) == (10_005, 10_005, 10_005, None)


@on("binance")
async def test_two_assets_that_come_back_one_after_the_other_restore_the_loss_limits(exchange, lies):
    exchange.engine.deposit("ETH", 1)
    async with live_bench(exchange, capital={"USDT": 8000, "ETH": 1}) as bench:
        for missing, equity in ((["USDT", "ETH"], 0), (["ETH"], 8000), ([], 10_000)):
            lies.stop()
            lies.balance_without(*missing)
            await guard_past_the_lag(bench)
            marks = bench.ledger.risk.book
            assert (bench.ledger.equity(), marks.peak, marks.day_start, marks.week_start) == (equity,) * 4


@on("binanceusdm")
async def test_a_stale_account_after_a_long_outage_hides_no_liquidation(bench, lies):
    await bench.buy(stop=1700)
    lies.stale_balance()
    await bench.desk.venue.account()
    bench.ledger.cursors.charges_read_until -= timedelta(hours=31)
    bench.engine.markets["ETHUSDT"].price = D(1500)
    bench.engine.liquidate("ETHUSDT")
    await bench.guard()
    assert [trade.exit_reason for trade in bench.journal.trades] == ["liquidation"]


@on("binance")
async def test_a_resting_entry_is_not_given_up_on_one_reading(bench):
    entry = (await bench.ask("buy", bench.symbol, 2000, 1900, limit=1990)).proposal
    for step in ("record", "submit"):
        await perform(bench.desk, step, entry)
    wrong = bench.exchange.order(bench.engine.orders[0]) | {"status": "CANCELED"}
    bench.exchange.inject(Answer(200, wrong), "lookup")
    assert (await orders.sync(bench.desk, bench.ledger.working(bench.symbol, "entry"))).state == "open"


@on("binance")
@pytest.mark.parametrize("times", [1, 2])
async def test_a_wrong_average_price_pulls_no_stop_up_to_the_price(bench, monkeypatch, times):
    def distort(request, body):
        is_told = request.path.endswith("avgPrice") and bench.engine.holding("ETHUSDT") and next(left, None) is not None
        return body | {"price": "2450"} if is_told else body

    monkeypatch.setattr(binance_limits, "AVERAGE_LIFE_SECONDS", 0)
    left, bench.exchange.distort = iter(range(times)), distort
    await bench.buy(stop=1700)
    assert (bench.stops, next(left, None)) == ([(1, 1700)], None)


@on("binance")
async def test_a_wrong_minimum_makes_no_position_dust_and_holds_up_its_exit_only_once(bench, monkeypatch):
    await bench.buy(40)
    monkeypatch.setattr(binance_limits, "FILTERS_LIFE_SECONDS", 0)
    market = bench.engine.markets["ETHUSDT"]
    market.min_notional = D(50)
    apply_command(bench.ledger, "flatten", bench.now)
    await bench.guard()
    assert bench.stops == [(D("0.02"), 1900)]
    market.min_notional = D(5)
    await bench.guard()
    assert [trade.exit_reason for trade in bench.journal.trades] == ["flatten"]


@on("binance")
async def test_one_wrong_ticker_among_many_that_have_moved_sells_nothing(exchange, lies):
    coins = ["BTC", "SOL", "XRP", "BNB", "ETH"]
    async with live_bench(exchange, coins[::-1]) as bench:
        await bench.buy()
        for coin in coins[:4]:
            exchange.engine.move(f"{coin}USDT", exchange.engine.markets[f"{coin}USDT"].price / 2)
        lies.ticker("ETHUSDT", 1880)
        await bench.guard()
        assert_untouched(bench)


# These have more lists or shorter pages, and a rate limit for each list: see test_okx.py and test_bybit.py.
@on_all_but("okx", "okx-swap", "bybit", "bybit-linear")
async def test_a_round_with_100_positions_at_rest_makes_at_most_10_requests(exchange, monkeypatch):
    coins = [f"C{number}" for number in range(100)]
    exchange.engine.list_coins(coins, 10)
    if exchange.id.startswith("binance"):
        # Only so that opening them takes no minute.
        exchange.limits.weight, exchange.limits.orders = 10**6, dict.fromkeys(exchange.limits.orders, 10**6)
    async with live_bench(exchange, coins) as bench:
        for coin in coins:
            await bench.order("buy", exchange.symbol(coin), 50, "9.5")
        # Every symbol is then due for the search for lost orders, which is the most that a round at rest does.
        monkeypatch.setattr("steadyhand.execution.recovery.SEARCH_INTERVAL", timedelta())
        for _ in range(3):
            before = len(exchange.requests)
            assert not (await guard(bench.desk)).problems
            assert len(exchange.requests) - before <= 10
        exchange.engine.cancel(exchange.engine.stops()[57])
        exchange.engine.move("C3USDT", "9.49")
        await asyncio.sleep(READ_LAG)
        await bench.guard()
        assert len(exchange.engine.stops()) == len(bench.ledger.positions) == 99


async def test_a_server_without_the_list_of_open_orders_still_has_its_stops_restored(bench):
    await bench.buy()
    if bench.exchange.id == "kraken":
        bench.exchange.inject("503", "open_orders")
    else:
        without(bench.exchange, "/openorders")
    bench.engine.cancel(bench.engine.stops()[0])
    await bench.guard()
    assert bench.stops == [(1, 1900)]


@on("binance")
@pytest.mark.parametrize("old_price", [1890, 2110], ids=["past the stop", "past the target"])
async def test_a_slow_round_does_not_judge_a_new_position_by_a_price_from_before_its_order(
    bench, monkeypatch, old_price
):
    book_open_orders = bench.desk.book_open_orders

    async def buy_meanwhile(intents):
        bench.move(2000)
        await bench.buy(target=D(2100))
        return await book_open_orders(intents)

    bench.move(old_price)
    monkeypatch.setattr(bench.desk, "book_open_orders", buy_meanwhile)
    await bench.guard()

    assert (len(bench.sent("buy")), bench.sent("sell"), len(bench.stops)) == (1, [], 1)
