"""A preset from `init` to its first paper position."""

import time
from dataclasses import replace

import numpy as np
import pytest

from steadyhand.model.timeframe import SECONDS
from tests.strategies.markets import market, walk
from tests.support.rig import until
from workers.launch import handle_of

pytestmark = pytest.mark.slow


def list_coins(rig, coins, timeframe, last_moves):
    """Each coin wanders, and then makes these moves. The last two lie ahead, in case a bar closes meanwhile."""
    length = SECONDS[timeframe]
    for seed, coin in enumerate(coins):
        closes = walk(700, seed)
        closes = np.append(closes, closes[-1] * np.cumprod(last_moves))
        opens = (int(time.time()) // length - np.arange(len(closes))[::-1] + 1) * length
        rig.exchange.candles[f"{coin}/USDT"] = replace(market(closes, timeframe, volume=1e6).candles, time=opens)


async def first_positions(rig, preset):
    assert (await rig.command("init", "--preset", preset)).code == 0
    text = rig.config.read_text().replace('name = "main"', f'name = "{rig.name}"\ntask_queue = "{rig.name}"')
    text = text.replace("[exchange]", f'[exchange]\nbase_url = "{rig.exchange.url}"')
    rig.config.write_text(text + "\n[health]\nagent_timeout_seconds = 120\n")
    process = await rig.spawn("-m", "console", "run", "--config", rig.config)
    rig.handle, log = handle_of(rig.client, rig.name), rig.folder / "processes.log"
    await until(lambda: process.returncode is not None or "is running" in log.read_text())
    assert process.returncode is None, log.read_text()
    return (await rig.status(lambda status: status.last_cycle and status.positions)).positions


@pytest.mark.parametrize("preset", ["swarm-long-short", "arbitrated-long-short", "council-long-short"])
async def test_a_long_short_preset_sells_a_falling_perpetual_on_paper(rig, preset):
    list_coins(rig, ["BTC", "ETH", "XRP"], "4h", np.linspace(0.995, 0.98, 12))
    positions = await first_positions(rig, preset)
    assert all(position.quantity < 0 and position.symbol.endswith(":USDT") for position in positions)
    assert not [path for path, _ in rig.exchange.requests if not path.startswith("/fapi/")]


async def test_broad_buys_the_exchanges_rising_coins_on_paper(rig):
    list_coins(rig, ["BTC", "ETH", "SOL", "USDC"], "1d", np.tile([1.01, 1.03], 10))
    await first_positions(rig, "broad")
    status = await rig.status(lambda status: not status.running_cycle)
    assert {position.symbol for position in status.positions} == {"BTC/USDT", "ETH/USDT", "SOL/USDT"}
