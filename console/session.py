"""A command's connections to Postgres and Temporal."""

import asyncio
import errno
from collections.abc import AsyncIterator, Coroutine
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path
from typing import Any, TypeVar

from temporalio.client import Client
from temporalio.service import RPCError

from console.options import config_path
from console.terminal import note
from steadyhand.config import desk_name
from steadyhand.errors import UserError
from steadyhand.home import home
from steadyhand.store.database import DATABASE_ERRORS, Database, open_database
from steadyhand.store.desks import StoredDesk, desk_named
from workers import services
from workers.connection import connect

T = TypeVar("T")


def run_async(command: Coroutine[Any, Any, T]) -> T:
    try:
        return asyncio.run(command)
    except RPCError as error:
        raise UserError(f"Temporal did not carry out the request: {error.message}") from None
    except BrokenPipeError:
        raise
    except DATABASE_ERRORS as error:
        if isinstance(error, OSError) and error.filename:
            raise UserError(f"cannot use {error.filename}: {error.strerror}") from None
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise UserError(f"cannot write: {error.strerror}") from None
        raise UserError(f"the connection to Postgres failed: {str(error) or 'no answer'}") from None


@asynccontextmanager
async def started_services() -> AsyncIterator[tuple[Client, Database, services.Endpoints]]:
    """Both services, started first if they are the home's own."""
    endpoints = services.up(home(), note)
    async with open_database(endpoints.database_url) as database:
        yield await connect(endpoints.temporal_address), database, endpoints


@asynccontextmanager
async def stored_desk(config: Path | None, name: str | None) -> AsyncIterator[tuple[Database, StoredDesk]]:
    """The desk that `--desk` names, or else the config. It needs only Postgres."""
    name = named_desk(config, name)
    async with postgres() as database:
        yield database, await desk_named(database, name)


def named_desk(config: Path | None, name: str | None) -> str:
    """Only the name is read, so that a mistake elsewhere in the file does not stand between the operator and `halt`."""
    return name or desk_name(config_path(config))


def postgres() -> AbstractAsyncContextManager[Database]:
    return open_database(services.database_url(home()))


async def temporal() -> Client:
    return await connect(services.temporal_address(home()))
