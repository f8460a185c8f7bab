"""A worker's background tasks: sending alerts, the watchdog, the heartbeat, pruning, drift, and a clean stop."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import asynccontextmanager, suppress
from datetime import timedelta

from prometheus_client import Counter
from temporalio.client import Client

from activities.desks import Desks
from steadyhand.alerts.destinations import destinations, heartbeat_url, send_heartbeat
from steadyhand.alerts.notices import alert_if_unguarded, log_daily_summary
from steadyhand.alerts.sender import AlertSender
from steadyhand.clock import wall_time
from steadyhand.errors import Unavailable
from steadyhand.execution.stop_loss import is_protected
from steadyhand.research.drift.daily import measure_if_due
from steadyhand.settings.desk import Settings
from steadyhand.store.database import DATABASE_ERRORS, Database
from steadyhand.store.desks import all_desks, desks_on_queue, find_desk
from steadyhand.store.ledger import PostgresLedger
from steadyhand.store.pruning import prune
from workers.watchdog import CHECK_SECONDS, Watchdog

log = logging.getLogger(__name__)
HEARTBEATS = Counter("steadyhand_heartbeats", "Calls to the heartbeat URL.", ["outcome"])

FINISH_ORDERS_SECONDS = 20
"""How long a stopping worker goes on working for orders that are under way."""
_LAST_ALERTS_SECONDS = 5
_DRIFT_CHECK_SECONDS = 600
_STARTUP_GRACE = timedelta(minutes=2)
"""How long a new worker waits before it alerts about late guards, which it is about to run itself."""


def check_environment(settings: Settings) -> None:
    """Refuses a mistyped alert or heartbeat URL at the start, rather than on the night that it is needed."""
    destinations(settings.alerts.urls_env)
    heartbeat_url(settings.alerts)


@asynccontextmanager
async def background_tasks(database: Database, settings: Settings) -> AsyncIterator[None]:
    """Sends alerts for every desk on the config's queues and the heartbeat for its own, and prunes old cycles."""
    sender, started = AlertSender(database), wall_time()

    async def refresh_desks() -> None:
        await sender.set_desks(await desks_on_queue(database, settings.task_queue))
        for desk in sender.desks.values():
            await log_daily_summary(database, desk, wall_time())
            if wall_time() - started > _STARTUP_GRACE:
                await alert_if_unguarded(database, desk, wall_time())

    async def prune_all() -> None:
        for desk in await all_desks(database):
            if pruned := await prune(database, desk, wall_time()):
                log.info("Pruned %d old cycles of %s", pruned, desk.settings.name)

    loops = [_every(10, refresh_desks), _every(1, sender.dispatch), _every(3600, prune_all)]
    if url := heartbeat_url(settings.alerts):
        loops.append(_every(settings.alerts.heartbeat_seconds, lambda: heartbeat(database, settings.name, url)))
    tasks = [asyncio.create_task(loop) for loop in loops]
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        with suppress(*DATABASE_ERRORS):
            await asyncio.wait_for(sender.dispatch(), 2)
        await sender.wait_for_sends(_LAST_ALERTS_SECONDS)


@asynccontextmanager
async def running_watchdog(
    client: Client, desks: Desks, settings: Settings, queues: Collection[str]
) -> AsyncIterator[None]:
    """Runs the watchdog over the workflows of every desk on the config's queues."""
    watchdog = Watchdog(client, desks, settings.task_queue, queues)
    task = asyncio.create_task(_every(CHECK_SECONDS, watchdog.check))
    try:
        yield
    finally:
        task.cancel()
        watchdog.stop()


@asynccontextmanager
async def measuring_drift(database: Database, settings: Settings) -> AsyncIterator[None]:
    """Measures the drift of the desks on the config's queues, one at a time, beside the workflows and not in them."""

    async def measure_all() -> None:
        for desk in await desks_on_queue(database, settings.task_queue):
            await measure_if_due(database, desk, wall_time())

    async def after_the_start() -> None:
        await asyncio.sleep(_STARTUP_GRACE.total_seconds())
        await _every(_DRIFT_CHECK_SECONDS, measure_all)

    task = asyncio.create_task(after_the_start())
    try:
        yield
    finally:
        task.cancel()


async def heartbeat(database: Database, name: str, url: str) -> None:
    """Calls the heartbeat URL if the guard ran recently, which shows that Temporal, Postgres and workers are up.

    A retired desk sends none, or a worker that was left running would hide the death of the next desk with that URL.
    """
    if (desk := await find_desk(database, name)) and not desk.retired and desk.is_guarded(wall_time()):
        try:
            await send_heartbeat(url)
            HEARTBEATS.labels("sent").inc()
        except Unavailable as error:
            HEARTBEATS.labels("failed").inc()
            log.warning("The heartbeat was not delivered: %s", error)


async def finish_orders(database: Database, task_queue: str) -> None:
    """Waits for the orders under way. Temporal alone would stop after a buy, before its stop is placed."""

    async def under_way() -> bool:
        for desk in await desks_on_queue(database, task_queue):
            ledger = await PostgresLedger(database, desk.ledger_id).read()
            resting = [i for i in ledger.intents.values() if i.state == "open" and i.order.kind in ("stop", "limit")]
            unprotected = not all(is_protected(ledger, position) for position in ledger.positions.values())
            if unprotected or len(resting) < len(ledger.intents):
                return True
        return False

    with suppress(*DATABASE_ERRORS):
        async with asyncio.timeout(FINISH_ORDERS_SECONDS):
            if await under_way():
                message = "Finishing the orders under way, for up to %d s. A second signal ends at once."
                log.info(message, FINISH_ORDERS_SECONDS)
                while await under_way():
                    await asyncio.sleep(0.2)


async def _every(seconds: float, job: Callable[[], Awaitable[None]]) -> None:
    """Runs a job again and again. A failure is logged, and ends neither the loop nor the worker."""
    last_error = None
    while True:
        try:
            await job()
            last_error = None
        except DATABASE_ERRORS as error:
            # Once, since an outage fails a task every second.
            if last_error != (last_error := repr(error)):
                log.warning("Postgres failed a background task: %s", last_error)
        except Exception:
            log.exception("A background task failed")
        await asyncio.sleep(seconds)
