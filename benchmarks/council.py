"""What the council costs in time and in memory.

python benchmarks/council.py

The models are a loopback server that takes two seconds over each reply.
"""

import asyncio
import os
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter, process_time

import numpy as np
from targets import conclude
from temporalio.client import Client

from steadyhand.config import build_settings
from steadyhand.council.lessons.bank import LessonBank
from steadyhand.council.lessons.embeddings import DIMENSIONS, embed
from steadyhand.cycle.roster import assemble
from steadyhand.market.recording import Recording
from steadyhand.store.database import Database, open_database
from steadyhand.store.lessons import PostgresLessonStore
from steadyhand.store.llm_calls import PostgresCallLog
from tests.support.models import ModelServer, Says, follows_the_trend
from tests.support.services import running_services
from workers.connection import connect
from workers.launch import open_replay, start_desk
from workers.queues import queues_of
from workers.worker import serving

START, BAR, BARS = datetime(2024, 1, 1, tzinfo=UTC), timedelta(hours=4), 5
REPLY_SECONDS, LESSONS, RECALLS = 2, 5000, 100
HEAVY = ("anthropic", "fastembed", "onnxruntime", "openai", "torch")


async def replay(client: Client, database: Database, **keys: object) -> str:
    roster = assemble(build_settings({"preset": "council", **keys}))
    recording = Recording(START, START + BARS * BAR, seed=1)
    desk = await open_replay(database, roster, recording, recording.load(roster.settings))
    async with serving(client, database, queues_of(desk.settings)):
        await (await start_desk(client, desk)).result()
    return desk.ledger_id


async def overlap(client: Client, database: Database) -> tuple[float, float]:
    """The seconds from a bar's first request to its last reply, and the sum of its nine calls' own times."""
    with ModelServer(lambda request: Says(follows_the_trend(request).texts, seconds=REPLY_SECONDS)) as server:
        models = [server.table("anthropic", "a"), server.table("openai", "b"), server.table("openai", "c")]
        ledger = await replay(client, database, models=models, council={"analyst": False, "lessons": False})
    log, starts = PostgresCallLog(database, ledger), sorted(request.time for request in server.requests)
    assert len(starts) == 9 * BARS
    together = median(starts[first + 8] - starts[first] + REPLY_SECONDS for first in range(0, len(starts), 9))
    return together, median([sum(c.latency_seconds for c in await log.at(START + bar * BAR)) for bar in range(BARS)])


async def recall(database: Database) -> tuple[list[float], list[float], float]:
    """Milliseconds for each whole recall and for each bare query, and the recall's CPU time outside Postgres.

    The stored vectors are random: an exact scan takes as long whatever they hold.
    """
    store = PostgresLessonStore(database, "benchmark")
    bank = LessonBank(store, store.ledger_id, b"key", embed)
    vectors = np.random.default_rng(0).normal(size=(LESSONS, DIMENSIONS))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    text = "On BTC/USDT in a regime of trend up, volatility normal, the neutral trader's long lost, and ended by stop."
    await database.executemany(
        "INSERT INTO lessons VALUES ('benchmark', $1, $2, $2, $3, $4, $5::real[])",
        [(str(n), START, text, bank.sign(str(n), START, text), vector.tolist()) for n, vector in enumerate(vectors)],
    )
    situation = " ".join(f"{coin}/USDT in a regime of trend up, volatility high." for coin in ("BTC", "ETH", "XRP"))
    [vector], whole, bare, cpu = embed([situation]), [], [], []
    for _ in range(RECALLS):
        began, used = perf_counter(), process_time()
        assert len((await bank.recall(situation, START)).lessons) == 5
        middle = perf_counter()
        cpu.append(1000 * (process_time() - used))
        await store.nearest(vector, START, 5, only_blind=False)
        whole.append(1000 * (middle - began))
        bare.append(1000 * (perf_counter() - middle))
    return whole, bare, median(cpu)


async def measure(address: str, url: str) -> dict[str, bool]:
    client = await connect(address)
    async with open_database(url) as database:
        await replay(client, database)
        loaded = [name for name in HEAVY if name in sys.modules]
        print(f"Loaded by a replay of council without models: {', '.join(loaded) or 'none of ' + ', '.join(HEAVY)}")
        together, in_turn = await overlap(client, database)
        print(f"Nine calls of {REPLY_SECONDS} s: {together:.2f} s together, {in_turn:.1f} s summed")
        whole, bare, cpu = await recall(database)
        for name, times in (("Five lessons of 5,000", whole), ("The query alone", bare)):
            print(f"{name}: median {median(times):.1f} ms, 95th percentile {np.percentile(times, 95):.1f} ms")
        print(f"CPU time of a recall outside Postgres: {cpu:.1f} ms.")
    return {
        "a desk without models loads none of their libraries": not loaded,
        "the nine calls take less than two would in turn": together < 2 * REPLY_SECONDS,
        "five lessons come back in under 50 ms": median(whole) < 50,
    }


def main() -> None:
    with TemporaryDirectory() as folder:
        os.environ["STEADYHAND_HOME"] = folder
        with running_services(Path(folder)) as endpoints:
            targets = asyncio.run(measure(endpoints.temporal_address, endpoints.database_url))
    conclude(targets)


if __name__ == "__main__":
    main()
