"""Sending pause, resume, halt and flatten by both ways at once, so that either Postgres or Temporal may be away."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from datetime import timedelta
from time import monotonic

from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from activities.commands import COMMAND_ID
from steadyhand.errors import Unavailable, UserError
from steadyhand.model.timeframe import utc
from steadyhand.risk.commands import Command
from steadyhand.risk.controls import Switch
from steadyhand.store.commands import apply_switch, database_time
from steadyhand.store.database import DATABASE_ERRORS, Database
from steadyhand.store.desks import desk_named
from steadyhand.store.ledger import PostgresLedger
from workers.launch import handle_of
from workers.remote import PATIENCE

_HEAD_START_SECONDS = 1
"""How long the signal waits for Postgres, so that the desk usually finds the command stored when it wakes."""
_STORE_SECONDS, _LAST_HOPE_SECONDS = 4, 20
"""How much longer Postgres gets if the signal was delivered, and if it was not."""


@dataclass(frozen=True, slots=True)
class Delivery:
    """Why each way failed, if it did. The command holds if either worked."""

    postgres_problem: str | None
    temporal_problem: str | None

    @property
    def stored(self) -> bool:
        return self.postgres_problem is None

    @property
    def signalled(self) -> bool:
        return self.temporal_problem is None

    @property
    def problems(self) -> str:
        return "; ".join(text.rstrip(".") for text in (self.postgres_problem, self.temporal_problem) if text) + "."


async def send_switch(
    temporal: Callable[[], Awaitable[Client]],
    postgres: Callable[[], AbstractAsyncContextManager[Database]],
    name: str,
    switch: Switch,
) -> Delivery:
    """Both ways carry one id, so the command acts once. It raises nothing for a service that is down or frozen."""
    identity, began = secrets.token_hex(16), monotonic()

    async def store() -> str | None:
        try:
            async with postgres() as database:
                await _store(database, name, switch, identity, began)
        except (UserError, Unavailable) as error:
            return str(error)
        except DATABASE_ERRORS as error:
            return f"the connection to Postgres failed: {str(error) or 'no answer'}"
        return None

    storing = asyncio.create_task(store())
    await asyncio.wait([storing], timeout=_HEAD_START_SECONDS)
    if storing.done():
        storing.result()  # A caller's own refusal, such as that of a replay, keeps the signal from being sent.
    temporal_problem = await _signal(temporal, name, switch, identity)
    await asyncio.wait([storing], timeout=_LAST_HOPE_SECONDS if temporal_problem else _STORE_SECONDS)
    # The cancelled task is not awaited, because asyncpg would wait for a frozen server to confirm the cancel.
    return Delivery("Postgres does not answer" if storing.cancel() else storing.result(), temporal_problem)


async def _store(database: Database, name: str, switch: Switch, identity: str, began: float) -> None:
    desk = await desk_named(database, name)
    async with PostgresLedger(database, desk.ledger_id).transaction() as (ledger, connection):
        asked = monotonic()
        now = await database_time(connection)
        earliest, latest = (now - timedelta(seconds=then - began) for then in (monotonic(), asked))
        if desk.kind == "replay":
            now = utc(ledger.cursors.last_equity_bar * desk.settings.bar_seconds)
        await apply_switch(connection, ledger, switch, Command(f"{switch} {identity}", switch, earliest, latest), now)


async def _signal(temporal: Callable[[], Awaitable[Client]], name: str, switch: Switch, identity: str) -> str | None:
    try:
        await handle_of(await temporal(), name).signal(switch, {COMMAND_ID: identity}, rpc_timeout=PATIENCE)
    except UserError as error:
        return str(error)
    except RPCError as error:
        missing = error.status == RPCStatusCode.NOT_FOUND
        return "Temporal has no running desk to tell" if missing else f"Temporal failed: {error.message}"
    return None
