"""How the guard ends a position: stops, targets, trailing stops and time limits."""

from decimal import Decimal

import pytest

from steadyhand.risk.controls import apply_command
from tests.support.faults import Fault
from tests.support.memory import BTC, ETH, HOUR, PERPETUAL, SOL, codes, open_desk


async def holding(bars, symbol=ETH, direction=1, sizing=None, others=None, **terms):
    """One coin at 100, entered at the first bar's open."""
    bench = await open_desk({symbol: bars, **(others or {})}, sizing={"stake": 100, **(sizing or {})})
    await bench.decide(bench.signal(symbol, direction, **{"stop": 100 - 5 * direction, **terms}))
    assert bench.held(symbol) == direction
    return bench


def ending(bench):
    bench.assert_sound()
    (trade,) = bench.journal.trades
    return trade.exit_reason, trade.pnl


@pytest.mark.parametrize(
    ("bar", "expected"),
    [
        ((90, 96, 89, 96), ("stop", -10)),
        ((100, 111, 94, 105), ("stop", -5)),
        ((100, 100, 95, 100), ("stop", -5)),
        ((100, 110, 96, 97), ("target", 10)),
        ((115, 116, 108, 109), ("target", 15)),
    ],
)
@pytest.mark.parametrize(("symbol", "direction"), [(ETH, 1), (PERPETUAL, -1)])
async def test_a_jumped_level_fills_at_the_open_and_the_stop_comes_first(bar, expected, symbol, direction):
    first, one, other, last = (100 + direction * (price - 100) for price in bar)
    bars = [100, (first, max(one, other), min(one, other), last)]
    bench = await holding(bars, symbol, direction, target=100 + 10 * direction)
    await bench.step(2)
    assert ending(bench) == expected


async def test_a_bar_that_reaches_neither_level_changes_nothing():
    bench = await holding([(100, 109.99, 95.01, 100)], target=110)
    await bench.step(2)
    assert (bench.held(ETH), bench.stops) == (1, [(1, 95)])


@pytest.mark.parametrize("others", [None, {BTC: [100]}])
async def test_a_target_reached_just_before_a_gap_in_the_data_is_taken(others):
    bench = await holding([(100, 112, 100, 100), None, None, 100], target=110, others=others)
    for _ in range(3 if others else 1):
        await bench.skip(HOUR if others else 3 * HOUR)
    assert ending(bench) == ("target", 10)


async def test_a_taken_target_leaves_no_stop_behind_for_the_next_position():
    bench = await holding([(100, 110, 100, 100), (100, 100, 94, 94)], target=110)
    await bench.step()
    await bench.decide(bench.signal(ETH, stop=90))
    await bench.step()
    assert (bench.held(ETH), bench.stops) == (1, [(1, 90)])


async def test_a_trailing_stop_follows_the_best_price_and_never_goes_back():
    bars = [(100, 120, 100, 118), (118, 119, 115, 116), (116, 116, 100, 100)]
    bench = await holding(bars, sizing={"trailing_pct": 5})
    for _ in range(2):
        await bench.step()
        assert bench.stops == [(1, 114)]
    await bench.step()
    assert ending(bench) == ("stop", 14)


async def test_a_shorts_trailing_stop_follows_the_low():
    bench = await holding([(100, 100, 80, 82), (82, 90, 82, 90)], PERPETUAL, -1, {"trailing_pct": 5})
    await bench.step(2)
    assert ending(bench) == ("stop", 16)


async def test_a_trailing_stop_is_not_moved_for_a_trifle():
    bench = await holding([(100, 100.4, 100, 100.4)], sizing={"trailing_pct": 5})
    await bench.step()
    assert bench.stops == [(1, 95)]


async def test_a_bar_that_closes_under_its_own_trailing_stop_exits_at_the_next_open():
    bench = await holding([(100, 120, 100, 105), 104], sizing={"trailing_pct": 5})
    await bench.step()
    assert ending(bench) == ("stop", 4)


async def test_a_time_limit_runs_from_the_first_entry():
    bench = await open_desk({ETH: [100]})
    await bench.decide(bench.signal(ETH, exposure=0.5, time_limit_minutes=150))
    await bench.step(2)
    await bench.decide(bench.signal(ETH, time_limit_minutes=150))
    assert len(bench.fills) == 2
    await bench.step()
    assert ending(bench) == ("time_limit", 0)


@pytest.mark.parametrize("switch", ["pause", "halt"])
@pytest.mark.parametrize(
    ("bar", "terms", "reason"),
    [(90, {}, "stop"), (110, {"target": 110}, "target"), (100, {"time_limit_minutes": 90}, "time_limit")],
)
async def test_no_switch_holds_up_an_exit(switch, bar, terms, reason):
    bench = await holding([100, bar], **terms)
    apply_command(bench.ledger, switch, bench.now)
    await bench.step(2)
    assert ending(bench)[0] == reason


async def test_a_refused_exit_gets_its_stop_back_and_is_tried_again():
    bench = await holding([100], time_limit_minutes=60)
    bench.misbehave(Fault("submit", "refuse", kind="market"))
    await bench.step()
    assert bench.stops == [(1, 95)]
    await bench.step()
    assert ending(bench) == ("time_limit", 0)


async def test_an_entry_that_fills_past_its_stop_is_closed_at_once():
    bench = await open_desk({ETH: [100, 90]}, sizing={"stake": 100})
    await bench.step()
    await bench.decide(bench.signal(ETH, stop=95))
    assert bench.fills == [("buy", 1, 90), ("sell", 1, 90)]
    bench.assert_sound()


async def test_what_is_too_small_to_sell_becomes_dust_once_and_stays_in_equity():
    bench = await open_desk({SOL: [100]}, sizing={"stake": 100})
    bench.misbehave(Fault("submit", "partial", share=Decimal("0.03")))
    await bench.decide(bench.signal(SOL))
    await bench.step(3)
    assert (bench.ledger.dust, bench.ledger.positions, bench.pnl) == ({"SOL": Decimal("0.03")}, {}, 0)
    assert [event.alert for event in bench.events("dust")] == [True]
    await bench.decide(bench.signal(SOL))
    assert bench.stops == [(1, 98)]
    bench.assert_sound()


async def test_an_entry_whose_stop_would_be_under_the_minimum_is_vetoed():
    bench = await open_desk({SOL: [100]})
    assert codes(await bench.ask("buy", SOL, Decimal("5.20"), 90)) == ["stop_too_small"]


@pytest.mark.parametrize(("symbol", "direction"), [(ETH, 1), (PERPETUAL, -1)])
async def test_a_stop_that_the_open_jumps_while_it_is_moved_counts_as_hit(symbol, direction):
    best, jumped = 100 + 20 * direction, 100 + 10 * direction
    bars = [(100, max(100, best), min(100, best), best), jumped]
    bench = await holding(bars, symbol, direction, {"trailing_pct": 5})
    await bench.step()
    assert ending(bench) == ("stop", 10)
    assert (bench.ledger.risk.blocks, bench.events("unprotected")) == ({}, [])


async def test_a_remainder_that_the_open_makes_too_small_to_sell_becomes_dust():
    bench = await open_desk({SOL: [100, 60]}, sizing={"stake": 12})
    await bench.decide(bench.signal(SOL, stop=95))
    await bench.step()
    bench.misbehave(Fault("submit", "partial", kind="market"))
    await bench.order("close", SOL)
    assert (bench.ledger.dust, bench.ledger.positions) == ({"SOL": Decimal("0.06")}, {})
    bench.assert_sound()
