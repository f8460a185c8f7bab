"""Which messages and presses reach the desk, through the real library and a loopback Bot API."""

import asyncio
import time
from dataclasses import dataclass, field
from datetime import timedelta

import pytest

from console.desk_client import DeskClient
from console.desk_results import CommandResult
from console.telegram import questions
from console.telegram.commands import COMMANDS
from tests.support.bot_api import USERNAME
from tests.support.rig import until

pytestmark = pytest.mark.usefixtures("no_services")
STRANGER, PARTNER = 7, 8


@dataclass
class Desk:
    got: list = field(default_factory=list)
    slow: dict = field(default_factory=dict)
    """The commands that wait for an event once the desk has them."""


@pytest.fixture
def desk(monkeypatch):
    desk = Desk()

    async def send(client, command, request_id=None):
        desk.got.append(command)
        if command in desk.slow:
            await desk.slow[command].wait()
        halted = command in ("halt", "flatten")
        return CommandResult(client.name, command, True, True, paused=command == "pause", halted=halted)

    monkeypatch.setattr(DeskClient, "send", send)
    return desk


async def test_a_stranger_gets_no_reply_and_one_line_in_the_log(api, owner, start_bot, desk, caplog):
    start_bot()
    for text in ("/start", "/halt", "/status"):
        api.write(STRANGER, text)
    reply = await api.ask(owner, f"/Pause@{USERNAME} MAIN")
    assert reply["text"].startswith("main (paper), ") and "The desk main is paused" in reply["text"]
    assert (desk.got, api.sent[STRANGER], api.menu) == (["pause"], [], list(COMMANDS))
    assert caplog.text.count(f"ignoring the user {STRANGER} ") == 1


async def test_what_is_not_a_typed_command_in_a_private_chat_is_refused_in_words(api, owner, start_bot, desk):
    start_bot()
    origin = {"type": "hidden_user", "date": 1, "sender_user_name": "Bob"}
    for text, fields, refusal in (
        ("/halt", {"kind": "edited_message", "edit_date": int(time.time())}, "An edited message is not carried out"),
        ("/halt", {"forward_origin": origin}, "A forwarded message is not carried out"),
        ("/halt mian", {}, "“mian” does not fit /halt [desk]. Your desks: main."),
        ("/hlat", {}, "no command /hlat (did you mean /halt?)"),
        ("/buy BTC/USDT 100", {}, "no command /buy"),
        ("/halt@another_bot", {}, "no command of mine"),
        ("halt", {}, "no command of mine"),
        (None, {"dice": {"emoji": "🎲", "value": 3}}, "no command of mine"),
    ):
        api.write(owner, text, **fields)
        assert refusal in (await api.reply(owner))["text"]
    for text in ("good morning", "/halt@another_bot", "/halt"):
        api.write(owner, text, group=-100)
    in_group = (await api.reply(-100))["text"]
    assert "only in a private chat" in in_group and "main" not in in_group
    await api.ask(owner, "/help")
    assert (desk.got, len(api.sent[-100])) == ([], 1)


async def test_a_backlog_is_not_carried_out_and_gets_one_reply(api, owner, start_bot, desk):
    for _ in range(30):
        api.write(owner, "/resume", age=3600)
    api.write(owner, "/halt", age=62)
    start_bot()
    told = (await api.reply(owner))["text"]
    assert "Not carried out" in told and "11 earlier messages" in told and "UTC: /halt" in told
    assert "is paused" in (await api.ask(owner, "/pause"))["text"]
    assert desk.got == ["pause"]


async def test_an_update_acts_once_though_it_comes_again_after_a_crash(api, owner, start_bot, desk):
    desk.slow["resume"] = asyncio.Event()
    crash = start_bot()
    api.deliver(paused := api.write(owner, "/pause"))
    await api.reply(owner)
    resumed = api.write(owner, "/resume")
    await until(lambda: "resume" in desk.got)
    await crash()
    api.deliver(paused)
    api.deliver(resumed)
    start_bot()
    assert "stopped before it had answered “/resume, for main”" in (await api.reply(owner))["text"]
    assert "is halted" in (await api.ask(owner, "/halt"))["text"]
    assert desk.got == ["pause", "resume", "halt"]


async def test_a_halt_is_obeyed_when_the_file_of_updates_can_be_neither_read_nor_written(
    api, owner, start_bot, desk, tmp_path, caplog
):
    (tmp_path / "telegram" / f"{api.bot['id']}.json").mkdir(parents=True)
    start_bot()
    api.deliver(api.write(owner, "/halt"))
    assert "is halted" in (await api.reply(owner))["text"]
    assert desk.got == ["halt"] and "cannot write" in caplog.text


async def test_a_button_acts_once_and_only_for_the_user_who_asked(api, owner, start_bot, desk):
    start_bot(users=[owner, PARTNER])
    question = await api.ask(owner, "/flatten")
    assert "The positions cannot be read: Postgres is not running" in question["text"]
    await api.ask(PARTNER, "/help")
    api.press(STRANGER, question, "Flatten main")
    assert "not yours" in (await api.choose(PARTNER, question, "Flatten main"))["text"]
    assert desk.got == []

    api.deliver(api.press(owner, question, "Flatten main"))
    assert "halted, and flat" in (await api.reply(owner))["text"]
    assert "has been used" in (await api.choose(owner, question, "Flatten main"))["text"]
    await until(lambda: len(api.answers) == 3 and "reply_markup" not in api.sent[owner][0])
    assert api.sent[owner][0]["text"].endswith("You pressed “Flatten main”.")
    assert (desk.got, api.refusals) == (["flatten"], [])


async def test_a_button_does_nothing_after_cancel_a_restart_or_its_time(api, owner, start_bot, desk, monkeypatch):
    stop = start_bot()
    cancelled, before_restart = await api.ask(owner, "/flatten"), await api.ask(owner, "/flatten")
    api.press(owner, cancelled, "Cancel")
    await until(lambda: api.sent[owner][0]["text"].endswith("Cancelled. Nothing was done."))
    assert "did nothing" in (await api.choose(owner, cancelled, "Flatten main"))["text"]
    await stop()
    start_bot()
    assert "did nothing" in (await api.choose(owner, before_restart, "Flatten main"))["text"]
    monkeypatch.setattr(questions, "VALID_FOR", timedelta(0))
    api.write(owner, "/flatten")
    await until(lambda: api.sent[owner][-1]["text"].endswith("Expired. Nothing was done."))
    assert "reply_markup" not in await api.reply(owner) and desk.got == []


async def test_a_press_after_a_minute_does_nothing_though_no_timer_has_run(api, owner, start_bot, desk, monkeypatch):
    start_bot()
    question, later = await api.ask(owner, "/flatten"), questions.wall_time() + timedelta(seconds=61)
    monkeypatch.setattr(questions, "wall_time", lambda: later)
    assert "has expired" in (await api.choose(owner, question, "Flatten main"))["text"]
    assert desk.got == []


async def test_a_halt_overtakes_slow_commands_and_a_resume_waits_for_an_earlier_pause(api, owner, start_bot, desk):
    desk.slow = {"flatten": asyncio.Event(), "pause": asyncio.Event()}
    start_bot(name="slow")
    api.press(owner, await api.ask(owner, "/flatten"), "Flatten slow")
    api.write(owner, "/pause")
    api.write(owner, "/resume")
    assert "is halted" in (await api.ask(owner, "/halt"))["text"]
    assert desk.got == ["flatten", "pause", "halt"]
    desk.slow["pause"].set()
    assert "is paused" in (await api.reply(owner))["text"]
    assert "is resumed" in (await api.reply(owner))["text"]


async def test_a_burst_of_questions_takes_few_connections_and_no_time_from_a_halt(
    api, owner, start_bot, desk, monkeypatch
):
    async def status(client):
        desk.got.append("status")
        await asyncio.Event().wait()

    monkeypatch.setattr(DeskClient, "status", status)
    start_bot()
    for _ in range(20):
        api.write(owner, "/status")
    assert "is halted" in (await api.ask(owner, "/halt"))["text"]
    assert desk.got == ["status"] * 4 + ["halt"]


async def test_with_no_service_up_every_command_says_so(api, owner, start_bot):
    start_bot()
    for name in COMMANDS:
        assert "Postgres is not running" in (await api.ask(owner, f"/{name}"))["text"]
    assert "halt was not delivered" in (await api.ask(owner, "/halt"))["text"]
