import shutil

from tests.support.backtests import EXAMPLES


async def test_the_example_beside_a_config_runs_on_a_paper_desk_as_its_own_activity(rig):
    shutil.copy(EXAMPLES / "pullback.py", rig.folder)
    await rig.start(strategies=["pullback:Pullback"], timeframe="12h")
    log = (await rig.cycles.logs())[-1]
    assert log.results["pullback"].success
    outputs = await rig.cycles.outputs(log.time, ["pullback"])
    assert outputs.readings("BTC/USDT")["pullback"].keys() == {"trend", "rsi", "floor"}
