from datetime import timedelta
from decimal import Decimal

import pytest

from steadyhand.portfolio.planner import HEADROOM
from steadyhand.strategies.regime import HIGH, NORMAL, RANGE, UP
from tests.support.memory import BTC, ETH, SOL, XRP, codes, open_desk

FULL = 20 * HEADROOM
"""The position limit, in coins at 100."""
ATR_STOPS = {"context": ["technical"], "sizing": {"stop_pct": None, "stop_atr": 3}}
TECHNICAL = {"technical": {"direction": 1, "atr": 1}}


def size(bench, signal, **situation):
    (proposal,) = bench.allocate(signal, **situation).proposals
    return proposal.order.quantity


async def holding(bars=(100,), exposure=0.5, stop=98, **config):
    bench = await open_desk({ETH: bars}, **config)
    await bench.decide(bench.signal(ETH, exposure=exposure, stop=stop))
    await bench.step()
    return bench


@pytest.mark.parametrize(
    ("signal", "share"),
    [
        ({"stop": 98}, "1"),
        ({"stop": 98, "exposure": 0.25}, "0.25"),
        ({"stop": 90.5}, "0.5"),
        ({"stop": 90.5, "risk_fraction": 0.005}, "0.25"),
        ({"stop": 90.5, "risk_fraction": 0.02}, "0.5"),
    ],
)
async def test_the_size_is_the_lesser_of_the_position_limit_and_the_risk_from_the_price_cap(signal, share):
    bench = await open_desk({ETH: [100]})
    assert size(bench, bench.signal(ETH, **signal)) == FULL * Decimal(share)


@pytest.mark.parametrize("on", [True, False])
@pytest.mark.parametrize(
    ("switch", "signal", "situation", "factor"),
    [
        ("by_confidence", {"confidence": 0.69}, {}, "0.5"),
        ("by_confidence", {"confidence": 0.70}, {}, "0.75"),
        ("by_confidence", {"confidence": 0.85}, {}, "1"),
        ("by_regime", {}, {"context": {"regime": {"trend": UP, "volatility": NORMAL}}}, "1"),
        ("by_regime", {}, {"context": {"regime": {"trend": RANGE, "volatility": NORMAL}}}, "0.75"),
        ("by_regime", {}, {"context": {"regime": {"trend": UP, "volatility": HIGH}}}, "0.5"),
        ("by_regime", {}, {}, "0.5"),
        ("by_degradation", {}, {"level": 1}, "0.5"),
    ],
)
async def test_each_factor_scales_the_size_unless_it_is_off(switch, signal, situation, factor, on):
    bench = await open_desk({ETH: [100]}, context=["regime"], sizing={switch: on})
    assert size(bench, bench.signal(ETH, **signal), **situation) == FULL * Decimal(factor if on else 1)


@pytest.mark.parametrize(("peak", "on", "factor"), [(10_526, True, 1), (10_527, True, 0.5), (10_527, False, 1)])
async def test_five_percent_below_the_peak_halves_the_size(peak, on, factor):
    bench = await open_desk({ETH: [100]}, sizing={"by_drawdown": on})
    bench.ledger.risk.book.peak = Decimal(peak)
    assert size(bench, bench.signal(ETH)) == FULL * Decimal(factor)


async def test_of_three_correlated_entries_the_second_is_halved_and_the_third_vetoed():
    symbols = (BTC, ETH, XRP)
    bench = await open_desk(dict.fromkeys(symbols, (100,)))
    correlated = {symbol: tuple(set(symbols) - {symbol}) for symbol in symbols}
    verdicts = await bench.decide(*map(bench.signal, symbols), correlated=correlated)
    assert [bench.held(symbol) for symbol in symbols] == [FULL, FULL / 2, 0]
    assert codes(verdicts[2]) == ["correlated"]


async def test_the_stop_is_the_signals_or_else_a_multiple_of_atr():
    bench = await open_desk({ETH: [100]}, **ATR_STOPS)
    for stop, expected in [(96, 96), (None, 97)]:
        assert bench.allocate(bench.signal(ETH, stop=stop), context=TECHNICAL).proposals[0].terms.stop == expected
    without = bench.allocate(bench.signal(ETH))
    assert (without.proposals, [outcome.code for outcome in without.outcomes]) == ([], ["no_stop"])


async def test_an_expired_signal_opens_nothing():
    bench = await open_desk({ETH: [100]})
    assert bench.verdicts(bench.signal(ETH, time=bench.now - timedelta(minutes=61))) == []


@pytest.mark.parametrize(("stop", "kept"), [(97, 98), (99, 99)])
async def test_a_higher_target_adds_and_never_moves_the_stop_away(stop, kept):
    bench = await holding()
    await bench.decide(bench.signal(ETH, stop=stop))
    assert bench.stops == [(FULL, kept)]
    bench.assert_sound()


async def test_a_lower_target_sells_part_and_a_trade_runs_from_flat_to_flat():
    bench = await holding(exposure=1)
    await bench.decide(bench.signal(ETH, exposure=0.5))
    assert (bench.stops, bench.journal.trades) == ([(FULL / 2, 98)], [])
    assert bench.verdicts(bench.signal(ETH, exposure=0.5)) == []
    await bench.step()
    await bench.decide(bench.signal(ETH, 0))
    assert [trade.quantity for trade in bench.journal.trades] == [FULL]


@pytest.mark.parametrize(("exposure", "roles"), [(0.37, ["exit"]), (0.38, []), (0.62, []), (0.63, ["entry"])])
async def test_a_change_under_a_quarter_is_not_traded(exposure, roles):
    bench = await holding()
    assert [proposal.role for proposal in bench.allocate(bench.signal(ETH, exposure=exposure)).proposals] == roles


async def test_a_lower_target_sells_even_when_the_price_is_near_the_stop():
    bench = await holding([(100, 100, 82, 82)], exposure=1, stop=80.5)
    before = bench.held(ETH)
    await bench.decide(bench.signal(ETH, exposure=0.5, stop=80.5))
    assert bench.held(ETH) == before / 2


async def test_a_partial_exit_needs_no_technical_reading():
    bench = await holding(exposure=1, **ATR_STOPS)
    await bench.decide(bench.signal(ETH, exposure=0.5))
    assert bench.stops == [(FULL / 2, 98)]


async def test_a_partial_exit_that_would_leave_too_little_for_a_stop_closes():
    bench = await holding()
    await bench.decide(bench.signal(ETH, exposure=0.002))
    assert (bench.held(ETH), bench.ledger.dust) == (0, {})


async def test_a_fixed_stake_has_no_factors_and_no_adds():
    bench = await open_desk({ETH: [100]}, sizing={"stake": 700, "by_confidence": True})
    await bench.decide(bench.signal(ETH, exposure=0.2, confidence=0.1))
    await bench.step()
    await bench.decide(bench.signal(ETH))
    assert bench.fills == [("buy", 7, 100)]


@pytest.mark.parametrize(
    "config", [{"risk": {"max_exposure_pct": 30}}, {"mandates": {"alpha": {"capital_pct": 30}}}], ids=str
)
async def test_the_best_score_is_served_first_and_the_rest_is_cut_to_fit(config):
    bench = await open_desk(dict.fromkeys((BTC, ETH, SOL), (100,)), **config)
    await bench.decide(*(bench.signal(s, expected_return=r) for s, r in [(BTC, 0.01), (ETH, 0.03), (SOL, 0.02)]))
    assert [bench.held(symbol) for symbol in (ETH, SOL, BTC)] == [FULL, FULL / 2, 0]


async def test_an_exit_pays_for_the_same_cycles_entry():
    risk = {"max_position_pct": 100, "max_exposure_pct": 100, "risk_per_trade_pct": 5}
    bench = await open_desk({BTC: [100], ETH: [100]}, risk=risk, costs={"fee_pct": 0.1, "slippage_pct": 0.05})
    await bench.decide(bench.signal(ETH))
    await bench.decide(bench.signal(BTC), bench.signal(ETH, 0))
    assert bench.held(BTC) > 97
    assert bench.ledger.cash["USDT"] >= 0
    bench.assert_sound()


async def test_a_cross_pair_is_sized_and_booked_in_the_desks_currency():
    prices = {BTC: [50_000], "XRP/BTC": [(0.00002, 0.000022, 0.00002, 0.000022)]}
    bench = await open_desk(prices, capital={"USDT": 5000, "BTC": 0.1})
    await bench.decide(bench.signal("XRP/BTC"))
    assert bench.held("XRP/BTC") == 1990
    await bench.step()
    await bench.decide(bench.signal("XRP/BTC", 0))
    assert bench.journal.trades[0].pnl == bench.pnl == 199
    bench.assert_sound()
