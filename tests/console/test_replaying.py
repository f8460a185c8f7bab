import re
import signal
from datetime import UTC, datetime

import pytest

from steadyhand.market.folder import write_candles
from steadyhand.market.synthetic import synthetic_candles
from steadyhand.store.cycles import CycleStore
from steadyhand.store.desks import desk_named
from tests.support.rig import BTC, until

pytestmark = pytest.mark.slow

PROMISED = {"desk", "cycles", "failed_cycles", "trades", "agents", "fills", "pnl"}
BESIDE_BUY_AND_HOLD = {"return_pct", "max_drawdown_pct", "sharpe"}


async def test_an_interrupted_replay_resumes_and_ends_as_the_backtest_does(rig):
    span = datetime(2023, 1, 1, tzinfo=UTC), datetime(2024, 1, 4, tzinfo=UTC)
    write_candles(rig.folder, BTC, synthetic_candles(BTC, "1h", *span, 1))
    rig.configure(strategies=["trend"], timeframe="4h")
    options = ("--data", rig.folder, "--start", "2024-01-01", "--end", "2024-01-04")
    process, log = (
        await rig.spawn("-m", "console", "replay", *options, "--config", rig.config),
        rig.folder / "processes.log",
    )
    name = (await until(lambda: re.search(r"workflows/desk-(\S+)", log.read_text())))[1]
    await until(CycleStore(rig.database, (await desk_named(rig.database, name)).ledger_id).count)
    process.send_signal(signal.SIGINT)
    await process.wait()
    assert "resumes" in log.read_text() and "Traceback" not in log.read_text()

    replayed, backtested = [(await rig.command(verb, *options, "--json")).json for verb in ("replay", "backtest")]
    assert replayed.keys() >= PROMISED | BESIDE_BUY_AND_HOLD and replayed["benchmark"].keys() >= BESIDE_BUY_AND_HOLD
    assert (replayed["desk"], replayed["cycles"], replayed["failed_cycles"]) == (name, 18, 0)
    assert replayed["fills"] and (replayed["fills"], replayed["pnl"]) == (backtested["fills"], backtested["pnl"])
