"""Transfers, a surplus and a retired desk on the pages and in the metrics."""

from datetime import timedelta
from decimal import Decimal as D
from unittest.mock import AsyncMock, patch

import pytest

from console.dashboard.curves import BENCHMARK, curves_of
from console.dashboard.desk import DeskView
from steadyhand.clock import wall_time
from steadyhand.model.account import Surplus
from steadyhand.portfolio.capital import apply_transfer
from steadyhand.store.desks import find_desk
from tests.support.dashboard import text_of
from tests.support.rig import BTC
from workers.retiring import retire_desk


async def test_a_top_up_changes_no_return_and_a_retired_desk_raises_no_alarm(rig, site):
    async def metrics():
        lines = (await site.get("/metrics")).text.splitlines()
        return dict(line.rsplit(" ", 1) for line in lines if f'desk="{rig.name}"' in line)

    await rig.open()
    url, labels = f"/desks/{rig.name}", f'desk="{rig.name}",mode="paper"'
    async with rig.store.edit() as ledger:
        ledger.cash["USDT"] += 500
        apply_transfer(ledger, rig.settings, "top-up", "USDT", D(10_500), wall_time())
        ledger.account.unclaimed["USDT"] = Surplus(D(700), wall_time(), D(700))
    page = text_of(await site.get(url))
    for shown in ("21,000.00 20,500.00 put in", "Profit +500.00", "Return +5.0", "Added 10,500", "capital add 700"):
        assert shown in page
    assert (await metrics())[f"steadyhand_desk_return_ratio{{{labels}}}"] == "0.05"
    assert ",USDT,10500,1,10500,USDT,command,1,10500,top-up" in (await site.get(f"{url}/transfers.csv")).text

    await retire_desk(rig.database, rig.desk)
    await rig.database.execute("UPDATE ledgers SET guarded = $2 WHERE desk = $1", rig.name, wall_time() - timedelta(9))
    page = text_of(await site.get(url))
    assert f"{rig.name} retired" in page and "Return +5.0" in page and "Not measured yet" not in page
    assert not [word for word in ("guard", "Halt", "capital add") if word in page]
    left = await metrics()
    assert left[f'steadyhand_desk_state{{{labels},state="retired"}}'] == "1.0"
    assert {name.partition("{")[0] for name in left} == {"steadyhand_desk_state", "steadyhand_desk_cycles_total"}


async def test_a_tiny_loss_is_not_shown_as_a_gain(rig, site):
    await rig.open()
    async with rig.store.edit() as ledger:
        ledger.cash["USDT"] -= D("0.001")
    page = text_of(await site.get(f"/desks/{rig.name}"))
    assert "Profit 0.00 " in page and "Return 0.00%" in page


async def test_a_return_has_its_own_colour_when_the_profit_has_the_other_sign(rig, site):
    await rig.open()
    async with rig.store.edit() as ledger:
        ledger.cash["USDT"] += 1000
        apply_transfer(ledger, rig.settings, "top-up", "USDT", D(99_000), wall_time())
        ledger.cash["USDT"] -= 2200
    with patch("console.dashboard.pages.all_desks", AsyncMock(return_value=[rig.desk])):
        page = (await site.get("/")).text
    assert '<span class="down">-1,200.00</span> <span class="up">(+7.80%)</span>' in page


@pytest.mark.parametrize("age", [timedelta(minutes=1), timedelta(hours=30), timedelta(days=5)])
async def test_buy_and_hold_starts_at_the_price_at_which_the_desk_opened(rig, age):
    await rig.open()
    candles, now = rig.exchange.candles[BTC], wall_time()
    async with rig.store.edit() as ledger:
        ledger.opened = now - age
        ledger.mark(BTC, ledger.opening_prices["BTC"] * D("1.03"))
    await rig.database.execute("UPDATE ledgers SET guarded = $2 WHERE desk = $1", rig.name, now)
    desk = await DeskView.of(rig.database, await find_desk(rig.database, rig.name))
    with patch.object(type(desk.market), "candles", AsyncMock(return_value=candles.closed_by(now, 10))):
        held = (await curves_of(desk))[BENCHMARK]
    assert (held.value[0], held.value[-1]) == (10_000, pytest.approx(10_300))
