"""What goes into Temporal's history."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import accumulate
from operator import sub

import pytest
from temporalio.client import WorkflowFailureError

from activities.messages import DeskRef
from steadyhand.model.intent import Proposal
from steadyhand.model.orders import Order
from tests.support.backtests import write_strategy
from tests.support.interference import Around
from tests.support.rig import BTC, candles_until_now, until
from tests.support.strategies import AlwaysLong, named
from workflows.order import OrderStart, OrderWorkflow


@pytest.mark.slow
async def test_fifty_symbols_keep_every_payload_small(rig):
    symbols = [f"COIN{number}/USDT" for number in range(50)]
    rig.exchange.candles = dict.fromkeys(symbols, candles_until_now(BTC, "1d", 1000))
    await rig.open(symbols=symbols, strategies=named(AlwaysLong))
    async with rig.store.edit() as ledger:
        ledger.risk.paused = True
    await rig.start_worker()
    await rig.start_desk()
    cycle = (await rig.status(lambda status: status.last_cycle)).last_cycle
    assert cycle.outcome == "vetoed"
    for handle in (rig.handle, rig.client.get_workflow_handle(cycle.id)):
        assert max(event.ByteSize() for event in (await handle.fetch_history()).events) < 256 * 1024


@pytest.mark.slow
async def test_a_cycle_runs_eight_entries_at_a_time_so_that_none_waits_long_for_its_stop(rig, tmp_path):
    symbols = [f"COIN{number}/USDT" for number in range(12)]
    rig.exchange.candles = dict.fromkeys(symbols, candles_until_now(BTC, "1d", 300))
    body = 'def propose(self, view):\n    return self.signal(view, 1, "always")'
    keys = {"sizing": {"stake": 1000, "stop_pct": 5}, "risk": {"limit_correlation": False}, "capital": {"USDT": 50_000}}
    await rig.open(symbols=symbols, context=[], **keys, **write_strategy(tmp_path, body))
    await rig.start_worker()
    await rig.start_desk()
    cycle = (await rig.status(lambda status: status.last_cycle)).last_cycle
    events = (await rig.client.get_workflow_handle(cycle.id).fetch_history()).events
    started = [event.HasField("start_child_workflow_execution_initiated_event_attributes") for event in events]
    ended = [event.HasField("child_workflow_execution_completed_event_attributes") for event in events]
    assert (sum(ended), max(accumulate(map(sub, started, ended)))) == (12, 8)


@pytest.mark.parametrize("kind", ["Desk", "TradingCycle", "Order"])
async def test_bad_input_fails_the_workflow_where_it_would_hang(rig, kind):
    await rig.open()
    await rig.start_worker()
    with pytest.raises(WorkflowFailureError) as failure:
        await rig.client.execute_workflow(
            kind, {"desk": "abc"}, id=rig.name, task_queue=rig.name, execution_timeout=timedelta(seconds=60)
        )
    assert "validation error" in str(failure.value.cause)


async def test_a_satoshi_and_a_utc_time_pass_through_a_workflow_exactly(rig):
    seen = []

    class Seeing(Around):
        async def around(self, name, call, run):
            seen.append(call.proposal)
            return await run()

    await rig.open()
    await rig.start_worker([Seeing()])
    order = Order("a" * 32, BTC, "sell", Decimal("0.00000001"), reduce_only=True)
    proposal = Proposal(order, "exit", "manual", "manual", datetime(2024, 2, 29, 1, 2, 3, 4, UTC), Decimal("1.10"))
    desk = DeskRef(
        ledger_id=rig.desk.ledger_id, name=rig.name, account_queue=f"{rig.name}-account-paper", searchable=False
    )
    await rig.client.execute_workflow(
        OrderWorkflow.run, OrderStart(desk=desk, proposal=proposal), id=rig.name, task_queue=rig.name
    )
    arrived = (await until(lambda: seen))[0]
    assert arrived == proposal
    assert (str(arrived.price), arrived.time.utcoffset()) == ("1.10", timedelta(0))
