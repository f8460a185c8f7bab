"""Keeps a Temporal reset of a cycle or an order's saga from repeating the activity that was under way."""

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


class ResetInterceptor(Interceptor):
    """Fails an activity that another run scheduled. A reset makes a new run, so it repeats no activity."""

    def workflow_interceptor_class(self, input: WorkflowInterceptorClassInput) -> type[WorkflowInboundInterceptor]:
        return _Workflow

    def intercept_activity(self, next: ActivityInboundInterceptor) -> ActivityInboundInterceptor:
        return _CheckRunId(next)


class _Workflow(WorkflowInboundInterceptor):
    def init(self, outbound: WorkflowOutboundInterceptor) -> None:
        super().init(_AddRunId(outbound))


class _AddRunId(WorkflowOutboundInterceptor):
    def start_activity(self, input: StartActivityInput) -> workflow.ActivityHandle[Any]:
        if (info := workflow.info()).workflow_type in ("TradingCycle", "Order"):
            run = Payload(metadata={"encoding": b"binary/plain"}, data=info.run_id.encode())
            input.headers = {**input.headers, _HEADER: run}
        return super().start_activity(input)


class _CheckRunId(ActivityInboundInterceptor):
    async def execute_activity(self, input: ExecuteActivityInput) -> Any:
        if (run := input.headers.get(_HEADER)) and run.data.decode() != activity.info().workflow_run_id:
            raise ApplicationError("the workflow was reset, and this step is not repeated", non_retryable=True)
        return await super().execute_activity(input)
