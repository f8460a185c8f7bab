from dataclasses import replace
from datetime import timedelta
from decimal import Decimal

import pytest

from steadyhand.model.intent import EntryTerms, MarketFacts, Proposal
from steadyhand.model.money import exact
from steadyhand.model.orders import Order
from steadyhand.model.risk_state import EntryBlock
from steadyhand.risk.controls import apply_command
from tests.support.memory import BTC, ETH, HOUR, PERPETUAL, SOL, XRP, codes, open_desk

FOUR = dict.fromkeys((BTC, ETH, XRP, SOL), (100,))


def entry(bench, symbol=ETH, quantity=10, stop=98, *, side="buy", cap=100, behind=0, volume=10**6, like=(), **terms):
    """By default a tenth of the equity at 100, which every rule allows."""
    order = Order(f"{symbol}{quantity}", symbol, side, exact(quantity), "ioc", cap and exact(cap))
    facts = MarketFacts(behind, Decimal(volume), like)
    return Proposal(
        order, "entry", "alpha", "signal", bench.now, Decimal(100), 1.0, EntryTerms(exact(stop), **terms), facts
    )


def denied(bench, *order, **changes):
    return codes(bench.review([entry(bench, *order, **changes)])[0])


def mandate(**keys):
    return {"mandates": {"alpha": keys}}


@pytest.mark.parametrize(
    ("code", "config", "passes", "fails"),
    [
        ("risk_per_trade", {}, {"stop": 90}, {"stop": 89.99}),
        ("position_limit", {}, {"quantity": 20}, {"quantity": 20.01}),
        ("exposure_limit", {"risk": {"max_exposure_pct": 10}}, {}, {"quantity": 10.01}),
        ("leverage", {}, {"leverage": 1}, {"leverage": 2}),
        ("stop_wrong_side", {}, {"stop": 99.99}, {"stop": 100}),
        ("target_wrong_side", {}, {"target": Decimal("100.01")}, {"target": Decimal(100)}),
        ("stop_too_small", {}, {"quantity": 0.06, "stop": 90}, {"quantity": 0.052, "stop": 90}),
        ("stale_data", {}, {}, {"behind": 1}),
        ("illiquid", {}, {"volume": 1001}, {"volume": 999}),
        ("price_cap", {}, {"cap": 100.5}, {"cap": 100.51}),
        ("price_cap", {}, {}, {"cap": None}),
        ("short_on_spot", {}, {}, {"side": "sell", "stop": 102}),
        ("low_confidence", mandate(least_confidence=0.6), {"confidence": 0.75 * 0.8}, {"confidence": 0.59}),
        (
            "poor_reward",
            mandate(least_reward_to_risk=1.1),
            {"stop": 97, "target": exact(103.3)},
            {"target": Decimal(102)},
        ),
        ("no_target", mandate(least_reward_to_risk=2), {"target": Decimal(104)}, {}),
        ("mandate_symbol", mandate(symbols=[ETH]), {}, {"symbol": BTC}),
        ("mandate_capital", mandate(capital_pct=10), {}, {"quantity": 10.01}),
        ("mandate_position", mandate(max_position_pct=10), {}, {"quantity": 10.01}),
        ("position_limit", mandate(max_position_pct=50, capital_pct=100), {"quantity": 20}, {"quantity": 21}),
        (
            "no_cash",
            {"risk": {"max_position_pct": 100, "max_exposure_pct": 100}, "costs": {"fee_pct": 0.1}},
            {"quantity": 99.9, "stop": 99.5},
            {"quantity": 99.95, "stop": 99.5},
        ),
    ],
)
async def test_each_limit_allows_its_edge_and_names_itself_beyond_it(code, config, passes, fails):
    bench = await open_desk(FOUR, **config)
    assert denied(bench, **passes) == []
    assert denied(bench, **fails) == [code]


async def test_a_verdict_lists_every_rule_that_failed_and_carries_no_approval():
    bench = await open_desk(FOUR)
    (verdict,) = bench.review([entry(bench, quantity=70, stop=105, behind=2)])
    assert set(codes(verdict)) == {
        "stale_data",
        "stop_wrong_side",
        "risk_per_trade",
        "position_limit",
        "exposure_limit",
    }
    assert verdict.proposal.approval is None
    assert "stop 105 would not protect an entry at 100" in str(verdict)


async def test_an_order_under_the_venues_minimum_is_vetoed():
    assert "below_minimum" in denied(await open_desk(FOUR), quantity=0.04)


@pytest.mark.parametrize("missing", ["terms", "facts"])
async def test_an_entry_without_a_stop_or_facts_is_vetoed(missing):
    bench = await open_desk(FOUR)
    assert codes(bench.review([replace(entry(bench), **{missing: None})])[0]) == ["incomplete"]


async def test_limits_judge_the_position_after_an_add():
    bench = await open_desk(FOUR, risk={"entry_interval_minutes": 0})
    await bench.decide(bench.signal(ETH, exposure=0.5))
    assert denied(bench, quantity=10) == []
    assert denied(bench, quantity=11) == ["position_limit"]
    assert denied(bench, quantity=5, stop=90) == ["risk_per_trade"]


async def test_each_order_of_a_cycle_is_judged_after_those_approved_before_it():
    bench = await open_desk(FOUR)
    proposals = [entry(bench, BTC, 30), *(entry(bench, symbol, 20) for symbol in (ETH, XRP, SOL, BTC))]
    assert list(map(codes, bench.review(proposals))) == [["position_limit"], [], [], [], ["exposure_limit"]]


async def test_a_resting_entry_counts_against_the_limits_and_holds_its_symbol():
    bench = await open_desk(FOUR, risk={"max_exposure_pct": 25, "entry_interval_minutes": 0})
    await bench.order("buy", BTC, 1900, 94, limit=95)
    assert denied(bench, ETH, 6) == ["exposure_limit"]
    assert "order_in_flight" in denied(bench, BTC, 1)


async def test_a_position_takes_entries_only_from_its_owner_and_on_its_side():
    bench = await open_desk({PERPETUAL: [100]}, risk={"entry_interval_minutes": 0})
    await bench.order("buy", PERPETUAL, 500, 98)
    assert denied(bench, PERPETUAL) == ["not_owner"]
    assert denied(bench, PERPETUAL, side="sell", stop=102) == ["opposite_position"]


async def test_at_leverage_the_stop_must_be_well_inside_liquidation():
    bench = await open_desk({PERPETUAL: [100]}, risk={"leverage": 3})
    assert denied(bench, PERPETUAL, 1, 84, leverage=3) == []
    assert denied(bench, PERPETUAL, 1, 83) == ["stop_near_liquidation"]
    assert denied(bench, PERPETUAL, 1, 117, side="sell") == ["stop_near_liquidation"]
    assert denied(bench, PERPETUAL, 1, leverage=3.5) == ["leverage"]


async def test_two_correlated_positions_block_a_third():
    bench = await open_desk(FOUR)
    await bench.order("buy", BTC, 500, 98)
    assert denied(bench, like=(BTC, XRP)) == []
    await bench.order("buy", XRP, 500, 98)
    assert denied(bench, like=(BTC, XRP)) == ["correlated"]


async def test_a_paused_mandate_opens_nothing():
    assert denied(await open_desk(FOUR, **mandate(active=False))) == ["mandate_paused"]


@pytest.mark.parametrize(("switch", "code"), [("pause", "paused"), ("halt", "halted"), ("flatten", "halted")])
async def test_the_operators_switches_stop_entries_but_not_exits(switch, code):
    bench = await open_desk(FOUR)
    await bench.order("buy", BTC, 500, 98)
    apply_command(bench.ledger, switch, bench.now)
    assert denied(bench) == codes(await bench.ask("buy", ETH, 500, 98)) == [code]
    await bench.order("close", BTC)
    assert not bench.held(BTC)


async def test_failing_agents_stop_entries_from_level_two():
    bench = await open_desk(FOUR)
    states = [{"level": 1}, {"level": 2}, {"level": 3}, {"entry_block_reason": "technical failed"}]
    verdicts = [bench.review([entry(bench)], **state)[0] for state in states]
    assert list(map(codes, verdicts)) == [[], ["degraded"], ["degraded"], ["agent_failed"]]


async def test_a_block_holds_its_symbol_until_it_ends():
    bench = await open_desk(FOUR)
    bench.ledger.risk.blocks[ETH] = EntryBlock("preflight", "why", bench.now + HOUR)
    assert (denied(bench), denied(bench, BTC)) == (["preflight"], [])
    await bench.step()
    assert denied(bench) == []


async def test_entries_in_one_symbol_are_half_an_hour_apart():
    bench = await open_desk(FOUR)
    await bench.decide(bench.signal(ETH, exposure=0.25))
    await bench.skip(timedelta(minutes=29))
    assert (denied(bench), denied(bench, BTC)) == (["too_soon"], [])
    await bench.skip(timedelta(minutes=1))
    assert denied(bench) == []


async def test_the_days_entries_are_counted_within_a_cycle_and_start_again_at_midnight():
    bench = await open_desk(FOUR, risk={"max_entries_per_day": 2})
    verdicts = await bench.decide(*(bench.signal(symbol, exposure=0.25) for symbol in (BTC, XRP, SOL)))
    assert list(map(codes, verdicts)) == [[], [], ["too_many_entries"]]
    await bench.skip(23 * HOUR)
    assert denied(bench) == ["too_many_entries"]
    await bench.step()
    assert denied(bench) == []


@pytest.mark.parametrize(
    ("risk", "open_hours"),
    [
        ({"trading_hours": [9, 11]}, [9, 10, 33, 34]),
        ({"trading_hours": [23, 1]}, [0, 23, 24, 47]),
        ({"trading_days": ["tue"]}, list(range(24, 48))),
    ],
)
async def test_entries_keep_to_the_trading_hours(risk, open_hours):
    bench = await open_desk(FOUR, risk=risk)
    for hour in range(48):
        assert denied(bench) == ([] if hour in open_hours else ["outside_hours"])
        await bench.step()


async def test_a_manual_order_skips_pace_and_keeps_its_size():
    bench = await open_desk(FOUR, risk={"max_entries_per_day": 1, "trading_days": ["sun"]})
    bench.ledger.risk.cooldown_until = bench.now + HOUR
    await bench.order("buy", ETH, 700, 98)
    await bench.order("buy", ETH, 1300, 90)
    assert bench.stops == [(20, 98)]


@pytest.mark.parametrize(
    ("order", "code"),
    [
        ({"notional": 2001, "stop": 99}, "position_limit"),
        ({"notional": 1500, "stop": 90}, "risk_per_trade"),
        ({"notional": 500, "stop": 101}, "stop_wrong_side"),
        ({"notional": 500, "stop": 96, "limit": 95}, "stop_wrong_side"),
        ({"notional": 500, "stop": 98, "limit": 101}, "price_cap"),
        ({"notional": 500, "stop": 98, "target": 99}, "target_wrong_side"),
    ],
)
async def test_a_manual_order_meets_every_limit(order, code):
    bench = await open_desk(FOUR)
    assert codes(await bench.ask("buy", ETH, **order)) == [code]


async def test_a_stop_that_rounds_onto_the_price_is_vetoed():
    bench = await open_desk(
        {"PEPE/USDT": [0.00000015]}, volume=1e15, sizing={"stop_pct": 5}, steps={"PEPE/USDT": {"tick": 1e-8}}
    )
    assert codes(bench.verdicts(bench.signal("PEPE/USDT"))[0]) == ["stop_wrong_side"]


async def test_a_stop_rounds_towards_the_entry_and_its_limit_lies_below_it():
    bench = await open_desk({ETH: [2000]}, steps={ETH: {"tick": 0.05}})
    await bench.decide(bench.signal(ETH, stop=1899.97))
    stop = bench.ledger.working(ETH, "stop").order
    assert stop.trigger == 1900
    assert stop.price <= Decimal("1899.95")
    bench.assert_sound()


@pytest.mark.parametrize(
    ("feed", "vetoes"), [([100, 100, 500], []), ([100, 100, None], []), ([100, None], ["stale_data"])]
)
async def test_only_closed_bars_count_and_a_feed_that_is_behind_opens_nothing(feed, vetoes):
    bench = await open_desk({ETH: feed})
    await bench.skip(timedelta(hours=2, minutes=20))
    verdict = await bench.ask("buy", ETH, 500, 98)
    assert (verdict.proposal.price, codes(verdict)) == (100, vetoes)
