import json
import re

from tests.support.dashboard import LOUD, text_of
from tests.support.rig import BTC


async def test_a_rebalances_approval_does_not_head_a_vetoed_thesis(rig, site):
    await rig.open(
        strategies=[LOUD],
        mandates={"loud": {"least_reward_to_risk": 2}},
        rebalancing={"capital_pct": 10, "targets": {"BTC": 50, "USDT": 50}},
    )
    await rig.start_worker()
    record = await rig.cycle()
    assert {verdict.proposal.role: not verdict.denials for verdict in record.outputs.risk.verdicts} == {
        "entry": False,
        "rebalance": True,
    }
    assert re.search(
        f"{BTC} vetoed rebalance approved loud: because", text_of(await site.get(f"/cycles/{record.log.id}"))
    )

    # The same cycle has long conclusions, which must leave room for the agents' names on Temporal's timeline.
    history = await rig.client.get_workflow_handle(record.log.id).fetch_history()
    summaries = [json.loads(data) for event in history.events if (data := event.user_metadata.summary.data)]
    assert max(map(len, summaries)) == 48
