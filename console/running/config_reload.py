"""Applies the config to an existing desk. That may hold positions, so it starts even if a strategy is broken."""

import asyncio
import os
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from time import monotonic
from typing import Any, TypeVar

from console.desk_client import DeskClient
from console.desk_results import RequestRefused
from console.options import config_path
from console.terminal import note
from steadyhand.clock import wall_time
from steadyhand.config import describe_differences, differences, load_settings
from steadyhand.cycle.roster import Roster, file_of
from steadyhand.errors import UserError
from steadyhand.home import home
from steadyhand.isolation.loading import load_roster
from steadyhand.settings.desk import Settings
from steadyhand.store.database import DATABASE_ERRORS, Database
from steadyhand.store.desks import StoredDesk, desk_of_ledger
from steadyhand.store.ledger import PostgresLedger
from workers.services.postgres import Postgres

T = TypeVar("T")

_KEYS_NOT_NEEDED_TO_GUARD = ("strategies", "strategy_folder", "parameters", "mandates", "models", "council", "telegram")
"""A worker needs none of these keys from its own config, since an open desk has them stored."""
_RETRY_SECONDS = 60
"""Strategies that did not load are tried again this often, and as soon as one of their files changes."""


def may_have_desks() -> bool:
    """Whether a database exists. Without one, a wrong config is refused before any service is installed."""
    return bool(os.environ.get(Postgres.variable)) or os.access(Postgres(home()).data, os.F_OK)


def read_config(config: Path | None, preset: str | None) -> tuple[Settings, UserError | None]:
    """Loads the settings. If only keys that the guard does not need are wrong, it returns the rest and the error."""
    try:
        return load_settings(config_path(config), preset), None
    except UserError as config_error:
        if may_have_desks():
            with suppress(UserError):
                return load_settings(config_path(config), preset, without=_KEYS_NOT_NEEDED_TO_GUARD), config_error
        raise


async def warn_and_alert(database: Database, desk: StoredDesk, kind: str, message: str) -> None:
    note(f"WARNING: {message}")
    with suppress(*DATABASE_ERRORS):
        async with PostgresLedger(database, desk.ledger_id).edit() as ledger:
            ledger.log_event(wall_time(), kind, message, alert=True)


async def warn_not_applied(database: Database, desk: StoredDesk, cause: object) -> None:
    message = f"NOT APPLIED, so the desk runs with its earlier config: {cause}"
    await warn_and_alert(database, desk, "config_refused", message)


async def try_loading(settings: Settings) -> Roster | UserError:
    try:
        return await load_roster(settings)
    except UserError as error:
        return error


async def check_strategies(database: Database, desk: StoredDesk) -> None:
    """Warns now if this worker cannot load the desk's strategies, since the next cycle may be hours away."""
    if isinstance(failure := await try_loading(desk.settings), UserError):
        await _warn_not_loaded(database, desk, failure)


async def apply_config(
    database: Database,
    desk: StoredDesk,
    client: DeskClient,
    settings: Settings,
    loading: "asyncio.Task[Roster | UserError]",
) -> None:
    """Gives the desk the config once its strategies load, unless the desk has been given another one by then."""
    loaded, files, reported = await loading, None, None
    while isinstance(loaded, UserError):
        if reported != (reported := str(loaded)):
            await _warn_not_loaded(database, desk, loaded)
            if any(not key.startswith("mandates.") for key in differences(desk.settings, settings)):
                note("The changes in the config are NOT APPLIED until every strategy loads.")
        retry_at = monotonic() + _RETRY_SECONDS
        while _file_versions(settings) == files and monotonic() < retry_at:
            await asyncio.sleep(1)
        files = _file_versions(settings)
        loaded = await try_loading(settings)
        if not await _has_same_revision(database, desk):
            return
    if reported:
        note("Every strategy loads now.")
    changes = differences(desk.settings, loaded.settings)
    if not changes and desk.setup.lineup == loaded.lineup:
        return
    for change in describe_differences(changes):
        note(f"Changed in the config: {change}")
    try:
        await client.reconfigure_when_ready(loaded.settings)
        note("The changes are applied.")
    except RequestRefused as refusal:
        await warn_not_applied(database, desk, refusal)
    except UserError:
        note("The desk has not confirmed the changes. `steadyhand reconfigure` sends them again.")


@asynccontextmanager
async def in_background(work: Coroutine[Any, Any, T]) -> AsyncIterator["asyncio.Task[T]"]:
    task = asyncio.create_task(work)
    try:
        yield task
    finally:
        task.cancel()
        await asyncio.wait([task])


async def _warn_not_loaded(database: Database, desk: StoredDesk, failure: UserError) -> None:
    message = f"the desk runs and guards its positions without a strategy that does not load: {failure}"
    await warn_and_alert(database, desk, "load_failed", message)


async def _has_same_revision(database: Database, desk: StoredDesk) -> bool:
    """Whether nobody has reconfigured the desk since it was read. If Postgres is down, this waits for it."""
    while True:
        with suppress(*DATABASE_ERRORS):
            return (await desk_of_ledger(database, desk.ledger_id)).revision == desk.revision
        await asyncio.sleep(2)


def _file_versions(settings: Settings) -> dict[str, tuple[int, int]]:
    versions = {}
    for entry in settings.strategies:
        with suppress(OSError, ValueError):
            status = file_of(entry, settings.strategy_folder).stat()
            versions[entry] = (status.st_mtime_ns, status.st_size)
    return versions
