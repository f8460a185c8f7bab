import shutil
from datetime import timedelta
from textwrap import indent

import pytest

from steadyhand.store.pruning import prune
from tests.support.backtests import EXAMPLES
from tests.support.memory import BTC


async def test_the_example_beside_a_config_runs_on_a_paper_desk_as_its_own_activity(rig):
    shutil.copy(EXAMPLES / "pullback.py", rig.folder)
    await rig.start(strategies=["pullback:Pullback"], timeframe="12h")
    log = (await rig.cycles.logs())[-1]
    assert log.results["pullback"].success
    outputs = await rig.cycles.outputs(log.time, ["pullback"])
    assert outputs.readings("BTC/USDT")["pullback"].keys() == {"trend", "rsi", "floor"}


TARGETS = """
def targets(self, views):
    view = views["BTC/USDT"]
    return {view.symbol: Target(0.05, stop=view.close * (0.95 if view.position else 0.9), tag="core")}
"""


async def test_a_paper_desk_buys_a_target_and_moves_its_stop_at_the_venue(rig):
    (rig.folder / "weights.py").write_text(
        "from steadyhand import Strategy, Target\n\nclass Weights(Strategy):\n    name = 'weights'\n"
        "    def analyze(self, history): return {'close': history.candles.close}\n" + indent(TARGETS, "    ")
    )
    await rig.open(strategies=["weights:Weights"], timeframe="1d")
    await rig.start_worker()
    await rig.cycle()
    bought = (await rig.ledger(lambda ledger: ledger.positions)).positions[BTC]
    assert (bought.tag, float(bought.cost)) == ("core", pytest.approx(500, rel=0.01))
    record = await rig.cycle()
    assert [verdict.proposal.role for verdict in record.outputs.risk.verdicts] == ["adjust"]
    assert float((await rig.ledger()).positions[BTC].stop / bought.stop) == pytest.approx(0.95 / 0.9, rel=1e-4)
    assert len(await rig.sent(kind="stop")) == 2
    await rig.assert_safe()

    # Both cycles had one id, so the first one's entry must not be what keeps the second's record.
    await rig.database.execute("UPDATE intents SET cycle = NULL WHERE cycle = $1", record.log.id)
    await rig.cycles.begin(f"later-{rig.name}", record.log.time + timedelta(days=1))
    assert await prune(rig.database, rig.desk, record.log.time + timedelta(days=4000)) == 0
