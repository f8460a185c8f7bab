"""Sends replies as plain text, within Telegram's limits, in order, and again while Telegram fails."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from functools import partial
from time import monotonic

from telegram import Bot, InlineKeyboardMarkup, LinkPreviewOptions, Message, MessageEntity
from telegram.constants import MessageLimit
from telegram.error import BadRequest, NetworkError, RetryAfter, TelegramError

from console.telegram.api import describe, retry_seconds
from console.telegram.replies import Reply
from steadyhand.clock import wall_time

log = logging.getLogger(__name__)

_MOST_MESSAGES = 3
"""A longer reply is sent as a text file, since Telegram takes about one message a second for each chat."""
_RETRY_SECONDS = 600
_LONGEST_WAIT_SECONDS = 15


class Outbox:
    def __init__(self, bot: Bot) -> None:
        self._bot = bot
        self._turns: defaultdict[int, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def send(
        self, chat: int, title: str, reply: Reply, buttons: InlineKeyboardMarkup | None = None
    ) -> Message | None:
        """Returns the last message of the reply, or None if it could not be delivered."""
        # The time shows how old a reply is that Telegram has held up.
        heading = f"{title}, {wall_time():%H:%M:%S} UTC"
        message = None
        async with self._turns[chat]:
            for request in self._requests(chat, heading, reply, buttons):
                if not (message := await _deliver(chat, request)):
                    break
        return message

    async def remove_buttons(self, message: Message, why: str) -> None:
        """Says under a question what became of it. This is tried once, since the buttons are dead in any case."""
        room = MessageLimit.MAX_TEXT_LENGTH - _length(why) - 2
        with suppress(TelegramError):
            await self._bot.edit_message_text(
                f"{next(_split(message.text or '', room))}\n\n{why}",
                message.chat_id,
                message.message_id,
                entities=message.entities if _length(message.text or "") <= room else None,
                link_preview_options=LinkPreviewOptions(is_disabled=True),
            )

    async def answer_press(self, query_id: str, refusal: str | None = None) -> None:
        """Ends the button's progress bar. This is tried once, since Telegram takes it only for a short while."""
        with suppress(TelegramError):
            await self._bot.answer_callback_query(query_id, refusal, show_alert=bool(refusal))

    def _requests(
        self, chat: int, heading: str, reply: Reply, buttons: InlineKeyboardMarkup | None
    ) -> Iterator[Callable[[], Awaitable[Message]]]:
        text, view = _printable(reply.text), _printable(reply.view)
        caption = next(_split(f"{heading}\n{text}", MessageLimit.CAPTION_LENGTH))
        if reply.picture:
            yield partial(self._bot.send_photo, chat, reply.picture, caption)
            return
        room = MessageLimit.MAX_TEXT_LENGTH - _length(heading) - 2
        parts = [(piece, "") for piece in _split(text, room)] + [("", piece) for piece in _split(view, room)]
        if _length(text + view) <= room:
            parts = [(text, view)]
        if len(parts) > _MOST_MESSAGES:
            document = f"{heading}\n{text}\n{view}\n".encode()
            yield partial(self._bot.send_document, chat, document, caption, filename="reply.txt", reply_markup=buttons)
            return
        for number, (plain, quoted) in enumerate(parts, start=1):
            whole = "\n".join(filter(None, (heading, plain, quoted)))
            entities = [MessageEntity(MessageEntity.BOLD, 0, _length(heading))]
            if quoted:
                # Outside such a block, Telegram makes a link of any address or /command in the text.
                entities.append(MessageEntity(MessageEntity.PRE, _length(whole) - _length(quoted), _length(quoted)))
            yield partial(
                self._bot.send_message,
                chat,
                whole,
                entities=entities,
                link_preview_options=LinkPreviewOptions(is_disabled=True),
                reply_markup=buttons if number == len(parts) else None,
            )


async def _deliver(chat: int, request: Callable[[], Awaitable[Message]]) -> Message | None:
    deadline, backoff = monotonic() + _RETRY_SECONDS, 1.0
    while True:
        try:
            return await request()
        except TelegramError as error:
            passing = isinstance(error, RetryAfter | NetworkError) and not isinstance(error, BadRequest)
            if not passing or monotonic() > deadline:
                log.warning("Telegram: a reply to the chat %d was not delivered: %s", chat, describe(error))
                return None
            await asyncio.sleep(retry_seconds(error) if isinstance(error, RetryAfter) else backoff)
            backoff = min(2 * backoff, _LONGEST_WAIT_SECONDS)


def _printable(text: str) -> str:
    return "".join(char if char.isprintable() or char == "\n" else " " for char in text).strip()


def _length(text: str) -> int:
    """Returns the length in UTF-16 code units, which is how Telegram places entities. An emoji counts twice."""
    return len(text.encode("utf-16-le")) // 2


def _split(text: str, room: int) -> Iterator[str]:
    """Yields the text in pieces that fit, each cut at the end of a line if one is in its second half."""
    while text:
        piece = text[:room].encode("utf-16-le")[: 2 * room].decode("utf-16-le", "ignore")
        if piece != text and (end := piece.rfind("\n")) > len(piece) // 2:
            piece = piece[:end]
        text = text[len(piece) :].lstrip("\n")
        if piece.strip():
            yield piece.rstrip()
