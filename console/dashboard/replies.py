"""The replies to the buttons. A command runs in the background, and the page shows its latest reply."""

import asyncio
import logging
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Literal

from steadyhand.clock import wall_time

_KEPT = 200
_DOUBLE_CLICK = timedelta(seconds=5)
_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Reply:
    state: Literal["running", "done", "unfinished", "failed"]
    """`running` is followed by another reply. `unfinished` is the last one of a command that is still waiting."""
    text: str
    time: datetime = field(default_factory=wall_time)


class Replies:
    """The latest reply to each request. They are kept in memory, since Postgres may be what is down."""

    def __init__(self) -> None:
        self._latest: dict[str, Reply] = {}
        self._running: dict[str, asyncio.Task[None]] = {}

    def to(self, request_id: str) -> Reply:
        forgotten = "The dashboard no longer has the reply to your command. The desk's Events show whether it acted."
        return self._latest.get(request_id) or Reply("unfinished", forgotten)

    async def run(self, request_id: str, replies: AsyncIterator[Reply], seconds: float) -> None:
        """Runs a command and waits that long for its end. The second request of a double click joins the first."""
        last = self._latest.get(request_id)
        if last and last.state == "done" and wall_time() - last.time < _DOUBLE_CLICK:
            return
        if request_id not in self._running:
            self._running[request_id] = asyncio.create_task(self._follow(request_id, replies))
        await asyncio.wait([self._running[request_id]], timeout=seconds)

    async def _follow(self, request_id: str, replies: AsyncIterator[Reply]) -> None:
        try:
            async for reply in replies:
                self._latest[request_id] = reply
        except Exception:
            _log.exception("a button's command failed")
            text = "The dashboard failed while it sent your command. The desk's Events show whether it acted."
            self._latest[request_id] = Reply("failed", text)
        finally:
            del self._running[request_id]
        for old in list(self._latest)[:-_KEPT]:
            del self._latest[old]
