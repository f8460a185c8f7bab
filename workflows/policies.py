"""The task queue, timeouts and retries of each activity.

Temporal's defaults are unsafe here, because their retries never end.
"""

from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Literal, TypeVar

from temporalio import workflow
from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue, RetryPolicy
from temporalio.exceptions import ApplicationError

from activities.messages import DeskRef, GuardCall
from steadyhand.execution.saga import FOLLOW_FOR
from workflows.labels import timeline_summary
from workflows.timing import timing_of

T = TypeVar("T")

FAILURES = (ArithmeticError, AssertionError, AttributeError, LookupError, TypeError, ValueError)
"""These fail a workflow that is of no use later, such as a cycle. A desk or an order's saga waits for a fix instead."""
TASK_TIMEOUT = timedelta(seconds=5)
"""How long a dead worker can hold up a workflow."""
HEARTBEAT = timedelta(seconds=5)
"""How long a dead worker can hold up an activity that heartbeats."""
WATCH_HEARTBEAT = timedelta(seconds=3)
"""How long a dead worker can hold up the guard. It is shorter, since a needless retry costs only one more round."""
NO_INPUT = RawValue(Payload(metadata={"encoding": b"binary/null"}))


@dataclass(frozen=True, slots=True)
class ActivityPolicy:
    seconds: float
    """The timeout of one attempt. An agent's own code has `health.agent_timeout_seconds`, and is not retried."""
    attempts: int
    queue: Literal["desk", "account", "llm"] = "desk"
    heartbeats: bool = False
    queued_seconds: float | None = None
    """How long it may wait for a worker, if not for ever."""
    deadline_share: float | None = None
    """The share of a live cycle's deadline that all its attempts, and the waits between them, may take."""


_ANALYST = ActivityPolicy(1800, 4, heartbeats=True)
_DECIDER = ActivityPolicy(10, 4)
_STEP = ActivityPolicy(120, 12, "account", heartbeats=True)
_DATABASE_WRITE = ActivityPolicy(10, 30)
# A call has its model's own timeout, and the record of calls allows each question three attempts, in a replay too.
_MODEL = ActivityPolicy(1800, 6, "llm", heartbeats=True, deadline_share=0.4)

POLICIES = {
    "market_data": ActivityPolicy(300, 4, heartbeats=True),
    "news": ActivityPolicy(60, 2, heartbeats=True, deadline_share=0.1),
    "briefing": ActivityPolicy(600, 4, "llm", heartbeats=True, deadline_share=0.1),
    "analyst": replace(_MODEL, deadline_share=0.2),
    "model_selector": _DECIDER,
    "council": _DECIDER,
    "trader": _DECIDER,
    "position_tracker": replace(_DECIDER, seconds=30),
    "arbitration": _DECIDER,
    "allocator": _DECIDER,
    "rebalancer": _DECIDER,
    "risk": _DECIDER,
    "log_cycle": _DATABASE_WRITE,
    # The executor's steps. A submit that Temporal has timed out may still be running, so it has one attempt.
    "executor.record": _STEP,
    "executor.clear": _STEP,
    "executor.submit": replace(_STEP, attempts=1),
    "executor.follow": replace(_STEP, seconds=FOLLOW_FOR.total_seconds() + 120),
    "executor.protect": replace(_STEP, attempts=6),
    "executor.abandon": _STEP,
    "executor.withdraw": _STEP,
    "executor.close": _STEP,
    "executor.adjust": _STEP,
    "guard": ActivityPolicy(300, 2, "account", heartbeats=True, queued_seconds=60),
    "due_learning": _DECIDER,
    "reflection": replace(_MODEL, deadline_share=None),
    "reflection.plain": _DATABASE_WRITE,
    "retraining": ActivityPolicy(3600, 2, heartbeats=True),
    "load_desk": _DATABASE_WRITE,
    "report": _DECIDER,
    "switch": _DATABASE_WRITE,
    "forget": _DECIDER,
    "manual_order": ActivityPolicy(45, 2),
    "transfer": ActivityPolicy(120, 3, "account", heartbeats=True, queued_seconds=20),
    "reconfigure": ActivityPolicy(45, 2),
}


def policy_of(name: str) -> ActivityPolicy:
    """Return the activity's policy. One that the table lacks is a trader, as `role.model`, or reads the market."""
    role, _, model = name.partition(".")
    return POLICIES.get(name) or POLICIES.get(role, _MODEL if model else _ANALYST)


def read_input(given: RawValue, kind: type[T]) -> T:
    """Decode a workflow's input. Bad input fails it, but from its own previous run is a bug that waits for a fix."""
    try:
        start = workflow.payload_converter().from_payload(given.payload, kind)
        if not isinstance(start, kind):
            raise TypeError(f"the input must be a JSON object with the fields of {kind.__name__}")
    except Exception as error:
        if workflow.info().continued_run_id:
            raise
        raise ApplicationError(str(error)[:2000], type="BadInput", non_retryable=True) from None
    return start


def llm_queue(desk_queue: str) -> str:
    return f"{desk_queue}-llm"


def start(
    name: str,
    argument: object,
    desk: DeskRef,
    result: type[T],
    summary: str | None = None,
    deadline: timedelta | None = None,
) -> workflow.ActivityHandle[T]:
    policy, timing = policy_of(name), timing_of(desk)
    queues = {"account": desk.account_queue, "llm": llm_queue(workflow.info().task_queue)}
    return workflow.start_activity(
        name.partition(".")[0],
        argument,
        result_type=result,
        task_queue=queues.get(policy.queue),
        schedule_to_close_timeout=deadline * policy.deadline_share if deadline and policy.deadline_share else None,
        start_to_close_timeout=timedelta(seconds=policy.seconds),
        schedule_to_start_timeout=timing.deadline(policy.queued_seconds),
        heartbeat_timeout=HEARTBEAT if policy.heartbeats else None,
        retry_policy=RetryPolicy(
            initial_interval=timedelta(seconds=0.5),
            maximum_interval=timedelta(seconds=5),
            maximum_attempts=timing.attempts(policy.attempts),
            non_retryable_error_types=["UserError"],
        ),
        summary=summary and timeline_summary(summary),
    )


def start_watch(call: GuardCall, result: type[T], venue_is_down: bool) -> workflow.ActivityHandle[T]:
    """Start the guard's long activity. Each retry is a takeover by another worker, so there is no backoff."""
    return workflow.start_activity(
        "guard",
        call,
        result_type=result,
        task_queue=call.desk.account_queue,
        start_to_close_timeout=timedelta(days=365),
        # The lack of a worker counts against the venue's breaker, and once that is open there is nothing to add.
        schedule_to_start_timeout=None
        if venue_is_down
        else timing_of(call.desk).deadline(POLICIES["guard"].queued_seconds),
        heartbeat_timeout=WATCH_HEARTBEAT,
        retry_policy=RetryPolicy(timedelta(seconds=0.1), backoff_coefficient=1, maximum_attempts=20),
        cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
        summary="rounds until something happens",
    )
