"""Running today's workflows against a history, as a worker does after an upgrade."""

from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.worker import Replayer

from workers.worker import RUNNER, WORKFLOWS


async def replay_history(history):
    # Outside debug mode, a task that a busy machine holds up for 2 s is taken for a deadlock.
    replayer = Replayer(
        workflows=WORKFLOWS, workflow_runner=RUNNER, data_converter=pydantic_data_converter, debug_mode=True
    )
    await replayer.replay_workflow(history)
