"""Asks whether a worker answers for a desk, so that a page knows of a dead one before the guard is overdue."""

import asyncio
from datetime import datetime, timedelta

from temporalio.client import Client

from console.desk_workflow import query_status
from steadyhand.clock import wall_time
from steadyhand.store.desks import StoredDesk
from workers.launch import handle_of

_ASK_EVERY = timedelta(seconds=4)


class WorkerWatch:
    """It asks only about desks that somebody looks at, and in the background, since no page waits for Temporal."""

    def __init__(self) -> None:
        self._asked: dict[str, tuple[datetime, asyncio.Task[None]]] = {}
        self._unanswered: dict[str, datetime] = {}
        """By desk, when the last query was sent, if it got no answer."""

    def answers(self, client: Client | None, desk: StoredDesk) -> bool:
        """Returns False if the last query got no answer, and the guard has not run since it was sent."""
        name, now = desk.settings.name, wall_time()
        if desk.kind == "replay" or not desk.last_guard_round:
            return True
        sent, asking = self._asked.get(name, (now, None))
        if client and (asking is None or (asking.done() and now - sent >= _ASK_EVERY)):
            self._asked[name] = now, asyncio.create_task(self._ask(client, name, now))
        return name not in self._unanswered or self._unanswered[name] < desk.last_guard_round

    async def _ask(self, client: Client, name: str, now: datetime) -> None:
        if await query_status(handle_of(client, name)):
            self._unanswered.pop(name, None)
        else:
            self._unanswered[name] = now
