"""The task queues, and which a desk uses."""

from collections.abc import Collection
from typing import Literal, get_args

from steadyhand.settings.desk import Settings
from workflows.policies import llm_queue

WorkerRole = Literal["desk", "account", "llm"]
"""`desk` runs the workflows and the quant agents, `account` the executor and the guard, `llm` the models."""
ROLES: tuple[WorkerRole, ...] = get_args(WorkerRole)


def queue_of(role: WorkerRole, settings: Settings) -> str:
    """Returns the name of the desk's queue for a role. Paper desks share an account queue, as they need no key."""
    if role == "desk":
        return settings.task_queue
    if role == "llm":
        return llm_queue(settings.task_queue)
    return f"{settings.task_queue}-account-{f'live-{settings.name}' if settings.mode == 'live' else 'paper'}"


def queues_of(settings: Settings, roles: Collection[WorkerRole] = ROLES) -> dict[str, WorkerRole]:
    return {queue_of(role, settings): role for role in roles}
