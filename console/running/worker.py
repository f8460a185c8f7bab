"""Runs a worker in this process, for `run` and `worker`."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, nullcontext, suppress

from temporalio.client import Client

from activities.desks import Desks
from console.running.config_reload import warn_and_alert, warn_not_applied
from console.running.live_account import live_accounts
from console.running.shutdown import stop_event
from console.terminal import note
from console.views.open_positions import describe_open_positions
from steadyhand.config import suggestion
from steadyhand.council.factory import check_ready
from steadyhand.errors import UserError
from steadyhand.settings.desk import Settings
from steadyhand.store.database import DATABASE_ERRORS, Database
from steadyhand.store.desks import StoredDesk, find_desk
from workers.background import background_tasks, finish_orders, running_watchdog
from workers.monitoring import Monitoring, serving_health_and_metrics
from workers.queues import ROLES, WorkerRole, queues_of
from workers.telemetry import export_sdk_metrics
from workers.worker import serving


def queues_for(settings: Settings, roles: Sequence[str]) -> dict[str, WorkerRole]:
    for role in roles:
        if role not in ROLES:
            raise UserError(f"there is no queue {role!r}{suggestion(role, ROLES)}; the queues: {', '.join(ROLES)}")
    return queues_of(settings, [role for role in ROLES if role in roles or not roles])


def monitoring_on(host: str, port: int | None) -> Monitoring | None:
    return Monitoring(host, port, export_sdk_metrics()) if port else None


@asynccontextmanager
async def running_worker(
    client: Client,
    database: Database,
    settings: Settings,
    queues: Mapping[str, WorkerRole],
    live: bool,
    monitoring: Monitoring | None,
) -> AsyncIterator[tuple[Desks, asyncio.Event]]:
    """Runs a worker during the block, and yields its desks and the stop event. Open orders finish at the end."""
    async with live_accounts(database, settings, live) as accounts:
        stop = stop_event()
        async with (
            serving_health_and_metrics(client, database, monitoring, stop) if monitoring else nullcontext(),
            background_tasks(database, settings),
            serving(client, database, queues, accounts=accounts) as desks,
            running_watchdog(client, desks, settings, queues),
        ):
            yield desks, stop
            await finish_orders(database, settings.task_queue)
    with suppress(*DATABASE_ERRORS):
        if desk := await find_desk(database, settings.name):
            note(await describe_open_positions(database, desk))


async def existing_desk(database: Database, settings: Settings, config_error: UserError | None) -> StoredDesk | None:
    """Finds the config's desk. A config error is only a warning if the desk exists, and is raised if it does not."""
    desk = await find_desk(database, settings.name)
    if config_error:
        if desk is None:
            raise config_error
        await warn_not_applied(database, desk, config_error)
    return desk


async def check_models(database: Database, settings: Settings) -> None:
    """Checks that the models can be called. An existing desk may hold positions, so it is only warned."""
    try:
        check_ready(settings)
    except UserError as error:
        if not (desk := await find_desk(database, settings.name)):
            raise
        await warn_and_alert(database, desk, "load_failed", str(error))
