"""Keeping a reset of a cycle or of an order's saga from repeating the activity that was under way at that point."""

from typing import Any

from temporalio import activity, workflow
from temporalio.api.common.v1 import Payload
from temporalio.exceptions import ApplicationError
from temporalio.worker import (
    ActivityInboundInterceptor,
    ExecuteActivityInput,
    Interceptor,
    StartActivityInput,
    WorkflowInboundInterceptor,
    WorkflowInterceptorClassInput,
    WorkflowOutboundInterceptor,
)

_HEADER = "scheduled-by-run"


class NoReruns(Interceptor):
    """Each activity carries the id of the run that scheduled it. A reset makes a new run, in which it fails unrun."""

    def workflow_interceptor_class(self, input: WorkflowInterceptorClassInput) -> type[WorkflowInboundInterceptor]:
        return _Workflow

    def intercept_activity(self, next: ActivityInboundInterceptor) -> ActivityInboundInterceptor:
        return _Checking(next)


class _Workflow(WorkflowInboundInterceptor):
    def init(self, outbound: WorkflowOutboundInterceptor) -> None:
        super().init(_Stamping(outbound))


class _Stamping(WorkflowOutboundInterceptor):
    def start_activity(self, input: StartActivityInput) -> workflow.ActivityHandle[Any]:
        if (info := workflow.info()).workflow_type in ("TradingCycle", "Order"):
            run = Payload(metadata={"encoding": b"binary/plain"}, data=info.run_id.encode())
            input.headers = {**input.headers, _HEADER: run}
        return super().start_activity(input)


class _Checking(ActivityInboundInterceptor):
    async def execute_activity(self, input: ExecuteActivityInput) -> Any:
        if (run := input.headers.get(_HEADER)) and run.data.decode() != activity.info().workflow_run_id:
            raise ApplicationError("the workflow was reset, and this step is not repeated", non_retryable=True)
        return await super().execute_activity(input)
