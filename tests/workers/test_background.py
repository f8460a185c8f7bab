import asyncio

import asyncpg

from tests.support.rig import until
from workers.background import _every


async def test_a_duty_that_postgres_fails_goes_on_and_is_logged_once_for_each_spell(caplog):
    full = asyncpg.DiskFullError("no space left")
    outcomes = [full, full, None, full, full]

    async def duty():
        if outcomes and (error := outcomes.pop(0)):
            raise error

    task = asyncio.create_task(_every(0, duty))
    await until(lambda: not outcomes)
    task.cancel()
    assert caplog.text.count("no space left") == 2
