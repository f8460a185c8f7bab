"""The commands of a running desk, each in a process of its own."""

import signal
from decimal import Decimal

import pytest

from tests.support.rig import BTC, until
from tests.support.strategies import AlwaysLong, named
from workers.launch import handle_of

pytestmark = pytest.mark.slow

ETH = "ETH/USDT"


def output(rig):
    return (rig.folder / "processes.log").read_text()


async def run(rig):
    earlier = output(rig).count("is running") if (rig.folder / "processes.log").exists() else 0
    process = await rig.spawn("-m", "console", "run", "--config", rig.config)
    rig.handle = handle_of(rig.client, rig.name)
    await until(lambda: process.returncode is not None or output(rig).count("is running") > earlier)
    assert process.returncode is None, output(rig)
    return process


async def test_run_trades_says_what_stays_open_and_rejoins_with_an_edited_config(rig):
    await rig.open(strategies=named(AlwaysLong))
    process = await run(rig)
    await rig.status(lambda status: status.positions and status.last_cycle)
    process.send_signal(signal.SIGINT)
    assert await process.wait() == 0
    assert "still holds" in output(rig) and "Traceback" not in output(rig)

    stale = await rig.command("status", "--json")
    assert (stale.code, stale.json["stale"], stale.json["positions"][0]["symbol"]) == (1, True, BTC)
    assert (await rig.command("halt")).code == 0
    assert (await rig.store.read()).risk.halt

    rig.configure(risk={"daily_loss_pct": 2})
    await run(rig)
    await until(lambda: "The changes are applied" in output(rig))
    assert "risk.daily_loss_pct: 3 -> 2" in output(rig)
    assert (await rig.status()).state == "halted"
    assert len(await rig.sent("buy")) == 1

    await rig.handle.terminate()
    await until(lambda: "nothing guards it" in output(rig))


async def test_manual_orders_the_switches_and_the_trades(rig):
    await rig.start()
    buy = ("order", "buy", BTC, "--notional", "500", "--stop", round(rig.price() * Decimal("0.95")))
    assert (await rig.command("pause")).code == 0
    refused = await rig.command(*buy)
    assert refused.code == 1 and "paused" in refused.out
    assert (await rig.command("resume")).code == 0
    bought = await rig.command(*buy, "--json")
    assert (bought.code, bought.json["state"]) == (0, "filled")

    status = (await rig.command("status", "--json")).json
    (position,) = status["positions"]
    assert (position["symbol"], position["stop"]) == (BTC, str(buy[-1]))
    assert Decimal(status["equity"]) == 10_000 + Decimal(status["pnl"]) < 10_000

    moved = await rig.command("order", "move-stop", BTC, buy[-1] + 10, "--json")
    assert (moved.code, moved.json["resting"], moved.json["desk"]) == (0, str(buy[-1] + 10), rig.name)
    assert "approved move the stop" in (await rig.events("manual_order"))[-1].message

    flattened = (await rig.command("flatten")).out
    assert f"{rig.name} is halted, and flat" in flattened and f"reset --desk {rig.name}" in flattened
    assert (await rig.command("order", "close", BTC)).code == 1
    assert (await rig.command("reset")).code == 0
    assert (await rig.status()).halted_by is None
    (trade,) = (await rig.command("trades", "--json")).json
    assert trade["exit_reason"] == "flatten"


async def test_advise_sends_nothing_and_explain_tells_a_cycle_from_its_inputs_to_its_order(rig):
    await rig.open(symbols=[BTC, ETH], strategies=named(AlwaysLong), mandates={"always_long": {"symbols": [BTC]}})
    advice = await rig.command("advise", BTC)
    assert advice.code == 0, advice.err
    assert "it is a test" in advice.out and "approved buy" in advice.out
    assert not await rig.sent()

    await rig.start()
    told = (await rig.command("explain")).out
    for part in (
        "market_data",
        "technical",
        "regime",
        "it is a test",
        "with weight 1",
        "approved buy",
        "passed:",
        "filled",
    ):
        assert part in told
    (entry,) = await rig.sent("buy")
    record = (await rig.command("explain", f"order-{entry.order.client_id}", "--json")).json
    assert record["log"]["outcome"] == "ordered"

    rig.configure(capital={"USDT": 5})
    refused = await rig.command("reconfigure")
    assert refused.code == 2 and "capital" in refused.err
    unknown = await rig.command("reset", "--agent", "nobody")
    assert unknown.code == 2 and "always_long" in unknown.err
