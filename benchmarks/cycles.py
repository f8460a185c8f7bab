"""What a cycle costs beyond Temporal itself, and whether that grows over a long run.

python benchmarks/cycles.py [--cycles 2000]

The peer is a workflow of empty activities in the same steps, on the same server and in the same worker process.
"""

import argparse
import asyncio
import secrets
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

import psutil
from targets import conclude
from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from activities.messages import DeskRef, LoadedDesk
from activities.operation import Operation
from steadyhand.config import load_settings
from steadyhand.cycle.roster import assemble
from steadyhand.market.recording import Recording
from steadyhand.risk.controls import apply_command
from steadyhand.store.cycles import CycleStore
from steadyhand.store.database import Database, open_database
from steadyhand.store.desks import StoredDesk
from steadyhand.store.ledger import PostgresLedger
from tests.support.services import running_services
from workers.connection import connect
from workers.launch import open_replay, start_desk
from workers.queues import queue_of, queues_of
from workers.worker import serving
from workflows.cycle import CycleStart, CycleWorkflow
from workflows.labels import attributes

START, BAR = datetime(2023, 1, 1, tzinfo=UTC), timedelta(hours=4)
STEPS = (1, 2, 2, 1, 1, 1, 1)
"""Market data; two analysts; the strategy and the position tracker; arbitration; allocator; risk; the log."""
PAIRS, WARMUP = 60, 5


@activity.defn
async def nothing() -> None:
    pass


@workflow.defn
class Empty:
    @workflow.run
    async def run(self) -> None:
        for width in STEPS:
            limit = timedelta(seconds=30)
            await asyncio.gather(
                *(workflow.execute_activity(nothing, start_to_close_timeout=limit) for _ in range(width))
            )


async def empty_seconds(client: Client) -> float:
    began = perf_counter()
    await client.execute_workflow(Empty.run, id=secrets.token_hex(8), task_queue="empty")
    return perf_counter() - began


async def new_replay(database: Database, bars: int) -> StoredDesk:
    roster, recording = assemble(load_settings(None, "trend")), Recording(START, START + bars * BAR, seed=1)
    return await open_replay(database, roster, recording, recording.load(roster.settings))


async def overhead(client: Client, database: Database) -> bool:
    desk = await new_replay(database, PAIRS + WARMUP)
    async with PostgresLedger(database, desk.ledger_id).edit() as ledger:
        apply_command(ledger, "pause", START)
    ref = DeskRef(ledger_id=desk.ledger_id, name=desk.settings.name, account_queue=queue_of("account", desk.settings))
    real, empty = [], []
    async with serving(client, database, queues_of(desk.settings)) as desks:
        loaded: LoadedDesk = await Operation(desks).load_desk(ref)
        for bar in range(PAIRS + WARMUP):
            time, began = START + bar * BAR, perf_counter()
            start = CycleStart(desk=ref.model_copy(update={"market_time": time}), plan=loaded.plan, time=time)
            state = await client.execute_workflow(
                CycleWorkflow.run, start, id=f"cycle-{bar}", task_queue=ref.name, search_attributes=attributes(ref)
            )
            real.append(perf_counter() - began)
            assert sum(result.success for result in state.results.values()) + 1 == sum(STEPS)
            empty.append(await empty_seconds(client))
    ours, theirs = median(real[WARMUP:]), median(empty[WARMUP:])
    print(f"cycle {ours * 1000:.0f} ms, empty workflow {theirs * 1000:.0f} ms: {ours / theirs:.2f} times")
    return ours <= 1.5 * theirs


async def flatness(client: Client, database: Database, cycles: int) -> bool:
    """A whole replay, orders and all. An empty workflow runs now and then, to tell a busy machine from growth."""
    desk = await new_replay(database, cycles)
    store, tenths = CycleStore(database, desk.ledger_id), [[] for _ in range(11)]
    async with serving(client, database, queues_of(desk.settings)):
        ending = asyncio.create_task((await start_desk(client, desk)).result())
        while not ending.done():
            sample = (await empty_seconds(client), psutil.Process().memory_info().rss / 1e6)
            tenths[10 * await store.count() // cycles].append(sample)
            await asyncio.wait([ending], timeout=3)
        ending.result()
    spans = await database.fetch(
        "SELECT ended - started FROM cycles WHERE ledger_id = $1 ORDER BY time", desk.ledger_id
    )
    ratios, memory = [], []
    for tenth, samples in enumerate(tenths[:10]):
        part = spans[tenth * cycles // 10 : (tenth + 1) * cycles // 10]
        seconds = median(row[0].total_seconds() for row in part)
        ratios.append(seconds / median(empty for empty, _ in samples))
        memory.append(max(megabytes for _, megabytes in samples))
        print(f"tenth {tenth + 1}: {seconds * 1000:.0f} ms, {ratios[-1]:.2f} times the peer, {memory[-1]:.0f} MB")
    slower, larger = median(ratios[-3:]) / median(ratios[:3]), memory[-1] / memory[1]
    print(f"late against early: {slower:.2f} times the time, {larger:.2f} times the memory")
    return max(slower, larger) <= 1.15


async def main(address: str, url: str, cycles: int) -> dict[str, bool]:
    client = await connect(address)
    peer = Worker(
        client, task_queue="empty", workflows=[Empty], activities=[nothing], workflow_runner=UnsandboxedWorkflowRunner()
    )
    async with open_database(url) as database, peer:
        targets = {"a cycle takes at most 1.5 times the empty workflow": await overhead(client, database)}
        if cycles:
            targets["time and memory grow by at most 15%"] = await flatness(client, database, cycles)
    return targets


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cycles", type=int, default=2000, help="0 leaves the long run out")
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder, running_services(Path(folder)) as endpoints:
        met = asyncio.run(main(endpoints.temporal_address, endpoints.database_url, arguments.cycles))
    conclude(met)
