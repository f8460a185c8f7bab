"""What the commands say of a desk's models: their cost, and a key that is missing."""

import asyncio
from dataclasses import replace
from decimal import Decimal

from steadyhand.council.llm.calls import ModelCall, Tokens
from steadyhand.store.llm_calls import PostgresCallLog
from tests.support.council import NOW, trade
from tests.support.models import ModelServer
from tests.support.rig import until


async def test_trades_says_what_the_models_leave_of_the_profit(rig, steadyhand):
    await rig.open()
    async with rig.store.edit() as ledger:
        ledger.journal.append(trade(pnl=2))
    assert "models" not in (await asyncio.to_thread(steadyhand, "trades")).out

    call = ModelCall(NOW, "neutral", "mock", 1, "1", "", "", None, "ok", Decimal("1.25"), tokens=Tokens(9, 9))
    for each in (call, replace(call, role="aggressive")):
        await PostgresCallLog(rig.database, rig.desk.ledger_id).reserve(each, Decimal(5))
    assert (await asyncio.to_thread(steadyhand, "trades")).out.splitlines()[-2:] == [
        "1 closed trade, +2.00 USDT after fees of 2.00",
        "2 calls to models cost $2.50, which leaves -0.50 USDT",
    ]


async def test_a_desk_that_may_hold_positions_is_only_warned_of_a_missing_key(rig):
    with ModelServer() as server:
        await rig.open(strategies=["council"], models=[server.table(api_key_env="UNSET_MODEL_KEY")])
        worker = await rig.spawn("-m", "console", "worker", "--queue", "llm", "--config", rig.config)
        log = rig.folder / "processes.log"
        await until(lambda: "Working on" in log.read_text() or worker.returncode is not None)
    assert worker.returncode is None
    assert "WARNING: mock needs its key in the environment variable UNSET_MODEL_KEY" in log.read_text()
