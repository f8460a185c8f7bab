"""Lets a desk's `status` query read the figures of the guard's quiet rounds, which its workflow never hears of."""

import asyncio
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from time import monotonic

from temporalio.worker import Interceptor, WorkflowInterceptorClassInput

from steadyhand.clock import wall_time
from steadyhand.model.risk_state import Halt
from steadyhand.portfolio.ledger import Ledger
from steadyhand.portfolio.snapshot import Snapshot, snapshot
from steadyhand.risk.entry_status import EntryStatus
from steadyhand.risk.health import Health
from steadyhand.store.database import DATABASE_ERRORS, Database
from steadyhand.store.desks import StoredDesk, desk_of_ledger
from steadyhand.store.ledger import PostgresLedger
from workflows.status import LATER_SNAPSHOT, LATEST_ENTRIES

_READ_SECONDS, _LATE_READ_SECONDS = 0.5, 10
_PAUSE_SECONDS = 2
"""No read follows a timeout for this long, since Temporal fails a task, with all its queries, that blocks for 2 s."""


class FreshStatus(Interceptor):
    """Gives workflows a function that reads Postgres. Only a query may call it, since a query is never replayed."""

    def __init__(self, database: Database) -> None:
        self._database, self._loop = database, asyncio.get_running_loop()
        self._paused_until = 0.0
        self._last_read: dict[str, tuple[StoredDesk, Ledger]] = {}
        """By ledger. It stands in while Postgres is slow or away, and each guard's own queries keep it recent."""

    def workflow_interceptor_class(self, input: WorkflowInterceptorClassInput) -> None:
        input.unsafe_extern_functions[LATER_SNAPSHOT] = self._later_snapshot
        input.unsafe_extern_functions[LATEST_ENTRIES] = self._latest_entries

    def _later_snapshot(self, ledger_id: str, after: datetime) -> Snapshot | None:
        """Runs in a workflow's thread, and waits for the worker's event loop."""
        if monotonic() >= self._paused_until:
            try:
                asyncio.run_coroutine_threadsafe(self._read(ledger_id), self._loop).result(_READ_SECONDS)
            except TimeoutError:
                self._paused_until = monotonic() + _PAUSE_SECONDS
        desk, ledger = self._last_read.get(ledger_id, (None, None))
        last_round = desk and desk.last_guard_round
        return snapshot(ledger, last_round) if ledger and last_round and last_round > after else None

    def _latest_entries(self, ledger_id: str, seen: Snapshot, health: Health) -> EntryStatus | None:
        """The workflow's word counts on a pause, a halt and the breakers, which may not be in Postgres yet."""
        if ledger_id not in self._last_read:
            return None
        desk, ledger = self._last_read[ledger_id]
        halt = ledger.risk.halt
        if seen.halted_by != (halt and halt.by):
            by_operator = seen.halted_by == "operator"
            halt = Halt("operator" if by_operator else "drawdown", seen.taken) if seen.halted_by else None
        ledger = replace(ledger, risk=replace(ledger.risk, paused=seen.paused, halt=halt))
        return replace(desk, health=health).entries(ledger, wall_time())

    async def _read(self, ledger_id: str) -> None:
        with suppress(*DATABASE_ERRORS, TimeoutError, LookupError):
            async with asyncio.timeout(_LATE_READ_SECONDS):
                desk = await desk_of_ledger(self._database, ledger_id)
                self._last_read[ledger_id] = desk, await PostgresLedger(self._database, ledger_id).read()
