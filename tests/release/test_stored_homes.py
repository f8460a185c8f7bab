"""What each release stored opens whole in this version."""

import gzip
import json
import secrets
from dataclasses import replace

import pytest
from temporalio.client import WorkflowHistory

from steadyhand.config import amend
from steadyhand.store.backup import load
from steadyhand.store.database import open_database
from steadyhand.store.desks import all_desks, save_setup
from tests.release.record import HOMES, contents
from tests.support.histories import replay_history
from tests.support.rig import BTC, Rig
from workers.worker import WORKFLOWS
from workflows.study import StudyWorkflow

each_release = pytest.mark.parametrize("release", sorted(HOMES.iterdir()), ids=lambda folder: folder.name)


def unpacked(path):
    return json.loads(gzip.decompress(path.read_bytes()))


def assert_holds(found, expected, place=""):
    """A later version may add keys."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_holds(found[key], value, f"{place}.{key}")
    elif isinstance(expected, list):
        assert len(found) == len(expected), place
        for index, value in enumerate(expected):
            assert_holds(found[index], value, f"{place}[{index}]")
    else:
        assert found == expected, place


@each_release
async def test_its_database_and_data_open_whole_and_its_desk_trades_on(endpoints, tmp_path, release):
    name = f"release_{secrets.token_hex(4)}"
    async with open_database(endpoints.database_url) as database:
        await database.execute(f"CREATE DATABASE {name}")
    own = replace(endpoints, database_url=f"{endpoints.database_url.rpartition('/')[0]}/{name}")
    async with Rig(own, tmp_path) as rig:
        async with rig.database.acquire() as connection, connection.transaction():
            await load(connection, release / "database.zip")
        assert_holds(await contents(rig.database, release / "data"), unpacked(release / "contents.json.gz"))

        (desk,) = (desk for desk in await all_desks(rig.database) if desk.kind == "paper" and not desk.retired)
        settings = amend(desk.settings, {"exchange": {"base_url": rig.exchange.url}})
        await save_setup(rig.database, desk.ledger_id, replace(desk.setup, settings=settings))
        rig.name = settings.name
        await rig.start(name=settings.name, task_queue=settings.task_queue, symbols=settings.symbols)
        await rig.handle.signal("flatten")
        await rig.ledger(lambda ledger: not ledger.positions and not ledger.intents)
        await rig.assert_safe()
        assert (BTC, "flatten") in [(trade.symbol, trade.exit_reason) for trade in (await rig.store.trades())[-2:]]


@each_release
async def test_its_workflow_histories_replay(release):
    for path in (release / "histories").iterdir():
        saved = unpacked(path)
        await replay_history(WorkflowHistory.from_json(saved["id"], saved["history"]))


def test_every_workflow_has_a_saved_history():
    assert len({path.name.partition("-")[0] for path in HOMES.glob("*/histories/*")}) == len(
        [*WORKFLOWS, StudyWorkflow]
    )
