"""`capital` and `retire` on a paper desk, against the real Temporal and Postgres."""

import asyncio
import sys
from datetime import timedelta
from decimal import Decimal as D
from pathlib import Path
from unittest.mock import patch

import pytest
from temporalio.client import WorkflowExecutionStatus

from activities import capital
from activities.capital import make_transfer
from console.cli import main
from console.desk_client import DeskClient
from console.desk_results import RequestRefused
from console.views.capital import reply_to_retirement
from steadyhand.alerts.notices import alert_if_unguarded, log_daily_summary
from steadyhand.clock import WallClock, wall_time
from steadyhand.errors import Refused, UserError
from steadyhand.execution.manual import review_manual
from steadyhand.execution.manual_order import ManualOrder
from steadyhand.execution.transfer_request import TransferRequest
from steadyhand.research.backtest import execute
from steadyhand.store.desks import find_desk
from steadyhand.store.ledger import PostgresLedger, profit_after
from tests.support.rig import BTC
from workers.doctor import findings
from workers.watchdog import Watchdog


def request(action, amount, transfer_id="one", **fields):
    return TransferRequest(id=transfer_id, action=action, amount=amount, **fields)


async def without_workflow(rig, asked):
    return await make_transfer((await rig._desks.reopen(rig.desk.ledger_id)).at(WallClock()), rig.store, asked)


async def test_a_desk_is_topped_up_in_mid_position_once_and_retires_when_it_is_flat(rig):
    await rig.start()
    client = DeskClient.connected(rig.name, rig.database, rig.client)
    await rig.buy()
    before, _ = await client.status()
    twice = await asyncio.gather(*(client.transfer(request("add", 5000)) for _ in range(2)))
    assert sorted(each.repeated for each in twice) == [False, True]
    with pytest.raises(RequestRefused, match="the id one belongs to a transfer that added 5000 USDT"):
        await client.transfer(request("remove", 5000))
    with pytest.raises(RequestRefused, match="is free to remove"):
        await client.transfer(request("remove", 14_500, "two"))
    await client.transfer(request("remove", 2000, "two"))
    after, _ = await client.status()
    assert (after.equity - before.equity, after.put_in, after.pnl) == (3000, 13_000, before.pnl)
    assert (after.return_pct, after.drawdown_pct) == pytest.approx((before.return_pct, before.drawdown_pct))
    ledger = await rig.assert_safe()
    assert [each.amount for each in (await rig.store.journal()).transfers] == [5000, -2000]
    assert round(await profit_after(rig.database, ledger, wall_time()), 8) == round(before.pnl, 8)

    with pytest.raises(RequestRefused, match="still holds"):
        await client.retire()
    await client.close(BTC)
    await rig.assert_safe()
    assert [(await client.retire()).repeated for _ in range(2)] == [False, True]
    assert (await rig.handle.describe()).status == WorkflowExecutionStatus.TERMINATED
    status, problem = await client.status()
    assert (status.state, status.stale, problem) == ("retired", False, None)
    assert (status.entries.may_open, [each.code for each in status.entries.obstacles]) == (False, ["retired"])
    close = ManualOrder(action="close", symbol=BTC)
    for refused in (client.resume(), client.reset(), client.start_order(close), client.transfer(request("add", 1))):
        with pytest.raises(RequestRefused, match="was retired on"):
            await refused


async def test_a_failure_after_the_paper_account_is_changed_leaves_both_as_they_were(rig):
    await rig.open()
    append = PostgresLedger._append

    async def fail_at_the_transfer(store, connection, entry):
        if getattr(entry, "id", None) == "one":
            raise ConnectionResetError
        await append(store, connection, entry)

    with patch.object(PostgresLedger, "_append", fail_at_the_transfer), pytest.raises(ConnectionResetError):
        await without_workflow(rig, request("remove", 4000))
    assert (await rig.assert_safe()).equity() == 10_000
    with pytest.raises(Refused, match="waited too long"):
        await without_workflow(rig, request("remove", 4000, valid_until=wall_time()))
    assert (await without_workflow(rig, request("remove", 4000))).equity == 6000
    await rig.assert_safe()


async def test_a_removal_that_its_own_repeat_overtakes_is_reported_as_done(rig):
    await rig.open()
    asked, book_and_value = request("remove", 6000), capital._book_and_value

    async def overtaken(desk, asset):
        with patch.object(capital, "_book_and_value", book_and_value):
            await without_workflow(rig, asked)

    with patch.object(capital, "_book_and_value", overtaken):
        result = await without_workflow(rig, asked)
    assert (result.repeated, result.equity) == (True, 4000)


async def test_a_desk_that_counts_in_bitcoin_is_answered_with_enough_decimals(rig):
    await rig.open(currency="BTC", capital={"BTC": 0.1})
    added = await without_workflow(rig, request("add", "0.004"))
    assert "Its equity is 0.104000 BTC, with 0.104000 put in" in added.message
    async with rig.store.edit() as ledger:
        ledger.cash["BTC"] -= D("0.00208")
    retired = await DeskClient.connected(rig.name, rig.database, rig.client).retire()
    assert "a profit of -0.002080 BTC (-2.00%)" in reply_to_retirement(retired)


async def test_coins_join_at_the_current_price_and_not_at_the_last_rounds(rig):
    await rig.open()
    rig.exchange.prices[BTC] = str(round(rig.price() * D("1.01")))
    added = await without_workflow(rig, request("add", "0.5", asset="BTC"))
    assert (added.value, "no position" in added.message) == (rig.price() / 2, True)
    assert (await rig.assert_safe()).holdings() == {"USDT": 10_000, "BTC": D("0.5")}


async def test_a_removal_that_leaves_a_position_above_its_limit_says_so(rig):
    await rig.open()
    desk = (await rig._desks.reopen(rig.desk.ledger_id)).at(WallClock())
    order = ManualOrder(action="buy", symbol=BTC, notional=1000, stop=round(rig.price() * D("0.95")))
    await execute(desk, (await review_manual(desk, order, "entry", 0)).proposal)
    replies = [(await without_workflow(rig, request("remove", 4000, name))).message for name in ("one", "two")]
    assert ["more than the limits" in reply for reply in replies] == [False, True]


async def test_the_daily_summary_counts_no_transfer_as_profit(rig):
    await rig.open()
    await without_workflow(rig, request("add", 30_000))
    async with rig.store.edit() as ledger:
        ledger.cash["USDT"] += 400
    await without_workflow(rig, request("remove", 5000, "two"))
    await log_daily_summary(rig.database, rig.desk, wall_time() + timedelta(days=1))
    [summary] = await rig.events("summary")
    assert "35,400.00 USDT: +400.00 in a day, +400.00 in all" in summary.message


async def test_nothing_revives_a_retired_desk_or_calls_it_unguarded(rig, home):
    async def no_temporal():
        raise UserError("Temporal does not answer.")

    await rig.open()
    await rig.start_desk()
    await rig.database.execute("UPDATE ledgers SET guarded = now() WHERE desk = $1", rig.name)
    assert (await DeskClient(rig.name, temporal=no_temporal).retire()).problem == "Temporal does not answer"
    assert (await rig.handle.describe()).status == WorkflowExecutionStatus.RUNNING
    for _ in range(2):
        await Watchdog(rig.client, rig._desks, rig.name, ()).check()
    assert (await rig.handle.describe()).status == WorkflowExecutionStatus.TERMINATED
    desk, later = await find_desk(rig.database, rig.name), wall_time() + timedelta(days=3)
    await alert_if_unguarded(rig.database, desk, later)
    await log_daily_summary(rig.database, desk, later)
    assert [event.kind for _, event in await rig.store.events()] == ["retired"]
    assert [each.outcome async for each in findings(home, rig.settings)] == ["ok", "ok"]
    with pytest.raises(UserError, match="another `name`"):
        await rig.open()


@pytest.mark.slow
async def test_run_ends_for_a_retired_desk_with_the_code_that_stops_its_service(rig):
    await rig.open()
    await DeskClient.connected(rig.name, rig.database, rig.client).retire()
    done = await rig.command("run", "--no-dashboard")
    unit = Path(__file__).parents[2] / "deploy" / "systemd" / "steadyhand-desk@.service"
    assert (done.code, "was retired on" in done.err) == (3, True)
    assert "RestartPreventExitStatus=3" in unit.read_text().splitlines()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        *((["add", amount], "AMOUNT must be") for amount in ("0", "-5", "nan", "1,000", "1e-9", "1e99999999999")),
        (["remove", "5", "BTC/USDT"], "ASSET must be"),
        (["add", "5", "--id", "a b"], "--id takes"),
    ],
)
def test_a_mistyped_transfer_is_refused_before_anything_is_sent(words, cause, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["steadyhand", "capital", *words, "--desk", "main"])
    with pytest.raises(SystemExit) as ended:
        main()
    assert (ended.value.code, cause in capsys.readouterr().err) == (2, True)
