"""What a live desk may add to its capital, and the surplus that it points out."""

import asyncio
from contextlib import AsyncExitStack
from datetime import timedelta
from decimal import Decimal as D

import pytest

from activities.capital import make_transfer
from console.desk_client import DeskClient
from steadyhand.errors import Refused
from steadyhand.execution.guard import guard
from steadyhand.execution.transfer_request import TransferRequest
from steadyhand.execution.unclaimed import AccountReading
from steadyhand.portfolio.capital import apply_transfer
from steadyhand.portfolio.snapshot import snapshot
from steadyhand.store.ledger import live_ledgers_at
from tests.exchanges.clients import on, unthrottled_market, venue_at
from tests.live.bench import READ_LAG
from tests.live.rig import LiveRig
from tests.live.test_shared_account import guard_past_the_lag
from tests.support.memory import live_price_desk


def shown(bench):
    return snapshot(bench.ledger, bench.now).surplus


@on("binance")
async def test_a_surplus_is_pointed_out_once_and_never_taken(bench):
    assert shown(bench) == {}
    await guard_past_the_lag(bench)
    await bench.buy()
    bench.engine.deposit("USDT", 5000)
    await bench.guard()
    assert shown(bench) == {"USDT": 90_000}
    await guard_past_the_lag(bench)
    assert (shown(bench), bench.ledger.equity()) == ({"USDT": 95_000}, 10_000)
    async with bench.store.edit() as ledger:
        apply_transfer(ledger, bench.desk.settings, "out", "USDT", D(-3000), bench.now)
    await guard_past_the_lag(bench)
    assert shown(bench) == {"USDT": 98_000}
    bench.engine.deposit("USDT", -98_000)
    await bench.guard()
    assert (shown(bench), bench.ledger.risk.shortfall_since) == ({}, {})
    assert [event.alert for event in bench.events("surplus")] == [False, True]
    assert "`steadyhand capital add 95000 USDT --desk main`" in bench.events("surplus")[1].message


@on("binance")
async def test_a_surplus_that_has_left_with_some_of_the_desks_money_is_no_longer_shown(bench):
    await guard_past_the_lag(bench)
    assert shown(bench)
    bench.engine.deposit("USDT", -95_000)
    await bench.guard()
    assert shown(bench) == {}


async def test_the_proceeds_of_a_stop_that_is_not_booked_yet_cannot_be_added(bench):
    async def desks():
        return {"main": await bench.store.read()}

    async def require(amount):
        reading = await AccountReading.take(bench.desk.venue, bench.ledger, bench.ledger.currency, desks)
        reading.require(D(amount), await desks())

    await bench.buy()
    await require(90_000)
    bench.move(1890)
    with pytest.raises(Refused, match="can be added: the account holds"):
        await require(90_001)
    await bench.guard()
    await require(90_000)


@on("binance")
async def test_of_two_desks_that_add_the_same_surplus_one_gets_it_and_a_retired_one_claims_nothing(
    own_database, tmp_path, exchange
):
    desks = {}
    async with LiveRig(own_database, tmp_path) as rig, AsyncExitStack() as stack:
        rig.trade_on(exchange)
        for name in (f"{rig.name}-a", f"{rig.name}-b"):
            await rig.open(name=name)
            market = unthrottled_market(rig.settings.exchange)
            stack.push_async_callback(market.close)
            venue = await stack.enter_async_context(venue_at(exchange))
            venue.read_lag = timedelta(seconds=READ_LAG)
            desks[name] = live_price_desk(rig.settings, rig.store, venue, market)
            await guard(desks[name])

        async def add(name, amount):
            request = TransferRequest(id=str(amount), action="add", amount=amount)
            return await make_transfer(desks[name], desks[name].store, request)

        ends = await asyncio.gather(*(add(name, 80_000) for name in desks), return_exceptions=True)
        (winner, _), (loser, refusal) = sorted(zip(desks, ends, strict=True), key=lambda end: type(end[1]) is Refused)
        assert "only 0 USDT can be added" in str(refusal) and f"the desk {winner!r} uses 90000" in str(refusal)
        await DeskClient.connected(winner, rig.database, rig.client).retire()
        assert winner not in await live_ledgers_at(rig.database, rig.settings.exchange)
        assert (await add(loser, 90_000)).equity == 100_000
        assert not exchange.engine.orders


@pytest.mark.slow
@on("binance")
async def test_a_live_desk_is_topped_up_and_retired_from_the_command_line(own_database, tmp_path, exchange):
    async with LiveRig(own_database, tmp_path) as rig:
        rig.trade_on(exchange)
        process = await rig.run("--live", "--no-dashboard")
        await rig.buy(rig.eth)
        added = (await rig.command("capital", "add", "5000", "--json")).json
        assert (added["amount"], added["put_in"], added["refused"]) == ("5000", "15000", False)
        refused = await rig.command("capital", "remove", "14500")
        assert (refused.code, "only 14000 USDT is free" in refused.out) == (1, True)
        assert (await rig.command("retire")).code == 1
        await (await rig.order("close", rig.eth)).result()
        assert (await rig.command("retire")).code == 0
        assert await asyncio.wait_for(process.wait(), 60) == 0
        assert await (await rig.launch("run", "--live", "--no-dashboard")).wait() == 3
        assert (await rig.command("status", "--json")).json["state"] == "retired"
        [row] = (await rig.command("export", "transfers", "--json")).json
        assert (row["asset"], row["value"], row["reason"], row["id"]) == ("USDT", "5000", "command", added["id"])
        assert {event.kind for _, event in await rig.store.events() if event.alert} == {"capital", "retired"}
