"""The dashboard's figures over a replay, against the replay's own summary."""

import re
from unittest import mock

import pytest

from console.dashboard import agents
from console.dashboard.curves import BENCHMARK, DESK, curves_of
from console.dashboard.desk import DeskView
from console.dashboard.limits import desk_limits
from console.dashboard.trades import orders_of
from steadyhand.config import build_settings
from steadyhand.market.recording import Recording
from steadyhand.model.timeframe import epoch
from steadyhand.research.summary import summarize
from steadyhand.store.desks import desk_of_ledger
from tests.support.council import BAR, NOW
from tests.support.dashboard import LOUD
from tests.support.parity import both_runs
from tests.support.rig import BTC


async def test_a_replays_pages_agree_with_its_summary(rig, site):
    settings = build_settings({"symbols": [BTC], "strategies": [LOUD], "context": [], "sizing": {"stop_pct": 20}})
    _, run = await both_runs(rig.client, rig.database, settings, Recording(NOW, NOW + 5 * BAR, seed=1))
    desk, summary = await DeskView.of(rig.database, await desk_of_ledger(rig.database, run.ledger.id)), summarize(run)

    curves = await curves_of(desk)
    for curve, wanted in ((curves[DESK], summary), (curves[BENCHMARK], summary.benchmark)):
        shown = curve.performance()
        assert (shown.return_pct, shown.max_drawdown_pct) == pytest.approx((wanted.return_pct, wanted.max_drawdown_pct))

    # It is long in the first, third and fifth bar, and the fifth has no cycle after it to store its candle.
    bars = run.market.series[BTC]
    rose = [bars.close[row] > bars.open[row] for row in bars.time.searchsorted([epoch(NOW), epoch(NOW + 2 * BAR)])]
    [agent] = await agents.performances(desk, NOW)
    assert (agent.views, agent.hit_rate_pct, agent.sharpe) == (2, 50 * sum(rose), None)

    [held] = desk.status.positions
    exposure = next(desk_limits(desk))
    assert (exposure.used, exposure.limit) == (pytest.approx(float(100 * held.value / desk.status.equity)), 60)

    assert len(run.journal.trades) == 2
    for trade in run.journal.trades:
        orders = await orders_of(desk, BTC, trade.entry_id, trade)
        assert [order.proposal.role for order in orders] == ["entry", "stop", "exit"]
        assert orders[0].id == trade.entry_id
        page = (await site.get(f"{desk.url}/trades/{trade.entry_id}")).text
        assert re.findall("The whole cycle of ([^<]+)", page) == [f"{t:%F %H:%M}" for t in (trade.opened, trade.closed)]

    assert "synthetic market" in (await site.get(desk.url)).text
    assert (await site.post(f"{desk.url}/halt")).status_code == 409
    assert (await site.get(f"{desk.url}/close?position={desk.ledger.positions[BTC].entry_id}")).status_code == 409
    assert "Move stop" not in (await site.get(desk.url)).text

    async def only_the_replay(database):
        return [desk.stored]

    with mock.patch("console.dashboard.pages.all_desks", only_the_replay):
        home = (await site.get("/")).text
    assert desk.url in home and "No desk yet" not in home


async def test_a_wrong_address_gets_a_page_that_says_why(rig, site):
    await rig.open()
    desk = f"/desks/{rig.name}"
    answers = {
        404: ("/nothing", "/desks/%3Cscript%3E", "/desks/%00", "/cycles/%00", f"{desk}/trades/%00", "/static/app.py"),
        400: (f"{desk}/cycles?page=0", f"{desk}?days=x", f"{desk}/cycles?outcome=x", f"{desk}/lessons.csv"),
        200: (
            *(
                f"{desk}/trades?page=9999",
                f"{desk}?symbol=x&until=0",
                f"{desk}/lessons",
                f"{desk}/charts/equity?days=1",
            ),
            *(f"{desk}/charts/candles?symbol={BTC}&{span}" for span in ("since=0", "until=0", "since=8000000000")),
        ),
    }
    for code, paths in answers.items():
        for path in paths:
            answer = await site.get(path)
            assert (path, answer.status_code) == (path, code)
            assert "<script>" not in answer.text
