"""The backtest that drift runs is the ordinary one."""

import pytest

from steadyhand.clock import MarketClock
from steadyhand.config import amend, load_settings
from steadyhand.cycle.roster import assemble
from steadyhand.execution.desk import new_ledger
from steadyhand.research.drift.resumed_backtest import ResumedBacktest
from steadyhand.store.checkpoints import Checkpoint
from steadyhand.store.desks import Setup
from tests.support.backtests import FIRST, checked_backtest, day, synthetic_market


@pytest.mark.parametrize(
    ("preset", "keys"),
    [("swarm", {"sizing": {"trailing_pct": 2}}), ("thirds", {}), ("council-long-short", {"risk": {"leverage": 2}})],
)
async def test_from_a_new_desks_state_it_has_the_fills_and_payments_of_a_backtest(preset, keys):
    roster = assemble(amend(load_settings(None, preset), keys))
    settings, market, end = roster.settings, synthetic_market(roster.settings), day(20)
    ledger = await new_ledger("0" * 32, settings, market, MarketClock(FIRST))
    checkpoint = Checkpoint(FIRST, 0, Setup(settings, roster.lineup, ""), ledger, [], [], None, 0, 0, 0)

    resumed = await ResumedBacktest([checkpoint], market, end, {}).run([], lambda *_: None)

    def movements(journal):
        fills = [(f.time, f.symbol, f.side, f.quantity, f.price, f.fee) for f in (b.fill for b in journal.bookings)]
        return fills, [(payment.time, payment.amount) for payment in journal.payments]

    assert movements(resumed) == movements((await checked_backtest(settings, market, FIRST, end)).journal)
    assert len(resumed.bookings) > 3
