"""Measures a stored desk's drift: reads its records here, and compares them in a process that can be killed."""

import asyncio
import os
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from steadyhand.config import amend
from steadyhand.cycle.log import AgentFailed
from steadyhand.errors import UserError
from steadyhand.isolation.loading import start_process
from steadyhand.model.records import changed
from steadyhand.research.drift.comparison import DeskRecords, compare
from steadyhand.research.drift.result import Drift
from steadyhand.research.drift.stored_prices import read_prices
from steadyhand.research.drift.window import Span, Window, window_of
from steadyhand.store.checkpoints import Checkpoint, CheckpointStore
from steadyhand.store.cycles import CycleStore
from steadyhand.store.database import Database, decode
from steadyhand.store.desk_activity import activity_since
from steadyhand.store.desks import StoredDesk
from steadyhand.store.ledger import PostgresLedger

LONGEST_SECONDS = 1800
_LOWEST_PRIORITY = 19


async def desk_window(database: Database, desk: StoredDesk, span: Span) -> Window:
    logs = await CycleStore(database, desk.ledger_id).logs(2)
    last_cycle = next((log.time for log in logs if log.outcome != "running"), None)
    return window_of(span, desk.settings, await CheckpointStore(database, desk.ledger_id).times(), last_cycle)


async def measure_drift(database: Database, desk: StoredDesk, window: Window, costs: Mapping[str, str]) -> Drift:
    """`costs` replaces keys of `[costs]` in the backtest. Like a desk's strategy, that runs without any secret."""
    records = await read_records(database, desk, window, costs)
    try:
        process = await start_process("the drift's backtest", desk.settings)
        try:
            await process.call(partial(os.nice, _LOWEST_PRIORITY), int, LONGEST_SECONDS)
            return await process.call(partial(_compare, records), Drift, LONGEST_SECONDS)
        finally:
            await process.close()
    except AgentFailed as failure:
        problem, latest = f"the backtest of the desk's days could not be run: {failure}", records.checkpoints[-1]
        since = next(each.time for each in records.checkpoints if each.revision == latest.revision)
        if since > window.start:
            problem += f". If an earlier config is the cause, --start {since:%FT%H:%M} leaves it out"
        raise UserError(problem) from None


async def read_records(database: Database, desk: StoredDesk, window: Window, costs: Mapping[str, str]) -> DeskRecords:
    documents = await CheckpointStore(database, desk.ledger_id).changes(window.start, window.end)
    checkpoints = await asyncio.to_thread(lambda: [_with_costs(decode(Checkpoint, each), costs) for each in documents])
    strategies = sorted({name for each in checkpoints for name in each.setup.lineup.strategies})
    prices = await read_prices(database, checkpoints, window.end)
    activity = await activity_since(database, checkpoints[0], window.end, strategies)
    known, ledger = checkpoints[0].state.account.corrections, await PostgresLedger(database, desk.ledger_id).read()
    corrections = [each for each in ledger.account.corrections if each not in known and each.time < window.end]
    return DeskRecords(desk, window, checkpoints, prices, activity, corrections)


def _with_costs(checkpoint: Checkpoint, costs: Mapping[str, str]) -> Checkpoint:
    if not costs:
        return checkpoint
    flags = " or ".join(f"--{key.replace('_', '-')}" for key in costs)
    settings = amend(checkpoint.setup.settings, {"costs": dict(costs)}, flags)
    return changed(checkpoint, setup=replace(checkpoint.setup, settings=settings))


def _compare(records: DeskRecords) -> Drift:
    return asyncio.run(compare(records))
