"""How long the dashboard's pages take over a desk with 10,000 cycles.

    python benchmarks/pages.py

The orders, fills, trades and equity are those of a backtest over that many synthetic bars. The agents' answers and the
calls to models are those of a short replay on Temporal, copied to every bar. It all happens in a temporary home.
"""

import argparse
import asyncio
import os
import re
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from unittest import mock
from urllib.request import urlopen

import psutil
from targets import conclude

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from steadyhand.clock import wall_time
from steadyhand.config import amend, build_settings
from steadyhand.cycle.roster import assemble
from steadyhand.market.history import HistoryDepth
from steadyhand.market.recording import Recording
from steadyhand.model.intent import Intent
from steadyhand.model.timeframe import epoch, last_close
from steadyhand.research.backtest import backtest
from steadyhand.settings.desk import Settings
from steadyhand.store.candles import StoredMarket
from steadyhand.store.database import Database, open_database
from steadyhand.store.desks import Setup, StoredDesk, create_desk, record_guard_round
from steadyhand.store.ledger import PostgresLedger
from tests.support.council import word_counts
from tests.support.models import ModelServer
from tests.support.services import running_services, server_pid
from workers import services
from workers.connection import connect
from workers.launch import open_replay, start_desk
from workers.queues import queues_of
from workers.worker import serving

CYCLES, SAMPLE, LESSONS, ROUNDS, TARGET_MS = 10_000, 8, 5000, 15, 300
DESK = "/desks/long"

# $1 is the long desk's ledger and $2 the sample's.
COPIES = (
    """INSERT INTO cycles (id, ledger_id, time, outcome, error, level, vetoes, results, started, ended)
       SELECT 'cycle-' || date_part('epoch', bar), $1, bar, outcome, error, level, vetoes, results, started, ended
       FROM bars JOIN cycles ON (ledger_id, time) = ($2, sample) ORDER BY bar""",
    """INSERT INTO agent_outputs SELECT $1, bar, agent, body
       FROM bars JOIN agent_outputs ON (ledger_id, time) = ($2, sample) ORDER BY bar""",
    """INSERT INTO llm_calls (ledger_id, time, role, model, asking, prompt_version, instructions, message, chart,
                              outcome, cost_usd, reply, detail, tokens, latency_seconds, cached)
       SELECT $1, bar, role, model, asking, prompt_version, instructions, message, chart,
              outcome, cost_usd, reply, detail, tokens, latency_seconds, cached
       FROM bars JOIN llm_calls ON (ledger_id, time) = ($2, sample) ORDER BY bar""",
    "INSERT INTO council_memory SELECT $1, agent, time, body FROM council_memory WHERE ledger_id = $2",
)


async def sample(database: Database, address: str, settings: Settings, recording: Recording) -> StoredDesk:
    client = await connect(address)
    desk = await open_replay(database, assemble(settings), recording, recording.load(settings))
    with mock.patch("steadyhand.council.factory.embed", word_counts):
        async with serving(client, database, queues_of(desk.settings)):
            await (await start_desk(client, desk)).result()
    return desk


async def fill(endpoints: services.Endpoints) -> None:
    strategies = ["momentum", "funding", "swarm", "trend", "council"]
    keys = {"preset": "arbitrated", "strategies": strategies, "health": {"agent_timeout_seconds": 60}}
    plain = build_settings({"name": "long", **keys})
    bar, end = timedelta(seconds=plain.bar_seconds), last_close(wall_time(), plain.timeframe)
    recording = Recording(end - CYCLES * bar, end, seed=1)
    market = recording.load(plain)
    run = await backtest(plain, market, recording.start, end)
    journal = run.journal
    print(f"{run.cycles:,} cycles, {len(journal.trades):,} trades, {len(journal.intents):,} orders", flush=True)

    async with open_database(endpoints.database_url) as database, database.acquire() as connection:
        with ModelServer() as server:
            settings = amend(plain, {"models": [server.table(model="a", images=False), server.table("openai", "b")]})
            short = replace(recording, start=end - SAMPLE * bar)
            replay = await sample(database, endpoints.temporal_address, settings, short)
        roster = assemble(settings)
        desk = await create_desk(database, Setup(roster.settings, roster.lineup, market.source), run.ledger)
        async with PostgresLedger(database, desk.ledger_id).edit() as ledger:
            ledger.journal += [*map(with_its_cycle, journal.intents.values()), *journal.bookings, *journal.trades]
            ledger.journal += [*journal.events, *journal.equity]
        depth = HistoryDepth(plain.timeframe, {plain.timeframe: CYCLES + 1}, funding=False)
        for symbol in plain.symbols:
            await StoredMarket(database, market.source).copy_candles(market, symbol, depth, end)

        await connection.execute("CREATE TEMPORARY TABLE bars (bar timestamptz, sample timestamptz)")
        bars = [(recording.start + number * bar, short.start + number % SAMPLE * bar) for number in range(CYCLES)]
        await connection.copy_records_to_table("bars", records=bars)
        for statement in COPIES:
            await connection.execute(statement, desk.ledger_id, replay.ledger_id, timeout=900)
        await connection.execute(
            "INSERT INTO lessons SELECT $1, 'BTC/USDT ' || bar, bar, bar, repeat('A lesson. ', 30) || bar, '', "
            "array_fill(0.05::real, ARRAY[384])::vector FROM bars LIMIT $2",
            *(desk.ledger_id, LESSONS),
        )
        await connection.execute("VACUUM ANALYZE", timeout=900)
        await record_guard_round(database, desk.ledger_id)


def with_its_cycle(intent: Intent) -> Intent:
    proposal = intent.proposal
    cycle = f"cycle-{epoch(proposal.time)}" if proposal.reason == "signal" else None
    return replace(intent, proposal=replace(proposal, cycle=cycle))


def measure(url: str, servers: list[psutil.Process]) -> list[float]:
    """Prints each page's times, and returns its median by the clock."""

    def get(path: str) -> str:
        with urlopen(url + path) as response:
            return str(response.read().decode())

    def cpu_seconds() -> float:
        total = 0.0
        for process in (each for server in servers for each in (server, *server.children())):
            with suppress(psutil.NoSuchProcess):
                total += sum(process.cpu_times()[:4])
        return total

    trade = re.findall(f'{DESK}/trades/\\w+(?=")', get(f"{DESK}/trades?page=2"))[0]
    pages = {
        "desks": "/",
        "overview": DESK,
        "equity chart": f"{DESK}/charts/equity",
        "drawdown chart": f"{DESK}/charts/drawdown",
        "candle chart": f"{DESK}/charts/candles?symbol=BTC/USDT",
        "trades": f"{DESK}/trades",
        "one trade": trade,
        "cycles, last page": f"{DESK}/cycles?page={CYCLES // 50}",
        "one cycle": re.findall('/cycles/cycle-[^"]+', get(f"{DESK}/cycles"))[0],
        "agents": f"{DESK}/agents",
        "gate chart": f"{DESK}/charts/weights?strategy=swarm",
        "lessons": f"{DESK}/lessons?order=recalls",
        "events": f"{DESK}/events",
        "metrics": "/metrics",
    }
    print(f"{'ms':20}{'first':>8}{'median':>8}{'slowest':>8}{'CPU':>8}")
    medians = []
    for name, path in pages.items():
        times, cpu = [], 0.0
        for number in range(ROUNDS + 1):
            cpu = cpu_seconds() if number == 1 else cpu
            began = time.perf_counter()
            get(path)
            times.append(1000 * (time.perf_counter() - began))
        first, *later = times
        cpu_ms = 1000 * (cpu_seconds() - cpu) / ROUNDS
        print(f"{name:20}{first:8.0f}{median(later):8.0f}{max(later):8.0f}{cpu_ms:8.0f}", flush=True)
        medians.append(median(later))
    print(f"The dashboard uses {servers[0].memory_info().rss / 1e6:.0f} MB. Load average {os.getloadavg()[0]:.1f}.")
    return medians


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    with TemporaryDirectory() as home, running_services(Path(home)) as endpoints:
        os.environ["STEADYHAND_HOME"] = home
        os.environ.pop("STEADYHAND_DASHBOARD_TOKEN", None)
        asyncio.run(fill(endpoints))
        command = [sys.executable, "-m", "console", "dashboard", "--port", "0"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as dashboard:
            try:
                assert dashboard.stderr is not None
                [url] = re.findall(r"http\S+", dashboard.stderr.readline())
                servers = [psutil.Process(pid) for pid in (dashboard.pid, server_pid(Path(home), "postgres"))]
                slowest = max(measure(url, servers))
            finally:
                dashboard.terminate()
    conclude({f"every page answers in under {TARGET_MS} ms (the slowest median is {slowest:.0f})": slowest < TARGET_MS})


if __name__ == "__main__":
    main()
