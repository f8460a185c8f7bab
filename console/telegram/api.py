"""The connection to the Bot API. The token is part of each URL, so it is taken out of whatever comes back."""

import logging
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta
from typing import Any, cast
from urllib.parse import quote

from telegram import Bot, Update
from telegram.error import InvalidToken, NetworkError, RetryAfter, TelegramError
from telegram.request import HTTPXRequest

from console.telegram.setup import BotToken
from steadyhand.model.text import one_line
from steadyhand.settings.telegram import TelegramSettings

log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 15


class _Request(HTTPXRequest):
    """Redacts the token, which a proxy's error page may quote, and a user may paste into the chat."""

    def __init__(self, token: BotToken) -> None:
        super().__init__(
            connect_timeout=_TIMEOUT_SECONDS, read_timeout=_TIMEOUT_SECONDS, write_timeout=_TIMEOUT_SECONDS
        )
        self._spellings = token.secret.encode(), quote(token.secret).encode()

    async def do_request(self, *arguments: Any, **options: Any) -> tuple[int, bytes]:
        try:
            status, body = await super().do_request(*arguments, **options)
        except Exception as error:
            raise NetworkError(self._redacted(str(error).encode()).decode()) from None
        return status, self._redacted(body)

    @staticmethod
    def parse_json_payload(payload: bytes) -> dict[str, Any]:
        body = HTTPXRequest.parse_json_payload(payload)
        if not (isinstance(body, dict) and body.keys() & {"result", "description"}):
            raise TelegramError("the answer is not one of the Bot API")
        if isinstance(body.get("result"), list):
            body["result"] = [_readable(update) for update in body["result"]]
        return body

    def _redacted(self, text: bytes) -> bytes:
        for spelling in self._spellings:
            text = text.replace(spelling, b"[token]")
        return text


def _readable(update: dict[str, Any]) -> dict[str, Any]:
    """Empties an update that the library cannot read. It would fail its whole batch, until Telegram drops it."""
    try:
        Update.de_json(update)
    except Exception as error:
        log.warning("Telegram: skipping an update that cannot be read: %s", one_line(repr(error), 200))
        return {"update_id": update["update_id"]}
    return update


@asynccontextmanager
async def connect_bot(settings: TelegramSettings, token: BotToken) -> AsyncIterator[Bot]:
    """Yields the library's client. It is not initialized, since `Bot.initialize` puts the token in its error."""
    os.environ["PTB_TIMEDELTA"] = "1"  # Otherwise the library warns at each 429.
    async with _Request(token) as request:
        yield Bot(
            token.secret,
            base_url=lambda secret: f"{settings.base_url}/bot{secret}",
            request=request,
            get_updates_request=request,
        )


def retry_seconds(error: RetryAfter) -> float:
    return cast(timedelta, error.retry_after).total_seconds()


def describe(error: TelegramError) -> str:
    cause = one_line(error.message, 300)
    return f"Telegram does not accept the token ({cause})" if isinstance(error, InvalidToken) else cause
