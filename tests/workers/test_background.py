from types import SimpleNamespace

import asyncpg

from steadyhand.config import build_settings
from tests.support.rig import until
from workers.background import running_watchdog


async def test_a_background_task_outlives_failures_of_postgres_and_logs_each_outage_once(caplog, monkeypatch):
    monkeypatch.setattr("workers.background.CHECK_SECONDS", 0)
    full = asyncpg.DiskFullError("no space left")
    outcomes = [full, full, None, full, full]

    async def fetch(*query):
        if outcomes and (error := outcomes.pop(0)):
            raise error
        return []

    desks = SimpleNamespace(database=SimpleNamespace(fetch=fetch))
    async with running_watchdog(None, desks, build_settings({}), ()):
        await until(lambda: not outcomes)

    assert caplog.text.count("no space left") == 2
