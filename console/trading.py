"""What `run` and `worker` do."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Mapping, Sequence
from contextlib import asynccontextmanager, nullcontext, suppress
from pathlib import Path

from temporalio.client import Client

from activities.desks import Desks
from console.dashboard.companion import dashboard_beside
from console.leaving import what_stays_open
from console.live import live_accounts, require_consent
from console.rejoining import (
    apply_config,
    check_strategies,
    in_background,
    may_have_desks,
    read_config,
    try_loading,
    warn,
    warn_not_applied,
)
from console.session import run_async, started_services, temporal
from console.stopping import stop_request
from console.supervising import start_or_rejoin, supervise
from console.terminal import note
from steadyhand.config import suggestion
from steadyhand.council.factory import check_ready
from steadyhand.cycle.roster import Roster
from steadyhand.errors import UserError
from steadyhand.home import home
from steadyhand.settings.desk import Settings
from steadyhand.store.database import DATABASE_ERRORS, Database, open_database
from steadyhand.store.desks import StoredDesk, find_desk, require_kind
from workers import services
from workers.duties import check_environment, finish_orders, on_duty, watching
from workers.launch import open_desk
from workers.monitoring import Monitoring, monitored
from workers.queues import ROLES, WorkerRole, queues_of
from workers.telemetry import export_sdk_metrics
from workers.worker import serving

Listen = tuple[str, int | None]
"""The host and the port for /metrics and /healthz."""
_LOADING_SECONDS = 5
"""An open desk's guard waits this long for the strategies to load, so that its first cycle has the new config."""
_APPLYING_SECONDS = 15
"""`run` waits this long for a changed config to be applied, with the guard at work, and then goes on meanwhile."""


def run(
    roles: Sequence[str], config: Path | None, preset: str | None, live: bool, listen: Listen, dashboard: bool
) -> None:
    settings, mistake = read_config(config, preset)
    queues = _queues(settings, roles)
    require_consent(settings, live)
    check_environment(settings)
    monitoring = _monitoring(*listen)
    with dashboard_beside() if dashboard else nullcontext():
        run_async(_run(settings, mistake, queues, live, monitoring))


def worker(roles: Sequence[str], config: Path | None, preset: str | None, live: bool, listen: Listen) -> None:
    settings, mistake = read_config(config, preset)
    queues = _queues(settings, roles)
    if trades := "account" in queues.values():
        require_consent(settings, live)
    check_environment(settings)
    monitoring = _monitoring(*listen)

    async def serve() -> None:
        async with open_database(services.database_url(home())) as database:
            desk = await _already_open(database, settings, mistake)
            async with (
                _working(await temporal(), database, settings, queues, live and trades, monitoring) as (_, stop),
                in_background(check_strategies(database, desk))
                if desk and "desk" in queues.values()
                else nullcontext(),
            ):
                if "llm" in queues.values():
                    await _check_models(database, desk.settings if desk and mistake else settings)
                note(f"Working on {', '.join(queues)}.")
                await stop.wait()

    run_async(serve())


def _queues(settings: Settings, roles: Sequence[str]) -> dict[str, WorkerRole]:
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
    queues: Mapping[str, WorkerRole],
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
            watching(client, desks, settings, queues),
        ):
            yield desks, stop
            await finish_orders(database, settings.task_queue)
    with suppress(*DATABASE_ERRORS):
        if desk := await find_desk(database, settings.name):
            note(await what_stays_open(database, desk))


async def _run(
    settings: Settings,
    mistake: UserError | None,
    queues: Mapping[str, WorkerRole],
    live: bool,
    monitoring: Monitoring | None,
) -> None:
    async with in_background(try_loading(settings)) as loading:
        if not may_have_desks():
            await _required(loading)
        async with started_services() as (client, database, endpoints):
            if known := await _already_open(database, settings, mistake):
                await asyncio.wait([loading], timeout=_LOADING_SECONDS)
            else:
                settings = (await _required(loading)).settings
            if known and known.settings.task_queue != settings.task_queue:
                raise UserError(f"this desk's task_queue is {known.settings.task_queue!r}, and cannot change")
            async with _working(client, database, settings, queues, live, monitoring) as (desks, stop):
                if "llm" in queues.values():
                    await _check_models(database, known.settings if known and mistake else settings)
                desk = known or await open_desk(database, await _required(loading), desks.exchange(settings.exchange))
                require_kind(desk, settings.mode)
                handle = await start_or_rejoin(client, database, desk)
                applying = asyncio.sleep(0) if mistake else apply_config(database, desk, handle, settings, loading)
                async with in_background(applying) as applied, in_background(stop.wait()) as stopped:
                    if loading.done() and isinstance(loading.result(), Roster):
                        await asyncio.wait([applied, stopped], timeout=_APPLYING_SECONDS, return_when="FIRST_COMPLETED")
                    note(f"The {desk.kind} desk {settings.name!r} is running. Ctrl-C stops this worker.")
                    if endpoints.ui_url:
                        note(f"Watch it at {endpoints.ui_url}/namespaces/{client.namespace}/workflows/{handle.id}")
                    await supervise(client, database, desk, stop)


async def _required(loading: Awaitable[Roster | UserError]) -> Roster:
    """A new desk is not opened without its strategies."""
    if isinstance(loaded := await loading, UserError):
        raise loaded
    return loaded


async def _already_open(database: Database, settings: Settings, mistake: UserError | None) -> StoredDesk | None:
    """The config's desk, if it is open. A mistake in the config is a warning then, and refuses a new desk."""
    desk = await find_desk(database, settings.name)
    if mistake:
        if desk is None:
            raise mistake
        await warn_not_applied(database, desk, mistake)
    return desk


async def _check_models(database: Database, settings: Settings) -> None:
    """A desk that may hold positions runs without its models sooner than not at all."""
    try:
        check_ready(settings)
    except UserError as error:
        if not (desk := await find_desk(database, settings.name)):
            raise
        await warn(database, desk, "load_failed", str(error))
