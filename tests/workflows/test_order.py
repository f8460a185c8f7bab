"""The order saga on real Temporal, against a paper venue that misbehaves."""

from decimal import Decimal

import pytest
from temporalio.client import WorkflowFailureError, WorkflowUpdateFailedError

from tests.support.faults import Fault
from tests.support.rig import BTC, until


async def test_a_lost_reply_does_not_double_the_order(rig):
    await rig.start()
    rig.misbehave(Fault("submit", "drop_reply", kind="ioc"), Fault("lookup", "lag", times=2))
    assert (await rig.buy())["state"] == "filled"
    ledger = await rig.assert_safe()
    assert len(await rig.sent("buy")) == 1
    assert BTC in ledger.positions


async def test_an_order_that_never_arrived_is_sent_again_under_the_same_id(rig):
    await rig.start()
    rig.misbehave(Fault("submit", "unavailable", kind="ioc"))
    saga = await rig.order()
    await saga.result()
    await rig.assert_safe()
    assert [f"order-{placed.order.client_id}" for placed in await rig.sent("buy")] == [saga.id]


async def test_while_an_outcome_is_unknown_nothing_is_resent_and_the_symbol_takes_no_entry(rig):
    await rig.start()
    rig.misbehave(Fault("submit", "drop_reply", kind="ioc"), Fault("lookup", "unavailable", times=10**6))
    await rig.order()
    assert (await until(lambda: rig.events("order_unknown")))[0].alert
    with pytest.raises(WorkflowUpdateFailedError):
        await rig.order(notional=100)
    rig.misbehave()
    await rig.ledger(lambda ledger: ledger.positions)
    await rig.assert_safe()
    assert len(await rig.sent("buy")) == 1


async def test_a_position_whose_stop_is_refused_is_sold_and_entries_are_blocked(rig):
    await rig.start(guard_seconds=3600)
    rig.misbehave(Fault("submit", "refuse", times=100, kind="stop"))
    with pytest.raises(WorkflowFailureError):
        await rig.buy()
    assert not (await rig.store.read()).positions
    await rig.assert_safe()
    assert (await rig.events("unprotected"))[0].alert
    with pytest.raises(WorkflowUpdateFailedError) as refusal:
        await rig.order()
    assert "stop" in str(refusal.value.cause)


async def test_a_refused_exit_gets_its_stop_back_before_the_saga_ends(rig):
    await rig.start(guard_seconds=3600)
    await rig.buy()
    (before,) = await rig.sent(kind="stop")
    rig.misbehave(Fault("submit", "refuse", kind="market"))
    assert (await (await rig.order("close")).result())["state"] == "refused"
    (after,) = (await rig.venue.store.read()).resting.values()
    assert (after.order.quantity, after.order.trigger) == (before.order.quantity, before.order.trigger)
    await rig.assert_safe()


async def test_no_sell_is_sent_when_the_stop_fills_during_its_cancel(rig):
    await rig.start(guard_seconds=3600)
    await rig.buy()
    rig.exchange.prices[BTC] = round(rig.price() * Decimal("0.949"), 2)
    await (await rig.order("close")).result()
    assert not (await rig.assert_safe()).positions
    assert [placed.order.kind for placed in await rig.sent("sell")] == ["stop"]


async def test_a_cancelled_saga_cancels_its_resting_order_and_protects_what_had_filled(rig):
    await rig.start()
    rig.misbehave(Fault("submit", "partial", kind="limit", share=Decimal("0.4")))
    saga = await rig.order(limit=round(rig.price() * Decimal("0.99"), 2))
    await rig.ledger(lambda ledger: ledger.positions)
    await saga.cancel()
    with pytest.raises(WorkflowFailureError):
        await saga.result()
    ledger = await rig.assert_safe()
    (entry,) = await rig.sent("buy")
    assert entry.report.status == "cancelled"
    assert 0 < ledger.positions[BTC].quantity <= entry.report.filled < entry.order.quantity


async def test_halt_cancels_a_resting_entry_and_keeps_the_stops(rig):
    await rig.start(symbols=[BTC, "ETH/USDT"])
    await rig.buy()
    saga = await rig.order(symbol="ETH/USDT", limit=round(rig.price("ETH/USDT") * Decimal("0.99"), 2))
    await until(lambda: rig.sent(kind="limit"))
    await rig.handle.signal("halt")
    assert (await saga.result())["state"] == "cancelled"
    assert list((await rig.assert_safe()).positions) == [BTC]
