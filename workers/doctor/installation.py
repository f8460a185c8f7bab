"""Checks of Postgres, Temporal, the workers and the disk."""

import shutil
from collections.abc import AsyncIterator
from datetime import UTC, timedelta
from pathlib import Path

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest, DescribeTaskQueueRequest
from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.service import RPCError, RPCStatusCode

from steadyhand.clock import wall_time
from steadyhand.settings.desk import Settings
from steadyhand.store.database import Database
from workers.connection import RPC_TIMEOUT
from workers.doctor.finding import Finding
from workers.launch import handle_of
from workers.queues import queues_of

_LONG_POLL = timedelta(seconds=75)
"""How recent a poll must be. A worker polls every minute, but Temporal lists a dead one for five."""
_MIN_FREE_GB = 1
_MAX_DRIFT_SECONDS = 5


async def check_postgres(database: Database) -> Finding:
    [(version, size, now)] = await database.fetch(
        "SELECT current_setting('server_version'), pg_size_pretty(pg_database_size(current_database())), now()"
    )
    if (drift := abs((now - wall_time()).total_seconds())) > _MAX_DRIFT_SECONDS:
        return Finding("postgres", "warning", f"its clock is {drift:.0f} s from this machine's", "Turn on time sync.")
    return Finding("postgres", "ok", f"version {version.split()[0]}, holding {size}")


async def check_temporal(client: Client, settings: Settings) -> AsyncIterator[Finding]:
    service, namespace = client.workflow_service, client.namespace
    try:
        await service.describe_namespace(DescribeNamespaceRequest(namespace=namespace), timeout=RPC_TIMEOUT)
        yield Finding("temporal", "ok", f"the namespace {namespace} at {client.service_client.config.target_host}")
        for queue, role in queues_of(settings).items():
            request = DescribeTaskQueueRequest(
                namespace=namespace,
                task_queue=TaskQueue(name=queue),
                task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY,
            )
            pollers = (await service.describe_task_queue(request, timeout=RPC_TIMEOUT)).pollers
            recent = [p.identity for p in pollers if wall_time() - p.last_access_time.ToDatetime(UTC) < _LONG_POLL]
            if recent:
                yield Finding("workers", "ok", f"{queue} was polled in the last minute by {', '.join(recent)}")
            else:
                remedy = f"Start `steadyhand run`, or `steadyhand worker --queue {role}`."
                yield Finding("workers", "failed", f"no worker polls {queue}", remedy)
        yield await _workflow(client, settings.name)
    except RPCError as error:
        yield Finding("temporal", "failed", error.message, "Check TEMPORAL_NAMESPACE, and that the key may use it.")


async def _workflow(client: Client, name: str) -> Finding:
    handle = handle_of(client, name)
    try:
        if (await handle.describe(rpc_timeout=RPC_TIMEOUT)).status == WorkflowExecutionStatus.RUNNING:
            return Finding("workflow", "ok", f"{handle.id} is running")
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
    return Finding("workflow", "failed", f"{handle.id} is not running", "`steadyhand run` starts it, from its ledger.")


def check_disk(home: Path) -> Finding:
    free_gb = shutil.disk_usage(next(folder for folder in (home, *home.parents) if folder.exists())).free / 1e9
    detail = f"{free_gb:.1f} GB free for {home}"
    if free_gb < _MIN_FREE_GB:
        return Finding("disk", "warning", detail, "Free some, or lower records.keep_days. A full disk stops the desk.")
    return Finding("disk", "ok", detail)
