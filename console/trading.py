"""What `run` and `worker` do."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, nullcontext, suppress
from pathlib import Path

from temporalio.client import Client, WorkflowUpdateFailedError

from activities.desks import Desks
from console.dashboard.companion import dashboard_beside
from console.leaving import what_stays_open
from console.live import live_accounts, require_consent
from console.options import settings_of
from console.session import carry_out, started_services, temporal
from console.stopping import stop_request
from console.supervising import supervise
from console.terminal import note
from steadyhand.config import described, differences, suggestion
from steadyhand.council.outfit import check_ready
from steadyhand.errors import UserError
from steadyhand.home import home
from steadyhand.roster import Roster, assemble
from steadyhand.settings.desk import Settings
from steadyhand.store.database import DATABASE_ERRORS, Database, open_database
from steadyhand.store.desks import StoredDesk, find_desk
from workers import services
from workers.duties import check_environment, finish_orders, on_duty
from workers.launch import DeskHandle, open_desk, start_desk
from workers.monitoring import Monitoring, monitored
from workers.queues import ROLES, Role, queues_of
from workers.telemetry import export_sdk_metrics
from workers.worker import serving
from workflows.desk import DeskWorkflow
from workflows.labels import reason

Listen = tuple[str, int | None]
"""The host and the port for /metrics and /healthz."""


def run(
    roles: Sequence[str], config: Path | None, preset: str | None, live: bool, listen: Listen, dashboard: bool
) -> None:
    roster = assemble(settings_of(config, preset))
    queues = _queues(roster.settings, roles)
    require_consent(roster.settings, live)
    check_environment(roster.settings)
    monitoring = _monitoring(*listen)
    with dashboard_beside() if dashboard else nullcontext():
        carry_out(_run(roster, queues, live, monitoring))


def worker(roles: Sequence[str], config: Path | None, preset: str | None, live: bool, listen: Listen) -> None:
    settings = settings_of(config, preset)
    queues = _queues(settings, roles)
    if trades := "account" in queues.values():
        require_consent(settings, live)
    check_environment(settings)
    monitoring = _monitoring(*listen)

    async def serve() -> None:
        async with (
            open_database(services.database_url(home())) as database,
            _working(await temporal(), database, settings, queues, live and trades, monitoring) as (_, stop),
        ):
            if "llm" in queues.values():
                await _check_models(database, settings)
            note(f"Working on {', '.join(queues)}.")
            await stop.wait()

    carry_out(serve())


def _queues(settings: Settings, roles: Sequence[str]) -> dict[str, Role]:
    for role in roles:
        if role not in ROLES:
            raise UserError(f"there is no queue {role!r}{suggestion(role, ROLES)}; the queues: {', '.join(ROLES)}")
    return queues_of(settings, [role for role in ROLES if role in roles or not roles])


def _monitoring(host: str, port: int | None) -> Monitoring | None:
    return Monitoring(host, port, export_sdk_metrics()) if port else None


@asynccontextmanager
async def _working(
    client: Client,
    database: Database,
    settings: Settings,
    queues: Mapping[str, Role],
    live: bool,
    monitoring: Monitoring | None,
) -> AsyncIterator[tuple[Desks, asyncio.Event]]:
    """A worker with its duties, and the event that asks it to stop. It drains when the block ends."""
    async with live_accounts(database, settings, live) as accounts:
        stop = stop_request()
        async with (
            monitored(client, database, monitoring, stop) if monitoring else nullcontext(),
            on_duty(database, settings),
            serving(client, database, queues, accounts=accounts) as desks,
        ):
            yield desks, stop
            await finish_orders(database, settings.task_queue)
    with suppress(*DATABASE_ERRORS):
        if desk := await find_desk(database, settings.name):
            note(await what_stays_open(database, desk))


async def _run(roster: Roster, queues: Mapping[str, Role], live: bool, monitoring: Monitoring | None) -> None:
    settings = roster.settings
    async with (
        started_services() as (client, database, endpoints),
        _working(client, database, settings, queues, live, monitoring) as (desks, stop),
    ):
        if "llm" in queues.values():
            await _check_models(database, settings)
        desk = await open_desk(database, roster, desks.exchange(settings.exchange))
        handle = await _rejoin(client, desk, roster)
        note(f"The {desk.kind} desk {settings.name!r} is running. Ctrl-C stops this worker.")
        if endpoints.ui_url:
            note(f"Watch it at {endpoints.ui_url}/namespaces/{client.namespace}/workflows/{handle.id}")
        await supervise(client, database, desk, stop)


async def _check_models(database: Database, settings: Settings) -> None:
    """A desk that may hold positions runs without its models sooner than not at all."""
    try:
        check_ready(settings)
    except UserError as error:
        if not await find_desk(database, settings.name):
            raise
        note(f"WARNING: {error}")


async def _rejoin(client: Client, desk: StoredDesk, roster: Roster) -> DeskHandle:
    """A change that cannot be applied does not keep the desk, and its guard, from running."""
    changes = differences(desk.settings, roster.settings)
    if "task_queue" in changes:
        raise UserError(f"this desk's task_queue is {desk.settings.task_queue!r}, and cannot change")
    handle = await start_desk(client, desk)
    if not changes and desk.setup.lineup == roster.lineup:
        return handle
    for change in described(changes):
        note(f"Changed in the config: {change}")
    try:
        await handle.execute_update(DeskWorkflow.reconfigure, roster.settings)
        note("The changes are applied.")
    except WorkflowUpdateFailedError as error:
        note(f"NOT APPLIED, so the desk runs with its earlier config: {reason(error.cause)}")
    return handle
