"""The bot on real Temporal and Postgres."""

import os
import signal

import psutil
import pytest

from console.desk_client import DeskClient
from console.telegram import child_process, desks
from steadyhand.config import amend
from steadyhand.execution.transfer_request import TransferRequest
from tests.support.bot_api import SECRET
from tests.support.rig import BTC, Rig, until

ETH = "ETH/USDT"


@pytest.fixture
def ask(api, owner):
    async def ask(text):
        return (await api.ask(owner, text))["text"]

    return ask


@pytest.fixture
def confirm(api, owner):
    async def confirm(question, label):
        return (await api.choose(owner, question, label))["text"]

    return confirm


@pytest.fixture
def patient(monkeypatch):
    """On a busy machine the bot would go on with its last list of desks."""
    monkeypatch.setattr(desks, "_WAIT_SECONDS", 100)


async def test_an_owner_looks_closes_halts_and_resets(rig, api, owner, start_bot, ask, confirm):
    await rig.start()
    start_bot(rig.name)
    await rig.buy()
    held = (await rig.ledger()).positions[BTC]
    assert f"{rig.name} (paper): idle\nMay open positions" in await ask("/status")
    assert f"{BTC}\n  Strategy: manual\n  Quantity: {held.quantity.normalize()}\n" in await ask("/positions")
    status, _ = await DeskClient(rig.name).status()
    await DeskClient(rig.name).transfer(TransferRequest(id="top-up", action="add", amount=5000))
    profit = await ask("/profit")
    assert f"Profit {status.pnl:+,.2f} USDT" in profit and f"Return {status.pnl / 100:+.2f}%" in profit
    assert f"Equity {status.equity + 5000:,.2f}" in profit and "outside" not in profit
    assert status.last_cycle.id in await ask("/explain btc")
    assert "DOGE is not in the open positions: BTC/USDT" in await ask("/close doge")
    assert "closed its position in BTC/USDT" in await confirm(await api.ask(owner, "/close"), f"Close {BTC}")
    assert not (await rig.assert_safe()).positions

    assert "until you lift the halt with /reset" in await ask("/halt")
    question = await api.ask(owner, "/reset")
    assert "Lift the halt by the operator" in question["text"] and "steadyhand reset" not in question["text"]
    assert (await rig.ledger()).risk.halt
    assert "is no longer halted" in await confirm(question, f"Reset {rig.name}")
    assert not (await rig.ledger()).risk.halt and api.refusals == []


@pytest.mark.slow
async def test_the_question_before_a_reset_says_that_it_ends_a_flatten_and_not_a_pause(rig, start_bot, ask):
    await rig.start()
    await rig.buy()
    await rig.stop_worker()
    for command in ("pause", "flatten"):
        await DeskClient(rig.name).send(command)
    start_bot(rig.name)
    question = await ask("/reset")
    assert "It stays paused" in question and f"ends the flatten, which has not closed {BTC}" in question


@pytest.mark.slow
async def test_a_button_hits_no_later_position_halt_or_limit(rig, api, owner, start_bot, confirm):
    await rig.start(symbols=[BTC, ETH])
    start_bot(rig.name)
    client, reset = DeskClient(rig.name), f"Reset {rig.name}"
    await rig.buy()
    await rig.buy(ETH)
    question = await api.choose(owner, await api.ask(owner, "/close"), f"/close {BTC}")
    await client.close(BTC)
    await rig.buy()
    assert f"did not close {BTC}" in await confirm(question, f"Close {BTC}")
    assert set((await rig.ledger()).positions) == {BTC, ETH}

    question = await api.ask(owner, "/reset")
    async with rig.store.edit() as ledger:
        ledger.risk.cooldown_until = ledger.opened.replace(year=2100)
    assert "has reached a limit since you looked" in await confirm(question, reset)
    for shown in ("The desk is not halted", "Lift the halt"):
        question = await api.ask(owner, "/reset")
        await client.halt()
        assert shown in question["text"] and "since you looked" in await confirm(question, reset)
        assert (await rig.ledger()).risk.halt

    assert "halted, and flat" in await confirm(await api.ask(owner, "/flatten"), f"Flatten {rig.name}")
    picture = await api.ask(owner, "/equity")
    assert picture["content"].startswith(b"\x89PNG") and picture["caption"].startswith(rig.name)


@pytest.mark.slow
async def test_one_bot_serves_each_desk_that_lists_the_user(
    rig, api, owner, start_bot, ask, confirm, patient, tmp_path
):
    listed = {"telegram": {"allowed_users": [owner]}}
    async with Rig(rig.endpoints, tmp_path) as second, Rig(rig.endpoints, tmp_path) as unlisted:
        await rig.open(**listed)
        await second.start(**listed)
        await unlisted.open()
        start_bot(rig.name)
        assert "Nothing was done" in await ask(f"/halt {unlisted.name}")
        replies = [await ask("/positions"), (await api.reply(owner))["text"]]
        assert {reply.split()[0] for reply in replies} == {rig.name, second.name}

        question = await api.ask(owner, "/halt")
        assert f"The desk {second.name} is halted" in await confirm(question, f"/halt {second.name} (paper)")
        await confirm(await api.ask(owner, "/pause"), "/pause all 2 desks")
        await api.reply(owner)
        risks = [(await each.ledger()).risk for each in (rig, second, unlisted)]
        assert [(bool(risk.halt), risk.paused) for risk in risks] == [(False, True), (True, True), (False, False)]

        await DeskClient(second.name).retire()
        assert f"The desk {rig.name} is resumed" in await ask("/resume")


@pytest.mark.slow
async def test_a_user_whom_reconfigure_drops_is_obeyed_no_longer(rig, api, owner, start_bot, patient, caplog):
    await rig.start(telegram={"allowed_users": [owner]})
    start_bot(rig.name)
    question = await api.ask(owner, "/flatten")
    await DeskClient(rig.name).reconfigure(amend(rig.settings, {"telegram": {"allowed_users": [owner + 1]}}))
    api.press(owner, question, f"Flatten {rig.name}")
    assert "is paused" in (await api.ask(owner + 1, "/pause"))["text"]
    assert f"ignoring the user {owner}" in caplog.text and not (await rig.ledger()).risk.halt


@pytest.mark.slow
async def test_it_answers_without_postgres_and_without_temporal(rig, start_bot, ask, monkeypatch, dead_address):
    await rig.start()
    start_bot(rig.name)
    with monkeypatch.context() as patch:
        patch.setenv("DATABASE_URL", f"postgresql://nobody@{dead_address}/none")
        assert "cannot reach Postgres" in await ask("/status")
        assert "is sent, and not yet stored" in await ask("/halt")
    await rig.ledger(lambda ledger: ledger.risk.halt)
    monkeypatch.setenv("TEMPORAL_ADDRESS", dead_address)
    assert "cannot reach Temporal" in (status := await ask("/status")) and "STALE" in status
    assert "the pause is stored and holds" in await ask("/pause")


@pytest.mark.slow
async def test_run_starts_the_bot_again_trades_on_while_it_is_frozen_and_keeps_the_token(rig, api, owner, ask):
    def bots():
        return [each for each in psutil.Process(run.pid).children() if child_process.__name__ in each.cmdline()]

    await rig.open(telegram={"allowed_users": [owner], "base_url": api.url})
    api.failures["getMe"].append(502)
    api.webhook = "https://example.com/hook"
    environment = os.environ | {"STEADYHAND_TELEGRAM_TOKEN": api.token, "STEADYHAND_LOG_LEVEL": "debug"}
    run = await rig.spawn("-m", "console", "run", "--no-dashboard", "--config", rig.config, env=environment)
    await rig.start_desk()
    [alert] = await until(lambda: rig.events("telegram_failed"))
    assert alert.alert and "webhook" in alert.message
    api.webhook, polls = "", len(api.calls)
    bots()[0].kill()
    await until(lambda: "setMyCommands" in dict(api.calls[polls:]))
    assert rig.name in await ask("/status")

    [bot] = bots()
    bot.send_signal(signal.SIGSTOP)
    try:
        await rig.status(lambda status: status.last_cycle)
        assert (await rig.buy())["state"] == "filled"
    finally:
        bot.send_signal(signal.SIGCONT)
    history = "".join(map(str, (await rig.handle.fetch_history()).events))
    stored = await rig.database.fetchval("SELECT setup::text FROM ledgers WHERE id = $1", rig.desk.ledger_id)
    assert SECRET not in history + stored + alert.message + (rig.folder / "processes.log").read_text()
    run.kill()
    await until(lambda: not bot.is_running() or bot.status() == psutil.STATUS_ZOMBIE)
