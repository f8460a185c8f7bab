"""The record of the operator's commands. Its times are Postgres's own, which every machine shares."""

from datetime import datetime
from hashlib import sha256

from steadyhand.portfolio.ledger import Ledger
from steadyhand.risk.commands import Command, overruled_by
from steadyhand.risk.controls import Switch, apply_command
from steadyhand.store.database import Connection, Database, storable

NO_HALT = "none"
"""The halt id with which a reset is asked for a desk that was not halted, so that it lifts no halt that came since."""


async def database_time(database: Database | Connection) -> datetime:
    now: datetime = await database.fetchval("SELECT clock_timestamp()")
    return now


async def record_command(connection: Connection, ledger_id: str, command: Command) -> bool:
    """Stores the command, and returns whether it is new."""
    query = "INSERT INTO commands VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING RETURNING true"
    return bool(await connection.fetchval(query, ledger_id, storable(command.id), command.name, command.issued))


async def is_recorded(database: Database | Connection, ledger_id: str, command_id: str) -> bool:
    query = "SELECT true FROM commands WHERE ledger_id = $1 AND id = $2"
    return bool(await database.fetchval(query, ledger_id, storable(command_id)))


async def halt_id(database: Database | Connection, ledger: Ledger) -> str | None:
    """Returns an id of the present halt, if there is one. Each further halt or flatten gives it a new id."""
    if (halt := ledger.risk.halt) is None:
        return None
    query = "SELECT max(issued) FROM commands WHERE ledger_id = $1 AND name IN ('halt', 'flatten')"
    latest = await database.fetchval(query, ledger.id)
    return sha256(f"{ledger.id} {halt.by} {halt.since.timestamp()} {latest}".encode()).hexdigest()[:16]


async def later_command(connection: Connection, ledger: Ledger, command: Command) -> str | None:
    """Returns the name of a later command that overrules this one, if there is one."""
    now = await database_time(connection)
    query = "SELECT name, max(issued) FROM commands WHERE ledger_id = $1 AND id <> $2 AND issued <= $3 GROUP BY name"
    rows = await connection.fetch(query, ledger.id, storable(command.id), now)
    return overruled_by(command, {row[0]: row[1] for row in rows}, ledger.risk, now)


async def apply_command_once(
    connection: Connection, ledger: Ledger, switch: Switch, command: Command, now: datetime
) -> None:
    """Applies the command under the ledger's lock, unless it was seen before or a later one overrules it."""
    if not await record_command(connection, ledger.id, command):
        return
    if later := await later_command(connection, ledger, command):
        ledger.log_event(now, "command_ignored", f"an earlier {switch} was ignored, because a {later} came after it")
    else:
        apply_command(ledger, switch, now)


async def delete_agent_memory(connection: Connection, ledger_id: str, agent: str) -> None:
    """Deletes what the agent has learned. The model selector also keeps the comparison of A and B."""
    agents = [agent, "instructions_trial"] if agent == "model_selector" else [agent]
    for table in ("agent_memory", "council_memory"):
        await connection.execute(f"DELETE FROM {table} WHERE ledger_id = $1 AND agent = ANY($2)", ledger_id, agents)
