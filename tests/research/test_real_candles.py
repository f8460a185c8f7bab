from datetime import UTC, datetime
from functools import cache

import pytest

from steadyhand.config import build_settings
from steadyhand.cycle.roster import BUILT_IN
from steadyhand.market.recording import read_market
from tests.support.backtests import run_backtest
from tests.support.shared import shared_data

pytestmark = pytest.mark.slow

SPANS = {"2021": ((2021, 5, 1), (2021, 6, 1)), "2022": ((2022, 10, 20), (2022, 11, 20))}
"""Each holds a crash: funding is negative enough to buy on hardly any other day."""


@cache
def market_of(preset):
    return read_market(shared_data("candles"), build_settings({"preset": preset}))


def run(settings, *span):
    return run_backtest(settings, market_of(settings.preset), *(datetime(*date, tzinfo=UTC) for date in span))


@pytest.mark.parametrize("year", SPANS)
@pytest.mark.parametrize("strategy", BUILT_IN)
def test_each_strategy_trades_alone_with_its_defaults(strategy, year):
    result = run(build_settings({"strategies": [strategy]}), *SPANS[year])
    assert ({trade.strategy for trade in result.journal.trades}, result.errors) == ({strategy}, {})


def test_thirds_rebalances_and_trades_in_2020():
    result = run(build_settings({"preset": "thirds"}), (2020, 2, 1), (2020, 4, 1))
    rebalances = [booking.fill for booking in result.journal.bookings if booking.role == "rebalance"]
    assert any(fill.time.month == 3 for fill in rebalances)
    assert result.journal.trades
    assert result.errors == {}
