"""Targets are set against what is really held, and whatever is not traded has its reason."""

from collections import Counter
from decimal import Decimal
from itertools import pairwise
from random import Random
from typing import get_args

import pytest

from steadyhand.model.outcome import SkipCode
from steadyhand.portfolio.planner import HEADROOM
from steadyhand.portfolio.write_downs import write_down
from tests.portfolio.test_any_signals import BARS, any_desk, any_signal
from tests.support.faults import Fault
from tests.support.memory import BTC, ETH, PERPETUAL, named_on_the_risk_page, open_desk

FULL = 20 * HEADROOM
"""The default position limit, in coins at 100."""
LOOSE = {"risk_per_trade_pct": 5, "max_entries_per_day": 100, "daily_loss_pct": 50, "weekly_loss_pct": 50}


def ends(outcomes):
    return [(outcome.kind, outcome.code) for outcome in outcomes]


def test_every_reason_for_a_skip_is_explained_to_users():
    assert set(get_args(SkipCode)) <= named_on_the_risk_page()


@pytest.mark.parametrize("sizing", [{}, {"stake": 995}], ids=str)
async def test_a_cut_entry_names_its_limit_and_is_topped_up_when_there_is_room(sizing):
    risk = {"max_position_pct": 10, "max_exposure_pct": 11}
    bench = await open_desk({BTC: [100], ETH: [100]}, risk=risk, sizing=sizing)
    await bench.decide(bench.signal(BTC))
    (cut,) = await bench.outcomes(bench.signal(ETH))
    assert (cut.kind, cut.code) == ("order", "exposure_limit")
    assert "buy 0.995 ETH/USDT, cut from 9.95 by exposure_limit" in cut.message
    await bench.step()
    assert ends(await bench.outcomes(bench.signal(ETH))) == [("skip", "exposure_limit")]
    await bench.step()
    await bench.decide(bench.signal(BTC, 0), bench.signal(ETH))
    assert bench.held(ETH) == Decimal("9.95")
    await bench.step()
    assert ends(await bench.outcomes(bench.signal(ETH))) == [("met", None)]
    bench.assert_sound()


async def test_a_partly_filled_entry_is_topped_up():
    bench = await open_desk({ETH: [100]})
    bench.misbehave(Fault("submit", "partial", kind="ioc"))
    await bench.decide(bench.signal(ETH))
    assert 0 < bench.held(ETH) < FULL
    await bench.step()
    await bench.decide(bench.signal(ETH))
    assert bench.stops == [(FULL, 98)]


async def test_a_position_that_its_owner_has_reduced_is_not_topped_up():
    bench = await open_desk({ETH: [100]})
    bench.misbehave(Fault("submit", "partial", kind="ioc"))
    await bench.decide(bench.signal(ETH))
    assert bench.ledger.positions[ETH].unfilled
    write_down(bench.ledger, "ETH", Decimal(1), bench.now)
    bench.ledger.risk.blocks.clear()
    assert ends(await bench.outcomes(bench.signal(ETH))) == [("met", None)]


async def test_a_resting_entry_is_not_ordered_twice():
    bench = await open_desk({ETH: [100, 101]}, sizing={"entry_order": "limit", "limit_timeout_minutes": 600})
    await bench.step()
    await bench.decide(bench.signal(ETH))
    assert bench.ledger.working(ETH, "entry")
    assert ends(await bench.outcomes(bench.signal(ETH))) == [("met", None)]
    assert ends(await bench.outcomes(bench.signal(ETH, 0))) == [("skip", "order_in_flight")]


async def test_a_higher_exposure_does_not_sell_after_a_rise():
    bench = await open_desk({ETH: [(100, 106, 100, 106)]})
    await bench.decide(bench.signal(ETH, exposure=0.5, stop=90))
    await bench.step()
    assert ends(await bench.outcomes(bench.signal(ETH, exposure=0.55, stop=90))) == [("skip", "size_reached")]
    assert len(bench.fills) == 1


@pytest.mark.parametrize(("least", "buys", "skips"), [(None, 6, 2), (5, 8, 0)])
async def test_eight_safety_orders_are_each_bought_or_reported(least, buys, skips):
    bench, seen = await open_desk({ETH: [100]}, sizing={"min_change_pct": least}), []
    for order in range(1, 9):
        seen += ends(await bench.outcomes(bench.signal(ETH, exposure=order / 8)))
        await bench.step()
    assert Counter(seen) == Counter({("order", None): buys, ("skip", "small_change"): skips})
    assert skips or bench.held(ETH) == FULL


@pytest.mark.parametrize(("least", "end", "left"), [(None, ("skip", "small_change"), "1"), (5, ("order", None), "0.8")])
async def test_a_take_profit_of_a_fifth_is_sold_or_reported(least, end, left):
    bench = await open_desk({ETH: [100]}, sizing={"min_change_pct": least})
    await bench.decide(bench.signal(ETH))
    await bench.step()
    assert ends(await bench.outcomes(bench.signal(ETH, exposure=0.8))) == [end]
    assert bench.held(ETH) == FULL * Decimal(left)


@pytest.mark.parametrize(("exposure", "end"), [(0.5, ("order", None)), (1, ("met", None))])
async def test_a_level_that_takes_no_effect_is_reported(exposure, end):
    bench = await open_desk({ETH: [(100, 110, 100, 110)]})
    await bench.decide(bench.signal(ETH, stop=50))
    await bench.step()
    outcomes = await bench.outcomes(bench.signal(ETH, exposure=exposure, stop=100, target=120))
    assert set(ends(outcomes)) == {end, ("skip", "stop_ignored"), ("skip", "target_ignored")}
    assert any("the stop stays at 50, not 100" in outcome.message for outcome in outcomes)


async def test_an_entry_that_the_price_ran_away_from_is_a_skip():
    bench = await open_desk({ETH: [100, 100, 103]})
    await bench.step(2)
    assert ends(await bench.outcomes(bench.signal(ETH))) == [("skip", "not_filled")]


async def test_a_rebalance_that_has_to_wait_says_why():
    rebalancing = {"capital_pct": 70, "targets": {"ETH": 1, "USDT": 1}, "slice_pct": 10}
    bench = await open_desk({ETH: [100]}, rebalancing=rebalancing)
    assert ends(await bench.outcomes(level=1)) == [("skip", "degraded")]
    assert ends(await bench.outcomes()) == [("order", "slice")]


@pytest.mark.parametrize("seed", range(25))
async def test_each_signal_has_one_outcome(seed):
    random = Random(seed)
    bench = await any_desk(random)
    for _ in range(BARS):
        if random.random() < 0.1:
            bench.misbehave(Fault("submit", "partial", kind=random.choice(["ioc", "market"])))
        pairs = [(symbol, name) for symbol in bench.desk.settings.symbols for name in ("alpha", "beta")]
        signals = [any_signal(random, bench, *pair) for pair in pairs if random.random() < 0.4]
        sides = {symbol: held.direction for symbol, held in bench.ledger.positions.items()}
        booked = len(bench.journal.bookings)
        outcomes = await bench.outcomes(*signals)
        counts = Counter((o.symbol, o.strategy) for o in outcomes if o.code not in ("stop_ignored", "target_ignored"))
        assert counts.keys() == {(signal.symbol, signal.strategy) for signal in signals}
        for signal in signals:
            # A reversal is an exit and an entry.
            reverses = bench.desk.settings.perpetual and sides.get(signal.symbol) == -signal.direction
            own = [o for o in outcomes if (o.symbol, o.strategy) == (signal.symbol, signal.strategy)]
            # Moving a stop or a target is a wish of its own, and a signal with one is not met yet.
            moves = sum("move the " in outcome.message for outcome in own)
            assert moves <= 2 * signal.moves_levels
            assert counts[signal.symbol, signal.strategy] - moves in (not moves, 1, 1 + reverses)
            assert not (moves and any(outcome.kind == "met" for outcome in own))
        traded = {each.fill.symbol for each in bench.journal.bookings[booked:] if each.role != "stop"}
        assert traded <= {outcome.symbol for outcome in outcomes if outcome.kind == "order"}
        assert all(outcome.code for outcome in outcomes if outcome.kind in ("skip", "veto"))
        await bench.step()


@pytest.mark.parametrize("seed", range(25))
async def test_a_higher_exposure_never_sells_and_a_lower_one_never_buys(seed):
    random, prices = Random(seed), [100]
    for _ in range(BARS):
        prices.append(round(prices[-1] * random.gauss(1, 0.03), 2))
    bars = [(a, max(a, b), min(a, b), b) for a, b in pairwise(prices)]
    symbol, direction = random.choice([(ETH, 1), (PERPETUAL, 1), (PERPETUAL, -1)])
    risk = LOOSE | {"max_exposure_pct": random.choice([8, 60])}
    bench = await open_desk({symbol: bars}, sizing={"min_change_pct": random.choice([0, 5, 25])}, risk=risk)
    for _ in range(BARS):
        if random.random() < 0.2:
            bench.misbehave(Fault("submit", "partial", kind="ioc"))
        before, exposure = bench.ledger.positions.get(symbol), random.randint(1, 20) / 20
        stop = round(float(bench.ledger.marks[symbol]) * (1 - direction * random.uniform(0.05, 0.4)), 2)
        await bench.decide(bench.signal(symbol, direction, exposure=exposure, stop=stop, confidence=random.random()))
        if before:
            change = abs(bench.held(symbol)) - abs(before.quantity)
            assert change >= 0 if exposure >= before.held_exposure else change <= 0
        await bench.step()
    assert {side for side, *_ in bench.fills} == {"buy", "sell"}


@pytest.mark.parametrize("seed", range(25))
async def test_a_reachable_target_is_reached_and_then_nothing_is_traded(seed):
    random = Random(seed)
    symbol, direction = random.choice([(ETH, 1), (PERPETUAL, 1), (PERPETUAL, -1)])
    bench = await open_desk({symbol: [100]}, sizing={"min_change_pct": 0}, risk=LOOSE)
    for _ in range(6):
        share = Decimal(random.randint(1, 20)) / 20
        bench.misbehave(*(Fault("submit", "partial", kind=random.choice(["ioc", "market"])) for _ in range(2)))
        for _ in range(4):
            fills = len(bench.fills)
            outcomes = await bench.outcomes(bench.signal(symbol, direction, exposure=float(share)))
            await bench.step()
        assert abs(bench.held(symbol) - direction * FULL * share) <= bench.ledger.instruments[symbol].step
        assert len(bench.fills) == fills
        assert outcomes[0].kind == "met" or outcomes[0].code == "below_minimum"
        bench.assert_sound()
