"""Retiring a desk in Postgres, and ending its workflow."""

from datetime import datetime

from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.service import RPCError, RPCStatusCode

from steadyhand.errors import Refused
from steadyhand.model.text import config_command
from steadyhand.portfolio.ledger import Ledger
from steadyhand.portfolio.retirement import retire
from steadyhand.risk.commands import Command
from steadyhand.store.commands import database_time, record_command
from steadyhand.store.database import Connection, Database
from steadyhand.store.desks import StoredDesk
from steadyhand.store.ledger import PostgresLedger
from workers.connection import RPC_TIMEOUT
from workflows.labels import desk_id

_NOT_RUN_SINCE_RESTORE = """
SELECT true FROM commands JOIN ledgers ON ledgers.id = ledger_id
WHERE ledger_id = $1 AND kind = 'live' AND name = 'restore' AND issued > coalesce(guarded, created)
"""
_CANCEL_CYCLES = """
UPDATE cycles SET outcome = 'cancelled', error = 'the desk was retired', ended = now()
WHERE ledger_id = $1 AND outcome = 'running'
"""


async def retire_desk(database: Database, desk: StoredDesk) -> tuple[Ledger, bool]:
    """Returns the retired ledger, and whether it was retired before. Under its lock, no order can slip in between."""
    name = desk.settings.name
    if desk.kind == "replay":
        raise Refused("it is a replay, which claims nothing and ends by itself")
    async with PostgresLedger(database, desk.ledger_id).transaction() as (ledger, connection):
        if not (was_retired := ledger.retired is not None):
            if await connection.fetchval(_NOT_RUN_SINCE_RESTORE, ledger.id):
                raise Refused(
                    "it has not run since it was restored, so it may hold what the backup does not know of. "
                    f"Start {config_command(name, 'run')} first"
                )
            await store_retirement(connection, ledger, name, await database_time(connection))
    return ledger, was_retired


async def store_retirement(connection: Connection, ledger: Ledger, name: str, time: datetime) -> None:
    retire(ledger, name, time)
    await record_command(connection, ledger.id, Command("retire", "retire", time, time))


async def end_workflow(client: Client, database: Database, desk: StoredDesk) -> None:
    """Terminates a retired desk's workflow, which needs no worker. Its cycle and its guard end with it."""
    handle = client.get_workflow_handle(desk_id(desk.settings.name))
    try:
        run = await handle.describe(rpc_timeout=RPC_TIMEOUT)
        # A desk of the same name in another database is left alone.
        if run.status == WorkflowExecutionStatus.RUNNING and await run.memo_value("ledger", None) == desk.ledger_id:
            await handle.terminate(reason="the desk was retired", rpc_timeout=RPC_TIMEOUT)
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
    await database.execute(_CANCEL_CYCLES, desk.ledger_id)
