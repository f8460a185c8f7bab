"""Retrying a read from an exchange."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from steadyhand.errors import Unavailable

T = TypeVar("T")


async def retry_read(read: Callable[[], Awaitable[T]]) -> T:
    """Try a read three times, since it is one of many which must all answer."""
    for pause in (0.1, 0.3):
        with suppress(Unavailable):
            return await read()
        await asyncio.sleep(pause)
    return await read()
