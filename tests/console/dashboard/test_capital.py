"""Transfers, a surplus and a retired desk on the pages and in the metrics."""

from datetime import timedelta
from decimal import Decimal as D

from steadyhand.clock import wall_time
from steadyhand.model.account import Surplus
from steadyhand.portfolio.capital import apply_transfer
from tests.support.dashboard import text_of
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
    assert f"{rig.name} retired" in page and "Return +5.0" in page
    assert not [word for word in ("guard", "Halt", "capital add") if word in page]
    left = await metrics()
    assert left[f'steadyhand_desk_state{{{labels},state="retired"}}'] == "1.0"
    assert {name.partition("{")[0] for name in left} == {"steadyhand_desk_state", "steadyhand_desk_cycles_total"}
