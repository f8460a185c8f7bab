"""A desk that an earlier version's own code has started goes on in the same run under this one, and turns quiet."""

import os
import secrets
from dataclasses import replace
from decimal import Decimal

import pytest

from tests.support.drifting import drift_of
from tests.support.histories import replay_history
from tests.support.old_versions import FIRST_RELEASE, checked_out
from tests.support.rig import Rig, until
from tests.workflows.test_quiet_history import assert_takes_the_target, events_added, raise_price
from workers.launch import handle_of

pytestmark = pytest.mark.slow

COMMITS = {"0.1.0": FIRST_RELEASE, "the last with an activity for each round": "0e5f79b"}


@pytest.fixture(params=COMMITS)
def old_source(request, tmp_path):
    return checked_out(COMMITS[request.param], tmp_path)


async def test_a_running_desk_keeps_its_run_and_its_position_and_turns_quiet(rig, old_source):
    name = f"upgrade_{secrets.token_hex(4)}"
    await rig.database.execute(f"CREATE DATABASE {name}")
    url = f"{rig.endpoints.database_url.rpartition('/')[0]}/{name}"
    services = {"DATABASE_URL": url, "TEMPORAL_ADDRESS": rig.endpoints.temporal_address}
    environment = os.environ | services | {"PYTHONPATH": str(old_source), "PYTHONSAFEPATH": "1"}
    rig.configure(guard_seconds=2)
    log = rig.folder / "processes.log"

    async def old_command(*arguments):
        return await rig.spawn("-m", "console", *arguments, "--config", rig.config, env=environment)

    worker = await old_command("run", "--no-dashboard")
    await until(lambda: "is running" in log.read_text() or worker.returncode is not None)
    assert worker.returncode is None, log.read_text()
    rig.handle = handle_of(rig.client, rig.name)
    await rig.status(lambda status: status.last_cycle)
    await rig.buy(target=round(rig.price() * Decimal("1.02"), 2))
    before = await rig.handle.describe()

    async def rounds_leave_events():
        return (await rig.handle.describe()).history_length > before.history_length + 30

    await until(rounds_leave_events)
    worker.terminate()
    await worker.wait()
    run_id = (await rig.handle.describe()).run_id

    async with Rig(replace(rig.endpoints, database_url=url), rig.folder) as new:
        new.name, new.keys, new.exchange, new.handle = rig.name, rig.keys, rig.exchange, rig.handle
        await new.open()
        await new.start_worker()
        assert await events_added(new, 2) == 0
        raise_price(new, 3)
        await assert_takes_the_target(new)
        assert (await new.handle.describe()).run_id == run_id
        await replay_history(await new.handle.fetch_history())

        await new.cycle(bars_ago=1)  # Its checkpoint copies the setup as the old version wrote it.
        drift = await drift_of(new, new.desk)
        assert drift.bars >= 1 and not [note for note in drift.notes if "failed" in note]
