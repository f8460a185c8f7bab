"""What Temporal's SDK reports of this process: its logs go through Python's, and its metrics to /metrics."""

import logging
from contextvars import ContextVar
from functools import cache
from typing import Any

from temporalio import activity
from temporalio.runtime import (
    LogForwardingConfig,
    LoggingConfig,
    PrometheusConfig,
    Runtime,
    TelemetryConfig,
    TelemetryFilter,
)
from temporalio.worker import ActivityInboundInterceptor, ExecuteActivityInput, Interceptor

from workers.logs import about
from workers.services.ports import LOOPBACK, spare_ports

_exporter: ContextVar[str | None] = ContextVar("exporter", default=None)


def export_sdk_metrics() -> str:
    """Turns on the SDK's metrics and returns the loopback URL that serves them. Call it before connecting."""
    address = f"{LOOPBACK}:{spare_ports(1)[0]}"
    _exporter.set(address)
    return f"http://{address}/metrics"


def runtime() -> Runtime:
    return _runtime(_exporter.get())


@cache
def _runtime(exporter: str | None) -> Runtime:
    forwarding = LogForwardingConfig(
        logging.getLogger("temporalio.core"),
        append_target_to_name=False,
        prepend_target_on_message=False,
        append_log_fields_to_message=False,
    )
    metrics = PrometheusConfig(exporter or "", counters_total_suffix=True, unit_suffix=True, durations_as_seconds=True)
    logs = LoggingConfig(TelemetryFilter(core_level="WARN", other_level="ERROR"), forwarding)
    return Runtime(telemetry=TelemetryConfig(logging=logs, metrics=metrics if exporter else None))


class LogLabelInterceptor(Interceptor):
    """Labels whatever is logged during an activity with its desk, cycle and order."""

    def intercept_activity(self, next: ActivityInboundInterceptor) -> ActivityInboundInterceptor:
        return _LabelActivity(next)


class _LabelActivity(ActivityInboundInterceptor):
    async def execute_activity(self, input: ExecuteActivityInput) -> Any:
        info, call = activity.info(), next(iter(input.args), None)
        workflow = info.workflow_id or ""
        labels = {"workflow": workflow, "activity": info.activity_type, "attempt": info.attempt}
        if proposal := getattr(call, "proposal", None):
            labels |= {"cycle": proposal.cycle, "order": proposal.order.client_id}
        if workflow.startswith("cycle-"):
            labels |= {"cycle": workflow, "desk": workflow.removeprefix("cycle-").rsplit("-", 2)[0]}
        elif name := getattr(getattr(call, "desk", call), "name", None):
            labels["desk"] = name
        # Never reset: each activity has a task of its own, in which the SDK logs a failure after this has returned.
        about.set(labels)
        return await super().execute_activity(input)
