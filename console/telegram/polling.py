"""Asks Telegram for updates until told to stop, through its failures."""

import asyncio
import logging
from contextlib import suppress
from datetime import timedelta
from time import monotonic

from filelock import Timeout
from telegram import Bot, Update
from telegram.error import Conflict, InvalidToken, RetryAfter, TelegramError

from console.connections import stored_desk
from console.running.config_reload import in_background
from console.telegram.api import connect_bot, describe, retry_seconds
from console.telegram.commands import COMMANDS
from console.telegram.desks import Desks
from console.telegram.dispatch import Dispatcher
from console.telegram.outbox import Outbox
from console.telegram.received import ReceivedUpdates
from console.telegram.setup import BotToken
from console.terminal import note
from steadyhand.clock import wall_time
from steadyhand.errors import UserError
from steadyhand.settings.desk import Settings
from steadyhand.store.database import DATABASE_ERRORS
from steadyhand.store.ledger import PostgresLedger

log = logging.getLogger(__name__)

_LONG_POLL = timedelta(seconds=25)
_UPDATES = (Update.MESSAGE, Update.EDITED_MESSAGE, Update.CALLBACK_QUERY)
_LONGEST_WAIT_SECONDS = 15
"""Well under the age at which a message is too old, so that one which is sent just after an outage is obeyed."""
_REPEAT_SECONDS = 3600


async def run_bot(settings: Settings, token: BotToken, stop: asyncio.Event) -> None:
    async with in_background(_serve(settings, token)) as serving, in_background(stop.wait()) as stopped:
        await asyncio.wait([serving, stopped], return_when=asyncio.FIRST_COMPLETED)
        if serving.done():
            serving.result()


async def _serve(settings: Settings, token: BotToken) -> None:
    desks, lock, waiting = Desks(settings), token.polling_lock(), False
    while True:
        await desks.refresh()
        with suppress(Timeout):
            held = lock.acquire()
            break
        if not waiting:
            note(
                "Another process of this home runs this Telegram bot, for every desk that lists its user. "
                "This one takes over when that ends."
            )
        waiting = True
        await asyncio.sleep(5)
    with held:
        async with connect_bot(settings.telegram, token) as bot:
            dispatcher = Dispatcher(desks, Outbox(bot), ReceivedUpdates(token.state_file))
            try:
                await _poll(bot, settings, desks, dispatcher)
            finally:
                dispatcher.cancel()


async def _poll(bot: Bot, settings: Settings, desks: Desks, dispatcher: Dispatcher) -> None:
    username = offset = None
    backoff, reported = 1.0, dict[type, float]()
    while True:
        try:
            if username is None:
                username = await _introduce(bot, settings)
                dispatcher.report_unanswered()
            updates = await bot.get_updates(offset, timeout=_LONG_POLL, allowed_updates=_UPDATES)
        except TelegramError as error:
            if monotonic() >= reported.get(type(error), 0):
                reported[type(error)] = monotonic() + _REPEAT_SECONDS
                log.warning(problem := _problem(error, settings))
                if isinstance(error, InvalidToken | Conflict):
                    dispatcher.start(_alert(settings.name, problem))
            await asyncio.sleep(retry_seconds(error) if isinstance(error, RetryAfter) else backoff)
            backoff = min(2 * backoff, _LONGEST_WAIT_SECONDS)
            continue
        # An offset is sent once, to confirm its batch. After a quiet week Telegram's ids begin anew, maybe lower.
        offset, backoff = updates[-1].update_id + 1 if updates else None, 1.0
        await desks.refresh()
        dispatcher.handle(updates, username)


async def _introduce(bot: Bot, settings: Settings) -> str:
    """Gives the bot its menu of commands, and returns its username."""
    username = (await bot.get_me()).username or ""
    with suppress(TelegramError):
        await bot.set_my_commands([(name, command.summary) for name, command in COMMANDS.items()])
    note(f"The Telegram bot @{username} is listening.")
    if not settings.telegram.allowed_users:
        note("telegram.allowed_users lists nobody. Send the bot a message, and your id is shown here.")
    return username


def _problem(error: TelegramError, settings: Settings) -> str:
    remedy = "It keeps trying."
    if isinstance(error, InvalidToken):
        remedy = f"Put the token from @BotFather in {settings.telegram.token_env}, and start the bot again."
    elif isinstance(error, Conflict):
        remedy = "Another program or home uses this bot, or it has a webhook. Give each a bot of its own."
    return f"The Telegram bot gets no commands: {describe(error)}. {remedy}"


async def _alert(name: str, problem: str) -> None:
    """Tells the owner through the desk's alerts, so that they do not find out when they need a halt."""
    with suppress(UserError, *DATABASE_ERRORS):
        async with stored_desk(name) as (database, desk), PostgresLedger(database, desk.ledger_id).edit() as ledger:
            ledger.log_event(wall_time(), "telegram_failed", problem, alert=True)
