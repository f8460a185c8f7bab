"""What a cycle does without each agent, and how a desk degrades and recovers."""

import pytest
from temporalio.client import WorkflowUpdateFailedError

from steadyhand.risk.controls import apply_command
from tests.support.interference import Failing
from tests.support.rig import BTC, until
from tests.support.strategies import AlwaysLong, Blocked, InAndOut, Raising, named
from workflows.desk import DeskWorkflow, ResetRequest

pytestmark = pytest.mark.slow

TOUCHY = {"failures_to_open": 1, "open_seconds": 0.5, "successes_to_close": 2}
BY_EVERYTHING = {"by_confidence": True, "by_regime": True}
THIRDS = {"capital_pct": 50, "targets": {"BTC": 1, "USDT": 1}}


async def switch(rig, which):
    async with rig.store.edit() as ledger:
        apply_command(ledger, which, ledger.opened)


async def paused_desk(rig, failing, **keys):
    """Its cycles size and judge their entries, and send none."""
    await rig.open(strategies=named(AlwaysLong), sizing=BY_EVERYTHING, **keys)
    await switch(rig, "pause")
    await rig.start_worker([failing])


def entry(record):
    (proposal,) = record.outputs.allocator.proposals
    return proposal


async def test_a_late_technical_agent_is_replaced_by_its_last_values_with_less_confidence(rig):
    await paused_desk(rig, failing := Failing())
    await rig.cycle(bars_ago=1)
    healthy = entry(await rig.cycle()).terms.confidence
    failing.how["technical"] = "timeout"
    record = await rig.cycle()
    assert record.log.results["technical"].timed_out
    assert entry(record).terms.confidence == pytest.approx(0.8 * healthy)
    assert set(record.log.vetoes) == {"paused"}


@pytest.mark.parametrize(
    ("agent", "how", "alerts"),
    [("technical", "error", 0), ("risk", "timeout", 1), ("risk", "error", 1), ("position_tracker", "error", 1)],
)
async def test_without_an_agent_that_entries_depend_on_nothing_is_opened(rig, agent, how, alerts):
    await rig.open(strategies=named(AlwaysLong))
    await rig.start_worker([Failing(**{agent: how})])
    record = await rig.cycle()
    assert record.log.outcome != "failed" and not record.log.results[agent].success
    assert not await rig.sent()
    assert len(await rig.events("agent_failed")) == alerts


@pytest.mark.parametrize("how", ["timeout", "error"])
async def test_without_the_regime_an_entry_is_half_the_size(rig, how):
    await paused_desk(rig, Failing(regime=how), context=["technical", "regime"])
    record = await rig.cycle()
    assert "regime" not in record.outputs.analyses
    order, terms = entry(record).order, entry(record).terms
    # The risk per trade is 1% of 10,000, and the confidence factor is at most 1.
    assert 0 < order.quantity * (entry(record).price - terms.stop) <= 50


async def test_an_exit_needs_no_verdict(rig):
    await rig.open(strategies=named(InAndOut))
    await rig.start_worker([failing := Failing()])
    await rig.cycle()
    assert BTC in (await rig.assert_safe()).positions
    failing.how["risk"] = "error"
    await rig.cycle()
    assert not (await rig.assert_safe()).positions


async def test_a_strategy_that_raises_or_hangs_costs_only_its_own_signal(rig):
    await rig.open(strategies=named(Raising, Blocked, AlwaysLong), health={"agent_timeout_seconds": 4})
    await rig.start_worker()
    record = await rig.cycle()
    errors = {agent: result.error for agent, result in record.log.results.items() if result.error}
    assert errors.pop("raising").startswith("ZeroDivisionError: a user's mistake")
    assert errors.pop("blocked").startswith("no answer within 4 s (strategies.py, line ") and not errors
    assert (await rig.assert_safe()).positions[BTC].strategy == "always_long"


async def test_a_failing_executor_cancels_protects_and_alerts(rig):
    await rig.start([Failing(**{"entry.follow": "error"})], strategies=named(AlwaysLong), guard_seconds=3600)
    assert BTC in (await rig.assert_safe()).positions
    assert (await rig.events("order_failed"))[0].alert


@pytest.mark.parametrize(
    ("agent", "level"),
    [
        *(("regime", 1), ("rebalancer", 1), ("technical", 2), ("always_long", 2), ("market_data", 2)),
        *(("risk", 3), ("position_tracker", 3), ("entry.record", 3), ("guard", 3)),
    ],
)
async def test_a_desk_degrades_by_what_is_down_and_recovers_between_bars(rig, agent, level):
    keys = {"rebalancing": THIRDS} if agent == "rebalancer" else {}
    await rig.open(strategies=named(AlwaysLong), health=TOUCHY, guard_seconds=0.3, **keys)
    await rig.start_worker([failing := Failing(**{agent: "error"})])
    await rig.start_desk()
    assert (await until(lambda: rig.events("degradation")))[0].message.startswith(f"level {level}")
    if agent != "entry.record":  # The guard's rounds are the executor's health check, and they succeed.
        status = await rig.status(lambda status: not status.running_cycle)
        assert status.degradation == level and any(breaker.down for breaker in status.breakers.values())
        if level > 1:
            with pytest.raises(WorkflowUpdateFailedError):
                await rig.order(notional=100)
    failing.how.clear()
    status = await rig.status(lambda status: status.degradation == 0 and status.last_cycle)
    assert not any(breaker.down for breaker in status.breakers.values())


async def test_trouble_with_one_symbol_neither_stops_the_cycles_nor_hides_an_outage(rig):
    await rig.start(strategies=named(AlwaysLong), health=TOUCHY, guard_seconds=0.3)
    wrong = {"symbol": "BTCUSDT", "lastPrice": "1", "bidPrice": "1", "askPrice": "1"}
    rig.exchange.outage = lambda path, query: (200, wrong) if "ticker" in path else None
    status = await rig.status(lambda status: status.degradation)
    assert status.degradation == 1 and status.breakers["symbol"].error.startswith(f"{BTC}: its ticker says 1,")
    assert status.positions[0].stop
    rig.exchange.outage = (503, "")
    assert (await rig.status(lambda status: status.degradation == 3)).breakers["venue"].down
    rig.exchange.outage = None
    await rig.status(lambda status: not status.degradation)


async def test_one_of_several_strategies_down_is_level_one_until_it_is_reset(rig):
    status = await rig.start(strategies=named(Raising, AlwaysLong), health={"failures_to_open": 1})
    assert (status.degradation, status.breakers["raising"].state) == (1, "open")
    await rig.handle.execute_update(DeskWorkflow.reset, ResetRequest(agent="raising"))
    assert (await rig.status()).degradation == 0


async def test_level_one_halves_entries_and_stops_rebalancing_and_level_two_opens_nothing(rig):
    await paused_desk(rig, Failing(), rebalancing=THIRDS)
    full, half, none = [await rig.cycle(level=level) for level in range(3)]
    assert float(entry(half).order.quantity) == pytest.approx(float(entry(full).order.quantity) / 2, rel=0.01)
    assert [bool(record.outputs.rebalancer.proposals) for record in (full, half, none)] == [True, False, False]
    assert ["degraded" in record.log.vetoes for record in (full, half, none)] == [False, False, True]


async def test_a_corrupt_swarm_state_is_rebuilt_with_an_alert(rig):
    await rig.open(strategies=["swarm"])
    await switch(rig, "pause")
    await rig.start_worker()
    await rig.cycle(bars_ago=1)
    spoiled = await rig.database.execute(
        """UPDATE agent_memory SET reading = '{"threshold": "high"}' WHERE ledger_id = $1 AND agent = 'swarm'""",
        rig.desk.ledger_id,
    )
    assert spoiled == "UPDATE 1"
    record = await rig.cycle()
    assert BTC in record.outputs.analyses["swarm"].readings
    (alert,) = await rig.events("memory_rebuilt")
    assert alert.alert and "swarm" in alert.message
