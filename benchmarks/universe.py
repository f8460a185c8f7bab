"""What many symbols cost: a backtest's memory and time, and how soon a paper desk of 200 decides.

    python -m benchmarks.universe DATA [--only backtest|desk]

The desk runs for about five minutes in a home of its own, on real Temporal and Postgres and a loopback exchange.
"""

import argparse
import asyncio
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from datetime import timedelta
from pathlib import Path

from benchmarks.fleet import Stack, memory, running_stack
from benchmarks.targets import conclude
from steadyhand.clock import wall_time
from steadyhand.config import amend, load_settings
from steadyhand.market.recorded import RecordedMarket
from steadyhand.market.recording import checked_span, read_market
from steadyhand.market.synthetic import synthetic_candles
from steadyhand.model.timeframe import utc
from steadyhand.research.backtest import backtest
from steadyhand.research.summary import summarize
from steadyhand.store.cycles import CycleStore
from steadyhand.store.desks import desk_named, find_desk
from steadyhand.store.ledger import PostgresLedger
from workers.launch import handle_of

ROTATION = Path(__file__).resolve().parents[1] / "examples" / "rotation.toml"
CANDIDATES, MEMBERS, BAR = 500, 200, 60
_NOISE = 1.2
"""A cost that is linear measures a little more or less. `scaling.py` allows the same."""
DESK = """
preset = "trend"
timeframe = "1m"
exchange.base_url = "{url}"
universe = {{ top = {top}, volume_days = 1, min_age_days = 1, refresh_days = 1 }}
"""
ENDED = "SELECT extract(epoch FROM ended - time)::float8 FROM cycles WHERE time = $1"


def backtest_memory(data: Path) -> dict[str, bool]:
    """The command as a user runs it, with every candidate in the universe."""
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(ROTATION.with_suffix(".py"), folder)
        config = Path(folder, ROTATION.name)
        config.write_text(re.sub(r"(?m)^top = \d+", f"top = {MEMBERS}", ROTATION.read_text()))
        command = [sys.executable, "-m", "console", "backtest", "--config", str(config), "--data", str(data), "--json"]
        began, child = time.perf_counter(), subprocess.Popen(command, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
    megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    print(f"The whole command takes {time.perf_counter() - began:.1f} s and {megabytes:.0f} MB")
    return {f"the rotation over every candidate takes under 500 MB: {megabytes:.0f}": not status and megabytes < 500}


def backtest_cost(data: Path) -> dict[str, bool]:
    settings = amend(load_settings(ROTATION), {"universe": {"top": MEMBERS}})
    series, seconds = read_market(data, settings).series, {}
    # The first run pays for imports, and the second replaces it.
    for count in (len(series) // 8, len(series) // 8, len(series) // 2, len(series)):
        market, began = RecordedMarket(settings, dict(list(series.items())[:count]), {}), time.process_time()
        summarize(asyncio.run(backtest(settings, market, *checked_span(market, None, None))))
        seconds[count] = time.process_time() - began
    for count, cpu in seconds.items():
        print(f"{count:4} symbols: {cpu:5.1f} s of CPU, {1000 * cpu / count:.0f} ms a symbol")
    few, half, many = seconds
    growth = {count: (many / count, seconds[many] / seconds[count]) for count in (few, half)}
    return {
        f"{more:.1f} times the symbols cost {cost:.1f} times the CPU, of at most {_NOISE * more:.1f}": cost
        <= _NOISE * more
        for more, cost in growth.values()
    }


async def decided(stack: Stack, cycles: CycleStore, label: str) -> tuple[float, bool]:
    """Waits for the next bar's cycle. Returns the seconds from the close to its end, and whether it was whole."""
    close, asked = utc((time.time() // BAR + 1) * BAR), len(stack.exchange.requests)
    async with asyncio.timeout(3 * BAR):
        while (seconds := await stack.database.fetchval(ENDED, close)) is None:
            await asyncio.sleep(0.5)
    log = next(log for log in await cycles.logs(3) if log.time == close)
    readings = (await cycles.outputs(close, ["trend"])).analyses.get("trend")
    count, requests = len(readings.readings) if readings else 0, len(stack.exchange.requests) - asked
    slowest = sorted(log.results.items(), key=lambda each: -each[1].latency_ms)[:4]
    print(f"{label}: {log.outcome} after {seconds:.1f} s, on {count} symbols, with {requests} requests")
    print("  " + ", ".join(f"{agent} {result.latency_ms / 1000:.1f} s" for agent, result in slowest), flush=True)
    return seconds, count == MEMBERS and not any(result.error for result in log.results.values())


async def paper_desk(stack: Stack) -> dict[str, bool]:
    now, config = wall_time(), stack.home / "steadyhand.toml"
    for symbol in (f"C{number}X/USDT" for number in range(CANDIDATES)):
        stack.exchange.candles[symbol] = synthetic_candles(
            symbol, "1m", now - timedelta(days=3), now + timedelta(hours=1), 1
        )
    config.write_text(DESK.format(url=stack.exchange.url, top=MEMBERS))
    async with stack.process("run", "--config", config) as run:
        async with asyncio.timeout(10 * BAR):
            while not await find_desk(stack.database, "main"):
                await asyncio.sleep(1)
            ledger_id = (await desk_named(stack.database, "main")).ledger_id
            cycles, store = CycleStore(stack.database, ledger_id), PostgresLedger(stack.database, ledger_id)
            # The first cycle copies each member's history and warms its agents up, and is not measured.
            while not any(log.outcome in ("ordered", "vetoed", "no orders") for log in await cycles.logs(3)):
                await asyncio.sleep(1)
        results = {label: await decided(stack, cycles, label) for label in ("One bar", "The next bar")}
        async with store.edit() as ledger:
            ledger.universe.chosen_at = None
        label = f"A bar with a refresh among {CANDIDATES}"
        results[label] = await decided(stack, cycles, label)
        print(f"With {len(ledger.positions)} positions it takes {memory(stack.servers() | {'worker': [run]})}")
        await handle_of(stack.client, "main").terminate()
    return {f"{label} is decided within 30 s: {s:.1f}": whole and s < 30 for label, (s, whole) in results.items()}


async def desk() -> dict[str, bool]:
    async with running_stack() as stack:
        return await paper_desk(stack)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="daily candles of some 200 coins in USDT")
    parser.add_argument("--only", choices=("backtest", "desk"))
    given, targets = parser.parse_args(), {}
    if given.only != "desk":
        targets |= backtest_memory(given.data) | backtest_cost(given.data)
    if given.only != "backtest":
        targets |= asyncio.run(desk())
    conclude(targets)


if __name__ == "__main__":
    main()
