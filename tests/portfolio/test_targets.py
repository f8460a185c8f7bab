"""A strategy's targets, from their weights to the orders."""

from decimal import Decimal as D

import numpy as np
import pytest

from steadyhand import Target
from steadyhand.portfolio.target_signals import signals_of_targets
from tests.support.adjusting import Alpha
from tests.support.memory import BTC, ETH, PERPETUAL, SOL, XRP, open_desk

ROOMY = {"risk_per_trade_pct": 100, "max_position_pct": 100, "max_exposure_pct": 100, "entry_interval_minutes": 0}


async def desk(prices=None, risk=None, **config):
    prices = prices or {symbol: [100] for symbol in (BTC, ETH, XRP, SOL)}
    return await open_desk(prices, risk=ROOMY | (risk or {}), **config)


async def want(bench, targets):
    """Returns how each target ended, as (symbol, kind, code)."""
    signals = signals_of_targets(Alpha("1h"), targets, {}, bench.now, bench.ledger)
    outcomes = await bench.outcomes(*signals.values())
    assert {outcome.symbol for outcome in outcomes} == signals.keys()
    bench.assert_sound()
    await bench.step()
    return sorted((outcome.symbol, outcome.kind, outcome.code or "") for outcome in outcomes)


def held(bench):
    return {symbol: position.quantity for symbol, position in bench.ledger.positions.items()}


async def test_a_weight_is_a_share_of_equity_whatever_the_sizing_factors_and_the_stake():
    bench = await desk(sizing={"stake": 50, "by_confidence": True, "by_regime": True})
    await want(bench, {BTC: Target(0.1), ETH: Target(np.float64(0.25))})
    assert held(bench) == {BTC: 10, ETH: 25}


async def test_a_weight_is_a_share_of_the_mandates_part():
    bench = await desk(mandates={"alpha": {"capital_pct": 40}})
    await want(bench, {BTC: Target(0.5)})
    assert held(bench) == {BTC: 20}


async def test_what_is_left_out_is_sold_first_and_pays_for_the_purchases():
    bench = await desk()
    await want(bench, {BTC: Target(0.6, tag="first"), ETH: Target(0.3)})
    await want(bench, {XRP: Target(0.8), ETH: Target(0.1)})
    assert held(bench) == {XRP: 80, ETH: 10}
    assert [side for side, _, _ in bench.fills[2:]] == ["sell", "sell", "buy"]
    assert [(trade.symbol, trade.entry_tag) for trade in bench.journal.trades] == [(BTC, "first")]
    await want(bench, {ETH: Target(0, tag="done")})
    assert (held(bench), {trade.exit_tag for trade in bench.journal.trades}) == ({}, {"", "done"})


@pytest.mark.parametrize(
    ("config", "code", "total"),
    [
        ({"risk": {"max_exposure_pct": 30}}, "exposure_limit", 30),
        ({"mandates": {"alpha": {"capital_pct": 50}}}, "mandate_capital", 50),
        ({"risk": {"max_exposure_pct": 300}}, "no_cash", 99.5),
    ],
)
async def test_every_purchase_shrinks_alike_when_room_is_short(config, code, total):
    bench = await desk(**config)
    outcomes = await want(bench, {BTC: Target(0.2), ETH: Target(0.4), XRP: Target(0.6)})
    assert outcomes == [(symbol, "order", code) for symbol in (BTC, ETH, XRP)]
    assert [float(bench.held(symbol)) for symbol in (BTC, ETH, XRP)] == pytest.approx(
        [total * 0.995 * share / 6 for share in (1, 2, 3)], abs=0.1
    )


@pytest.mark.parametrize(
    ("config", "code", "quantity"),
    [
        ({"risk": {"risk_per_trade_pct": 1}}, "risk_per_trade", 99.5 / 40.5),
        ({"risk": {"max_position_pct": 20}}, "position_limit", 19.9),
        ({"mandates": {"alpha": {"max_position_pct": 10}}}, "mandate_position", 9.95),
        ({"volume": 500}, "illiquid", 4.975),
    ],
)
async def test_a_target_over_a_limit_is_cut_to_it_and_names_it(config, code, quantity):
    bench = await desk(**config)
    assert await want(bench, {BTC: Target(0.5, stop=60)}) == [(BTC, "order", code)]
    assert float(bench.held(BTC)) == pytest.approx(quantity, rel=1e-4)


async def test_a_target_at_its_limit_is_not_topped_up_by_crumbs():
    bench = await desk({BTC: [100, 99, 99]}, {"max_position_pct": 20})
    await want(bench, {BTC: Target(0.5, stop=60)})
    await bench.step()
    assert await want(bench, {BTC: Target(0.5)}) == [(BTC, "skip", "position_limit")]


@pytest.mark.parametrize(("least", "kind"), [(None, "order"), (10, "skip")])
async def test_a_target_trades_a_change_from_five_percent_unless_another_is_set(least, kind):
    bench = await desk(sizing={"min_change_pct": least})
    await want(bench, {BTC: Target(0.5)})
    assert await want(bench, {BTC: Target(0.52)}) == [(BTC, "skip", "small_change")]
    assert (await want(bench, {BTC: Target(0.47)}))[0][1] == kind


async def test_the_largest_weights_get_the_places_and_all_of_the_room():
    bench = await desk(risk={"max_positions": 2, "max_exposure_pct": 71})
    outcomes = await want(bench, {BTC: Target(0.2), ETH: Target(0.3), XRP: Target(0.4)})
    assert (held(bench), outcomes[0]) == ({XRP: 40, ETH: 30}, (BTC, "veto", "max_positions"))
    await want(bench, {BTC: Target(0.2), XRP: Target(0.5)})
    assert held(bench) == {XRP: 50, BTC: 20}


async def test_entries_without_a_place_do_not_take_the_cash_of_an_add():
    bench = await desk(risk={"max_positions": 1}, sizing={"stop_pct": 2, "by_confidence": False})
    await bench.decide(bench.signal(BTC, exposure=0.25))
    await bench.step()
    others = [bench.signal(symbol, expected_return=0.5) for symbol in (ETH, XRP)]
    outcomes = await bench.outcomes(bench.signal(BTC, exposure=0.5), *others)
    assert sorted(outcome.code or "" for outcome in outcomes) == ["", "max_positions", "max_positions"]
    assert float(bench.held(BTC)) == pytest.approx(49.75)


async def test_a_manual_order_needs_a_place_too():
    bench = await desk(risk={"max_positions": 1})
    await want(bench, {BTC: Target(0.1)})
    assert [denial.code for denial in (await bench.ask("buy", ETH, D(100), D(90))).denials] == ["max_positions"]


async def test_a_targets_levels_move_those_of_the_position_and_none_leaves_them():
    bench = await desk()
    await want(bench, {BTC: Target(0.1, stop=80)})
    for target, levels in [
        (Target(0.1, stop=90, take_profit=130), (90, 130)),
        (Target(0.2), (90, 130)),
        (Target(0.3, stop=70), (70, 130)),
    ]:
        await want(bench, {BTC: target})
        position = bench.ledger.positions[BTC]
        assert ((position.stop, position.target), bench.stops) == (levels, [(100 * D(str(target.weight)), levels[0])])


async def test_a_negative_weight_reverses_a_perpetual():
    bench = await desk({PERPETUAL: [100]})
    await want(bench, {PERPETUAL: Target(0.2)})
    await want(bench, {PERPETUAL: Target(-0.3, stop=110)})
    assert (held(bench), bench.stops) == ({PERPETUAL: -30}, [(30, 110)])


async def test_a_target_that_cannot_be_traded_is_skipped_and_the_others_go_on():
    bench = await desk()
    outcomes = await want(bench, {BTC: Target(0.1), ETH: Target(-0.1), "DOGE/USDT": Target(0.1)})
    assert outcomes == [(BTC, "order", ""), ("DOGE/USDT", "skip", "not_traded"), (ETH, "skip", "short_on_spot")]


async def test_targets_leave_the_positions_of_others_alone():
    bench = await desk()
    await bench.order("buy", ETH, D(1000), D(90))
    assert await want(bench, {}) == []
    assert await want(bench, {ETH: Target(0.5)}) == [(ETH, "skip", "not_owner")]
    assert held(bench) == {ETH: 10}


@pytest.mark.parametrize(
    "fields", [{"weight": float("nan")}, {"weight": "0.1"}, {"weight": 1, "stop": 0}, {"weight": 1, "tag": "a\nb"}]
)
def test_a_target_that_makes_no_sense_is_refused(fields):
    with pytest.raises(ValueError, match=list(fields)[-1]):
        Target(**fields)


@pytest.mark.parametrize("returned", [[BTC], {BTC: 0.1}, {1: Target(0.1)}])
async def test_what_is_not_a_dict_of_targets_is_refused(returned):
    with pytest.raises(TypeError, match="targets must return"):
        await want(await desk(), returned)
