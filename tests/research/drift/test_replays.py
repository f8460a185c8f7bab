"""A replay is its own backtest, so it has no drift, wherever the window begins."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from steadyhand.config import amend, load_settings
from steadyhand.market.recording import Recording
from steadyhand.store.ledger import PostgresLedger
from tests.support.coins import coin, data_folder, desk, on
from tests.support.drifting import assert_no_drift, drift_of, replayed
from tests.workflows.test_universe import RULE, WITH_BTC

MIDNIGHT = datetime(2024, 1, 2, tzinfo=UTC)
PATIENT = {"health": {"agent_timeout_seconds": 120}}
PRESETS = ("council", "thirds", "arbitrated-long-short")


@pytest.mark.parametrize("preset", ["trend", *(pytest.param(name, marks=pytest.mark.slow) for name in PRESETS)])
async def test_a_replay_has_no_drift_from_its_start_or_from_a_later_day(rig, preset):
    settings = amend(load_settings(None, preset), PATIENT)
    bar = timedelta(seconds=settings.bar_seconds)
    stored = await replayed(rig, settings, Recording(MIDNIGHT - 4 * bar, MIDNIGHT + 4 * bar, seed=1))

    whole, later = await drift_of(rig, stored), await drift_of(rig, stored, MIDNIGHT)

    assert_no_drift(whole)
    assert_no_drift(later)
    assert whole.orders.matched and whole.signals.compared
    assert (whole.bars, later.bars) == (7, 3)
    equity = {
        point.time: point.equity for point in (await PostgresLedger(rig.database, stored.ledger_id).journal()).equity
    }
    for drift in (whole, later):
        assert drift.desk_profit == round(equity[drift.end] - equity[drift.start], 8) != 0


@pytest.mark.slow
async def test_a_perpetuals_funding_is_compared_although_no_agent_reads_it(rig):
    settings = amend(load_settings(None, "trend"), PATIENT | {"symbols": ["BTC/USDT:USDT", "ETH/USDT:USDT"]})
    bar = timedelta(seconds=settings.bar_seconds)
    stored = await replayed(rig, settings, Recording(MIDNIGHT - 4 * bar, MIDNIGHT + 4 * bar, seed=1))
    for start in (None, MIDNIGHT):
        drift = await drift_of(rig, stored, start)
        assert_no_drift(drift)
        assert drift.desk_funding == drift.backtest_funding != 0

    await rig.database.execute("UPDATE funding_rates SET rate = 0 WHERE source = $1", stored.setup.source)
    free = await drift_of(rig, stored, MIDNIGHT)
    await rig.database.execute("DELETE FROM funding_rates WHERE source = $1", stored.setup.source)
    assert (free.backtest_funding, free.parts["funding"]) == (0, drift.desk_funding)


@pytest.mark.slow
async def test_a_universe_has_no_drift_through_joins_leaves_a_jump_and_a_delisting(rig, tmp_path):
    draw, days = np.random.default_rng(3), np.arange(24)

    def walk(count, gaps=()):
        closes = 10 * np.exp(draw.normal(0, 0.01, count).cumsum())
        closes[list(gaps)] = np.nan
        return closes

    coins = {
        "AAA/USDT": coin(walk(24, [14]) * np.where(days > 14, 1000, 1), turnover=9e6),
        "BBB/USDT": coin(walk(18, range(3, 9)), turnover=8e6),
        "CCC/USDT": coin(walk(24), turnover=np.where(days % 6 < 3, 8.5e6, 1e6)),
        "NEW/USDT": coin(walk(12), first=12, turnover=2e6),
        "BTC/USDT": coin(walk(24, [13])),
    }
    # It sells what has left, so the bar of that sale is one that no later cycle reads.
    body = WITH_BTC.replace(", expected_return=0.01", "").replace("view, 1,", "view, int(view.time.day % 4 > 0),")
    sizing = {"stop_pct": 20, "min_change_pct": 1}
    settings = desk(tmp_path, body, universe=RULE | {"exclude": ["BTC"]}, sizing=sizing, **PATIENT)
    stored = await replayed(rig, settings, Recording(on(11), on(23), str(data_folder(tmp_path, coins))))

    trades = await PostgresLedger(rig.database, stored.ledger_id).trades()
    assert {"price_jump", "delisted", "signal"} <= {trade.exit_reason for trade in trades}
    for start in (None, on(13), on(17)):
        drift = await drift_of(rig, stored, start)
        assert_no_drift(drift)
        assert drift.orders.matched
