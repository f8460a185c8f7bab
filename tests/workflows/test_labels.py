from datetime import timedelta

from temporalio import workflow
from temporalio.exceptions import ActivityError
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from steadyhand.model.text import plain_error
from workflows.labels import reason


@workflow.defn
class WaitsForNoWorker:
    @workflow.run
    async def run(self) -> str:
        soon, late = timedelta(seconds=0.1), timedelta(hours=1)
        try:
            return await workflow.execute_activity("any", schedule_to_start_timeout=soon, start_to_close_timeout=late)
        except ActivityError as error:
            return reason(error)


async def test_a_timeout_of_the_real_temporal_is_put_into_words(rig):
    runner = UnsandboxedWorkflowRunner()
    async with Worker(rig.client, task_queue=rig.name, workflows=[WaitsForNoWorker], workflow_runner=runner):
        error = await rig.client.execute_workflow(WaitsForNoWorker.run, id=rig.name, task_queue=rig.name)
    assert plain_error(error) == "no worker took it up in time"
