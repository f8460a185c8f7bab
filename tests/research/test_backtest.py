from dataclasses import replace

import pytest

from steadyhand.config import amend, load_settings
from steadyhand.research import valuation
from tests.support.backtests import EXAMPLES, run_backtest, synthetic_market

PEER = load_settings(EXAMPLES / "peer-momentum.toml")
DESKS = {
    "stops": amend(PEER, {"sizing": {"stop_pct": 1}}),
    "trailing stops": amend(PEER, {"sizing": {"trailing_pct": 2}}),
    "resting entries": amend(PEER, {"sizing": {"entry_order": "limit", "limit_timeout_minutes": 180}}),
    "loss limits": amend(PEER, {"sizing": {"stake": 19000}, "risk": {"daily_loss_pct": 0.5}}),
    "targets and rivals": load_settings(preset="arbitrated"),
    "core holdings": load_settings(preset="thirds"),
}


@pytest.mark.slow
@pytest.mark.parametrize("settings", DESKS.values(), ids=DESKS)
def test_a_guard_at_rest_misses_nothing_that_a_whole_round_on_each_bar_finds(settings, monkeypatch):
    def story():
        journal = run_backtest(settings, synthetic_market(settings, 40)).journal
        fills = [replace(booking.fill, client_id="") for booking in journal.bookings]
        return fills, journal.equity, [(event.time, event.kind) for event in journal.events]

    fills, *_ = rested = story()
    monkeypatch.setattr(valuation, "only_needs_valuation", lambda *_: False)
    assert len(fills) > 3 and story() == rested
