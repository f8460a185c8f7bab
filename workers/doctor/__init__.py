"""The checks of `steadyhand doctor`, each with its remedy. They start nothing and send no order."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from pathlib import Path

from steadyhand.errors import UserError
from steadyhand.settings.desk import Settings
from steadyhand.store.database import open_database
from steadyhand.store.desks import find_desk
from workers import services
from workers.connection import connect
from workers.doctor import desk_checks, environment, installation
from workers.doctor.finding import Finding


async def findings(home: Path, settings: Settings) -> AsyncIterator[Finding]:
    """Runs every check. One whose service is down is left out, after that service's own finding."""
    async with AsyncExitStack() as stack:
        database = desk = None
        try:
            database = await stack.enter_async_context(open_database(services.database_url(home)))
        except UserError as error:
            yield Finding("postgres", "failed", str(error), "Run `steadyhand up`, or check DATABASE_URL.")
        else:
            desk = await find_desk(database, settings.name)
            yield await installation.check_postgres(database)
            if desk and desk.retired:
                yield Finding("desk", "ok", desk.retirement)
                return
        try:
            client = await connect(services.temporal_address(home))
        except UserError as error:
            yield Finding("temporal", "failed", str(error), "Run `steadyhand up`, or check the TEMPORAL_ variables.")
        else:
            async for finding in installation.check_temporal(client, desk.settings if desk else settings):
                yield finding
        yield installation.check_disk(home)
        for finding in environment.check_secrets(settings):
            yield finding
        async for finding in environment.check_market_data(settings):
            yield finding
        if database:
            async for finding in desk_checks.check_desk(database, desk, settings):
                yield finding
