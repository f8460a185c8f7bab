"""The worker: workflows and activities on their queues."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from datetime import timedelta
from importlib import import_module
from typing import Any

from temporalio.client import Client
from temporalio.worker import Interceptor, Worker
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions

from activities.analysts import Analysts
from activities.capital import Capital
from activities.council import Council
from activities.deciders import Deciders
from activities.desks import Desks, LiveAccount
from activities.execution import Execution
from activities.learning import Learning
from activities.operation import Operation
from steadyhand.home import signing_key
from steadyhand.store.database import Database
from workers.fresh_status import FreshStatus
from workers.queues import WorkerRole
from workers.reset_interceptor import ResetInterceptor
from workers.telemetry import LogLabelInterceptor
from workflows.cycle import CycleWorkflow
from workflows.desk import DeskWorkflow
from workflows.learning import ReflectionWorkflow, RetrainingWorkflow
from workflows.order import OrderWorkflow

WORKFLOWS = (DeskWorkflow, CycleWorkflow, OrderWorkflow, ReflectionWorkflow, RetrainingWorkflow)
# None of these keeps state in a module, and importing them again for each workflow would cost more than a cycle.
RUNNER = SandboxedWorkflowRunner(
    SandboxRestrictions.default.with_passthrough_modules(
        "activities", "steadyhand", "workflows", "pydantic", "pydantic_core"
    )
)
SHUTDOWN_GRACE = timedelta(seconds=10)
"""How long running activities get to finish when the worker stops."""
# Every desk wakes at the same close. A task in Temporal's queue can wait, but one that a worker has taken times out.
_WORKFLOW_TASKS = 8
_ACTIVITIES: Mapping[WorkerRole, int] = {"desk": 20, "llm": 100, "account": 10_000}
"""Each desk's guard holds a slot on the account's queue for as long as it runs, and no order may wait for one."""


def activities_of(role: WorkerRole, desks: Desks) -> list[Callable[..., Any]]:
    if role == "account":
        execution = Execution(desks)
        return [execution.executor, execution.guard, Capital(desks).transfer]
    council, learning = Council(desks), Learning(desks)
    if role == "llm":
        return [council.briefing, council.ask_model, learning.reflection]
    analysts, deciders, operation = Analysts(desks), Deciders(desks), Operation(desks)
    return [
        *(analysts.market_data, analysts.agent),
        *(deciders.position_tracker, deciders.arbitration, deciders.allocator, deciders.rebalancer, deciders.risk),
        *(deciders.log_cycle, operation.load_desk, operation.report, operation.switch, operation.forget),
        *(operation.manual_order, operation.reconfigure),
        *(council.news, council.model_selector, council.council, council.trader),
        *(learning.due_learning, learning.reflection, learning.retraining),
    ]


@asynccontextmanager
async def serving(
    client: Client,
    database: Database,
    queues: Mapping[str, WorkerRole],
    interceptors: Sequence[Interceptor] = (),
    accounts: Mapping[str, LiveAccount] | None = None,
) -> AsyncIterator[Desks]:
    if "desk" in queues.values():
        # Left to an agent, this slow import would count against its timeout, which can break it off half done.
        await asyncio.to_thread(import_module, "talib")
    desks = Desks(database, signing_key(), accounts)
    workers: list[Worker] = []
    async with AsyncExitStack() as stack:
        stack.push_async_callback(desks.close)
        for queue, role in queues.items():
            worker = Worker(
                client,
                task_queue=queue,
                workflows=WORKFLOWS if role == "desk" else (),
                activities=activities_of(role, desks),
                workflow_runner=RUNNER,
                interceptors=[LogLabelInterceptor(), ResetInterceptor(), FreshStatus(database), *interceptors],
                max_concurrent_workflow_tasks=_WORKFLOW_TASKS,
                max_concurrent_activities=_ACTIVITIES[role],
                graceful_shutdown_timeout=SHUTDOWN_GRACE,
                max_heartbeat_throttle_interval=timedelta(seconds=1),
                sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
            )
            workers.append(await stack.enter_async_context(worker))
        yield desks
        # Together, so that none takes up new work while another drains.
        await asyncio.gather(*(worker.shutdown() for worker in workers))
