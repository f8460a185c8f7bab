"""The checks of `steadyhand doctor` on the bot. They take no update, so a bot that is running is not disturbed."""

from collections.abc import AsyncIterator

from filelock import Timeout
from telegram import Bot
from telegram.error import BadRequest, Forbidden, InvalidToken, TelegramError

from console.telegram.api import connect_bot, describe
from console.telegram.setup import BotToken, read_token
from steadyhand.errors import UserError
from steadyhand.settings.telegram import TelegramSettings
from workers.doctor.finding import Finding

_CHECK = "telegram"


async def check_telegram(settings: TelegramSettings) -> AsyncIterator[Finding]:
    set_token = f"Put the token from @BotFather in {settings.token_env}."
    try:
        token = read_token(settings)
        async with connect_bot(settings, token) as bot:
            async for finding in _check_bot(bot, settings):
                yield finding
    except UserError as error:
        yield Finding(_CHECK, "failed", str(error), set_token)
    except InvalidToken as error:
        yield Finding(_CHECK, "failed", describe(error), set_token)
    except TelegramError as error:
        detail = f"{settings.base_url} gave no usable answer: {describe(error)}"
        yield Finding(_CHECK, "failed", detail, "Check telegram.base_url, and that this machine can reach it.")
    else:
        yield _check_running(token)


async def _check_bot(bot: Bot, settings: TelegramSettings) -> AsyncIterator[Finding]:
    name = (await bot.get_me()).name
    if (await bot.get_webhook_info()).url:
        remedy = "Another program uses this bot. Ask @BotFather for a new one."
        yield Finding(_CHECK, "failed", f"{name} has a webhook, so it cannot be polled", remedy)
    for user in settings.allowed_users:
        try:
            chat = await bot.get_chat(user)
        except (BadRequest, Forbidden):
            remedy = f"Check the id in telegram.allowed_users, and have that user send /start to {name}."
            yield Finding(_CHECK, "warning", f"{name} has no chat with the user {user}", remedy)
        else:
            yield Finding(_CHECK, "ok", f"{name} obeys the user {user}, {chat.effective_name}")


def _check_running(token: BotToken) -> Finding:
    try:
        with token.polling_lock():
            remedy = "`steadyhand run` starts it, and so does `steadyhand telegram`."
            return Finding(_CHECK, "warning", "no process of this home runs the bot", remedy)
    except Timeout:
        return Finding(_CHECK, "ok", "a process of this home runs the bot")
