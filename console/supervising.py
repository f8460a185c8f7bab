"""What `run` does while its desk runs: it logs the desk's work, and watches over its workflow."""

import asyncio
from contextlib import suppress

from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.service import RPCError, RPCStatusCode

from console.narration import Narrator
from console.terminal import note
from steadyhand.errors import UserError
from steadyhand.store.database import DATABASE_ERRORS, Database
from steadyhand.store.desks import StoredDesk
from workers.launch import handle_of, start_desk


async def supervise(client: Client, database: Database, desk: StoredDesk, stop: asyncio.Event) -> None:
    """Log what the desk does, and start its workflow again if Temporal has lost it."""
    narrator, stopped = await Narrator.from_now(database, desk), asyncio.ensure_future(stop.wait())

    async def look() -> None:
        with suppress(*DATABASE_ERRORS):
            await narrator.catch_up()
        with suppress(RPCError):
            await _revive(client, desk)

    while not stop.is_set():
        looking = asyncio.ensure_future(look())
        await asyncio.wait([stopped, looking], return_when=asyncio.FIRST_COMPLETED)
        if not looking.cancel():
            looking.result()
        await asyncio.wait([stopped], timeout=2)


async def _revive(client: Client, desk: StoredDesk) -> None:
    try:
        state = (await handle_of(client, desk.settings.name).describe()).status
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
        state = None
    if state in (WorkflowExecutionStatus.TERMINATED, WorkflowExecutionStatus.CANCELED):
        raise UserError(
            "the desk's workflow was ended in Temporal, so nothing guards it; `steadyhand run` starts it again"
        )
    if state not in (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.CONTINUED_AS_NEW):
        note("Temporal no longer runs the desk. Starting it again, from its ledger.")
        await start_desk(client, desk)
