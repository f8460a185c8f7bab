"""What Kraken's calls cost, and what its errors and modes mean."""

import asyncio
import time
from datetime import UTC, datetime, timedelta
from decimal import Decimal as D

import pytest

from steadyhand.errors import Refused, Unavailable
from tests.exchanges.clients import on, order, send, venue_at
from tests.exchanges.kraken import refusal

pytestmark = on("kraken")
ETH = "ETH/USDT"


def calls(exchange):
    """The private calls since this was last asked."""
    names = [request.path.rpartition("/")[2] for request in exchange.private_requests()]
    exchange.requests.clear()
    return names


async def bought(venue, count=1, *terms):
    wanted = [order(ETH, "buy", "0.1", *terms) for _ in range(count)]
    for each in wanted:
        await send(venue, each)
    return wanted


async def stopped(exchange, venue):
    exchange.engine.deposit("ETH", 1)
    await send(venue, stop := order(ETH, "sell", "1", "stop", "1881", "1900"))
    return stop


async def test_an_order_with_one_trade_is_read_with_one_call_by_any_worker(exchange, venue):
    exchange.engine.fee_rate = D("0.0026")
    placed = await send(venue, wanted := order(ETH, "buy", "0.333"))
    async with venue_at(exchange) as other:
        [fill] = (await other.lookup(wanted, placed.venue_id)).fills
    [trade] = exchange.engine.trades
    assert (fill.trade_id, fill.price, fill.value, fill.fee) == (f"T{trade.id}", trade.price, trade.value, trade.fee)
    assert fill.time == datetime.fromtimestamp(trade.time, UTC)
    assert calls(exchange) == ["AddOrder", "QueryOrders"]


@pytest.mark.parametrize("totals", [{"cost": "200.0", "fee": "0.5"}, {"closetm": None}, {"cost": "1.00000"}])
async def test_totals_that_are_rounded_missing_or_odd_do_not_stand_for_the_trade(exchange, venue, totals):
    def distort(request, body):
        if request.path.endswith("QueryOrders"):
            body["result"] = {txid: row | totals for txid, row in body["result"].items()}
        return body

    exchange.engine.fee_rate, exchange.distort = D("0.0026"), distort
    [wanted] = await bought(venue)
    [fill] = (await venue.lookup(wanted)).fills
    assert (fill.value, fill.fee) == (200, D("0.52"))
    assert calls(exchange)[-1] == "QueryTrades"


async def test_lookups_at_the_same_time_share_their_calls_and_no_trade_is_read_twice(exchange, venue):
    exchange.engine.depth = lambda order: [order.left / 2] * 2
    wanted = await bought(venue, 10)
    calls(exchange)
    reports = await asyncio.gather(*map(venue.lookup, wanted))
    assert [[fill.client_id for fill in report.fills] for report in reports] == [[w.client_id] * 2 for w in wanted]
    assert calls(exchange) == ["QueryOrders", "QueryTrades"]
    assert await venue.lookup(wanted[0]) == reports[0]
    assert calls(exchange) == ["QueryOrders"]


async def test_orders_sent_together_to_a_slow_exchange_are_read_together(exchange, venue):
    async def buy():
        return await venue.lookup(*await bought(venue))

    await venue.account()
    calls(exchange)
    venue.budget.speed, exchange.weather = 1, lambda _: time.sleep(0.06)
    assert [report.status for report in await asyncio.gather(*(buy() for _ in range(4)))] == ["filled"] * 4
    assert calls(exchange) == ["AddOrder"] * 4 + ["QueryOrders"]


async def test_a_lookup_that_fails_midway_keeps_the_trades_that_it_has(exchange, venue):
    exchange.engine.depth = lambda _: [D("0.004")] * 25
    [wanted] = await bought(venue)
    exchange.inject(lambda _: None, "trades")
    exchange.inject("cut", "trades")
    with pytest.raises(Unavailable):
        await venue.lookup(wanted)
    assert len((await venue.lookup(wanted)).fills) == 25
    assert [len(request.params["txid"].split(",")) for request in exchange.seen("trades")] == [20, 5, 5]


async def test_an_id_that_kraken_does_not_know_spoils_no_other_lookup(exchange, venue):
    wanted = await bought(venue, 3)
    async with venue_at(exchange) as later:
        txids = [f"O{placed.id}" for placed in exchange.engine.orders]
        lookups = map(later.lookup, [*wanted, order(ETH, "buy", "1")], [*txids, "ONEVER"])
        assert [report and report.status for report in await asyncio.gather(*lookups)] == [*["filled"] * 3, None]


async def test_a_new_order_that_reads_do_not_show_yet_costs_no_search(exchange, venue):
    exchange.engine.lag = 60
    [wanted] = await bought(venue)
    assert await venue.lookup(wanted) is None
    exchange.engine.orders[0].visible_at = 0
    assert (await venue.lookup(wanted)).status == "filled"
    assert calls(exchange) == ["AddOrder", "QueryOrders", "QueryOrders"]


async def test_a_lost_request_is_looked_for_seldom_until_it_has_expired_and_then_everywhere(exchange, venue):
    venue.budget.speed = 0.01
    exchange.inject("drop_request", "stop")
    stop = order(ETH, "sell", "1", "stop", "1881", "1900")
    with pytest.raises(Unavailable):
        await send(venue, stop)
    assert [await venue.lookup(stop) for _ in range(20)] == [None] * 20
    assert calls(exchange) == ["AddOrder", "OpenOrders"]
    venue.read_lag = timedelta(hours=-1)
    assert await venue.lookup(stop) is None
    assert calls(exchange) == ["OpenOrders", "ClosedOrders"]


@pytest.mark.parametrize("unknown_method", [False, True])
async def test_a_server_without_query_orders_is_read_through_its_lists(exchange, venue, unknown_method):
    if unknown_method:
        exchange.inject(refusal("EGeneral:Unknown method"), "lookup")
    else:
        exchange.absent.add("/0/private/QueryOrders")
    wanted = await bought(venue, 2)
    assert [(await venue.lookup(each)).filled for each in wanted] == [D("0.1")] * 2
    assert calls(exchange).count("QueryOrders") == 1


async def test_a_search_that_was_broken_off_goes_on_and_finds_what_has_closed_since(exchange, venue):
    def place(count):
        for _ in range(count):
            exchange.engine.place("ETHUSDT", "buy", "0.01", client_id=f"ab{len(exchange.engine.orders):030}")

    place(160)
    since = {ETH: datetime.now(UTC) - timedelta(hours=1)}
    exchange.inject(lambda _: None, "history", times=3)
    exchange.inject("503", "history", times=3)
    with pytest.raises(Unavailable):
        await venue.orders(since, "ab")
    place(5)
    calls(exchange)
    found = (await venue.orders(since, "ab"))[ETH]
    assert {seen.order.client_id for seen in found} == set(exchange.engine.by_client_id)
    assert [request.params.get("ofs") for request in exchange.seen("history")] == [None, "100", "150", "0"]
    calls(exchange)
    assert (await venue.lookup(found[0].order)).status == "filled"
    assert calls(exchange) == []


async def test_the_open_orders_are_one_call_whatever_the_owner_has_placed(exchange, venue):
    def trailing(request, body):
        row = body["result"]["open"][f"O{owners.id}"]
        del row["cl_ord_id"]
        row["descr"] |= {"ordertype": "trailing-stop", "price": "+5.0000%"}
        body["result"]["open"][f"O{exchange.engine.stops()[0].id}"]["misc"] = "stopped"
        return body

    stop, owners = await stopped(exchange, venue), exchange.engine.place("ETHUSDT", "buy", 1, price=1000)
    calls(exchange)
    exchange.distort = trailing
    found = {seen.order.client_id: seen.triggered for seen in await venue.open_orders([ETH, "BTC/USDT"])}
    assert found == {stop.client_id: True, f"O{owners.id}": False}
    assert len(exchange.seen("open_orders")) == len(calls(exchange)) == 1


async def test_the_account_id_and_the_profile_share_a_call(exchange, venue):
    venue.budget.speed = 1
    assert await venue.account_id() == f"AA00{exchange.account_id}"
    assert (await venue.profile([ETH])).can_trade
    assert calls(exchange).count("GetApiKeyInfo") == 1
    exchange.account_id = None
    async with venue_at(exchange) as untold:
        assert await untold.account_id() is None


async def test_an_outage_does_not_pass_for_an_account_without_an_id(exchange, venue):
    exchange.inject("503", "profile", times=3)
    with pytest.raises(Unavailable):
        await venue.account_id()
    assert await venue.account_id()


async def test_a_definite_error_is_a_refusal_in_krakens_words(exchange, venue):
    for words in (
        "EAccount:Invalid permissions:USDT trading restricted for DE.",
        "EAuth:Account temporary disabled",
        "EBM:limit exceeded:CAL",
        "EOrder:Scheduled orders limit exceeded",
        "EService:Market in cancel_only mode",
        "ETrade:Invalid request",
    ):
        exchange.inject(refusal(words), "submit")
        with pytest.raises(Refused, match=words) as refused:
            await bought(venue)
        assert not refused.value.transient
        assert calls(exchange) == ["AddOrder"]


@pytest.mark.parametrize("whole_exchange", [False, True])
async def test_a_stop_is_not_cancelled_while_the_market_takes_no_other(exchange, venue, monkeypatch, whole_exchange):
    monkeypatch.setattr("steadyhand.venues.kraken.STATUS_WAIT_SECONDS", 60)
    stop = await stopped(exchange, venue)
    if whole_exchange:
        exchange.system_status = "cancel_only"
    else:
        exchange.status["ETHUSDT"] = "cancel_only"
    with pytest.raises(Refused, match="cancel_only"):
        await venue.cancel(stop)
    assert len(exchange.engine.stops()) == 1
    exchange.system_status, exchange.status = "online", {}
    await venue.budget.pause(10)
    await venue.cancel(stop)
    assert not exchange.engine.stops()


async def test_the_polls_of_a_resting_entry_are_routine_until_it_is_cancelled_or_seen_to_change(exchange, venue):
    async def no_room(kind, cost):
        asked.set()
        return False

    [first, second], asked = await bought(venue, 2, "limit", "1950"), asyncio.Event()
    await asyncio.gather(venue.lookup(first), venue.lookup(second))
    venue.budget.grant_routine = no_room
    poll = asyncio.create_task(venue.lookup(first))
    await asked.wait()
    await venue.cancel(first)
    assert (await venue.lookup(first)).status == "cancelled"
    exchange.engine.fill(exchange.engine.find(second.client_id), "0.05")
    await venue.open_orders([ETH])
    assert (await venue.lookup(second)).filled == D("0.05")
    assert poll.cancel()


async def test_a_resting_entry_does_not_take_the_pairs_last_place(exchange, venue):
    for _ in range(59):
        exchange.engine.place("ETHUSDT", "buy", "0.01", price=1000)
    await venue.open_orders([ETH])
    with pytest.raises(Refused, match="no place for the stop"):
        await bought(venue, 1, "limit", "1950")
    await bought(venue)
    await stopped(exchange, venue)
    assert len(exchange.engine.resting) == 60


async def test_a_deleted_key_is_not_sent_until_the_address_is_locked_out(exchange):
    exchange.speed = 1
    async with venue_at(exchange, key=("Deleted", exchange.secret)) as venue:
        for _ in range(12):
            with pytest.raises(Refused, match="Invalid key"):
                await venue.account()
    async with venue_at(exchange) as replaced:
        assert (await replaced.account()).balances
