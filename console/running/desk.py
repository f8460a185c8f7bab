"""Opens or rejoins a desk, and runs it with a worker until the process is told to stop."""

import asyncio
from collections.abc import Awaitable
from dataclasses import replace

from console.connections import started_services
from console.desk_client import DeskClient
from console.running.config_reload import apply_config, in_background, may_have_desks, try_loading
from console.running.supervision import start_or_rejoin, supervise
from console.running.worker import WorkerSetup, check_models, existing_desk, running_worker
from console.terminal import note
from steadyhand.cycle.roster import Roster
from steadyhand.errors import UserError
from steadyhand.portfolio.book import unfunded_warnings
from steadyhand.store.desks import require_kind, require_not_retired
from steadyhand.store.ledger import PostgresLedger
from workers.launch import open_desk

_LOADING_SECONDS = 5
"""An open desk's guard waits this long for the strategies to load, so that its first cycle has the new config."""
_APPLYING_SECONDS = 15
"""`run` waits this long for a changed config to be applied, with the guard at work, and then goes on meanwhile."""


async def run_desk(setup: WorkerSetup) -> None:
    settings, config_error = setup.settings, setup.config_error
    async with in_background(try_loading(settings)) as loading:
        if not may_have_desks():
            await _roster_of(loading)
        async with started_services() as (client, database, endpoints):
            if known := await existing_desk(database, setup):
                require_not_retired(known)
                await asyncio.wait([loading], timeout=_LOADING_SECONDS)
            else:
                settings = (await _roster_of(loading)).settings
                setup = replace(setup, settings=settings)
            if known and known.settings.task_queue != settings.task_queue:
                raise UserError(f"this desk's task_queue is {known.settings.task_queue!r}, and cannot change")
            async with running_worker(client, database, setup) as (desks, stop):
                await check_models(database, setup, known)
                desk = known or await open_desk(database, await _roster_of(loading), desks.exchange(settings.exchange))
                require_kind(desk, settings.mode)
                unfunded = unfunded_warnings(await PostgresLedger(database, desk.ledger_id).read(), desk.settings)
                handle = await start_or_rejoin(client, database, desk)
                desk_client = DeskClient.connected(settings.name, database, client)
                applying = (
                    asyncio.sleep(0) if config_error else apply_config(database, desk, desk_client, settings, loading)
                )
                async with in_background(applying) as applied, in_background(stop.wait()) as stopped:
                    if loading.done() and isinstance(loading.result(), Roster):
                        await asyncio.wait([applied, stopped], timeout=_APPLYING_SECONDS, return_when="FIRST_COMPLETED")
                    note(f"The {desk.kind} desk {settings.name!r} is running. Ctrl-C stops this worker.")
                    for warning in unfunded:
                        note(warning)
                    if endpoints.ui_url:
                        note(f"Watch it at {endpoints.ui_url}/namespaces/{client.namespace}/workflows/{handle.id}")
                    await supervise(client, database, desk, stop)


async def _roster_of(loading: Awaitable[Roster | UserError]) -> Roster:
    """Returns the roster or raises its error, since a new desk is not opened without its strategies."""
    if isinstance(loaded := await loading, UserError):
        raise loaded
    return loaded
