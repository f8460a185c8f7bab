import pytest
from temporalio.workflow import NondeterminismError

from tests.support.histories import replay_history
from tests.support.interference import Failing
from tests.support.strategies import AlwaysLong, named
from workflows.cycle import CycleWorkflow


async def test_results_merge_in_a_fixed_order_and_only_the_same_order_replays(rig, monkeypatch):
    strategies = ["trend", "momentum", *named(AlwaysLong)]
    cycle = (await rig.start([Failing(trend=0.5, always_long=0.2)], strategies=strategies)).last_cycle
    handle = rig.client.get_workflow_handle(cycle.id)
    assert list((await handle.result())["results"])[3:6] == ["trend", "momentum", "always_long"]
    history = await handle.fetch_history()
    await replay_history(history)
    await replay_history(await rig.handle.fetch_history())

    ask = CycleWorkflow._ask
    monkeypatch.setattr(
        CycleWorkflow, "_ask", lambda self, phase, *agents, **rest: ask(self, phase, *agents[::-1], **rest)
    )
    with pytest.raises(NondeterminismError):
        await replay_history(history)
