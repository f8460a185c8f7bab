"""Runs a worker in this process, for `run` and `worker`."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

from temporalio.client import Client

from activities.desks import Desks
from console.running.config_reload import read_config, warn_and_alert, warn_not_applied
from console.running.live_account import live_accounts, require_live_flag
from console.running.shutdown import stop_event
from console.terminal import note
from console.views.open_positions import describe_open_positions
from steadyhand.config import suggestion
from steadyhand.council.factory import check_ready
from steadyhand.errors import UserError
from steadyhand.settings.desk import Settings
from steadyhand.store.database import DATABASE_ERRORS, Database
from steadyhand.store.desks import StoredDesk, find_desk
from workers.background import background_tasks, check_environment, finish_orders, measuring_drift, running_watchdog
from workers.monitoring import Monitoring, serving_health_and_metrics
from workers.queues import ROLES, WorkerRole, queues_of
from workers.telemetry import export_sdk_metrics
from workers.worker import serving


@dataclass(frozen=True, slots=True)
class WorkerSetup:
    settings: Settings
    config_error: UserError | None
    queues: dict[str, WorkerRole]
    live: bool
    monitoring: Monitoring | None


def prepare_worker(
    config: Path | None, preset: str | None, roles: list[str], live: bool, host: str, port: int | None, hosts_desk: bool
) -> WorkerSetup:
    """Checks the options and the environment before anything starts. A worker that cannot trade ignores --live."""
    settings, config_error = read_config(config, preset)
    for role in roles:
        if role == "research":
            raise UserError(
                "studies get a worker of their own, so that they never delay a desk: "
                "run `steadyhand worker --queue research`, with no other queue"
            )
        if role not in ROLES:
            known = (*ROLES, "research")
            raise UserError(f"there is no queue {role!r}{suggestion(role, known)}; the queues: {', '.join(known)}")
    queues = queues_of(settings, [role for role in ROLES if role in roles or not roles])
    if trades := hosts_desk or "account" in queues.values():
        require_live_flag(settings, live)
    check_environment(settings)
    monitoring = Monitoring(host, port, export_sdk_metrics()) if port else None
    return WorkerSetup(settings, config_error, queues, live and trades, monitoring)


@asynccontextmanager
async def running_worker(
    client: Client, database: Database, setup: WorkerSetup
) -> AsyncIterator[tuple[Desks, asyncio.Event]]:
    """Runs a worker during the block, and yields its desks and the stop event. Open orders finish at the end."""
    settings, queues, monitoring = setup.settings, setup.queues, setup.monitoring
    async with live_accounts(database, settings, setup.live) as accounts:
        stop = stop_event()
        async with (
            serving_health_and_metrics(client, database, monitoring, stop) if monitoring else nullcontext(),
            background_tasks(database, settings),
            serving(client, database, queues, accounts=accounts) as desks,
            running_watchdog(client, desks, settings, queues),
            # Only a worker of this role runs users' strategies.
            measuring_drift(database, settings) if "desk" in queues.values() else nullcontext(),
        ):
            yield desks, stop
            await finish_orders(database, settings.task_queue)
    with suppress(*DATABASE_ERRORS):
        if desk := await find_desk(database, settings.name):
            note(await describe_open_positions(database, desk))


async def existing_desk(database: Database, setup: WorkerSetup) -> StoredDesk | None:
    """Finds the config's desk. A config error is only a warning if the desk exists, and is raised if it does not."""
    desk = await find_desk(database, setup.settings.name)
    if config_error := setup.config_error:
        if desk is None:
            raise config_error
        await warn_not_applied(database, desk, config_error)
    return desk


async def check_models(database: Database, setup: WorkerSetup, known: StoredDesk | None) -> None:
    """Checks that an `llm` worker can call the models. An existing desk may hold positions, so it is only warned."""
    settings = known.settings if known and setup.config_error else setup.settings
    try:
        if "llm" in setup.queues.values():
            check_ready(settings)
    except UserError as error:
        if not (desk := await find_desk(database, settings.name)):
            raise
        await warn_and_alert(database, desk, "load_failed", str(error))
