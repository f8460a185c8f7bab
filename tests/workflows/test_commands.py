"""Each command acts once and the latest wins, whichever way it came and whatever is done to the workflows."""

import asyncio
import socket
from contextlib import nullcontext
from datetime import timedelta
from decimal import Decimal

import pytest
from temporalio.api.enums.v1 import EventType
from temporalio.client import WorkflowFailureError, WorkflowUpdateFailedError

from console.desk_client import DeskClient
from steadyhand.config import amend
from steadyhand.errors import UserError
from steadyhand.store.commands import database_time
from steadyhand.store.desks import find_desk
from tests.support.histories import replay_history
from tests.support.interference import Failing
from tests.support.rig import BTC, until
from tests.support.strategies import AlwaysLong, named
from workflows.desk import DeskWorkflow, ResetRequest

pytestmark = pytest.mark.slow


async def store_only(rig, switch):
    async def unreachable():
        raise UserError("Temporal is down")

    sent = await DeskClient(rig.name, lambda: nullcontext(rig.database), unreachable).send(switch)
    assert (sent.stored, sent.signalled) == (True, False)


async def recorded(rig, count):
    query = "SELECT count(*) >= $2 FROM commands WHERE ledger_id = $1"
    await until(lambda: rig.database.fetchval(query, rig.desk.ledger_id, count))
    return (await rig.store.read()).risk


async def tasks_of(handle):
    """The ids of the events to which the workflow can be reset."""
    completed = EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED
    return [event.event_id async for event in handle.fetch_history_events() if event.event_type == completed]


async def reset_desk(rig, event_id=4, run_id=None):
    """Returns when the desk has dealt with all that the reset handed it again."""
    before = len(await rig.events("workflow_reset"))
    reset = await rig.reset_workflow(rig.handle.id, event_id, run_id)

    async def alerted():
        return len(await rig.events("workflow_reset")) > before

    await until(alerted)
    return reset


@pytest.mark.parametrize(("first", "second", "paused"), [("signal", "store", True), ("store", "signal", False)])
async def test_with_no_worker_up_the_later_of_a_signal_and_a_stored_command_wins(rig, first, second, paused):
    await rig.open()
    await rig.start_desk()
    for way in (first, second):
        await (rig.handle.signal("resume") if way == "signal" else store_only(rig, "pause"))
    await rig.start_worker()
    assert (await recorded(rig, 2)).paused == paused
    await rig.status(lambda status: status.paused == paused)


async def test_a_reset_that_waited_for_a_worker_does_not_lift_a_later_halt(rig):
    await rig.open()
    await rig.start_desk()
    waiting = asyncio.create_task(rig.handle.execute_update("reset"))
    await store_only(rig, "halt")
    await rig.start_worker()
    with pytest.raises(WorkflowUpdateFailedError) as refused:
        await waiting
    assert "a halt may have come after this reset" in str(refused.value.cause)
    assert (await rig.store.read()).risk.halt
    await rig.handle.execute_update("reset")
    assert not (await rig.store.read()).risk.halt


async def test_no_reset_of_the_desk_repeats_a_command_and_each_is_one_alert(rig):
    await rig.start(most_events=150, guard_seconds=3600)
    first_run = (await rig.handle.describe()).run_id
    await rig.buy()
    await (await rig.order("close")).result()
    await rig.handle.signal("flatten")
    await rig.handle.signal("pause")
    await recorded(rig, 4)
    await rig.ledger(lambda ledger: not ledger.risk.flattening)
    await rig.handle.execute_update(DeskWorkflow.reset)
    await rig.handle.execute_update(DeskWorkflow.reset, ResetRequest(agent="regime"))
    for limit in (19, 18):
        await rig.handle.execute_update(
            DeskWorkflow.reconfigure, amend(rig.settings, {"risk": {"max_position_pct": limit}})
        )
    await rig.handle.signal("resume")
    await rig.buy()
    await store_only(rig, "halt")
    assert (await rig.handle.describe()).run_id != first_run

    async def state():
        ledger, desk = await rig.assert_safe(), await find_desk(rig.database, rig.name)
        events = [event for _, event in await rig.store.events() if event.kind != "workflow_reset"]
        return ledger.positions, ledger.risk.halt, ledger.risk.paused, desk.revision, events, await rig.sent()

    before = await state()
    tasks = await tasks_of(rig.client.get_workflow_handle(rig.handle.id, run_id=first_run))
    copy = await reset_desk(rig, tasks[len(tasks) // 2], first_run)
    assert await state() == before
    for event_id, run_id in ((4, copy.run_id), (4, None)):
        await replay_history(await (await reset_desk(rig, event_id, run_id)).fetch_history())
        assert await state() == before
    await replay_history(await copy.fetch_history())
    assert [alert.alert for alert in await rig.events("workflow_reset")] == [True] * 3


async def test_a_halt_that_no_worker_had_read_survives_a_reset_of_the_desk(rig):
    await rig.start()
    await rig.stop_worker()
    await rig.handle.signal("halt")
    await rig.reset_workflow(rig.handle.id, 4)
    await rig.start_worker()
    await rig.ledger(lambda ledger: ledger.risk.halt)


async def test_a_bar_that_was_vetoed_is_not_traded_after_a_reset_of_its_cycle_or_of_the_desk(rig):
    await rig.open(strategies=named(AlwaysLong), guard_seconds=3600)
    await store_only(rig, "pause")
    await rig.start_worker()
    await rig.start_desk()
    cycle = (await rig.status(lambda status: status.last_cycle and not status.running_cycle)).last_cycle
    await store_only(rig, "resume")
    record, handle = await rig.cycles.record(cycle.id), rig.client.get_workflow_handle(cycle.id)
    run_id, tasks = (await handle.describe()).run_id, await tasks_of(handle)
    for event_id in (tasks[0], tasks[2], tasks[-3]):
        with pytest.raises(WorkflowFailureError) as failure:
            await (await rig.reset_workflow(cycle.id, event_id, run_id)).result()
        assert "no bar is decided twice" in str(failure.value.cause)
    run_id = (await rig.handle.describe()).run_id
    for event_id in (await tasks_of(rig.handle))[:3]:
        await reset_desk(rig, event_id, run_id)
    assert not await rig.sent()
    assert await rig.cycles.record(cycle.id) == record
    assert not await rig.events("cycle_failed")


async def test_a_desk_that_is_reset_to_the_middle_of_a_cycle_trades_that_bar_once_and_goes_on(rig):
    await rig.open(strategies=named(AlwaysLong), guard_seconds=3600)
    await rig.start_worker([failing := Failing(regime="hang")])
    await rig.start_desk()
    await until(lambda: failing.hung)
    run_id, during = (await rig.handle.describe()).run_id, (await tasks_of(rig.handle))[-1]
    await rig.reset_workflow(rig.handle.id, during)
    failing.how.clear()
    await until(lambda: rig.events("workflow_reset"))
    await rig.status(lambda status: status.last_cycle and status.positions)
    await reset_desk(rig, during, run_id)
    assert (await rig.status(lambda status: not status.running_cycle)).last_cycle.outcome == "ordered"
    assert len(await rig.sent("buy")) == 1


async def test_a_cycle_that_outlasts_a_reset_of_its_desk_is_waited_for(rig):
    await rig.open(strategies=named(AlwaysLong), guard_seconds=3600)
    await rig.start_worker([failing := Failing(regime="hang")])
    await rig.start_desk()
    await until(lambda: failing.hung)
    await reset_desk(rig, (await tasks_of(rig.handle))[-1])

    async def found_it_running():
        refused = EventType.EVENT_TYPE_START_CHILD_WORKFLOW_EXECUTION_FAILED
        return refused in [event.event_type for event in (await rig.handle.fetch_history()).events]

    await until(found_it_running)
    failing.how.clear()
    assert (await rig.status(lambda status: status.last_cycle)).last_cycle.outcome == "ordered"
    assert len(await rig.sent("buy")) == 1 and not await rig.events("cycle_failed")


async def test_a_reset_of_an_old_exit_leaves_a_later_position_and_its_resting_entry_alone(rig):
    await rig.start(guard_seconds=3600)
    await rig.buy()
    old = await rig.order("close")
    await old.result()
    await rig.buy()
    resting = await rig.order(notional=500, limit=round(rig.price() * Decimal("0.99"), 2))
    await rig.ledger(lambda ledger: (entry := ledger.working(BTC, "entry")) and entry.state == "open")
    sent, run_id = await rig.sent(), (await old.describe()).run_id
    for event_id in await tasks_of(old):
        assert (await (await rig.reset_workflow(old.id, event_id, run_id)).result())["state"] == "filled"
    assert [(p.order, p.report) for p in await rig.sent()] == [(p.order, p.report) for p in sent]
    await rig.handle.signal("halt")
    await resting.result()


async def test_a_halt_reaches_the_desk_while_postgres_does_not_answer(rig, monkeypatch):
    await rig.start()
    with socket.create_server(("127.0.0.1", 0)) as frozen:
        monkeypatch.setenv("DATABASE_URL", f"postgresql://desk@127.0.0.1:{frozen.getsockname()[1]}/desk")
        halt = await rig.command("halt", "--json")
    assert (halt.code, halt.json["signalled"], halt.json["stored"]) == (0, True, False)
    assert "Postgres does not answer" in halt.err
    await rig.ledger(lambda ledger: ledger.risk.halt)


async def test_a_later_signal_wins_when_temporals_clock_is_an_hour_behind_the_databases(rig, monkeypatch):
    async def ahead(database):
        return await database_time(database) + timedelta(hours=1)

    for module in ("activities.commands", "steadyhand.store.commands", "console.desk_client"):
        monkeypatch.setattr(f"{module}.database_time", ahead)
    await rig.open()
    await store_only(rig, "resume")
    await rig.start_worker()
    await rig.start_desk()
    await rig.handle.signal("pause")
    assert (await recorded(rig, 2)).paused
