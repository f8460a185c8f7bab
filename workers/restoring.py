"""Restoring a backup, and ending the workflows that know of things that the backup does not."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from asyncpg import Record
from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from steadyhand.clock import wall_time
from steadyhand.errors import UserError
from steadyhand.model.text import desk_command
from steadyhand.portfolio.ledger import Ledger
from steadyhand.portfolio.retirement import why_not_flat
from steadyhand.risk.commands import Command
from steadyhand.store.backup import load, read_manifest
from steadyhand.store.commands import database_time, record_command
from steadyhand.store.database import Connection, Database
from steadyhand.store.ledger import RETIRED_AT, PostgresLedger
from workers.retiring import store_retirement
from workflows.labels import desk_id, study_id

RESTORED = "the database was restored from a backup"
"""The reason with which a restore terminates workflows."""
_OTHER_CONNECTIONS = """
SELECT count(*) FROM pg_stat_activity
WHERE datname = current_database() AND application_name = 'steadyhand' AND pid <> pg_backend_pid()
"""
_QUEUES = "SELECT desk, setup -> 'settings' ->> 'task_queue' AS queue FROM ledgers"


async def require_idle(database: Database) -> None:
    """Refuses if another process is using the database. `database` must have made just one connection."""
    if await database.fetchval(_OTHER_CONNECTIONS):
        raise UserError("a worker or a dashboard is using the database; stop every one of them, and restore again")


async def restore(client: Client, database: Database, path: Path) -> None:
    """Restores a backup and pauses its desks in one transaction, so no worker finds one that is not paused."""
    taken = read_manifest(path).taken
    async with database.acquire() as connection, connection.transaction():
        replaced, studies = await connection.fetch(_QUEUES), await connection.fetch("SELECT id FROM studies")
        retired = {row[0]: row[1] for row in await connection.fetch(f"SELECT id, {RETIRED_AT} FROM ledgers")}
        await load(connection, path)
        now = await database_time(connection)
        for ledger_id, name in await connection.fetch("SELECT id, desk FROM ledgers WHERE kind <> 'replay'"):
            async with PostgresLedger(database, ledger_id).edit_within(connection) as ledger:
                await record_command(connection, ledger.id, Command(f"restore {now}", "restore", now, now))
                if not ledger.retired:
                    outcome = await _pause_or_retire(connection, ledger, name, retired.get(ledger_id))
                    message = f"restored from the backup of {taken:%F %T} UTC, and {outcome}"
                    ledger.log_event(wall_time(), "restore", message, alert=True)
        await _end_workflows(client, [*replaced, *await connection.fetch(_QUEUES)], [row["id"] for row in studies])


async def _pause_or_retire(connection: Connection, ledger: Ledger, name: str, retired: datetime | None) -> str:
    """Pauses a restored desk. One that was retired after the backup stays retired, if the backup has it flat."""
    if retired and not why_not_flat(ledger, name, retired):
        await store_retirement(connection, ledger, name, retired)
        return "still retired. Its records end at the backup"
    ledger.risk.paused = True
    if retired:
        return "paused. It was retired later, but the backup has it in mid-trade: run it, and retire it again"
    return f"paused until {desk_command(name, 'resume')}"


async def _end_workflows(client: Client, desks: Sequence[Record], studies: Sequence[str]) -> None:
    """Terminates the workflows. They are ahead of the backup, and a desk's would send orders that it lacks."""
    workflows = {desk_id(desk["desk"]) for desk in desks} | set(map(study_id, studies))
    for queue in {desk["queue"] for desk in desks}:
        running = client.list_workflows(f"TaskQueue='{queue}' AND ExecutionStatus='Running'")
        workflows |= {run.id async for run in running}
    for workflow in workflows:
        try:
            await client.get_workflow_handle(workflow).terminate(reason=RESTORED)
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
