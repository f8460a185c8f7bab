"""The operator moves a stop, and the desk does not undo that."""

import asyncio

import pytest

from steadyhand.errors import Refused, Throttled, Unavailable
from steadyhand.execution import manual
from steadyhand.research.backtest import execute
from steadyhand.risk.controls import apply_command
from tests.support.adjusting import adjustment
from tests.support.memory import BTC, HOUR, PERPETUAL, codes, open_desk

SIDES = pytest.mark.parametrize(("symbol", "direction"), [(BTC, 1), (PERPETUAL, -1)])


async def holding(bars=(100,), symbol=BTC, direction=1, exposure=1.0, **sizing):
    """A desk whose strategy entered at 100 an hour ago, with a stop 5% away."""
    bench = await open_desk({symbol: [100, *bars]}, sizing={"stake": 1000, **sizing})
    await bench.decide(bench.signal(symbol, direction, stop=100 - 5 * direction, exposure=exposure))
    await bench.step()
    return bench


async def move(bench, stop, symbol=BTC):
    proposal = await bench.order("move_stop", symbol, stop=stop)
    bench.assert_sound()
    return proposal


def alerts(bench):
    return [event.message for event in bench.events("stop_moved") if event.alert]


@SIDES
@pytest.mark.parametrize("command", ["pause", "halt"])
async def test_a_tighter_stop_passes_in_any_state_and_a_wider_one_does_not(symbol, direction, command):
    bench = await holding(symbol=symbol, direction=direction)
    apply_command(bench.ledger, command, bench.now)
    await move(bench, tighter := 100 - 2 * direction, symbol)
    assert bench.stops == [(10, tighter)]
    assert bench.events("stop_moved")[0].message.endswith(f"from {100 - 5 * direction} to {tighter}")
    assert codes(await bench.ask("move_stop", symbol, stop=100 - 3 * direction)) in (["paused"], ["halted"])


@SIDES
async def test_a_wider_stop_passes_up_to_the_risk_per_trade(symbol, direction):
    bench = await holding(symbol=symbol, direction=direction)
    assert codes(await bench.ask("move_stop", symbol, stop=100 - 11 * direction)) == ["risk_per_trade"]
    await move(bench, 100 - 9 * direction, symbol)
    assert bench.stops == [(10, 100 - 9 * direction)]


@pytest.mark.parametrize(
    ("terms", "complaint"),
    [
        ({"stop": 101}, "would close the position at once"),
        ({"stop": 94, "only_tighter": True}, "would widen it"),
        ({"stop": 96, "position_id": "earlier"}, "a later one"),
    ],
)
async def test_a_move_that_cannot_be_what_was_meant_is_refused(terms, complaint):
    with pytest.raises(Refused, match=complaint):
        await (await holding()).ask("move_stop", BTC, **terms)


@SIDES
@pytest.mark.parametrize("distance", [3, 8])
async def test_a_strategy_that_repeats_its_stop_is_told_why_not_and_a_tighter_one_alerts(symbol, direction, distance):
    bench = await holding(symbol=symbol, direction=direction)
    await move(bench, own := 100 - distance * direction, symbol)
    await bench.step()
    [outcome] = await bench.outcomes(adjustment(bench, symbol, stop=100 - 5 * direction))
    assert (outcome.code, bench.stops, alerts(bench)) == ("stop_ignored", [(10, own)], [])
    assert f"the operator set it to {own}" in outcome.message

    await bench.decide(adjustment(bench, symbol, stop=100 - 2 * direction))
    await bench.step()
    await bench.decide(adjustment(bench, symbol, stop=100 - 9 * direction))
    assert bench.stops == [(10, 100 - 2 * direction)]
    assert alerts(bench) == [f"alpha tightened the stop of {symbol} from the operator's {own} to {100 - 2 * direction}"]


async def test_an_add_keeps_the_operators_wider_stop():
    bench = await holding(exposure=0.5)
    await move(bench, 93)
    await bench.step()
    outcomes = await bench.outcomes(bench.signal(BTC, stop=95))
    assert (bench.stops, "stop_ignored" in [outcome.code for outcome in outcomes]) == ([(10, 93)], True)


async def test_the_trailing_stop_goes_on_once_it_has_passed_the_stop_that_was_widened():
    bench = await holding([100, 100, 110, 110], trailing_pct=5)
    await move(bench, 92)
    await bench.step()
    assert bench.stops == [(10, 92)]
    await bench.step(2)
    assert (bench.stops, len(alerts(bench))) == ([(10, 104.5)], 1)


async def test_a_saga_that_runs_late_or_again_undoes_no_later_move_and_closes_no_later_position():
    bench = await holding()
    first = await move(bench, 98)
    late_close = (await bench.ask("close", BTC)).proposal
    await bench.step()
    await move(bench, 96)
    await execute(bench.desk, first)
    assert bench.stops == [(10, 96)]

    await bench.order("close", BTC)
    await bench.step()
    await bench.order("buy", BTC, 500, 95)
    await execute(bench.desk, late_close)
    assert bench.stops == [(5, 95)]


@SIDES
async def test_a_stop_that_the_price_has_passed_since_the_guards_last_round_is_refused(symbol, direction):
    bench = await holding([100 - 3 * direction], symbol, direction)
    bench.desk.clock.market_time += HOUR
    assert bench.ledger.marks[symbol] == 100
    with pytest.raises(Refused, match=f"is at {100 - 3 * direction}, so .* would close the position at once"):
        await bench.ask("move_stop", symbol, stop=100 - 2 * direction)


@pytest.mark.parametrize("failure", [Unavailable("it is down"), Throttled("too many requests", 1), None])
async def test_a_market_that_fails_or_hangs_does_not_hold_up_a_tighter_stop(monkeypatch, failure):
    async def no_quotes(*_):
        if failure:
            raise failure
        await asyncio.Event().wait()

    bench = await holding()
    monkeypatch.setattr(manual, "_PRICE_SECONDS", 0.01)
    monkeypatch.setattr(type(bench.desk.market), "quotes", no_quotes)
    verdict = await bench.ask("move_stop", BTC, stop=98)
    assert (verdict.denials, verdict.proposal.order.trigger) == ((), 98)
