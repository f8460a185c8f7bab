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

from steadyhand.errors import Unavailable, UserError
from steadyhand.home import home
from steadyhand.store.database import Database, is_reachable, open_database
from workers import services
from workers.connection import connect
from workers.services.temporal import Temporal

UI_VARIABLE = "STEADYHAND_TEMPORAL_UI_URL"
_CHECK_INTERVAL = timedelta(seconds=3)
_RETRY_TIMEOUT_SECONDS = 10


class Connections:
    def __init__(self, check_seconds: float = 3) -> None:
        self._check_seconds = check_seconds
        self.temporal_up: bool | None = None
        """The result of the last background check, or None before the first. Pages never wait for Temporal."""
        self._client: Client | None = None
        self._workflows_url: str | None = None
        self._database: Database | None = None
        self._url: str | None = None
        self._opened, self._opening = AsyncExitStack(), asyncio.Lock()

    async def database(self) -> Database:
        """Returns a pool that has just answered. A restarted Postgres may have another port, so that is read again."""
        if (known := self._database) and await is_reachable(known, self._check_seconds):
            return known
        async with self._opening:
            try:
                url = await asyncio.to_thread(services.database_url, home())
                # At the same address the pool connects again by itself, and other pages may be reading from it.
                if self._database is None or url != self._url:
                    await self.close()
                    self._database, self._url = await self._opened.enter_async_context(open_database(url)), url
            except UserError as error:
                raise Unavailable(str(error)) from None
            database = self._database
        if database is known and not await is_reachable(database, _RETRY_TIMEOUT_SECONDS):
            raise Unavailable("It is down, or too busy.")
        return database

    async def close(self) -> None:
        self._database = None
        await self._opened.aclose()

    async def watch_temporal(self) -> None:
        while True:
            try:
                self._client = self._client or await self._connect()
                self.temporal_up = await self._client.service_client.check_health(timeout=_CHECK_INTERVAL)
            except (UserError, RPCError):
                self._client, self.temporal_up = None, False
            await asyncio.sleep(_CHECK_INTERVAL.total_seconds())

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
