"""The guard's rounds leave events only when something happens, and the desk is guarded as well as if each did."""

import asyncio
import signal
from datetime import UTC, timedelta
from decimal import Decimal
from itertools import cycle

import pytest
from temporalio import activity, workflow

from activities.execution import Execution
from steadyhand.clock import wall_time
from steadyhand.config import amend
from steadyhand.errors import Unavailable
from steadyhand.execution.live_price_desk import LivePriceDesk
from tests.support.histories import replay_history
from tests.support.interference import Around
from tests.support.rig import BTC, finish, until
from workers.queues import queues_of
from workers.services.temporal import Temporal
from workers.worker import serving
from workflows import policies
from workflows.desk import DeskWorkflow

FAST = {"guard_seconds": 0.1}


async def rounds(rig, count):
    """Waits for that many more rounds, on any worker."""
    seen = set()

    async def enough():
        seen.add(await rig.database.fetchval("SELECT guarded FROM ledgers WHERE id = $1", rig.desk.ledger_id))
        return len(seen) > count

    await until(enough)


async def long_activity(rig):
    """The guard's activity, once a worker has it and the desk is doing nothing else."""

    async def look():
        described = (await rig.handle.describe()).raw_description
        busy = described.HasField("pending_workflow_task") or described.pending_children
        pending = described.pending_activities
        return not busy and len(pending) == 1 and pending[0].heartbeat_details.payloads and pending[0]

    return await until(look)


async def events_added(rig, count=8):
    await rounds(rig, 2)
    await long_activity(rig)
    before = (await rig.handle.describe()).history_length
    await rounds(rig, count)
    return (await rig.handle.describe()).history_length - before


def raise_price(rig, percent):
    rig.exchange.prices[BTC] = str(round(rig.price() * (100 + percent) / 100, 2))


async def buy_with_target(rig):
    await rig.buy(target=round(rig.price() * Decimal("1.02"), 2))


async def assert_takes_the_target(rig):
    await rig.ledger(lambda ledger: not ledger.positions)
    await rig.assert_safe()
    assert [trade.exit_reason for trade in await rig.store.trades()] == ["target"]
    assert len(await rig.sent("sell", "market")) == 1


async def test_quiet_rounds_leave_no_events_while_status_follows_the_price_and_the_trailing_stop(rig, home):
    await rig.start(**FAST, sizing={"trailing_pct": 3})
    await rig.buy()
    assert await events_added(rig, 3) == 0
    (before,), length = (await rig.status()).positions, (await rig.handle.describe()).history_length
    raise_price(rig, 2)
    await rig.status(lambda status: (status.positions[0].stop or 0) > before.stop)
    query = ("workflow", "query", "-w", rig.handle.id, "--name", "status", "-o", "json")
    answer = await finish(Temporal(home).cli, *query, "--address", rig.endpoints.temporal_address)
    assert Decimal(answer.json["queryResult"][0]["positions"][0]["price"]) > before.price
    assert (await rig.handle.describe()).history_length == length


@pytest.mark.slow
async def test_a_wait_that_ends_early_is_followed_by_the_exit_and_a_new_config_by_its_own_interval(rig, monkeypatch):
    changed = asyncio.Event()

    async def wait_for_change(desk, seconds):
        await asyncio.wait([waiting := asyncio.create_task(changed.wait())], timeout=seconds)
        waiting.cancel()
        changed.clear()

    monkeypatch.setattr(LivePriceDesk, "wait_for_change", wait_for_change)
    await rig.start(guard_seconds=3600)
    await buy_with_target(rig)
    await long_activity(rig)
    raise_price(rig, 3)
    changed.set()
    await assert_takes_the_target(rig)
    await rig.handle.execute_update(DeskWorkflow.reconfigure, amend(rig.settings, FAST))
    await rounds(rig, 4)


@pytest.mark.slow
async def test_a_wait_that_hangs_does_not_hold_up_the_scheduled_rounds(rig, monkeypatch):
    monkeypatch.setattr(LivePriceDesk, "wait_for_change", lambda desk, seconds: asyncio.Event().wait())
    await rig.start(**FAST)
    await buy_with_target(rig)
    await long_activity(rig)
    raise_price(rig, 3)
    await assert_takes_the_target(rig)


@pytest.mark.slow
async def test_flatten_does_not_wait_for_the_next_round(rig):
    await rig.start(guard_seconds=3600)
    await rig.buy()
    await long_activity(rig)
    await rig.handle.signal("flatten")
    await rig.ledger(lambda ledger: not ledger.positions)
    await rig.assert_safe()
    assert [trade.exit_reason for trade in await rig.store.trades()] == ["flatten"]


@pytest.mark.slow
async def test_the_rounds_go_on_while_a_slow_update_holds_up_continue_as_new(rig):
    held, released = asyncio.Event(), asyncio.Event()

    class SlowOrder(Around):
        async def around(self, name, call, run):
            if name == "manual_order":
                held.set()
                await released.wait()
            return await run()

    await rig.start([SlowOrder()], most_events=150, **FAST)
    first_run = (await rig.handle.describe()).run_id
    buying = asyncio.create_task(rig.buy())
    await held.wait()
    while (await rig.handle.describe()).history_length < 170:
        await rig.handle.signal("resume")
        await asyncio.sleep(0.1)
    # A cancel would reach the activity with its next heartbeat, within a second.
    await asyncio.wait_for(rounds(rig, 20), 30)
    assert (await rig.handle.describe()).run_id == first_run
    released.set()
    assert (await buying)["state"] == "filled"

    async def has_continued():
        return (await rig.handle.describe()).run_id != first_run

    await until(has_continued)
    assert await events_added(rig, 3) == 0


@pytest.mark.slow
async def test_a_venue_that_stays_down_leaves_no_events_once_its_breaker_is_open(rig):
    await rig.start(**FAST, health={"failures_to_open": 3, "open_seconds": 0.2})
    await rig.buy()
    rig.exchange.outage = (503, "")
    await rig.status(lambda status: status.degradation == 3)
    assert await events_added(rig, 3) == 0
    rig.exchange.outage = None
    await rig.status(lambda status: not status.degradation)

    async def says_so():
        up = f"the connection to {rig.settings.exchange.id} is up again"
        return up in [event.message for event in await rig.events("breaker")]

    await until(says_so)


@pytest.mark.slow
async def test_lone_failures_leave_no_events_and_the_breaker_still_opens_at_its_number(rig, monkeypatch):
    run_round, script, failures = Execution._round, [cycle([False])], []

    async def flaky(*arguments):
        report = await run_round(*arguments)
        if not next(script[0]):
            return report
        failures.append(f"failure {len(failures) + 1}")
        return report.model_copy(update={"venue_problem": failures[-1]})

    monkeypatch.setattr(Execution, "_round", flaky)
    await rig.start(**FAST, health={"failures_to_open": 4})
    script[0] = cycle([True, False])
    assert await events_added(rig) == 0 and failures
    script[0] = cycle([False])
    await rounds(rig, 3)
    failures.clear()
    script[0] = cycle([True])
    assert (await rig.status(lambda status: status.degradation)).breakers["venue"].error == "failure 4"


@pytest.mark.slow
async def test_a_round_that_raises_counts_against_the_venue(rig, monkeypatch):
    async def broken(desk, is_early):
        raise Unavailable("no round today")

    await rig.start(**FAST, health={"failures_to_open": 2})
    monkeypatch.setattr("activities.execution.guard", broken)
    assert (await rig.status(lambda status: status.degradation == 3)).breakers["venue"].error == "no round today"


@pytest.mark.slow
async def test_a_stopping_worker_hands_the_guard_over_without_being_cancelled_and_without_an_event(rig, monkeypatch):
    endings = []

    async def wait_for_change(desk, seconds):
        try:
            await asyncio.sleep(seconds)
        finally:
            endings.append(activity.is_cancelled())

    monkeypatch.setattr(LivePriceDesk, "wait_for_change", wait_for_change)
    await rig.start(guard_seconds=3600)
    await buy_with_target(rig)
    await long_activity(rig)
    await rig.stop_worker()
    assert endings and not any(endings)
    assert "the worker is stopping" in str((await rig.handle.describe()).raw_description.pending_activities)
    raise_price(rig, 3)
    await rig.start_worker()
    await assert_takes_the_target(rig)
    assert not (await rig.status()).breakers["venue"].streak


async def guarded_by_another_process(rig, **keys):
    """Returns the worker's process and its activity, which guards a position with a target."""
    await rig.open(**keys)
    addresses = (rig.endpoints.temporal_address, rig.endpoints.database_url)
    worker = await rig.spawn("-m", "tests.support.interference", rig.folder, *addresses, rig.name)
    await rig.start_desk()
    await rig.status(lambda status: status.last_cycle)
    await buy_with_target(rig)
    return worker, await long_activity(rig)


async def taken_over(rig, first):
    async def look():
        now = await long_activity(rig)
        return now.last_worker_identity != first.last_worker_identity and now

    return await until(look)


@pytest.mark.slow
async def test_a_killed_workers_guard_moves_on_no_later_than_a_single_round_would_and_begins_with_a_round(rig):
    worker, first = await guarded_by_another_process(rig, guard_seconds=3600)
    await rig.start_worker()
    worker.kill()
    killed = wall_time()
    second = await taken_over(rig, first)
    assert second.last_started_time.ToDatetime(UTC) - killed < policies.HEARTBEAT

    async def has_guarded():
        return await rig.database.fetchval("SELECT guarded > $2 FROM ledgers WHERE id = $1", rig.desk.ledger_id, killed)

    await until(has_guarded)
    assert not (await rig.status()).breakers["venue"].streak


@pytest.mark.slow
async def test_a_frozen_worker_is_replaced_and_does_no_harm_when_it_thaws(rig):
    worker, first = await guarded_by_another_process(rig, **FAST)
    worker.send_signal(signal.SIGSTOP)
    await rig.start_worker()
    await taken_over(rig, first)
    worker.send_signal(signal.SIGCONT)
    raise_price(rig, 3)
    await assert_takes_the_target(rig)
    await rig.buy()
    await events_added(rig)
    assert len((await rig.assert_safe()).positions) == 1 and not await rig.events("breaker")


@pytest.mark.slow
async def test_without_a_worker_for_the_workflow_the_rounds_end_so_that_the_desk_counts_as_unguarded(rig, monkeypatch):
    monkeypatch.setattr("activities.guard_watch._LEAST_QUERY_SECONDS", 0.5)
    monkeypatch.setattr("activities.guard_watch._RPC_TIMEOUT", timedelta(seconds=2))
    await rig.open(**FAST)
    queues = queues_of(rig.settings)
    async with serving(rig.client, rig.database, {name: role for name, role in queues.items() if role == "account"}):
        async with serving(rig.client, rig.database, {name: role for name, role in queues.items() if role == "desk"}):
            await rig.start_desk()
            await rig.status(lambda status: status.last_cycle)
            await long_activity(rig)

        async def has_ended():
            return not (await rig.handle.describe()).raw_description.pending_activities

        await until(has_ended)


@pytest.mark.slow
async def test_a_desk_that_has_an_activity_for_each_round_turns_quiet_in_the_same_run(rig, monkeypatch):
    patched = workflow.patched
    with monkeypatch.context() as release:
        release.setattr(workflow, "patched", lambda name: not name.startswith("quiet-guard") and patched(name))
        await rig.start(most_events=5000, guard_seconds=0.2)
        await buy_with_target(rig)
        await rounds(rig, 2)
        await rig.stop_worker()
    await rig.start_worker()
    assert await events_added(rig, 3) == 0
    raise_price(rig, 3)
    await assert_takes_the_target(rig)
    history = await rig.handle.fetch_history()
    assert not history.events[0].workflow_execution_started_event_attributes.continued_execution_run_id
    await replay_history(history)
