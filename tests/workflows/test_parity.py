"""The same candles give the same fills in a backtest and on Temporal."""

from datetime import UTC, datetime, timedelta

import pytest

from steadyhand.config import amend, build_settings, load_settings
from steadyhand.market.recording import Recording
from steadyhand.settings.presets import PRESETS
from tests.support.parity import assert_equal_runs, both_runs
from tests.support.strategies import Counting, named

START = datetime(2024, 1, 1, tzinfo=UTC)


@pytest.mark.parametrize(
    "preset", [pytest.param(name, marks=[pytest.mark.slow] * (name not in ("trend", "thirds"))) for name in PRESETS]
)
async def test_a_replay_has_the_backtests_fills_and_profit(rig, preset):
    settings = amend(load_settings(None, preset), {"health": {"agent_timeout_seconds": 120}})
    recording = Recording(START, START + timedelta(seconds=9 * settings.bar_seconds), seed=1)
    # A short history makes the desk continue as new several times on the way.
    backtested, replayed = await both_runs(rig.client, rig.database, settings, recording, most_events=60)
    assert backtested.journal.bookings
    assert_equal_runs(backtested, replayed)


async def test_a_users_strategy_in_its_own_process_has_the_backtests_fills_and_profit(rig):
    keys = {"strategies": named(Counting), "parameters": {"counting": {"first": 1}}, "symbols": ["BTC/USDT"]}
    settings = build_settings(keys | {"health": {"agent_timeout_seconds": 120}})
    recording = Recording(START, START + timedelta(seconds=5 * settings.bar_seconds), seed=1)
    backtested, replayed = await both_runs(rig.client, rig.database, settings, recording)
    assert backtested.journal.trades
    assert_equal_runs(backtested, replayed)
