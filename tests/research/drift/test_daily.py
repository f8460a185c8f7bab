"""A desk on live prices measures its own drift, shows it and alerts of it."""

import asyncio
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal

import pytest

from steadyhand.clock import wall_time
from steadyhand.errors import UserError
from steadyhand.research.drift import daily
from steadyhand.research.drift.daily import measure_if_due, store_measurement
from steadyhand.research.drift.result import Drift
from steadyhand.research.drift.tables import parts_table, tables
from steadyhand.store.database import decode
from steadyhand.store.drift_reports import DriftReports
from tests.support.dashboard import LOUD, serving_dashboard, text_of
from tests.support.drifting import drift_of
from tests.support.strategies import write_strategy

DAY = timedelta(days=1)


async def two_cycles(rig, **keys):
    await rig.open(**keys)
    await rig.start_worker()
    for bars_ago in (1, 0):
        await rig.cycle(bars_ago)
    return DriftReports(rig.database, rig.desk.ledger_id)


async def test_a_lasting_gap_is_one_alert_and_another_only_after_it_has_closed(rig):
    reports = await two_cycles(rig, drift={"alert_pct": 2, "alert_days": 2})
    drift, alerts = await drift_of(rig, rig.desk), []
    for days, gap_pct in enumerate((-3, 1, -2, 2.5, -3, -3, 0, -3, -3)):
        now = wall_time() + days * DAY
        assert await reports.claim(now.date(), now)
        for _ in range(2):  # A worker that was thought dead may finish after all.
            await store_measurement(rig.database, rig.desk, replace(drift, gap_pct=gap_pct), now.date(), now)
        alerts.append(len(await rig.events("drift")))

    assert alerts == [0, 0, 0, 1, 1, 1, 1, 1, 2]
    [*_, alert] = await rig.events("drift")
    assert alert.alert and f"research drift --desk {rig.name}" in alert.message


async def test_starting_in_the_middle_of_a_bar_is_no_alert_however_far_the_price_had_moved(rig):
    reports = await two_cycles(rig, drift={"alert_pct": 1, "alert_days": 1})
    drift, alerts = await drift_of(rig, rig.desk), []
    for days, (start, slippage) in enumerate(((-300, -20), (300, -300), (-300, -150))):
        now, gap = wall_time() + days * DAY, start + slippage
        parts = drift.parts | {"start": Decimal(start), "slippage": Decimal(slippage)}
        assert await reports.claim(now.date(), now)
        measured = replace(drift, gap=Decimal(gap), gap_pct=gap / 100, parts=parts)
        await store_measurement(rig.database, rig.desk, measured, now.date(), now)
        alerts.append(len(await rig.events("drift")))

    assert alerts == [0, 0, 1]


async def test_a_bad_cost_is_blamed_on_its_flag_and_a_desk_without_a_gap_has_no_table_of_parts(rig):
    await two_cycles(rig)
    with pytest.raises(UserError, match=r"^--fee-pct: .*plain number"):
        await drift_of(rig, rig.desk, fee_pct="abc")

    drift = await drift_of(rig, rig.desk)
    alike = replace(drift, parts=dict.fromkeys(drift.parts, Decimal(0)))
    assert parts_table(alike) not in tables(alike)


async def test_a_day_is_claimed_once_unless_its_worker_never_finished(rig):
    await rig.open()
    reports, now = DriftReports(rig.database, rig.desk.ledger_id), wall_time()
    await measure_if_due(rig.database, rig.desk, now)  # It is too new, which must not use up the day.

    assert [await reports.claim(now.date(), now + timedelta(minutes=m)) for m in (0, 59, 61)] == [True, False, True]


@pytest.mark.slow
async def test_two_workers_measure_once_and_the_overview_and_the_command_show_it(rig, monkeypatch):
    reports, measured = await two_cycles(rig, strategies=[LOUD]), []
    measure = daily.measure_drift
    monkeypatch.setattr(daily, "measure_drift", lambda *given: measured.append(given) or measure(*given))
    async with serving_dashboard() as site:
        assert "Not measured yet" in text_of(await site.get(f"/desks/{rig.name}"))

        await asyncio.gather(*(measure_if_due(rig.database, rig.desk, wall_time()) for _ in range(2)))
        await measure_if_due(rig.database, rig.desk, wall_time() + DAY)  # There has been no cycle since.

        drift = decode(Drift, (await reports.latest()).body)
        assert len(measured) == 1 and drift.gap
        assert f"a gap of {drift.gap:+,.2f}" in text_of(await site.get(f"/desks/{rig.name}"))
    printed = (await rig.command("research", "drift", "--json")).json
    assert (printed["gap"], printed["suggested_costs"]) == (str(drift.gap), None)
    assert "No fee is suggested: that takes 20 fills" in (await rig.command("research", "drift")).out


@pytest.mark.slow
async def test_a_strategy_gets_no_secret_and_its_crash_is_shown_and_not_tried_again_that_day(rig, monkeypatch):
    write_strategy(rig.folder)
    reports = await two_cycles(rig, strategies=["mine:Mine"])
    monkeypatch.setenv("STEADYHAND_EXCHANGE_SECRET", "hush")
    seen = rig.folder / "seen"
    write_strategy(
        rig.folder, f"open({str(seen)!r}, 'a').write(f'{{os.nice(0)}} {{\"hush\" in str(os.environ)}}'); os._exit(3)"
    )

    for _ in range(2):
        await measure_if_due(rig.database, rig.desk, wall_time())

    assert seen.read_text() == "19 False"
    assert "exited with status 3" in (await reports.latest()).problem
    async with serving_dashboard() as site:
        assert "The latest measurement failed" in text_of(await site.get(f"/desks/{rig.name}"))
