"""Starts the desk's workflow for `run`, and restarts it if Temporal loses it."""

import asyncio
from contextlib import suppress

from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.service import RPCError, RPCStatusCode

from console.running.desk_log import DeskLog
from console.terminal import note
from steadyhand.alerts.destinations import destinations
from steadyhand.errors import UserError
from steadyhand.execution.stop_loss import is_protected
from steadyhand.store.database import DATABASE_ERRORS, Database
from steadyhand.store.desks import StoredDesk, desk_of_ledger
from steadyhand.store.ledger import PostgresLedger
from workers.launch import DeskHandle, handle_of, start_desk
from workers.watchdog import abnormal_ending, report_outage

_CANCEL_SECONDS = 30
# A destination that stays down holds `run` for a minute and a half. A sender's claim lapses within that time.
_ALERT_UNSENT = """
SELECT true FROM events WHERE ledger_id = $1 AND alert AND kind = 'workflow_ended' AND time > now() - interval '90 s'
AND (SELECT count(*) FROM alert_channels WHERE ledger_id = $1 AND last_event >= seq) < $2
"""


async def start_or_rejoin(client: Client, database: Database, desk: StoredDesk) -> DeskHandle:
    """Starts or rejoins the workflow. If its last run was ended, this first alerts and applies its unread signals."""
    handle = handle_of(client, desk.settings.name)
    with suppress(RPCError, TimeoutError):
        async with asyncio.timeout(_CANCEL_SECONDS):
            # A cancel that has waited for a worker would end the run that this one joins.
            while (described := await handle.describe()).status == WorkflowExecutionStatus.RUNNING:
                if not described.raw_description.workflow_extended_info.cancel_requested:
                    break
                await asyncio.sleep(0.5)
        if outage := abnormal_ending(described):
            await report_outage(client, database, desk, outage)
    return await start_desk(client, desk)


async def supervise(client: Client, database: Database, desk: StoredDesk, stop: asyncio.Event) -> None:
    """Logs what the desk does and restarts a lost workflow, until `stop` is set or the desk is retired."""
    desk_log, stopped = await DeskLog.from_now(database, desk), asyncio.ensure_future(stop.wait())

    async def poll() -> None:
        with suppress(*DATABASE_ERRORS):
            await desk_log.log_new()
            if (await desk_of_ledger(database, desk.ledger_id)).retired:
                note(f"The desk {desk.settings.name!r} is retired, so this worker stops.")
                stop.set()
                return
        with suppress(RPCError):
            await _restart_if_lost(client, database, desk)

    while not stop.is_set():
        polling = asyncio.ensure_future(poll())
        await asyncio.wait([stopped, polling], return_when=asyncio.FIRST_COMPLETED)
        if not polling.cancel():
            polling.result()
        await asyncio.wait([stopped], timeout=2)


async def _restart_if_lost(client: Client, database: Database, desk: StoredDesk) -> None:
    """Restarts the desk's workflow if it is not running, unless somebody cancelled or terminated it."""
    state = outage = None
    try:
        described = await handle_of(client, desk.settings.name).describe()
        state, outage = described.status, abnormal_ending(described)
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
    if outage:
        # Without Postgres there is neither an alert nor a new start, so the next poll tries again.
        try:
            await report_outage(client, database, desk, outage)
            if state in (WorkflowExecutionStatus.TERMINATED, WorkflowExecutionStatus.CANCELED):
                await _exit_when_safe(database, desk)
                return
        except DATABASE_ERRORS:
            return
    if state not in (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.CONTINUED_AS_NEW):
        note("Temporal no longer runs the desk. Starting it again, from its ledger.")
        await start_desk(client, desk)


async def _exit_when_safe(database: Database, desk: StoredDesk) -> None:
    """Ends `run` with an error, unless an order, a missing stop, a flatten or the alert is still pending."""
    ledger = await PostgresLedger(database, desk.ledger_id).read()
    if ledger.retired or any(intent.proposal.role != "stop" for intent in ledger.intents.values()):
        return
    if ledger.risk.flattening and ledger.positions:
        return
    if not all(is_protected(ledger, position) for position in ledger.positions.values()):
        return
    if await database.fetchval(_ALERT_UNSENT, desk.ledger_id, len(destinations(desk.settings.alerts.urls_env))):
        return
    raise UserError("the desk's workflow was ended in Temporal, so nothing guards it; `steadyhand run` starts it again")
