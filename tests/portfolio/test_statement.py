from decimal import Decimal

import pytest

from steadyhand.config import build_settings
from steadyhand.portfolio.statement import statements
from tests.support.backtests import day, run_backtest, synthetic_market


@pytest.mark.parametrize(("preset", "days"), [("trend", 120), ("swarm-long-short", 30)])
def test_each_fill_and_payment_of_a_backtest_is_in_one_statement_and_each_statement_adds_up(preset, days):
    settings = build_settings({"preset": preset})
    run = run_backtest(settings, synthetic_market(settings), end=day(days))
    ledger, journal = run.ledger, run.journal
    found = list(statements(ledger, [*journal.trades, *ledger.positions.values()], journal.bookings, journal.payments))

    assert journal.trades and bool(journal.payments) == settings.perpetual
    assert sorted(id(booking) for each in found for booking in each.bookings) == sorted(map(id, journal.bookings))
    assert sorted(id(payment) for each in found for payment in each.payments) == sorted(map(id, journal.payments))
    for each in found:
        assert each.sold.value - each.bought.value + each.held.value - each.fees + each.funding == each.pnl
    assert sum((each.pnl for each in found), Decimal(0)) == ledger.equity() - ledger.capital
