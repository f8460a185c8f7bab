"""Stores a small home of this version, from synthetic data, for later versions to open.

python -m tests.release.record
"""

import asyncio
import gzip
import json
import tomllib
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

from pydantic_core import to_jsonable_python

from activities.messages import DeskRef
from steadyhand.clock import wall_time
from steadyhand.config import amend, build_settings
from steadyhand.execution.transfer_request import TransferRequest
from steadyhand.market.folder import read_candles, read_funding, write_candles, write_funding
from steadyhand.market.recording import Recording
from steadyhand.market.synthetic import synthetic_candles, synthetic_funding
from steadyhand.portfolio.snapshot import snapshot
from steadyhand.research.drift.daily import measure_if_due
from steadyhand.research.drift.result import Drift
from steadyhand.research.study.trial import Trial
from steadyhand.store.backup import back_up
from steadyhand.store.checkpoints import Checkpoint, CheckpointStore
from steadyhand.store.cycles import CycleStore
from steadyhand.store.database import decode
from steadyhand.store.desks import all_desks
from steadyhand.store.drift_reports import DriftReports
from steadyhand.store.ledger import PostgresLedger
from steadyhand.store.studies import TrialStore, all_studies
from tests.support.faults import Fault
from tests.support.interference import Around
from tests.support.models import ModelServer, decision, trading
from tests.support.parity import both_runs
from tests.support.rig import BTC, Rig
from tests.support.services import running_services
from tests.workflows.test_study import packed, run_to_its_end
from workers.retiring import retire_desk
from workflows.desk import DeskWorkflow, ResetRequest

HOMES = Path(__file__).parent / "homes"
START = datetime(2024, 1, 1, tzinfo=UTC)
MOST_OF_A_KIND = 6
TRIALS = 8


async def contents(database, data):
    """What a later version must find, at least."""
    desks = {}
    for desk in await all_desks(database):
        store, cycles = PostgresLedger(database, desk.ledger_id), CycleStore(database, desk.ledger_id)
        journal, records = await store.journal(), [await cycles.record(log.id) for log in await cycles.logs()]
        checkpoints = CheckpointStore(database, desk.ledger_id)
        drift = (await DriftReports(database, desk.ledger_id).latest()).body
        desks[desk.settings.name] = {
            "settings": desk.settings,
            "book": snapshot(await store.read(), START),
            "fills": journal.bookings,
            "trades": journal.trades,
            "equity": list(journal.equity),
            "events": journal.events,
            "cycles": records,
            "payments": journal.payments,
            "transfers": journal.transfers,
            "checkpoints": [decode(Checkpoint, each) for each in await checkpoints.changes(START, wall_time())],
            "drift": drift and decode(Drift, drift),
        }
    studies = {
        study.id: [decode(Trial, result) for result in await TrialStore(database, study.id).results(0, TRIALS)]
        for study in await all_studies(database)
    }
    closes, rates = read_candles(data, BTC, "1h").close, read_funding(data, BTC).rate
    return to_jsonable_python({"desks": desks, "studies": studies, "closes": closes.tolist(), "rates": rates.tolist()})


class NoTraining(Around):
    async def around(self, name, call, run):
        return "nothing was trained" if name == "retraining" else await run()


async def trade(rig):
    """The desk is left running, with a position and a resting order."""
    keys = {"symbols": [BTC, "ETH/USDT"], "strategies": ["trend"], "strategy_folder": "/", "guard_seconds": 2}
    await rig.start([NoTraining()], **keys)
    await rig.handle.signal("flatten")
    await rig.status(lambda status: not status.positions and not status.restrictions)
    await rig.handle.execute_update(DeskWorkflow.reset, ResetRequest())
    await rig.handle.execute_update(DeskWorkflow.reset, ResetRequest(agent="trend"))
    await rig.handle.execute_update(DeskWorkflow.reconfigure, amend(rig.settings, {"risk": {"daily_loss_pct": 2}}))
    rig.misbehave(Fault("submit", "refuse", times=100, kind="stop"))
    await asyncio.gather(rig.buy(), return_exceptions=True)
    await rig.ledger(lambda ledger: not ledger.intents)
    await rig.handle.execute_update(DeskWorkflow.reset, ResetRequest())
    rig.misbehave(Fault("submit", "drop_reply", kind="ioc"))
    await rig.buy()
    await (await rig.order("move_stop", stop=round(rig.price() * Decimal("0.96"), 2))).result()
    for action, amount in (("add", 5000), ("remove", 1000)):
        await rig.handle.execute_update(DeskWorkflow.transfer, TransferRequest(id=action, action=action, amount=amount))
    await rig.order(symbol="ETH/USDT", limit=round(rig.price("ETH/USDT") * Decimal("0.99"), 2))
    await rig.ledger(lambda ledger: (entry := ledger.working("ETH/USDT", "entry")) and entry.state == "open")
    await rig.handle.signal("pause")
    await rig.ledger(lambda ledger: ledger.risk.paused)
    desk = DeskRef(ledger_id=rig.desk.ledger_id, name=rig.name, account_queue="")
    await rig.client.execute_workflow("Retraining", desk, id=f"retraining-{rig.name}", task_queue=rig.name)


async def replay_a_council(rig):
    def in_and_out(request):
        action = "CLOSE" if '"positions": {}' not in json.dumps(request.facts) else "LONG"
        return trading(lambda market: decision(market["close"], action))(request)

    with ModelServer(in_and_out) as models:
        settings = build_settings({"preset": "council", "symbols": [BTC], "models": [models.table()]})
        recording = Recording(START, START + timedelta(days=1), seed=1)
        await both_runs(rig.client, rig.database, settings, recording, most_events=80)
    (desk,) = await all_desks(rig.database)
    await measure_if_due(rig.database, desk, wall_time())


async def retire_a_desk(endpoints, scratch):
    async with Rig(endpoints, scratch) as rig:
        await rig.open(strategy_folder="/")
        await retire_desk(rig.database, rig.desk)


async def run_a_study(rig):
    _, package = packed(rig, trials=TRIALS)
    await run_to_its_end(rig, package)


async def save_histories(client, folder):
    """One of each shape, without the names and paths of the machine that made it."""
    folder.mkdir()
    shapes = {}
    async for run in client.list_workflows():
        history = await client.get_workflow_handle(run.id, run_id=run.run_id).fetch_history()
        scheduled = (event.activity_task_scheduled_event_attributes for event in history.events)
        shape = (run.status, *(step.activity_type.name for step in scheduled if step.activity_type.name))
        shapes.setdefault(run.workflow_type, {})[shape] = history
    for kind, histories in shapes.items():
        for number, history in enumerate(list(histories.values())[-MOST_OF_A_KIND:]):
            events = json.loads(history.to_json(), object_hook=_anonymous)
            document = json.dumps({"id": history.workflow_id, "history": events})
            (folder / f"{kind}-{number}.json.gz").write_bytes(gzip.compress(document.encode(), mtime=0))


def _anonymous(fields):
    return {
        name: value
        for name, value in fields.items()
        if name not in ("identity", "stackTrace", "stickyExecutionTaskQueue")
    }


async def record(endpoints, scratch, folder):
    end = START + timedelta(days=2)
    write_candles(folder / "data", BTC, synthetic_candles(BTC, "1h", START, end, 1))
    write_funding(folder / "data", BTC, synthetic_funding(BTC, START, end, 1))
    async with Rig(endpoints, scratch) as rig:
        await replay_a_council(rig)
        await retire_a_desk(endpoints, scratch)
        await run_a_study(rig)
        await trade(rig)
        await rig.stop_worker()
        await save_histories(rig.client, folder / "histories")
        await back_up(rig.database, folder / "database.zip")
        expected = json.dumps(await contents(rig.database, folder / "data"))
        (folder / "contents.json.gz").write_bytes(gzip.compress(expected.encode(), mtime=0))


if __name__ == "__main__":
    version = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]["version"]
    (stored := HOMES / version).mkdir(parents=True)
    with (
        TemporaryDirectory() as scratch,
        mock.patch.dict("os.environ", STEADYHAND_HOME=scratch),
        running_services(Path(scratch)) as endpoints,
    ):
        asyncio.run(record(endpoints, Path(scratch), stored))
