"""The id and the time of a signal or an update, read from the history of the desk's workflow.

Workflow code cannot learn them: it sees only when a worker took the message up, and a reset of the workflow
hands it old messages as if they were new.
"""

import json
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

from temporalio import activity
from temporalio.api.enums.v1 import EventType, WorkflowTaskFailedCause
from temporalio.api.history.v1 import HistoryEvent
from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from steadyhand.risk.commands import Command
from steadyhand.store.commands import database_time
from steadyhand.store.database import Database

COMMAND_ID = "steadyhand_command"
"""A signal's argument may carry, under this key, the id of a command that is also written straight to Postgres."""
_LONGEST_ID = 200
_LONG_AGO = datetime(2000, 1, 1, tzinfo=UTC)


async def signal_command(database: Database, name: str, number: int | None) -> Command:
    """Return the signal that the running activity carries out: `number` counts the run's signals of that name."""
    client, info = activity.client(), activity.info()
    assert info.workflow_id
    events = await history(client, info.workflow_id, info.workflow_run_id)
    if number is None:
        return await _on_database_clock(database, _command_at_scheduling(events, name))
    signals = await signals_in(client, info.workflow_id, events)
    named = [command for command in signals.values() if command.name == name]
    return await _on_database_clock(database, named[number])


async def update_command(database: Database, name: str, update_id: str | None) -> Command | None:
    """Return the update that the running activity carries out, or None if it was sent before a workflow reset.

    Temporal records no time for the sending. It lies after the completion of one workflow task, and before the start
    of the one that accepts the update.
    """
    info = activity.info()
    assert info.workflow_id
    events = await history(activity.client(), info.workflow_id, info.workflow_run_id)
    command, waiting_since = None, None
    earliest = latest = _time(events[0])
    for event in events:
        match event.event_type:
            case EventType.EVENT_TYPE_WORKFLOW_TASK_SCHEDULED:
                waiting_since = waiting_since or _time(event)
            case EventType.EVENT_TYPE_WORKFLOW_TASK_STARTED:
                earliest, latest = waiting_since or earliest, _time(event)
            case EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED:
                waiting_since = None
            case EventType.EVENT_TYPE_WORKFLOW_EXECUTION_UPDATE_ADMITTED:
                admitted = event.workflow_execution_update_admitted_event_attributes
                if admitted.request.meta.update_id == update_id and any(map(is_reset, events[: event.event_id])):
                    return None
            case EventType.EVENT_TYPE_WORKFLOW_EXECUTION_UPDATE_ACCEPTED:
                if event.workflow_execution_update_accepted_event_attributes.protocol_instance_id == update_id:
                    command = Command(f"{name} {update_id}", name, earliest, latest)
            case _ if is_reset(event) and (command or update_id is None):
                return None
    return await _on_database_clock(database, command or _command_at_scheduling(events, name))


async def history(client: Client, workflow_id: str, run_id: str | None) -> list[HistoryEvent]:
    return [event async for event in client.get_workflow_handle(workflow_id, run_id=run_id).fetch_history_events()]


def is_reset(event: HistoryEvent) -> bool:
    cause = event.workflow_task_failed_event_attributes.cause
    return cause == WorkflowTaskFailedCause.WORKFLOW_TASK_FAILED_CAUSE_RESET_WORKFLOW


async def signals_in(client: Client, workflow_id: str, events: Sequence[HistoryEvent]) -> dict[int, Command]:
    """Return a run's signals by event id, on Temporal's clock. A reset's copies have a new time, so are traced back."""
    found, originals = {}, None
    for event in events:
        if is_reset(event):
            originals = _signals_after(client, workflow_id, event)
        elif event.event_type == EventType.EVENT_TYPE_WORKFLOW_TASK_SCHEDULED:
            originals = None
        elif event.event_type == EventType.EVENT_TYPE_WORKFLOW_EXECUTION_SIGNALED and _is_readable(client, event):
            command = _signal(event)
            if originals:
                original = await anext(originals, None)
                traced = original if original and original.name == command.name else None
                command = traced or replace(command, earliest=_LONG_AGO)
            found[event.event_id] = command
    return found


async def _signals_after(client: Client, workflow_id: str, reset: HistoryEvent) -> AsyncIterator[Command]:
    """Yield the signals that a reset copies: the rest of the run that was reset, and the runs that continued it."""
    run_id, first = reset.workflow_task_failed_event_attributes.base_run_id, reset.event_id
    while run_id:
        try:
            events = await history(client, workflow_id, run_id)
        except RPCError as error:
            if error.status == RPCStatusCode.NOT_FOUND:
                return
            raise
        for event_id, command in (await signals_in(client, workflow_id, events)).items():
            if event_id >= first:
                yield command
        run_id, first = events[-1].workflow_execution_continued_as_new_event_attributes.new_execution_run_id, 0


def _is_readable(client: Client, signal: HistoryEvent) -> bool:
    """Tell whether the workflow has counted this signal. Temporal's SDK drops one that it cannot decode."""
    payloads = signal.workflow_execution_signaled_event_attributes.input.payloads
    try:
        client.data_converter.payload_converter.from_payloads(payloads)
    except Exception:
        return False
    return True


def _signal(event: HistoryEvent) -> Command:
    signal = event.workflow_execution_signaled_event_attributes
    identity = f"{event.event_time.ToNanoseconds()}"
    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        identity = json.loads(signal.input.payloads[0].data)[COMMAND_ID].encode("ascii").decode()[:_LONGEST_ID]
    return Command(f"{signal.signal_name} {identity}", signal.signal_name, _time(event), _time(event))


def _command_at_scheduling(events: Sequence[HistoryEvent], name: str) -> Command:
    """Date a command by its activity's event, since one that release 0.1.0 scheduled does not name its message."""
    own = activity.info().activity_id
    event = next(event for event in events if event.activity_task_scheduled_event_attributes.activity_id == own)
    return Command(f"{name} {event.event_time.ToNanoseconds()}", name, _time(event), _time(event))


async def _on_database_clock(database: Database, command: Command) -> Command:
    """Shift a command's times to Postgres's clock, which is read before and after a heartbeat that Temporal stamps."""
    client, info = activity.client(), activity.info()
    assert info.workflow_id
    with suppress(RPCError):
        before = await database_time(database)
        await client.get_async_activity_handle(task_token=info.task_token).heartbeat()
        after = await database_time(database)
        described = await client.get_workflow_handle(info.workflow_id, run_id=info.workflow_run_id).describe()
        for pending in described.raw_description.pending_activities:
            if pending.activity_id == info.activity_id and pending.HasField("last_heartbeat_time"):
                stamp = pending.last_heartbeat_time.ToDatetime(UTC)
                return command.shifted(before - stamp, after - stamp)
    return command


def _time(event: HistoryEvent) -> datetime:
    return event.event_time.ToDatetime(UTC)
