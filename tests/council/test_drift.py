"""A council's drift is measured on the pitches that the desk recorded."""

import pytest

from steadyhand.market.recording import Recording
from tests.council.test_backtests import desk, in_and_out
from tests.support.council import BAR, NOW
from tests.support.drifting import assert_no_drift, drift_of, replayed
from tests.support.models import trading


@pytest.mark.slow
async def test_a_council_of_models_has_no_drift_and_no_model_is_asked_for_it(rig, server):
    server.answer = trading(in_and_out)
    stored = await replayed(rig, desk(server.table(images=False)), Recording(NOW, NOW + 4 * BAR, seed=1))
    asked = len(server.requests)

    drift = await drift_of(rig, stored)

    assert_no_drift(drift)
    assert drift.orders.matched >= 2
    assert len(server.requests) == asked > 0
