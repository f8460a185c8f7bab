"""The same candles give the same fills in a backtest and on Temporal."""

from datetime import UTC, datetime, timedelta

import pytest

from steadyhand.config import amend, load_settings
from steadyhand.market.recording import Recording
from steadyhand.settings.presets import PRESETS
from tests.support.parity import assert_equal_runs, both_runs

START = datetime(2024, 1, 1, tzinfo=UTC)


@pytest.mark.parametrize("preset", PRESETS)
async def test_a_replay_has_the_backtests_fills_and_profit(rig, preset):
    settings = amend(load_settings(None, preset), {"health": {"agent_timeout_seconds": 120}})
    recording = Recording(START, START + timedelta(seconds=9 * settings.bar_seconds), seed=1)
    # A short history makes the desk continue as new several times on the way.
    backtested, replayed = await both_runs(rig.client, rig.database, settings, recording, most_events=60)
    assert backtested.journal.bookings
    assert_equal_runs(backtested, replayed)
