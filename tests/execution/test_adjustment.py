"""`adjust` changes an open position's stop, target and size."""

from dataclasses import replace
from decimal import Decimal as D

import pytest

from steadyhand.research.backtest import execute
from steadyhand.risk.controls import apply_command
from tests.support.adjusting import adjustment
from tests.support.memory import BTC, PERPETUAL, open_desk


async def holding(bars=(100,), symbol=BTC, direction=1, exposure=1.0, risk=None, **config):
    """A desk that bought 1,000 USDT at 100 an hour ago, with a stop 5% away."""
    bench = await open_desk({symbol: [100, *bars]}, sizing={"stake": 1000}, risk=risk or {}, **config)
    await bench.decide(bench.signal(symbol, direction, stop=100 - 5 * direction, exposure=exposure, tag="entry"))
    await bench.step()
    return bench


async def adjust(bench, symbol=BTC, **changes):
    outcomes = await bench.outcomes(adjustment(bench, symbol, **changes))
    bench.assert_sound()
    return sorted((outcome.kind, outcome.code or "") for outcome in outcomes)


def exits(bench):
    return [(trade.exit_reason, trade.exit_price, trade.entry_tag, trade.exit_tag) for trade in bench.journal.trades]


async def test_a_tighter_stop_rests_before_the_next_bar_and_gives_the_exit_its_tag():
    bench = await holding([(100, 100, 97, 100)])
    assert await adjust(bench, stop=98, tag="trailing") == [("order", "")]
    await bench.step()
    assert exits(bench) == [("stop", 98, "entry", "trailing")]


async def test_a_halted_desk_tightens_a_stop_and_moves_a_target_and_widens_nothing():
    bench = await holding()
    apply_command(bench.ledger, "halt", bench.now)
    await adjust(bench, stop=97)
    await bench.step()
    assert await adjust(bench, stop=96, target=120) == [("order", ""), ("veto", "halted")]
    assert (bench.stops, bench.ledger.positions[BTC].target) == ([(10, 97)], 120)


@pytest.mark.parametrize(("symbol", "direction"), [(BTC, 1), (PERPETUAL, -1)])
async def test_a_wider_stop_passes_up_to_the_risk_per_trade(symbol, direction):
    bench = await holding(symbol=symbol, direction=direction)
    assert await adjust(bench, symbol, stop=100 - 11 * direction) == [("veto", "risk_per_trade")]
    assert await adjust(bench, symbol, stop=100 - 9 * direction) == [("order", "")]
    await bench.step()
    assert (bench.stops, bench.events("stop_moved")) == ([(10, 100 - 9 * direction)], [])


async def test_a_stop_cannot_follow_a_falling_price_down_for_ever():
    bench = await holding([96])
    await bench.step()
    assert await adjust(bench, stop=89) == [("veto", "risk_per_trade")]


@pytest.mark.parametrize(("level", "price"), [("stop", 103), ("target", 99)])
async def test_a_level_that_the_price_has_passed_closes_the_position_at_once_and_raises_no_alert(level, price):
    bench = await holding([101])
    await adjust(bench, **{level: price}, tag="late")
    assert exits(bench) == [(level, 101, "entry", "late")]
    assert not any(event.alert for event in bench.journal.events)


async def test_a_lowered_target_is_not_filled_by_a_bar_that_came_before_it():
    bench = await holding([(100, 110, 100, 100), None, 100, (100, 106, 100, 100)])
    await bench.step()
    await adjust(bench, target=105)
    await bench.step(2)
    assert exits(bench) == []
    await bench.step()
    assert exits(bench) == [("target", 105, "entry", "")]


async def test_equal_steps_up_spend_equal_sums_and_equal_steps_down_sell_equal_amounts():
    bench = await holding([98, 98, 96, 96, 110], exposure=0.25, risk={"risk_per_trade_pct": 5, "max_position_pct": 50})
    for exposure in (0.5, 0.75):
        await bench.step()
        await adjust(bench, exposure=exposure)
        await bench.step()
    assert [float(quantity * price) for _, quantity, price in bench.fills] == pytest.approx([1000] * 3, abs=0.02)
    whole = float(bench.held(BTC))
    for exposure in (0.5, 0.25, 0):
        assert bench.ledger.positions[BTC].fills == len(bench.fills)
        await bench.step()
        await adjust(bench, exposure=exposure, tag=f"to {exposure}")
    assert [float(quantity) for _, quantity, _ in bench.fills[3:]] == pytest.approx([whole / 3] * 3, abs=1e-4)
    assert bench.journal.trades[0].exit_tag == "to 0"


async def test_an_add_is_cut_to_the_risk_per_trade():
    bench = await holding(exposure=0.25)
    assert await adjust(bench, exposure=1) == [("order", "risk_per_trade")]
    assert bench.held(BTC) * 5 <= 100


async def test_a_change_of_levels_does_not_top_up_an_entry_that_was_cut():
    bench = await holding()
    bench.ledger.positions[BTC] = replace(bench.ledger.positions[BTC], unfilled=D(5))
    await adjust(bench, stop=96)
    assert bench.stops == [(10, 96)]


async def test_an_adjustment_never_opens_a_position_or_touches_a_later_one():
    bench = await holding(exposure=0.5)
    late = adjustment(bench, BTC, stop=96, exposure=0.75)
    move, add = (verdict.proposal for verdict in bench.verdicts(late))
    await bench.order("close", BTC)
    assert [outcome.code for outcome in await bench.outcomes(late)] == ["no_position"]
    assert await adjust(bench, stop=96) == [("skip", "no_position")]
    await execute(bench.desk, add)
    assert bench.held(BTC) == 0
    await bench.step()
    await bench.decide(bench.signal(BTC, stop=92))
    await execute(bench.desk, move)
    assert bench.stops == [(10, 92)]
    assert "the position has closed" in bench.events("order_abandoned")[-1].message


async def test_a_saga_that_runs_again_does_not_undo_a_later_change():
    bench = await holding()
    earlier = await bench.decide(adjustment(bench, BTC, stop=92, target=110))
    await bench.step()
    await adjust(bench, stop=97, target=105)
    for verdict in earlier:
        await execute(bench.desk, verdict.proposal)
    assert (bench.stops, bench.ledger.positions[BTC].target) == ([(10, 97)], 105)


async def test_a_wider_stop_needs_the_signature_of_risk():
    bench = await holding()
    [verdict] = bench.verdicts(adjustment(bench, BTC, stop=94))
    further = replace(verdict.proposal, order=replace(verdict.proposal.order, trigger=D(50)))
    for forged in (replace(verdict.proposal, approval=None), further):
        await execute(bench.desk, forged)
    assert (bench.stops, len(bench.events("order_abandoned"))) == ([(10, 95)], 2)
