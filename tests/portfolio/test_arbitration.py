from datetime import timedelta

import pytest

from steadyhand.portfolio.arbitration import arbitrate, score
from tests.support.memory import BTC, ETH, PERPETUAL, codes, open_desk


def winners(bench, *signals):
    return [choice.signal.strategy for choice in arbitrate(signals, bench.ledger, bench.desk.settings).choices]


async def owned(**config):
    """`alpha` holds ETH, with a score of 0.009."""
    bench = await open_desk({ETH: [100]}, **config)
    await bench.decide(bench.signal(ETH, exposure=0.5))
    await bench.step()
    return bench


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"confidence": 0.8, "expected_return": 0.02, "liquidity": 0.5}, 0.016),
        ({"confidence": 0.8, "expected_return": 0.02, "liquidity": 0}, 0.00032),
        ({"expected_return": -0.02}, 0),
    ],
)
async def test_the_score_is_weight_confidence_return_and_liquidity(fields, expected):
    bench = await open_desk({ETH: [100]}, mandates={"alpha": {"weight": 2}})
    assert score(bench.signal(ETH, **fields), bench.desk.settings) == pytest.approx(expected)


async def test_the_highest_score_above_zero_wins_each_symbol():
    bench = await open_desk({BTC: [100], ETH: [100]})
    strong, weak = {"expected_return": 0.02}, {"strategy": "beta"}
    signals = [
        bench.signal(ETH),
        bench.signal(ETH, **weak, **strong),
        bench.signal(BTC, **strong),
        bench.signal(BTC, **weak),
    ]
    assert winners(bench, *signals) == winners(bench, *signals[::-1]) == ["alpha", "beta"]
    assert winners(bench, bench.signal(ETH, expected_return=0), bench.signal(BTC, 0)) == []


@pytest.mark.parametrize("mandate", [{"active": False}, {"symbols": [BTC]}, {"weight": 0}])
async def test_a_strategy_outside_its_mandate_does_not_crowd_out_another(mandate):
    bench = await open_desk({BTC: [100], ETH: [100]}, mandates={"alpha": mandate})
    assert winners(bench, bench.signal(ETH, expected_return=1), bench.signal(ETH, strategy="beta")) == ["beta"]


@pytest.mark.parametrize(("symbol", "winner"), [(ETH, "alpha"), (PERPETUAL, "beta")])
async def test_a_short_beats_a_long_for_a_flat_symbol_only_where_it_can_open(symbol, winner):
    bench = await open_desk({symbol: [100]})
    short = bench.signal(symbol, -1, strategy="beta", expected_return=1)
    assert winners(bench, bench.signal(symbol), short) == [winner]


async def test_a_short_that_a_long_opened_against_closes_it_only_as_a_new_signal():
    bench, held = await open_desk({ETH: [100]}), []
    for is_short in (True, True, True, False, True):
        shorts = [bench.signal(ETH, -1, strategy="beta", expected_return=1)] * is_short
        await bench.decide(bench.signal(ETH), *shorts)
        await bench.step()
        held.append(bool(bench.held(ETH)))
    assert held == [True, True, True, True, False]


@pytest.mark.parametrize("direction", [0, -1])
async def test_the_owners_exit_needs_no_score(direction):
    bench = await owned()
    leaving = bench.signal(ETH, direction, confidence=0, expected_return=-1)
    await bench.decide(leaving, bench.signal(ETH, strategy="beta", expected_return=1))
    assert not bench.held(ETH)


async def test_the_owners_add_needs_a_score():
    bench = await owned()
    assert bench.verdicts(bench.signal(ETH, expected_return=-0.01)) == []
    assert list(map(codes, bench.verdicts(bench.signal(ETH)))) == [[]]


@pytest.mark.parametrize("direction", [1, 0])
async def test_another_strategy_neither_adds_nor_flattens(direction):
    bench = await owned()
    assert winners(bench, bench.signal(ETH, direction, strategy="beta", expected_return=1)) == []


async def test_an_opposite_signal_must_outscore_the_owners_latest():
    bench = await owned()
    assert winners(bench, bench.signal(ETH, -1, strategy="beta")) == []
    challenge = bench.signal(ETH, -1, strategy="beta", expected_return=0.02)
    assert winners(bench, challenge) == ["beta"]
    assert winners(bench, challenge, bench.signal(ETH, expected_return=0.03)) == ["alpha"]
    assert winners(bench, challenge) == []
    await bench.decide(challenge, bench.signal(ETH, expected_return=0.001))
    assert [trade.strategy for trade in bench.journal.trades] == ["alpha"]


async def test_an_expired_signal_closes_only_its_own_position():
    bench = await owned()
    late = {"time": bench.now - timedelta(minutes=61), "expected_return": 1}
    assert bench.verdicts(bench.signal(ETH, -1, strategy="beta", **late)) == []
    assert [verdict.proposal.role for verdict in bench.verdicts(bench.signal(ETH, -1, **late))] == ["exit"]


async def test_no_strategy_closes_the_operators_position():
    bench = await open_desk({ETH: [100]})
    await bench.order("buy", ETH, 500, 98)
    assert winners(bench, bench.signal(ETH, -1, expected_return=1)) == []


@pytest.mark.parametrize(
    ("direction", "old", "confidence"), [(1, False, 0.9), (0, False, 0.9), (-1, False, 0.72), (1, True, 0.72)]
)
async def test_an_entry_against_the_technical_direction_or_on_old_values_loses_confidence(direction, old, confidence):
    bench = await open_desk({ETH: [100]}, mandates={"alpha": {"least_confidence": 0.8}})
    context = {"technical": {"direction": direction}}
    (verdict,) = bench.verdicts(bench.signal(ETH), context=context, technical_is_old=old)
    assert verdict.proposal.terms.confidence == pytest.approx(confidence)
    assert codes(verdict) == (["low_confidence"] if confidence < 0.8 else [])
