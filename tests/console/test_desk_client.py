"""`DeskClient` against the real Temporal and Postgres."""

import asyncio
from contextlib import asynccontextmanager
from decimal import Decimal

import pytest

from console.desk_client import DeskClient
from console.desk_results import NotDelivered, RequestRefused
from console.views.command_result import reply_to
from steadyhand.config import amend
from steadyhand.errors import UserError
from steadyhand.execution.manual_order import ManualOrder
from tests.support.rig import BTC

CLOSE = ManualOrder(action="close", symbol=BTC)


@pytest.fixture
def client(rig, capsys):
    yield DeskClient(rig.name)
    assert capsys.readouterr().out == ""


def buy(rig, symbol=BTC):
    return ManualOrder(action="buy", symbol=symbol, notional=500, stop=round(rig.price() * Decimal("0.95")))


async def test_an_entry_is_refused_while_paused_fills_after_a_resume_and_is_closed(rig, client):
    await rig.start()
    paused = await client.pause()
    assert (paused.stored, paused.signalled, paused.problems, paused.paused) == (True, True, "", True)
    with pytest.raises(RequestRefused, match="paused"):
        await client.start_order(buy(rig))
    assert (await client.resume()).paused is False

    bought = await client.wait_for_order(await client.start_order(buy(rig)))
    assert (bought.succeeded, bought.intent.state) == (True, "filled")
    status, temporal_problem = await client.status()
    assert ([held.symbol for held in status.positions], status.stale, temporal_problem) == ([BTC], False, None)

    assert (await client.wait_for_order(await client.start_order(CLOSE))).succeeded
    assert not (await rig.assert_safe()).positions
    with pytest.raises(RequestRefused, match="no position"):
        await client.start_order(CLOSE)
    with pytest.raises(UserError, match="DOGE/USDT is not one of this desk's symbols"):
        await client.start_order(buy(rig, "DOGE/USDT"))


async def test_a_halt_keeps_the_position_a_flatten_closes_it_and_only_a_reset_lifts_them(rig, client):
    await rig.start()
    await rig.buy()
    halted = await client.halt()
    assert (halted.halted, halted.open_symbols) == (True, [BTC])
    assert (await client.flatten()).open_symbols == []
    assert (await client.resume()).halted
    async with rig.store.edit() as ledger:
        ledger.risk.book.day_lost = True
    for result in (await client.reset(), await client.resume()):
        assert "It still opens no position. Daily loss limit" in reply_to(result)
    assert (await client.status())[0].halted_by is None
    with pytest.raises(RequestRefused, match="nobody"):
        await client.reset("nobody")


async def test_reconfigure_returns_the_changes_or_raises_the_desks_reason(rig, client):
    await rig.start()
    assert await client.reconfigure(amend(rig.settings, {"risk": {"daily_loss_pct": 2}})) == [
        "risk.daily_loss_pct: 3 -> 2"
    ]
    with pytest.raises(RequestRefused, match="capital"):
        await client.reconfigure(amend(rig.settings, {"capital": {"USDT": 5}}))


async def test_without_temporal_it_stores_commands_shows_a_stale_status_and_refuses_updates(
    rig, client, monkeypatch, dead_address
):
    await rig.open()
    monkeypatch.setenv("TEMPORAL_ADDRESS", dead_address)
    halted = await client.halt()
    assert (halted.stored, halted.signalled, halted.halted) == (True, False, True)
    status, temporal_problem = await client.status()
    assert (status.state, status.stale) == ("halted", True)
    assert "cannot reach Temporal" in temporal_problem
    with pytest.raises(UserError, match="cannot reach Temporal"):
        await client.reset()


async def test_a_desk_whose_workflow_is_not_running_takes_no_order(rig, client):
    await rig.open()
    with pytest.raises(UserError, match="no worker answers"):
        await client.start_order(buy(rig))
    with pytest.raises(NotDelivered, match=r"no-such-desk.*not running"):
        await DeskClient("no-such-desk").halt()


@pytest.mark.parametrize("outage", ["refused", "broken pipe", "frozen"])
async def test_without_postgres_a_halt_is_signalled_and_the_desk_stores_it(rig, outage):
    @asynccontextmanager
    async def postgres():
        if outage == "frozen":
            await asyncio.Event().wait()
        raise {"refused": ConnectionRefusedError, "broken pipe": BrokenPipeError}[outage]
        yield

    await rig.start()
    client = DeskClient(rig.name, postgres)
    halted = await client.halt()
    assert (halted.stored, halted.signalled, halted.halted) == (False, True, None)
    assert "Postgres" in halted.problems
    await rig.ledger(lambda ledger: ledger.risk.halt)
    if outage != "frozen":
        with pytest.raises(UserError, match="the connection to Postgres failed"):
            await client.status()
