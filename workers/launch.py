"""Opening a desk or a replay in Postgres, and starting its workflow."""

import secrets
from dataclasses import replace
from hashlib import sha256

from temporalio.client import Client, WorkflowHandle
from temporalio.common import WorkflowIDConflictPolicy

from activities.messages import DeskRef
from steadyhand.clock import MarketClock, WallClock
from steadyhand.cycle.roster import Roster
from steadyhand.errors import UserError
from steadyhand.execution.desk import new_ledger
from steadyhand.market.history import check_references
from steadyhand.market.market import Market
from steadyhand.market.recorded import RecordedMarket
from steadyhand.market.recording import Recording
from steadyhand.store.database import Database, encode
from steadyhand.store.desks import (
    Setup,
    StoredDesk,
    create_desk,
    find_desk,
    require_kind,
    require_not_retired,
    unfinished_replay,
)
from workers.connection import with_search_attributes
from workers.queues import queue_of
from workflows.desk import MOST_EVENTS, DeskStart, DeskWorkflow
from workflows.labels import attributes, desk_id
from workflows.policies import TASK_TIMEOUT
from workflows.status import Status

DeskHandle = WorkflowHandle[DeskWorkflow, Status]


async def open_desk(database: Database, roster: Roster, market: Market) -> StoredDesk:
    """Returns the stored desk of this name with the settings that it has, or creates one with the roster's."""
    settings = roster.settings
    if desk := await find_desk(database, settings.name):
        require_not_retired(desk)
        require_kind(desk, settings.mode)
        return desk
    await check_references(market, roster.lineup.depth)
    ledger = await new_ledger(secrets.token_hex(16), settings, market, WallClock())
    return await create_desk(database, Setup(settings, roster.lineup, market.source), ledger)


async def open_replay(database: Database, roster: Roster, recording: Recording, market: RecordedMarket) -> StoredDesk:
    """Returns an unfinished replay of the same config and data, or a new one with its own name and queues."""
    market.load_references(roster.lineup.depth.references)
    setup = Setup(roster.settings, roster.lineup, market.source, recording)
    resume_key = sha256(encode(setup).encode()).hexdigest()
    if desk := await unfinished_replay(database, resume_key):
        return desk
    ledger_id = secrets.token_hex(16)
    name = f"{roster.settings.name[:60]}-replay-{ledger_id[:6]}"
    settings = roster.settings.model_copy(update={"name": name, "mode": "paper", "task_queue": name})
    ledger = await new_ledger(ledger_id, settings, market, MarketClock(recording.start))
    return await create_desk(database, replace(setup, settings=settings), ledger, resume_key)


async def start_desk(client: Client, desk: StoredDesk, most_events: int = MOST_EVENTS) -> DeskHandle:
    """Starts the desk's workflow, or returns the one that is running."""
    settings = desk.settings
    deciders = ", ".join(desk.setup.lineup.strategies) or "manual orders"

    async def start(searchable: bool) -> DeskHandle:
        ref = DeskRef(
            ledger_id=desk.ledger_id,
            name=settings.name,
            revision=desk.revision,
            market_time=desk.setup.recording.start if desk.setup.recording else None,
            account_queue=queue_of("account", settings),
            searchable=searchable,
        )
        return await client.start_workflow(
            "Desk",
            DeskStart(desk=ref, most_events=most_events),
            id=desk_id(settings.name),
            task_queue=queue_of("desk", settings),
            id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
            task_timeout=TASK_TIMEOUT,
            search_attributes=attributes(ref),
            memo={"ledger": desk.ledger_id},
            static_summary=f"{desk.kind}: {deciders} on {settings.timeframe}",
        )

    handle = await with_search_attributes(client, start)
    if await (await handle.describe()).memo_value("ledger", None) != desk.ledger_id:
        raise UserError(
            f"Temporal runs {handle.id} for a ledger that this database does not have. If the database was lost, put "
            "its backup back with `steadyhand restore FILE --replace`, because the old desk's coins and stops may "
            "still be at the exchange. Otherwise check DATABASE_URL. Only if you want a new desk, terminate that "
            "workflow or use another name."
        )
    return handle_of(client, settings.name)


def handle_of(client: Client, name: str) -> DeskHandle:
    return client.get_workflow_handle_for(DeskWorkflow.run, desk_id(name))
