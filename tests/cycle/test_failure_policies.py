"""The failure policies in a backtest and in `advise`. tests/workflows/test_degradation.py has them on Temporal."""

import asyncio
from functools import partial

import pytest

from steadyhand.clock import MarketClock
from steadyhand.config import build_settings
from steadyhand.cycle import stages
from steadyhand.cycle.roster import assemble
from steadyhand.errors import Unavailable
from steadyhand.execution.desk import new_ledger
from steadyhand.research import advice
from steadyhand.research.backtest import backtest
from steadyhand.strategies.market_data import MarketData
from steadyhand.strategies.regime import Regime
from steadyhand.strategies.technical import Technical
from tests.support.backtests import FIRST, day, own_desk, run_backtest, synthetic_market
from tests.support.strategies import AlwaysLong, InAndOut, named

BTC = "BTC/USDT"


def desk(strategy=AlwaysLong):
    return build_settings({"symbols": [BTC], "strategies": named(strategy), "health": {"agent_timeout_seconds": 120}})


def broken(*arguments):
    raise ValueError("it is broken")


def alerts(run):
    return {event.message.partition(":")[0] for event in run.journal.events if event.kind == "agent_failed"}


def one_day(settings):
    return run_backtest(settings, synthetic_market(settings, 10), end=day(1))


def test_a_backtest_without_market_data_fails_each_cycle_and_alerts(monkeypatch):
    monkeypatch.setattr(MarketData, "analyze", broken)
    run = one_day(desk())
    assert run.failed_cycles == run.cycles == 6
    assert not run.journal.intents and alerts(run) == {"market_data failed"}


def test_a_backtest_opens_nothing_after_an_error_of_the_technical_agent(monkeypatch):
    monkeypatch.setattr(Technical, "analyze", broken)
    run = one_day(desk())
    assert run.vetoes.total() >= run.cycles and not run.journal.intents
    assert not run.failed_cycles and not alerts(run)


def test_a_backtest_trades_on_without_the_regime(monkeypatch):
    monkeypatch.setattr(Regime, "analyze", broken)
    run = one_day(desk())
    assert list(run.errors) == ["regime"] and run.journal.bookings and not alerts(run)


def test_a_backtest_whose_risk_agent_fails_still_exits_and_opens_nothing(monkeypatch):
    def risk_for_one_bar(working, context, key):
        return working(context, key) if context.time == FIRST else broken()

    monkeypatch.setattr(stages, "risk", partial(risk_for_one_bar, stages.risk))
    settings = desk(InAndOut)
    run = asyncio.run(backtest(settings, synthetic_market(settings, 10), FIRST, day(1)))
    assert [booking.fill.side for booking in run.journal.bookings] == ["buy", "sell"]
    assert alerts(run) == {"risk failed"}


@pytest.mark.parametrize("agent", ["arbitration", "allocator", "risk"])
def test_a_deciding_agent_that_fails_makes_no_order_and_fails_a_test_that_does_not_expect_it(monkeypatch, agent):
    monkeypatch.setattr(stages, agent, broken)
    settings = desk()
    run = asyncio.run(backtest(settings, synthetic_market(settings, 10), FIRST, day(1)))
    assert list(run.errors) == [agent] and not run.journal.intents
    with pytest.raises(AssertionError, match="it is broken"):
        one_day(settings)


LATE_TECHNICAL = """
from steadyhand.strategies.technical import Technical

class Late(Technical):
    def describe(self, reading):
        import time
        self.calls = getattr(self, "calls", 0) + 1
        time.sleep(60 * (self.calls == 3))
        return "fine"

needs = (Late,)

def propose(self, view):
    print(view.others["technical"]["atr"])
"""


def test_a_backtest_uses_the_last_values_of_a_late_technical_agent(tmp_path, capsys):
    run = one_day(own_desk(tmp_path, LATE_TECHNICAL, health={"agent_timeout_seconds": 1}))
    atr = capsys.readouterr().out.split()
    assert list(run.errors) == ["technical"]
    assert atr[1] == atr[2] and len(set(atr)) == 5


async def advise(settings):
    market = synthetic_market(settings, 10)
    ledger = await new_ledger("advice", settings, market, MarketClock(FIRST))
    ledger.mark(BTC, market.prices([BTC], FIRST)[BTC])
    return await advice.advise(assemble(settings), market, ledger, None, FIRST)


def failed(record):
    return [agent for agent, result in record.log.results.items() if not result.success]


async def test_advice_without_market_data_is_an_error(monkeypatch):
    monkeypatch.setattr(MarketData, "analyze", broken)
    with pytest.raises(Unavailable, match="market_data failed: ValueError: it is broken"):
        await advise(desk())


@pytest.mark.parametrize(
    ("agent", "owner", "attribute", "approves"),
    [
        ("regime", Regime, "analyze", True),
        ("technical", Technical, "analyze", False),
        ("position_tracker", advice, "snapshot", False),
        ("risk", stages, "risk", False),
    ],
)
async def test_advice_approves_an_entry_only_without_an_optional_agent(monkeypatch, agent, owner, attribute, approves):
    monkeypatch.setattr(owner, attribute, broken)
    record = await advise(desk())
    assert failed(record) == [agent]
    assert record.outputs.allocator.proposals
    assert bool(record.outputs.risk.approved) == approves


async def test_advice_approves_an_entry_with_less_confidence_when_the_technical_agent_is_late(monkeypatch):
    def late(*arguments):
        raise TimeoutError

    monkeypatch.setattr(Technical, "analyze", late)
    record = await advise(desk())
    assert record.log.results["technical"].timed_out
    (entry,) = record.outputs.risk.approved
    assert entry.terms.confidence == pytest.approx(0.8 * 0.9)
