"""What a worker does when a desk's workflow has ended or cannot go on: it alerts, and guards the desk itself."""

import asyncio
import logging
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial

from temporalio.api.enums.v1 import EventType
from temporalio.client import Client, WorkflowExecution, WorkflowExecutionStatus
from temporalio.service import RPCError

from activities.commands import history, is_reset, signals_in
from activities.desks import Desks
from steadyhand.clock import WallClock, wall_time
from steadyhand.execution.desk import Desk
from steadyhand.execution.executor import perform
from steadyhand.execution.guard import guard
from steadyhand.execution.saga import run_saga
from steadyhand.model.intent import Proposal
from steadyhand.model.text import config_command
from steadyhand.portfolio.ledger import Ledger
from steadyhand.store.commands import apply_command_once
from steadyhand.store.database import Database, storable
from steadyhand.store.desks import StoredDesk, desks_on_queue
from steadyhand.store.ledger import PostgresLedger
from workers.queues import queue_of
from workers.restoring import RESTORED
from workers.retiring import end_workflow
from workflows.labels import desk_id, order_id

log = logging.getLogger(__name__)

CHECK_SECONDS = 3
_ABNORMAL_ENDINGS = {
    WorkflowExecutionStatus.CANCELED: "was cancelled",
    WorkflowExecutionStatus.TERMINATED: "was terminated",
    WorkflowExecutionStatus.FAILED: "failed",
    WorkflowExecutionStatus.TIMED_OUT: "timed out",
}
_STUCK_AT_ATTEMPT = 3
"""The attempt at a workflow task from which it counts as stuck. A busy machine can fail one once."""
_TASK_FAILURES = (EventType.EVENT_TYPE_WORKFLOW_TASK_FAILED, EventType.EVENT_TYPE_WORKFLOW_TASK_TIMED_OUT)
_RPC_TIMEOUT = timedelta(seconds=3)
_ALERTED = "SELECT true FROM events WHERE ledger_id = $1 AND alert AND kind = $2 AND starts_with(message, $3)"


@dataclass(frozen=True, slots=True)
class Outage:
    """A run of a workflow that has ended, or whose code keeps failing."""

    workflow_id: str
    run_id: str
    ending: str | None
    """How the run ended, or None if it is stuck."""


def abnormal_ending(run: WorkflowExecution) -> Outage | None:
    return Outage(run.id, run.run_id, _ABNORMAL_ENDINGS[run.status]) if run.status in _ABNORMAL_ENDINGS else None


async def outage_of(client: Client, workflow_id: str) -> Outage | None:
    """Returns the workflow's outage, or None if it is healthy or Temporal cannot say."""
    with suppress(RPCError):
        described = await client.get_workflow_handle(workflow_id).describe(rpc_timeout=_RPC_TIMEOUT)
        if ended := abnormal_ending(described):
            return ended
        if described.raw_description.pending_workflow_task.attempt >= _STUCK_AT_ATTEMPT:
            return Outage(workflow_id, described.run_id, None)
    return None


async def report_outage(client: Client, database: Database, desk: StoredDesk, outage: Outage) -> None:
    """Alerts once, whichever worker sees it first, and carries out the signals that the run has left unread."""
    events = await history(client, outage.workflow_id, outage.run_id)
    memo = events[0].workflow_execution_started_event_attributes.memo.fields
    if "ledger" in memo and desk.ledger_id.encode() not in memo["ledger"].data:
        return  # It ran a desk of the same name in another database.
    subject = f"the workflow {outage.workflow_id} (run {outage.run_id})"
    if outage.ending:
        if events[-1].workflow_execution_terminated_event_attributes.reason == RESTORED:
            return
        kind, subject = "workflow_ended", f"{subject} {outage.ending}"
        run = config_command(desk.settings.name, "run")
        rest = f". No cycle runs and resting entries are withdrawn. {run} starts the desk again"
    else:
        completed = EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED
        done = max((event.event_id for event in events if event.event_type == completed), default=0)
        if not (failures := [event for event in events[done:] if event.event_type in _TASK_FAILURES]):
            return  # It has recovered since it was described.
        messages = (e.workflow_task_failed_event_attributes.failure.message for e in failures if not is_reset(e))
        cause = next(filter(None, messages), "its tasks time out")[:300]
        kind, subject = "workflow_stuck", f"{subject} is stuck after event {done}:"
        rest = f" {cause}. It waits for a worker with mended code, and the account's workers guard meanwhile"
    signals = await signals_in(client, outage.workflow_id, events)
    async with PostgresLedger(database, desk.ledger_id).transaction() as (ledger, connection):
        if ledger.retired:
            return
        if not await connection.fetchval(_ALERTED, ledger.id, kind, storable(subject)):
            ledger.log_event(wall_time(), kind, subject + rest, alert=True)
        for command in signals.values():
            for switch in ("pause", "resume", "halt", "flatten"):
                if command.name == switch:
                    await apply_command_once(connection, ledger, switch, command, wall_time())


def open_entries(ledger: Ledger) -> list[Proposal]:
    """Returns the working orders that would add risk."""
    return [i.proposal for i in ledger.intents.values() if i.proposal.role != "stop" and not i.proposal.reduces]


class Watchdog:
    """Checks each desk's workflows. Every worker alerts, but only one on the account's queue can guard."""

    def __init__(self, client: Client, desks: Desks, task_queue: str, queues: Collection[str]) -> None:
        self._client, self._desks, self._task_queue, self._queues = client, desks, task_queue, queues
        self._started = wall_time()
        self._reported: set[Outage] = set()
        self._ended: set[str] = set()
        self._guarding: dict[str, asyncio.Task[None]] = {}
        self._last_round: dict[str, tuple[datetime, bool]] = {}
        """When each desk's latest round here began, and whether the desk was closing its positions then."""

    async def check(self) -> None:
        for desk in await desks_on_queue(self._desks.database, self._task_queue):
            with suppress(RPCError):
                if not desk.retired:
                    await self._check_desk(desk)
                elif desk.ledger_id not in self._ended:
                    # `retire` has done this, unless it was cut short or Temporal was down.
                    await end_workflow(self._client, self._desks.database, desk)
                    self._ended.add(desk.ledger_id)

    def stop(self) -> None:
        for task in self._guarding.values():
            task.cancel()

    async def _check_desk(self, desk: StoredDesk) -> None:
        database = self._desks.database
        ledger = await PostgresLedger(database, desk.ledger_id).read()
        outage = await outage_of(self._client, desk_id(desk.settings.name))
        outages = [outage] if outage else []
        for intent in ledger.intents.values():
            # A saga that has ended needs no alert here, because the guard gives its order a new one.
            saga = intent.proposal.role != "stop" and await outage_of(self._client, order_id(intent.id))
            if saga and not saga.ending:
                outages.append(saga)
        # The guard is also overdue when Temporal is down. A worker that has just started gives it time.
        overdue = not desk.is_guarded(wall_time(), grace_from=self._started)
        if (outages or overdue) and queue_of("account", desk.settings) in self._queues:
            self._guard_if_due(desk, ledger)
        for each in outages:
            if each not in self._reported:
                await report_outage(self._client, database, desk, each)
                if each.ending:
                    self._reported.add(each)

    def _guard_if_due(self, desk: StoredDesk, ledger: Ledger) -> None:
        running, now, flattening = self._guarding.get(ledger.id), wall_time(), ledger.risk.flattening
        if (running and not running.done()) or not (ledger.positions or ledger.intents):
            return
        last, was_flattening = self._last_round.get(ledger.id, (ledger.opened - timedelta(days=1), False))
        urgent = open_entries(ledger) or flattening > was_flattening
        if urgent or (now - last).total_seconds() >= desk.settings.guard_seconds:
            self._last_round[ledger.id] = now, flattening
            self._guarding[ledger.id] = asyncio.create_task(self._guard(desk))

    async def _guard(self, stored: StoredDesk) -> None:
        try:
            await _guard_without_workflow((await self._desks.reopen(stored.ledger_id)).at(WallClock()))
        except Exception as error:
            log.warning("A worker's own round of the guard failed for %s: %r", stored.settings.name, error)


async def _guard_without_workflow(desk: Desk) -> None:
    """Withdraws the entries, runs a round of the guard, which protects what has filled, and finishes the exits."""
    withdrawals = (perform(desk, "withdraw", entry) for entry in open_entries(await desk.store.read()))
    ends = await asyncio.gather(*withdrawals, return_exceptions=True)
    failures = [end for end in ends if isinstance(end, Exception)]
    done = await guard(desk)
    exits = [proposal for proposal in done.unfinished if proposal.reduces]
    outcomes = await asyncio.gather(*(run_saga(p.role, partial(perform, desk, proposal=p)) for p in exits))
    for problem in (*failures, *done.problems, *(outcome.error for outcome in outcomes if outcome.error)):
        log.warning("In a worker's own round of the guard for %s: %s", desk.settings.name, problem)
