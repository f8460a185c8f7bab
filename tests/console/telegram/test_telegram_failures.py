"""The bot against Telegram's errors and limits."""

import asyncio
import logging
from types import SimpleNamespace

import pytest

from console.telegram import outbox, polling
from console.telegram.api import connect_bot
from console.telegram.outbox import Outbox
from console.telegram.replies import Reply
from console.telegram.setup import BotToken
from steadyhand.settings.telegram import TelegramSettings
from tests.support.bot_api import SECRET, Refusal
from tests.support.rig import until

pytestmark = pytest.mark.usefixtures("no_services")


@pytest.fixture(autouse=True)
def waits(monkeypatch, caplog):
    """The seconds that the bot has asked to wait, none of which it waits. No test may log the token."""
    asked = []

    async def sleep(seconds):
        asked.append(seconds)
        await asyncio.sleep(0.01)

    for module in (outbox, polling):
        monkeypatch.setattr(module, "asyncio", SimpleNamespace(**vars(asyncio) | {"sleep": sleep}))
    caplog.set_level(logging.DEBUG, "console")
    yield asked
    assert not [each for each in caplog.get_records("call") if SECRET in caplog.handler.format(each)]


@pytest.fixture
async def send(api, owner):
    api.write(owner, "/start")
    async with connect_bot(TelegramSettings(base_url=api.url), BotToken(api.token)) as bot:
        yield lambda reply: Outbox(bot).send(owner, "main (paper)", reply)


def too_many(seconds):
    return Refusal(429, f"Too Many Requests: retry after {seconds}", retry_after=seconds)


async def test_it_polls_and_replies_through_errors_and_waits_as_long_as_it_is_told(
    api, owner, start_bot, waits, caplog
):
    api.failures["getMe"] += [502, 200]
    api.failures["getUpdates"] += [too_many(37), Refusal(500, "Internal Server Error"), 404, 403]
    api.failures["sendMessage"] += [503, too_many(41), 502]
    start_bot()
    assert "/status" in (await api.ask(owner, "/help"))["text"]
    assert waits == [1, 2, 37, 8, 15, 15, 1, 41, 4]
    assert "No upstream for /bot[token]/getMe" in caplog.text


async def test_a_revoked_token_is_reported_once(api, start_bot, caplog):
    start_bot(token=f"{api.token}x")
    await until(lambda: len(api.refusals) > 3)
    assert caplog.text.count("Telegram does not accept the token") == 1
    assert "STEADYHAND_TELEGRAM_TOKEN" in caplog.text


async def test_a_user_who_blocked_the_bot_holds_up_nobody(api, owner, start_bot, caplog):
    api.blocked_by.add(8)
    start_bot(users=[owner, 8])
    api.write(8, "/help")
    await api.ask(owner, "/help")
    await until(lambda: "a reply to the chat 8 was not delivered: Forbidden: bot was blocked" in caplog.text)
    assert len(api.refusals) == 1


async def test_a_second_process_of_the_home_waits_and_takes_over(api, owner, start_bot, waits):
    stop_first = start_bot("first")
    await api.ask(owner, "/help")
    start_bot("second")
    await until(lambda: len(waits) > 2)
    assert (await api.ask(owner, "/help"))["text"].startswith("first")
    assert api.refusals == []
    await stop_first()
    assert (await api.ask(owner, "/help"))["text"].startswith("second")


async def test_a_poller_in_another_home_is_reported(api, start_bot, monkeypatch, tmp_path, caplog):
    start_bot()
    await until(lambda: "getUpdates" in dict(api.calls))
    monkeypatch.setenv("STEADYHAND_HOME", str(tmp_path / "other"))
    start_bot()
    await until(lambda: "Another program or home uses this bot" in caplog.text)


async def test_it_hears_updates_whose_ids_begin_anew(api, owner, start_bot):
    start_bot()
    await api.ask(owner, "/help")
    await until(lambda: not api.pending)
    api.next_update_id = 12
    assert "no command /nothing" in (await api.ask(owner, "/nothing"))["text"]


async def test_an_update_that_the_library_cannot_read_holds_up_no_other(api, owner, start_bot, caplog):
    api.write(7, None, dice={"a_field_of_next_year": 1})
    start_bot()
    assert "/status" in (await api.ask(owner, "/help"))["text"]
    await until(lambda: not api.pending)
    assert "skipping an update that cannot be read" in caplog.text


async def test_a_token_that_is_pasted_into_the_chat_is_not_repeated_or_stored(api, owner, start_bot, tmp_path):
    start_bot()
    assert "“[token]” does not fit" in (await api.ask(owner, f"/halt {api.token}"))["text"]
    assert not [path for path in tmp_path.rglob("*.*") if SECRET in path.name + path.read_text()]


@pytest.mark.parametrize(
    "view", ["a line of a reply\n" * 400 + "end", "😀" * 4000, "x" * 4063, "x" * 4064, "x" * 4070], ids=len
)
async def test_a_long_reply_is_split_and_loses_nothing(api, owner, send, view):
    await send(Reply("Hello", view))
    headings, _, bodies = zip(*(message["text"].partition("\n") for message in api.sent[owner]), strict=True)
    assert all(heading.startswith("main (paper), ") for heading in headings)
    assert "".join("".join(bodies).split()) == "".join(f"Hello{view}".split())
    assert api.refusals == []


async def test_a_very_long_reply_is_a_file(api, owner, send):
    await send(Reply(view=(view := "a line of a reply\n" * 5000)))
    [message] = api.sent[owner]
    assert message["content"].decode().endswith(view) and message["caption"].startswith("main (paper), ")


async def test_a_headline_stays_text_that_cannot_be_tapped(api, owner, send):
    headline = "😀 <b>Buy</b> *now* [here](https://example.com/a) or tap /resume"
    await send(Reply("😀 See /status", f"{headline}\x1b\u202e\ud83d."))
    [message] = api.sent[owner]
    assert message["text"].endswith(f"\n{headline}   .")
    assert [entity["type"] for entity in message["entities"]] == ["bold", "pre", "bot_command"]
