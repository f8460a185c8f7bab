"""Real Temporal and Postgres for a test's home."""

import asyncio
import os
import signal
from contextlib import contextmanager
from unittest import mock

from workers import services
from workers.services.ports import spare_ports
from workers.services.postgres import Postgres
from workers.services.temporal import SPEED, Temporal

CACHING = ("system.forceSearchAttributesCacheRefreshOnRead=false", 'system.namespaceCacheRefreshInterval="2s"')
"""A real Temporal's defaults, which the development server overrides."""


def use_spare_ports(home):
    """Keeps a test off the usual ports, where a real desk's workers may be waiting for their own servers."""
    *temporal, postgres = spare_ports(3)
    Temporal(home).save_ports(temporal)
    Postgres(home).save_ports([postgres])


@contextmanager
def running_services(home):
    """Yields the home's Endpoints. TEMPORAL_ADDRESS and DATABASE_URL are unset until the block ends."""
    with mock.patch.dict(os.environ), mock.patch("workers.services.temporal.SPEED", (*SPEED, *CACHING)):
        for server in (Temporal, Postgres):
            os.environ.pop(server.variable, None)
        if not (home / "services").exists():
            use_spare_ports(home)
        try:
            yield services.up(home, lambda message: None)
        finally:
            services.down(home)


def server_pid(home, name):
    process = {"temporal": Temporal, "postgres": Postgres}[name](home).process()
    return process.pid if process else None


async def kill(home, name):
    """Returns when the server is gone: until then, `up` would take it for running."""
    os.kill(server_pid(home, name), signal.SIGKILL)
    while server_pid(home, name):
        await asyncio.sleep(0.1)


async def up(home):
    return await asyncio.to_thread(services.up, home, lambda message: None)
