"""Runs a desk on Temporal over recorded or synthetic candles, for `replay` and `demo`."""

import asyncio
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

from temporalio.client import Client, WorkflowFailureError
from temporalio.service import RPCError

from console.connections import started_services
from console.running.shutdown import stop_event
from console.terminal import note, progress
from console.views.summary import show_summary
from steadyhand.council.panel import PANELS
from steadyhand.cycle.outcomes import outcomes_of
from steadyhand.cycle.roster import Roster
from steadyhand.errors import UserError
from steadyhand.market.recorded import RecordedMarket
from steadyhand.market.recording import Recording
from steadyhand.model.outcome import skip_codes
from steadyhand.research.run import Run
from steadyhand.research.summary import summarize
from steadyhand.store.council import CouncilStore
from steadyhand.store.cycles import CycleStore
from steadyhand.store.database import DATABASE_ERRORS, Database
from steadyhand.store.desks import StoredDesk
from steadyhand.store.ledger import PostgresLedger
from steadyhand.store.llm_calls import PostgresCallLog
from workers.launch import open_replay, start_desk
from workers.queues import queues_of
from workers.worker import serving
from workflows.labels import desk_id, reason


async def run_replay(
    roster: Roster,
    recording: Recording,
    market: RecordedMarket,
    as_json: bool,
    exit_prompt: Callable[[str], str] | None = None,
) -> None:
    """Runs the replay and prints its summary. It then shows any `exit_prompt`, given its name, until Ctrl-C."""
    async with started_services() as (client, database, endpoints):
        desk = await open_replay(database, roster, recording, market)
        name = desk.settings.name
        if endpoints.ui_url:
            note(f"Watch it at {endpoints.ui_url}/namespaces/{client.namespace}/workflows/{desk_id(name)}")
        async with serving(client, database, queues_of(desk.settings)):
            try:
                await _wait_with_progress(client, database, desk, len(market.timeline(recording.start, recording.end)))
            except asyncio.CancelledError:
                note("Interrupted. The same command resumes this replay.")
                raise
            show_summary(summarize(await stored_run(database, desk, market)), as_json)
            note(f"`steadyhand explain --desk {name}` shows its last decision, and `trades` its trades.")
            if exit_prompt:
                note(exit_prompt(name))
                await stop_event().wait()
        if endpoints.ui_url:
            note("Temporal and Postgres keep running; `steadyhand down` stops them.")


async def _wait_with_progress(client: Client, database: Database, desk: StoredDesk, total: int) -> None:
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
    cycles, skips = CycleStore(database, desk.ledger_id), Counter[str]()
    logs, journal = (await cycles.logs())[::-1], await store.journal()
    unread = [name for name in desk.setup.lineup.strategies if name not in PANELS]
    for log in logs:
        answered = [agent for agent, result in log.results.items() if result.success]
        outputs = await cycles.outputs(log.time, answered)
        skips.update(skip_codes(outcomes_of(outputs, log.failed_agents)))
        unread = [name for name in unread if not (name in outputs.analyses and outputs.analyses[name].readings)]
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
        skips=skips,
        without_readings=unread,
        comparison=(await CouncilStore(database, desk.ledger_id).ranking()).comparison,
    )
