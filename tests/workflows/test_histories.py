import pytest
from temporalio.workflow import NondeterminismError

from tests.support.histories import replay_history
from tests.support.interference import Failing
from tests.support.strategies import AlwaysLong, named


async def test_results_merge_in_a_fixed_order_and_only_the_same_order_replays(rig):
    strategies = ["trend", "momentum", *named(AlwaysLong)]
    cycle = (await rig.start([Failing(trend=0.5, always_long=0.2)], strategies=strategies)).last_cycle
    handle = rig.client.get_workflow_handle(cycle.id)
    assert list((await handle.result())["results"])[3:6] == ["trend", "momentum", "always_long"]
    history = await handle.fetch_history()
    await replay_history(history)
    await replay_history(await rig.handle.fetch_history())

    scheduled = (event.activity_task_scheduled_event_attributes.activity_type for event in history.events)
    first, second = (activity for activity in scheduled if activity.name in ("trend", "momentum"))
    first.name, second.name = second.name, first.name
    with pytest.raises(NondeterminismError):
        await replay_history(history)
