"""The desks and replays that a database holds."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

import asyncpg

from steadyhand.cycle.roster import Lineup
from steadyhand.errors import DeskRetired, UserError
from steadyhand.market.recording import Recording
from steadyhand.model.timeframe import utc
from steadyhand.portfolio.ledger import Ledger
from steadyhand.risk.entry_status import EntryStatus, entry_status, replay_ended
from steadyhand.risk.health import Health
from steadyhand.settings.desk import Settings
from steadyhand.store.database import Connection, Database, decode, encode
from steadyhand.store.ledger import RETIRED_AT, PostgresLedger, ledger_state
from steadyhand.store.paper import paper_state
from steadyhand.venues.paper.account import PaperAccount

_DESKS = f"SELECT id, kind, created, revision, setup, resume_key, health, guarded, {RETIRED_AT} AS retired FROM ledgers"


@dataclass(frozen=True, slots=True)
class Setup:
    """All that a worker needs to serve a desk, apart from secrets."""

    settings: Settings
    lineup: Lineup
    source: str
    """The name under which the desk's candles are stored."""
    recording: Recording | None = None


@dataclass(frozen=True, slots=True)
class StoredDesk:
    ledger_id: str
    kind: Literal["paper", "live", "replay"]
    created: datetime
    revision: int
    setup: Setup
    finished: bool
    health: Health
    last_guard_round: datetime | None
    retired: datetime | None = None

    @property
    def settings(self) -> Settings:
        return self.setup.settings

    @property
    def has_ended(self) -> bool:
        return self.finished or self.retired is not None

    @property
    def retirement(self) -> str:
        """The reason why a retired desk refuses to run or to take a command."""
        return f"the desk {self.settings.name} was retired on {self.retired:%F}, and only its records remain"

    def is_guarded(self, now: datetime, grace_from: datetime | None = None) -> bool:
        """Returns whether the guard's last round, or `grace_from`, is recent, allowing a missed and a slow round."""
        if self.retired:
            return True  # It has nothing left to guard.
        longest_gap = timedelta(seconds=2 * self.settings.guard_seconds + 60)
        return any(time and now - time <= longest_gap for time in (self.last_guard_round, grace_from))

    def entries(self, ledger: Ledger, now: datetime, *, worker_answers: bool = True) -> EntryStatus:
        """Returns whether the desk may open a position. A replay is judged at its own market time."""
        settings, since = self.settings, self.last_guard_round or self.created
        if self.finished:
            return replay_ended(settings.name)
        no_worker = None if worker_answers else "no worker answers"
        if self.kind == "replay":
            now = max(ledger.opened, utc(ledger.cursors.last_equity_bar * settings.bar_seconds))
        elif not self.is_guarded(now, grace_from=since):
            no_worker = f"the guard has not run since {since:%F %H:%M} UTC"
        if no_worker:
            no_worker += ", so nothing takes targets, trails stops or checks the loss limits"
        return entry_status(ledger, settings, self.health, now, no_worker)


async def create_desk(database: Database, setup: Setup, ledger: Ledger, resume_key: str | None = None) -> StoredDesk:
    """Stores a new desk and returns it. If another process has just made the same desk, that one is returned."""
    settings = setup.settings
    kind = "replay" if setup.recording else settings.mode
    async with database.acquire() as connection, connection.transaction():
        made = await connection.fetchval(
            "INSERT INTO ledgers (id, desk, kind, setup, resume_key, state) VALUES ($1, $2, $3, $4, $5, $6) "
            "ON CONFLICT DO NOTHING RETURNING true",
            *(ledger.id, settings.name, kind, encode(setup), resume_key, ledger_state(ledger)),
        )
        if made and ledger.journal:
            async with PostgresLedger(database, ledger.id).edit_within(connection) as stored:
                stored.journal += ledger.journal
        if made and kind != "live":
            account = paper_state(PaperAccount(dict(settings.capital)))
            await connection.execute("INSERT INTO paper_accounts VALUES ($1, $2)", ledger.id, account)
    return (resume_key and await unfinished_replay(database, resume_key)) or await desk_named(database, settings.name)


def require_not_retired(desk: StoredDesk) -> None:
    if desk.retired:
        raise DeskRetired(f"{desk.retirement}. For a new desk, give the config another `name`")


def require_kind(desk: StoredDesk, mode: str) -> None:
    if desk.kind != mode:
        raise UserError(
            f"the desk {desk.settings.name!r} has a {desk.kind} ledger, which never becomes a {mode} one: "
            "give this desk another name"
        )


async def all_desks(database: Database) -> list[StoredDesk]:
    query = f"{_DESKS} ORDER BY kind = 'replay', {RETIRED_AT} IS NOT NULL, created DESC"
    return [_desk(row) for row in await database.fetch(query)]


async def desks_on_queue(database: Database, task_queue: str) -> list[StoredDesk]:
    """Returns the paper and live desks that use this task queue."""
    query = f"{_DESKS} WHERE kind <> 'replay' AND setup -> 'settings' ->> 'task_queue' = $1"
    return [_desk(row) for row in await database.fetch(query, task_queue)]


async def find_desk(database: Database, name: str) -> StoredDesk | None:
    return await _one(database, "desk", name)


async def desk_named(database: Database, name: str) -> StoredDesk:
    if desk := await find_desk(database, name):
        return desk
    others = ", ".join(desk.settings.name for desk in (await all_desks(database))[:10])
    hint = f". For --desk: {others}" if others else ""
    raise UserError(f"there is no desk {name!r}; `steadyhand run` starts it{hint}")


async def desk_of_ledger(database: Database, ledger_id: str) -> StoredDesk:
    if desk := await _one(database, "id", ledger_id):
        return desk
    raise LookupError(f"this database has no ledger {ledger_id}")


async def unfinished_replay(database: Database, resume_key: str) -> StoredDesk | None:
    return await _one(database, "resume_key", resume_key)


async def finish_replay(database: Database, ledger_id: str) -> None:
    await database.execute("UPDATE ledgers SET resume_key = NULL WHERE id = $1", ledger_id)


async def save_setup(connection: Connection, ledger_id: str, setup: Setup) -> None:
    update = "UPDATE ledgers SET setup = $2, revision = revision + 1 WHERE id = $1"
    await connection.execute(update, ledger_id, encode(setup))


async def record_guard_round(database: Database, ledger_id: str) -> None:
    await database.execute("UPDATE ledgers SET guarded = now() WHERE id = $1", ledger_id)


async def save_health(connection: Connection, ledger_id: str, health: Health) -> None:
    await connection.execute("UPDATE ledgers SET health = $2 WHERE id = $1", ledger_id, encode(health))


async def _one(database: Database, column: str, value: str) -> StoredDesk | None:
    row = await database.fetchrow(f"{_DESKS} WHERE {column} = $1", value)
    return _desk(row) if row else None


def _desk(row: asyncpg.Record) -> StoredDesk:
    return StoredDesk(
        row["id"],
        row["kind"],
        row["created"],
        row["revision"],
        decode(Setup, row["setup"]),
        row["kind"] == "replay" and row["resume_key"] is None,
        decode(Health, row["health"] or "{}"),
        row["guarded"],
        row["retired"],
    )
