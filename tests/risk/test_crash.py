"""May 19, 2021, minute by minute, with a strategy that buys whenever it may."""

from datetime import UTC, datetime
from decimal import Decimal

import pytest

from benchmarks.crash import crash, settings_of, stopped
from steadyhand.market.recording import read_market
from steadyhand.model.timeframe import epoch
from tests.support.shared import shared_data

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("desk", "halts"), [("spot, default limits", False), ("3×, whole margin", True)])
def test_stops_and_loss_limits_act_as_stated(desk, halts):
    settings = settings_of(desk, stop_pct=5)
    market = read_market(shared_data("crash-2021-05"), settings)
    run = crash(settings, market, datetime(2021, 5, 19, tzinfo=UTC), datetime(2021, 5, 20, tzinfo=UTC))
    trades, limits = run.journal.trades, settings.risk
    assert {trade.symbol for trade in trades} == set(settings.symbols)
    assert run.ledger.positions == {}
    for trade in trades:
        bars = run.market.series[trade.symbol]
        reached = bars.time[(bars.time >= epoch(trade.opened)) & (bars.low <= float(trade.first_stop))]
        assert (trade.exit_reason, epoch(trade.closed)) == ("stop", reached[0])
        # Two fees and the exit's slippage are 0.25% of the price, a twentieth of this stop's distance.
        assert 1 < stopped(run, trade).loss < 1.06
        assert stopped(run, trade).equity_pct <= limits.risk_per_trade_pct

    events = {event.kind: event.time for event in reversed(run.journal.events)}
    line = run.ledger.capital * Decimal("0.97")
    assert events["daily_loss"] == next(point.time for point in run.journal.equity if point.equity <= line)
    assert max(trade.opened for trade in trades) < events["daily_loss"]
    assert run.vetoes["daily_loss"]
    peak, crossed = 0, None
    for point in run.journal.equity:
        peak = max(peak, point.equity)
        crossed = crossed or (point.time if point.equity <= peak * Decimal("0.9") else None)
    assert (events.get("halt"), bool(run.ledger.risk.halt)) == (crossed, halts)
