"""`run` and `worker` as processes, on real Temporal and Postgres."""

import asyncio
import base64
import json
import sys
from decimal import Decimal as D

import pytest

from console.cli import main
from tests.exchanges.clients import on
from tests.exchanges.server import Answer
from tests.support.rig import until


async def everything_kept(rig):
    """Temporal's histories, every row of the database, the files of the home, and all that the processes printed."""
    kept = [rig.log.encode()]
    async for workflow in rig.client.list_workflows(f"TaskQueue = '{rig.name}'"):
        history = await rig.client.get_workflow_handle(workflow.id, run_id=workflow.run_id).fetch_history()
        kept += [event.SerializeToString() for event in history.events]
    for (table,) in await rig.database.fetch("SELECT tablename FROM pg_tables WHERE schemaname = 'public'"):
        kept += [row[0].encode() for row in await rig.database.fetch(f'SELECT t::text FROM "{table}" t')]
    return b"".join(kept)


@on("binance")
async def test_a_live_desk_trades_and_its_key_is_kept_nowhere(live_rig, exchange, home):
    def echo(request):
        said = f"{exchange.key} {exchange.secret} {request.headers} {request.query} {request.body}"
        return Answer(400, {"code": -2010, "msg": said})

    rig = live_rig
    await rig.run("--live")
    exchange.inject(echo, "submit")
    assert (await rig.buy(rig.eth))["state"] == "refused"
    exchange.inject("drop_reply", "submit")
    exchange.inject(echo, "account", "lookup", times=2)
    assert (await rig.buy(rig.eth))["state"] == "filled"
    assert [(stop.quantity, stop.trigger) for stop in exchange.engine.stops()] == [(D("0.5"), 1900)]
    exchange.inject("502_after", "cancel")
    exchange.inject("cut", "lookup", times=2)
    await (await rig.order("close", rig.eth)).result()
    assert (len(exchange.engine.orders), exchange.engine.holding("ETHUSDT")) == (3, 0)

    await until(lambda: "[hidden]" in rig.log)
    kept = await everything_kept(rig) + b"".join(path.read_bytes() for path in home.rglob("*.log"))
    assert b"executor" in kept and b"[hidden]" in kept
    signatures = [request.params["signature"] for request in exchange.private_requests()]
    marked = [text.encode() for text in (exchange.key, exchange.secret, *signatures)]
    assert [secret for secret in (*marked, base64.b64decode(exchange.secret)) if secret in kept] == []


@on("kraken")
async def test_only_the_account_queues_worker_needs_the_key(live_rig, exchange):
    rig = live_rig
    await rig.open()
    await rig.launch("worker", "--queue", "desk", keyed=False)
    await rig.launch("worker", "--queue", "account", "--live")
    await rig.start_desk()
    await rig.status(lambda status: status.last_cycle)
    assert (await rig.buy(rig.eth))["state"] == "filled"
    assert len(exchange.engine.stops()) == 1


@on("binance")
async def test_paper_calls_no_private_endpoint_and_its_ledger_never_becomes_live(live_rig, exchange, command):
    rig = live_rig
    rig.configure(mode="paper")
    await rig.start()
    await rig.buy(rig.eth)
    await (await rig.order("close", rig.eth)).result()
    rig.configure(mode="live")
    assert "never becomes a live one" in await command("run", "--live")
    assert exchange.requests and not exchange.private_requests()
    assert exchange.key not in json.dumps([request.headers for request in exchange.requests])


@on("binance")
async def test_without_both_consents_or_without_a_key_nothing_is_sent(live_rig, exchange, command, monkeypatch):
    for name in ("run", "worker"):
        live_rig.configure(mode="live")
        assert "need both" in await command(name)
        live_rig.configure(mode="paper")
        assert "need both" in await command(name, "--live")
    live_rig.configure(mode="live", exchange={"id": "bybit"})
    assert "not live" in await command("run", "--live")
    live_rig.configure(exchange={"id": "binance"})
    monkeypatch.delenv("STEADYHAND_EXCHANGE_SECRET")
    assert "Set STEADYHAND_EXCHANGE_SECRET" in await command("run", "--live")
    assert not exchange.requests


@on("binance")
async def test_a_failed_preflight_opens_no_desk(live_rig, exchange, command):
    exchange.can_withdraw = True
    assert "can withdraw" in await command("run", "--live")
    assert not await live_rig.database.fetch("SELECT FROM ledgers WHERE desk = $1", live_rig.name)
    assert not exchange.seen("submit", "stop")


@pytest.fixture
def command(live_rig, monkeypatch, capsys):
    """Runs a command that has to exit 2, with the key in its environment, and returns its error."""
    for name, value in live_rig.key.items():
        monkeypatch.setenv(name, value)

    def refused():
        with pytest.raises(SystemExit) as ended:
            main()
        assert ended.value.code == 2
        return capsys.readouterr().err

    async def command(*arguments):
        monkeypatch.setattr(sys, "argv", ["steadyhand", *arguments, "--config", str(live_rig.config)])
        return await asyncio.to_thread(refused)

    return command
