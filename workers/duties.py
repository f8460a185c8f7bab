"""What a worker does beside Temporal's tasks: alerts, the watchdog, the heartbeat, pruning, and a clean stop."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import asynccontextmanager, suppress
from datetime import timedelta

from prometheus_client import Counter
from temporalio.client import Client

from activities.desks import Desks
from steadyhand.alerts.destinations import beat, destinations, heartbeat_url
from steadyhand.alerts.notices import notice_silence, summarise_day
from steadyhand.alerts.sender import AlertSender
from steadyhand.clock import wall_time
from steadyhand.errors import Unavailable
from steadyhand.execution.protection import is_protected
from steadyhand.settings.desk import Settings
from steadyhand.store.database import DATABASE_ERRORS, Database
from steadyhand.store.desks import all_desks, desks_on_queue, find_desk
from steadyhand.store.ledger import PostgresLedger
from steadyhand.store.pruning import prune
from workers.watchdog import LOOK_SECONDS, Watchdog

log = logging.getLogger(__name__)
HEARTBEATS = Counter("steadyhand_heartbeats", "Calls to the heartbeat URL.", ["outcome"])

ORDERS_SECONDS = 20
"""How long a stopping worker goes on working for orders that are under way."""
_LAST_ALERTS_SECONDS = 5
_CATCHING_UP = timedelta(minutes=2)
"""A worker that has just started finds every guard late, and is about to cure that itself."""


def check_environment(settings: Settings) -> None:
    """A mistyped URL is refused at the start, and not found out on the night that it is needed."""
    destinations(settings.alerts.urls_env)
    heartbeat_url(settings.alerts)


@asynccontextmanager
async def on_duty(database: Database, settings: Settings) -> AsyncIterator[None]:
    """Alerts for every desk on the config's queues, which this worker serves too; the heartbeat for its own."""
    courier, began = AlertSender(database), wall_time()

    async def look_at_desks() -> None:
        await courier.serve(await desks_on_queue(database, settings.task_queue))
        for desk in courier.desks.values():
            await summarise_day(database, desk, wall_time())
            if wall_time() - began > _CATCHING_UP:
                await notice_silence(database, desk, wall_time())

    async def prune_all() -> None:
        for desk in await all_desks(database):
            if pruned := await prune(database, desk, wall_time()):
                log.info("Pruned %d old cycles of %s", pruned, desk.settings.name)

    duties = [_every(10, look_at_desks), _every(1, courier.dispatch), _every(3600, prune_all)]
    if url := heartbeat_url(settings.alerts):
        duties.append(_every(settings.alerts.heartbeat_seconds, lambda: heartbeat(database, settings.name, url)))
    tasks = [asyncio.create_task(duty) for duty in duties]
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        with suppress(*DATABASE_ERRORS):
            await asyncio.wait_for(courier.dispatch(), 2)
        await courier.settle(_LAST_ALERTS_SECONDS)


@asynccontextmanager
async def watching(client: Client, desks: Desks, settings: Settings, queues: Collection[str]) -> AsyncIterator[None]:
    """The watchdog over the workflows of every desk on the config's queues."""
    watchdog = Watchdog(client, desks, settings.task_queue, queues)
    task = asyncio.create_task(_every(LOOK_SECONDS, watchdog.look))
    try:
        yield
    finally:
        task.cancel()
        watchdog.stop()


async def heartbeat(database: Database, name: str, url: str) -> None:
    """A recent round of the guard shows that Temporal, Postgres and the workers on both queues are all up."""
    if (desk := await find_desk(database, name)) and desk.is_guarded(wall_time()):
        try:
            await beat(url)
            HEARTBEATS.labels("sent").inc()
        except Unavailable as error:
            HEARTBEATS.labels("failed").inc()
            log.warning("The heartbeat was not delivered: %s", error)


async def finish_orders(database: Database, task_queue: str) -> None:
    """Temporal's own drain ends with the running activity, which may be the buy that comes before the stop."""

    async def under_way() -> bool:
        for desk in await desks_on_queue(database, task_queue):
            ledger = await PostgresLedger(database, desk.ledger_id).read()
            resting = [i for i in ledger.intents.values() if i.state == "open" and i.order.kind in ("stop", "limit")]
            bare = not all(is_protected(ledger, position) for position in ledger.positions.values())
            if bare or len(resting) < len(ledger.intents):
                return True
        return False

    with suppress(*DATABASE_ERRORS):
        async with asyncio.timeout(ORDERS_SECONDS):
            if await under_way():
                log.info(
                    "Finishing the orders under way, for up to %d s. A second signal ends at once.", ORDERS_SECONDS
                )
                while await under_way():
                    await asyncio.sleep(0.2)


async def _every(seconds: float, duty: Callable[[], Awaitable[None]]) -> None:
    """No duty's failure may end the worker, or the duty."""
    told = None
    while True:
        try:
            await duty()
            told = None
        except DATABASE_ERRORS as error:
            # Once, since an outage fails a duty every second.
            if told != (told := repr(error)):
                log.warning("Postgres failed a background duty: %s", told)
        except Exception:
            log.exception("A background duty failed")
        await asyncio.sleep(seconds)
