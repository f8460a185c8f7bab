"""What `replay` and `demo` do."""

import asyncio
import sys
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from temporalio.client import Client, WorkflowFailureError
from temporalio.service import RPCError

from console.dashboard.companion import dashboard_beside
from console.options import date_of, settings_of
from console.session import run_async, started_services
from console.spending import state_cost
from console.stopping import stop_request
from console.terminal import note, progress
from console.views.summary import show_summary
from steadyhand.config import amend, load_settings
from steadyhand.cycle.roster import Roster, assemble
from steadyhand.errors import UserError
from steadyhand.isolation.loading import load_roster
from steadyhand.market.recorded import RecordedMarket
from steadyhand.market.recording import Recording, checked_span, read_market
from steadyhand.research.run import Run
from steadyhand.research.summary import summarize
from steadyhand.store.cycles import CycleStore
from steadyhand.store.database import DATABASE_ERRORS, Database
from steadyhand.store.desks import StoredDesk
from steadyhand.store.ledger import PostgresLedger
from steadyhand.store.llm_calls import PostgresCallLog
from workers.launch import open_replay, start_desk
from workers.queues import queues_of
from workers.worker import serving
from workflows.labels import desk_id, reason

DEMO_START, DEMO_BARS, DEMO_SEED = datetime(2024, 4, 2, tzinfo=UTC), 48, 1
"""Days on which the default desk enters, exits on a signal and is stopped out."""


def replay(
    data: Path, start: str | None, end: str | None, config: Path | None, preset: str | None, as_json: bool
) -> None:
    roster = run_async(load_roster(settings_of(config, preset)))
    market = read_market(data, roster.settings)
    recording = Recording(*checked_span(market, date_of(start), date_of(end)), str(data.resolve()))
    state_cost(roster.settings, market, recording.start, recording.end)
    run_async(_replay(roster, recording, market, as_json))


def demo(preset: str | None, as_json: bool) -> None:
    roster = assemble(amend(load_settings(None, preset), {"name": "demo"}))
    end = DEMO_START + timedelta(seconds=DEMO_BARS * roster.settings.bar_seconds)
    recording = Recording(DEMO_START, end, seed=DEMO_SEED)
    note("This market is synthetic, made from a seed. Its result says nothing about real ones.")
    linger = sys.stdin.isatty() and sys.stdout.isatty() and not as_json
    with dashboard_beside() as dashboard:
        parting = "Ctrl-C ends the demo." + (f" Until then the dashboard is at {dashboard}" if dashboard else "")
        run_async(_replay(roster, recording, recording.load(roster.settings), as_json, parting if linger else None))


async def _replay(
    roster: Roster, recording: Recording, market: RecordedMarket, as_json: bool, linger: str | None = None
) -> None:
    """With `linger`, it says so at the end, and then waits for Ctrl-C."""
    async with started_services() as (client, database, endpoints):
        desk = await open_replay(database, roster, recording, market)
        name = desk.settings.name
        if endpoints.ui_url:
            note(f"Watch it at {endpoints.ui_url}/namespaces/{client.namespace}/workflows/{desk_id(name)}")
        async with serving(client, database, queues_of(desk.settings)):
            try:
                await _follow(client, database, desk, len(market.timeline(recording.start, recording.end)))
            except asyncio.CancelledError:
                note("Interrupted. The same command resumes this replay.")
                raise
            show_summary(summarize(await stored_run(database, desk, market)), as_json)
            note(f"`steadyhand explain --desk {name}` shows its last decision, and `trades` its trades.")
            if linger:
                note(linger)
                await stop_request().wait()
        if endpoints.ui_url:
            note("Temporal and Postgres keep running; `steadyhand down` stops them.")


async def _follow(client: Client, database: Database, desk: StoredDesk, total: int) -> None:
    async def finish() -> None:
        while True:
            try:
                await (await start_desk(client, desk)).result()
                return
            except RPCError as error:
                note(f"Waiting for Temporal: {error.message}")
                await asyncio.sleep(2)
            except WorkflowFailureError as error:
                raise UserError(f"the replay stopped: {reason(error.cause)}. The same command resumes it.") from None

    ending, cycles = asyncio.create_task(finish()), CycleStore(database, desk.ledger_id)
    try:
        with progress("Replaying bars") as advance:
            while not ending.done():
                await asyncio.wait([ending], timeout=0.5)
                with suppress(*DATABASE_ERRORS):
                    advance(await cycles.count(), total)
        ending.result()
    finally:
        ending.cancel()


async def stored_run(database: Database, desk: StoredDesk, market: RecordedMarket) -> Run:
    recording, store = desk.setup.recording, PostgresLedger(database, desk.ledger_id)
    assert recording is not None
    logs, journal = (await CycleStore(database, desk.ledger_id).logs())[::-1], await store.journal()
    results = [(agent, result) for log in logs for agent, result in log.results.items()]
    return Run(
        desk.settings,
        market,
        recording.start,
        recording.end,
        await store.read(),
        journal,
        len(logs),
        sum(log.outcome == "failed" for log in logs),
        list(dict.fromkeys(agent for agent, _ in results)),
        Counter(code for log in logs for code in log.vetoes),
        {agent: result.error for agent, result in reversed(results) if result.error},
        synthetic=recording.folder is None,
        spending=await PostgresCallLog(database, desk.ledger_id).spending(),
    )
