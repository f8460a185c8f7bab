"""`run` on a desk that holds a position, with a strategy that is broken."""

import asyncio
import signal

import pytest

from steadyhand.store.desks import find_desk
from tests.support.rig import BTC, until
from tests.support.strategies import HOLDS_THE_GIL, is_gone, write_strategy

pytestmark = pytest.mark.slow


async def holding_desk(rig):
    write_strategy(rig.folder)
    await rig.start(strategies=["mine:Mine"])
    await rig.assert_safe()
    await rig.stop_worker()


def output(rig):
    return (rig.folder / "processes.log").read_text()


async def run(rig):
    return await rig.spawn("-m", "console", "run", "--no-dashboard", "--config", rig.config)


async def test_a_desk_guards_without_a_strategy_that_does_not_load_and_takes_it_up_when_it_is_mended(rig):
    await holding_desk(rig)
    write_strategy(rig.folder, top="def broken(:")
    process = await run(rig)
    (alert,) = await until(lambda: rig.events("load_failed"))
    assert alert.alert and "mine.py, line 3" in alert.message and alert.message in output(rig)
    record = await rig.cycle(bars_ago=1)
    assert "SyntaxError" in record.log.results["mine"].error and record.log.results["risk"].success
    assert BTC in (await rig.assert_safe()).positions

    pid = rig.folder / "pid"
    write_strategy(rig.folder, "AlwaysLong.lookback = 5000", f"open('{pid}', 'w').write(str(os.getpid()))")
    await until(lambda: "The changes are applied" in output(rig))
    assert (await rig.cycle(bars_ago=1)).log.results["mine"].success
    process.send_signal(signal.SIGINT)
    assert await process.wait() == 0
    assert "Traceback" not in output(rig) and is_gone(int(pid.read_text()))


async def test_flatten_works_beside_a_wrong_model_and_a_strategy_stuck_in_c_which_dies_with_the_worker(rig):
    await holding_desk(rig)
    pid = rig.folder / "pid"
    write_strategy(rig.folder, top=f"pathlib.Path('{pid}').write_text(str(os.getpid())); {HOLDS_THE_GIL}")
    config = rig.config.read_text()
    rig.config.write_text(config + 'models = [{protocol = "nonsense"}]\n')
    process = await run(rig)
    (alert,) = await until(lambda: rig.events("config_refused"))
    assert alert.alert and "models" in alert.message
    cycle = asyncio.create_task(rig.cycle(bars_ago=1))
    await until(lambda: pid.exists() and pid.read_text())
    assert (await rig.command("flatten")).code == 0
    await rig.ledger(lambda ledger: not ledger.positions)
    stuck = int(pid.read_text())
    process.kill()
    cycle.cancel()
    await until(lambda: is_gone(stuck))


async def test_a_new_desk_is_refused(rig):
    write_strategy(rig.folder)
    rig.configure(strategies=["mine:Mine"])
    write_strategy(rig.folder, top="import missing_package")
    refused = await rig.command("run", "--no-dashboard")
    assert refused.code == 2 and "No module named 'missing_package' (mine.py, line 3)" in refused.err
    assert await find_desk(rig.database, rig.name) is None
