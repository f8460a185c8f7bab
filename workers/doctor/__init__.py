"""What is wrong with a desk's installation, and what to do about it. It starts nothing and sends no order."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from pathlib import Path

from steadyhand.errors import UserError
from steadyhand.settings.desk import Settings
from steadyhand.store.database import open_database
from steadyhand.store.desks import find_desk
from workers import services
from workers.connection import connect
from workers.doctor import installation, outside, trading
from workers.doctor.finding import Finding


async def findings(home: Path, settings: Settings) -> AsyncIterator[Finding]:
    """A check whose service is away is left out: that service's own finding comes first."""
    async with AsyncExitStack() as stack:
        database = desk = None
        try:
            database = await stack.enter_async_context(open_database(services.database_url(home)))
        except UserError as error:
            yield Finding("postgres", "failed", str(error), "Run `steadyhand up`, or check DATABASE_URL.")
        else:
            desk = await find_desk(database, settings.name)
            yield await installation.postgres(database)
        try:
            client = await connect(services.temporal_address(home))
        except UserError as error:
            yield Finding("temporal", "failed", str(error), "Run `steadyhand up`, or check the TEMPORAL_ variables.")
        else:
            async for finding in installation.temporal(client, desk.settings if desk else settings):
                yield finding
        yield installation.disk(home)
        for finding in outside.secrets(settings):
            yield finding
        async for finding in outside.market(settings):
            yield finding
        if database:
            async for finding in trading.examine(database, desk, settings):
                yield finding
