"""The Order workflow runs the saga of one order. It outlives the cycle or the desk's run that started it."""

import asyncio
from contextlib import suppress
from typing import NoReturn

from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import ActivityError, ApplicationError, WorkflowAlreadyStartedError

from activities.messages import DeskRef, EventReport, Message, StepCall
from steadyhand.execution.saga import OrderProgress, Step, run_saga
from steadyhand.model.intent import Proposal
from steadyhand.model.journal import Event
from workflows import policies
from workflows.labels import attributes, label_outcome, order_id, reason, root_cause, timeline_summary
from workflows.resets import ResetDetector
from workflows.timing import timing_of

_INTERRUPTIBLE: tuple[Step, ...] = ("clear", "submit", "follow")
"""A cancelled saga begins none of these. All other steps run to their end, since they keep the position safe."""


class OrderStart(Message):
    desk: DeskRef
    proposal: Proposal


@workflow.defn(name="Order")
class OrderWorkflow:
    @workflow.init
    def __init__(self, given: RawValue = policies.NO_INPUT) -> None:
        self._start = policies.read_input(given, OrderStart)
        self._desk, self._proposal = self._start.desk, self._start.proposal
        self._resets = ResetDetector()
        self._cancelled = False

    @workflow.run
    async def run(self, given: RawValue = policies.NO_INPUT) -> OrderProgress:
        outcome = await run_saga(self._proposal.role, self._perform)
        self._start_again_if_reset()
        progress = outcome.progress
        if progress:
            label_outcome(self._desk, progress.state)
        if progress and progress.next_order:
            # It is recorded, so if this fails the guard takes it up.
            with suppress(Exception):
                if saga := await start_order(self._desk, progress.next_order):
                    await saga
        if self._cancelled:
            raise asyncio.CancelledError
        if outcome.error or progress is None:
            await self._fail(outcome.error or LookupError())
        return progress

    async def _fail(self, error: BaseException) -> NoReturn:
        now, desk = timing_of(self._desk).now(), self._desk
        alert = Event(now, "order_failed", f"the executor failed on {self._proposal}: {reason(error)}", alert=True)
        with suppress(ActivityError):
            await policies.start("report", EventReport(desk=desk, events=[alert]), desk, type(None), alert.message)
        raise ApplicationError(reason(error), type=getattr(root_cause(error), "type", None), non_retryable=True)

    def _start_again_if_reset(self) -> None:
        """Begin at the first step, which notices an ended order. A later step could touch a newer position."""
        if self._resets.was_reset():
            workflow.continue_as_new(self._start)

    async def _perform(self, step: Step) -> OrderProgress:
        self._start_again_if_reset()
        if self._cancelled and step in _INTERRUPTIBLE:
            raise asyncio.CancelledError
        call = StepCall(desk=self._desk, step=step, proposal=self._proposal)
        running = policies.start(f"executor.{step}", call, self._desk, OrderProgress, f"{step}: {self._proposal}")
        while True:
            try:
                return await asyncio.shield(running)
            except asyncio.CancelledError:
                self._cancelled = True
                if step == "follow" or running.done():
                    running.cancel()
                    raise


async def start_order(
    desk: DeskRef, proposal: Proposal
) -> "workflow.ChildWorkflowHandle[OrderWorkflow, OrderProgress] | None":
    """Start the order's saga and return its handle, or return None if it is running already."""
    try:
        return await workflow.start_child_workflow(
            "Order",
            OrderStart(desk=desk, proposal=proposal),
            result_type=OrderProgress,
            id=order_id(proposal.order.client_id),
            parent_close_policy=workflow.ParentClosePolicy.ABANDON,
            cancellation_type=workflow.ChildWorkflowCancellationType.ABANDON,
            task_timeout=policies.TASK_TIMEOUT,
            search_attributes=attributes(desk),
            static_summary=timeline_summary(str(proposal)),
        )
    except WorkflowAlreadyStartedError:
        return None
