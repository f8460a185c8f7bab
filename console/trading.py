"""What `run` and `worker` do."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from temporalio.client import Client, WorkflowExecutionStatus, WorkflowUpdateFailedError
from temporalio.service import RPCError, RPCStatusCode

from console.live import live_accounts, require_consent
from console.options import settings_of
from console.session import carry_out, started_services, temporal
from console.stopping import stop_request
from console.terminal import note
from steadyhand.config import differences, suggestion
from steadyhand.errors import UserError
from steadyhand.home import home
from steadyhand.model.money import plain
from steadyhand.roster import Roster, assemble
from steadyhand.store.cycles import CycleStore
from steadyhand.store.database import DATABASE_ERRORS, Database, open_database
from steadyhand.store.desks import StoredDesk
from steadyhand.store.ledger import PostgresLedger
from workers import services
from workers.launch import DeskHandle, handle_of, open_desk, start_desk
from workers.queues import ROLES, queues_of
from workers.worker import serving
from workflows.desk import DeskWorkflow
from workflows.labels import reason


def run(config: Path | None, preset: str | None, live: bool) -> None:
    roster = assemble(settings_of(config, preset))
    require_consent(roster.settings, live)
    carry_out(_run(roster, live))


def worker(roles: Sequence[str], config: Path | None, preset: str | None, live: bool) -> None:
    for role in roles:
        if role not in ROLES:
            raise UserError(f"there is no queue {role!r}{suggestion(role, ROLES)}; the queues: {', '.join(ROLES)}")
    settings = settings_of(config, preset)
    queues = queues_of(settings, [role for role in ROLES if role in roles or not roles])
    if trades := "account" in queues.values():
        require_consent(settings, live)

    async def serve() -> None:
        async with open_database(services.database_url(home())) as database:
            client, stop = await temporal(), stop_request()
            async with (
                live_accounts(database, settings, live and trades) as accounts,
                serving(client, database, queues, accounts=accounts),
            ):
                note(f"Working on {', '.join(queues)}.")
                await stop.wait()

    carry_out(serve())


async def _run(roster: Roster, live: bool) -> None:
    settings = roster.settings
    async with started_services() as (client, database, endpoints):
        async with (
            live_accounts(database, settings, live) as accounts,
            serving(client, database, queues_of(settings), accounts=accounts) as desks,
        ):
            desk = await open_desk(database, roster, desks.exchange(settings.exchange))
            handle = await _rejoin(client, database, desk, roster)
            stop = stop_request()
            note(f"The {desk.kind} desk {settings.name!r} is running. Ctrl-C stops this worker.")
            if endpoints.ui_url:
                note(f"Watch it at {endpoints.ui_url}/namespaces/{client.namespace}/workflows/{handle.id}")
            await _attend(client, database, desk, stop)
        with suppress(*DATABASE_ERRORS):
            note(await what_stays_open(database, desk))


async def _rejoin(client: Client, database: Database, desk: StoredDesk, roster: Roster) -> DeskHandle:
    """A change that cannot be applied does not keep the desk, and its guard, from running."""
    changes = differences(desk.settings, roster.settings)
    if "task_queue" in changes:
        raise UserError(f"this desk's task_queue is {desk.settings.task_queue!r}, and cannot change")
    handle = await start_desk(client, desk)
    if not changes and desk.setup.lineup == roster.lineup:
        return handle
    for key, (old, new) in changes.items():
        note(f"Changed in the config: {key}: {old} -> {new}")
    try:
        await handle.execute_update(DeskWorkflow.reconfigure, roster.settings)
        note("The changes are applied.")
    except WorkflowUpdateFailedError as error:
        note(f"NOT APPLIED, so the desk runs with its earlier config: {reason(error.cause)}")
    return handle


async def _attend(client: Client, database: Database, desk: StoredDesk, stop: asyncio.Event) -> None:
    """Print what the desk does, and start its workflow again if Temporal has lost it."""
    ledger, cycles = PostgresLedger(database, desk.ledger_id), CycleStore(database, desk.ledger_id)
    seen_event, seen_cycle = max((number for number, _ in await ledger.events()), default=0), None
    stopped = asyncio.ensure_future(stop.wait())

    async def look() -> None:
        nonlocal seen_event, seen_cycle
        with suppress(*DATABASE_ERRORS):
            for seen_event, event in await ledger.events(seen_event):  # noqa: B007, B020
                print(f"{event.time:%F %T} {'ALERT ' if event.alert else ''}{event.message}", flush=True)
            for log in await cycles.logs(1):
                if log.outcome != "running" and log.id != seen_cycle:
                    seen_cycle = log.id
                    print(f"{log.time:%F %T} {log.id}: {log.outcome}", flush=True)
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


async def what_stays_open(database: Database, desk: StoredDesk) -> str:
    positions = (await PostgresLedger(database, desk.ledger_id).read()).positions.values()
    if not positions:
        return f"{desk.settings.name} has no open position."
    held = ", ".join(f"{plain(p.quantity)} {p.symbol} (stop {plain(p.stop)})" for p in positions)
    stops = (
        "Their stops rest at the exchange"
        if desk.kind == "live"
        else "Their paper stops are settled when it runs again"
    )
    return (
        f"{desk.settings.name} still holds {held}. {stops}, but without a worker nothing takes targets, "
        "trails stops, follows exit signals or checks the loss limits."
    )
