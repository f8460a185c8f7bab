"""`run --live` and `worker --live`, as processes on real Temporal and Postgres."""

from decimal import Decimal as D


async def test_a_live_order_is_placed_once_and_protected(live_rig, exchange):
    rig = live_rig
    await rig.run("--live")
    exchange.inject("drop_reply", "submit")
    assert (await rig.buy(rig.eth))["state"] == "filled"
    assert [(stop.quantity, stop.trigger) for stop in exchange.engine.stops()] == [(D("0.5"), 1900)]
    assert exchange.engine.holding("ETHUSDT") == D("0.5")
