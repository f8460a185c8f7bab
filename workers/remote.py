"""Asking and telling a desk, whether or not a worker is up."""

import asyncio
from dataclasses import replace
from datetime import timedelta

from temporalio.client import (
    Client,
    WorkflowQueryFailedError,
    WorkflowQueryRejectedError,
)
from temporalio.common import QueryRejectCondition
from temporalio.service import RPCError

from steadyhand.clock import wall_time
from steadyhand.portfolio.snapshot import snapshot
from steadyhand.store.cycles import CycleStore
from steadyhand.store.database import Database
from steadyhand.store.desks import StoredDesk
from steadyhand.store.ledger import PostgresLedger
from workers.launch import DeskHandle, handle_of
from workflows.desk import DeskWorkflow
from workflows.status import Status, status_of

PATIENCE = timedelta(seconds=8)


async def live_status(handle: DeskHandle, patience: timedelta = PATIENCE) -> Status | None:
    """None if the desk is not running, or no worker answers in time."""
    try:
        async with asyncio.timeout(patience.total_seconds()):
            while True:
                try:
                    return await handle.query(
                        DeskWorkflow.status, reject_condition=QueryRejectCondition.NOT_OPEN, rpc_timeout=patience
                    )
                except WorkflowQueryFailedError:  # It is still loading its ledger.
                    await asyncio.sleep(0.1)
    except (TimeoutError, RPCError, WorkflowQueryRejectedError):
        return None


async def stored_status(database: Database, desk: StoredDesk, live: Status | None = None) -> Status:
    """The money is always Postgres's, which can be a guard's round ahead of the workflow's."""
    seen = snapshot(await PostgresLedger(database, desk.ledger_id).read(), wall_time())
    if live:
        health = replace(desk.health, level=live.degradation, breakers=live.breakers)
        return status_of(live.desk, live.mode, seen, health, live.last_cycle, live.running_cycle, live.next_bar)
    last = next((replace(log, results={}) for log in await CycleStore(database, desk.ledger_id).logs(1)), None)
    return replace(status_of(desk.settings.name, desk.kind, seen, desk.health, last), stale=not desk.finished)


async def current_status(client: Client | None, database: Database, desk: StoredDesk) -> Status:
    live = await live_status(handle_of(client, desk.settings.name)) if client and not desk.finished else None
    return await stored_status(database, desk, live)
