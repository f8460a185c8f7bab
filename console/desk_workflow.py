"""`DeskClient`'s calls to Temporal, with their failures put into words."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

from temporalio.client import (
    Client,
    WorkflowFailureError,
    WorkflowQueryFailedError,
    WorkflowQueryRejectedError,
    WorkflowUpdateFailedError,
    WorkflowUpdateRPCTimeoutOrCancelledError,
)
from temporalio.common import QueryRejectCondition
from temporalio.service import RPCError, RPCStatusCode

from activities.commands import COMMAND_ID
from console.desk_results import RequestRefused, Unconfirmed
from steadyhand.errors import UserError
from steadyhand.execution.saga import OrderProgress
from steadyhand.risk.controls import Switch
from workers.connection import RPC_TIMEOUT
from workers.launch import DeskHandle
from workflows.desk import DeskWorkflow
from workflows.labels import reason
from workflows.status import Status

_WORKER_TIMEOUT = timedelta(seconds=20)
_DESCRIBE_TIMEOUT = timedelta(seconds=3)
_UNANSWERED = (
    RPCStatusCode.UNAVAILABLE,
    RPCStatusCode.DEADLINE_EXCEEDED,
    RPCStatusCode.CANCELLED,
    RPCStatusCode.UNKNOWN,
)


async def query_status(handle: DeskHandle, timeout: timedelta = RPC_TIMEOUT) -> Status | None:
    """Returns the workflow's own status, or None if it is not running or no worker answers in time."""
    with suppress(TimeoutError, RPCError, WorkflowQueryRejectedError):
        async with asyncio.timeout(timeout.total_seconds()):
            while True:
                try:
                    return await handle.query(
                        DeskWorkflow.status, reject_condition=QueryRejectCondition.NOT_OPEN, rpc_timeout=timeout
                    )
                except WorkflowQueryFailedError:  # It is still loading its ledger.
                    await asyncio.sleep(0.1)
    return None


async def order_outcome(client: Client, workflow_id: str) -> OrderProgress | str:
    """Waits for an order's workflow, through a restart of Temporal, and returns its result or why it failed."""
    attempts_left = 30
    while True:
        try:
            progress: OrderProgress = await client.get_workflow_handle(workflow_id, result_type=OrderProgress).result()
            return progress
        except WorkflowFailureError as error:
            return reason(error.cause)
        except RPCError:
            if not (attempts_left := attempts_left - 1):
                raise
            await asyncio.sleep(1)


async def signal(handle: DeskHandle, command: Switch, command_id: str) -> None:
    try:
        await handle.signal(command, {COMMAND_ID: command_id}, rpc_timeout=RPC_TIMEOUT)
    except RPCError as error:
        raise UserError(temporal_problem(error)) from None


async def require_worker(handle: DeskHandle, desk: str) -> None:
    """Raises unless a worker answers, and says whether it is Temporal or the worker that is away."""
    if await query_status(handle, _WORKER_TIMEOUT):
        return
    try:
        await handle.describe(rpc_timeout=_DESCRIBE_TIMEOUT)
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise UserError(temporal_problem(error)) from None
    raise UserError(f"no worker answers for the desk {desk!r}; start one with `steadyhand run`")


@contextmanager
def update_errors(desk: str) -> Iterator[None]:
    """Turns an update's failure into a UserError, whose type says whether the desk may still carry it out."""
    try:
        yield
    except WorkflowUpdateFailedError as error:
        raise RequestRefused(reason(error.cause)) from None
    except (WorkflowUpdateRPCTimeoutOrCancelledError, RPCError) as error:
        if isinstance(error, RPCError) and error.status not in _UNANSWERED:
            raise UserError(temporal_problem(error)) from None
        raise Unconfirmed(f"the desk {desk} has not confirmed the request, and may still carry it out") from None


def temporal_problem(error: RPCError) -> str:
    if error.status == RPCStatusCode.NOT_FOUND:
        return "the desk's workflow is not running"
    return "Temporal does not answer" if error.status in _UNANSWERED else f"Temporal failed: {error.message}"
