"""A market gives the same result whatever the unit of its price."""

import pytest

from steadyhand.config import build_settings
from steadyhand.market.recorded import RecordedMarket
from tests.support.backtests import run_backtest, synthetic_market
from tests.support.coins import scaled


def result(preset, unit):
    """Runs the preset on a market whose first price is `unit`."""
    candles = synthetic_market(build_settings({"symbols": ["ETH/USDT"]})).series["ETH/USDT"]
    settings = build_settings({"preset": preset, "symbols": ["TINY/USDT"], "timeframe": candles.timeframe})
    run = run_backtest(settings, RecordedMarket(settings, {"TINY/USDT": scaled(candles, unit / candles.close[0])}, {}))
    return [(booking.fill.time, booking.fill.side) for booking in run.journal.bookings], float(run.ledger.equity())


@pytest.mark.parametrize("preset", ["trend", "swarm", "arbitrated", "council"])
def test_a_preset_trades_a_tiny_price_as_it_does_a_price_of_one(preset):
    fills, equity = result(preset, 1)
    assert fills
    for unit in (2e-9, 1e-13):
        assert result(preset, unit) == (fills, pytest.approx(equity, abs=0.01))
