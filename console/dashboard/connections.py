"""The dashboard's connections to Postgres and Temporal. Either may be down when it starts, or go down later."""

import asyncio
import os
from contextlib import AsyncExitStack
from datetime import timedelta
from typing import Annotated
from urllib.parse import quote

from fastapi import Depends, Request
from temporalio.client import Client
from temporalio.service import RPCError

from console.dashboard.worker_watch import WorkerWatch
from steadyhand.errors import Unavailable, UserError
from steadyhand.home import home
from steadyhand.store.database import DATABASE_ERRORS, Database, is_reachable, open_database
from steadyhand.store.desks import StoredDesk
from steadyhand.store.ledger import RETIRED_AT
from workers import services
from workers.connection import connect
from workers.services.temporal import Temporal

UI_VARIABLE = "STEADYHAND_TEMPORAL_UI_URL"
_CHECK_INTERVAL = timedelta(seconds=3)
_RETRY_TIMEOUT_SECONDS = 10
_PATIENCE_SECONDS, _PATIENCE_SECONDS_IF_FROZEN = 12, 2
"""How long a page waits for Postgres. It must answer before the browser gives up and blames the dashboard."""
_DESK_NAMES = f"SELECT desk FROM ledgers WHERE kind <> 'replay' AND {RETIRED_AT} IS NULL ORDER BY desk"


class Connections:
    def __init__(self, check_seconds: float = 3) -> None:
        self._check_seconds = check_seconds
        self.temporal_up: bool | None = None
        """The result of the last background check, or None before the first. Pages never wait for Temporal."""
        self._client: Client | None = None
        self._workers = WorkerWatch()
        self._workflows_url: str | None = None
        self._database: Database | None = None
        self._url: str | None = None
        self._opened = AsyncExitStack()
        self._check: asyncio.Task[Database | str] | None = None
        self._seems_frozen = False
        self.desk_names: list[str] = []
        """The desks that Postgres had when it last answered, so that they can still be halted while it does not."""

    async def database(self) -> Database:
        """Returns a pool that has just answered. Requests share one check, so that none queues behind a slow one."""
        if self._check is None or self._check.done():
            self._check = asyncio.create_task(self._database_or_problem())
        check = self._check
        await asyncio.wait([check], timeout=_PATIENCE_SECONDS_IF_FROZEN if self._seems_frozen else _PATIENCE_SECONDS)
        self._seems_frozen = not check.done()
        found = check.result() if check.done() else "It is frozen, or too busy."
        if isinstance(found, str):
            raise Unavailable(found)
        return found

    async def temporal(self) -> Client:
        """Returns a client for a button's command. It tries to connect even if the last background check failed."""
        try:
            return self._client or await self._connect()
        except UserError:
            raise UserError("Temporal does not answer") from None

    async def close(self) -> None:
        if self._check:
            self._check.cancel()
        await self._opened.aclose()

    async def _database_or_problem(self) -> Database | str:
        try:
            database = await self._reachable_database()
            self.desk_names = [name for (name,) in await database.fetch(_DESK_NAMES, timeout=_RETRY_TIMEOUT_SECONDS)]
        except (UserError, Unavailable, *DATABASE_ERRORS) as error:
            return str(error) or "It took too long."
        return database

    async def _reachable_database(self) -> Database:
        """A restarted Postgres may have another port, so after a failure its address is read again."""
        if (known := self._database) and await is_reachable(known, self._check_seconds):
            return known
        url = await asyncio.to_thread(services.database_url, home())
        # At the same address the pool connects again by itself, and other pages may be reading from it.
        if known is None or url != self._url:
            self._database = None
            await self._opened.aclose()
            self._database, self._url = await self._opened.enter_async_context(open_database(url)), url
            return self._database
        if not await is_reachable(known, _RETRY_TIMEOUT_SECONDS):
            raise Unavailable("It is down, or too busy.")
        return known

    async def watch_temporal(self) -> None:
        while True:
            try:
                self._client = self._client or await self._connect()
                self.temporal_up = await self._client.service_client.check_health(timeout=_CHECK_INTERVAL)
            except (UserError, RPCError):
                self._client, self.temporal_up = None, False
            await asyncio.sleep(_CHECK_INTERVAL.total_seconds())

    def worker_answers(self, desk: StoredDesk) -> bool:
        return self._workers.answers(self._client, desk)

    def workflow_url(self, workflow_id: str) -> str | None:
        """Returns the workflow's page in Temporal's Web UI, if that is up and its address is known."""
        return f"{self._workflows_url}/{quote(workflow_id)}" if self._workflows_url and self.temporal_up else None

    async def _connect(self) -> Client:
        client = await connect(await asyncio.to_thread(services.temporal_address, home()))
        ui = os.environ.get(UI_VARIABLE) or (None if os.environ.get(Temporal.variable) else Temporal(home()).ui_url())
        self._workflows_url = ui and f"{ui.rstrip('/')}/namespaces/{client.namespace}/workflows"
        return client


def connections_of(request: Request) -> Connections:
    connections: Connections = request.app.state.connections
    return connections


async def _database(request: Request) -> Database:
    return await connections_of(request).database()


Postgres = Annotated[Database, Depends(_database)]
