from decimal import Decimal

import pytest

from steadyhand.portfolio.rebalancer import rebalance
from steadyhand.research.backtest import execute
from steadyhand.risk.controls import apply_command
from tests.support.memory import BTC, XRP, codes, open_desk

CROSS = "XRP/BTC"
STILL = {BTC: [10_000], XRP: [1], CROSS: [0.0001]}
THIRDS = {"BTC": 1, "XRP": 1, "USDT": 1}


async def core(btc, xrp, usdt, prices=STILL, volume=1e9, **rules):
    """Each holding is given as its value."""
    capital = {asset: amount for asset, amount in {"BTC": btc / 10_000, "XRP": xrp, "USDT": usdt}.items() if amount}
    rebalancing = {"capital_pct": 100, "targets": THIRDS, **rules}
    return await open_desk(prices, volume=volume, capital=capital, rebalancing=rebalancing)


def plan(bench, **situation):
    return rebalance(bench.situation(**situation), bench.ledger, bench.desk.settings)


def orders(bench):
    return [(p.order.side, p.order.quantity, p.order.symbol) for p in plan(bench).proposals]


async def cycles(bench, count):
    for _ in range(count):
        await bench.decide()
        await bench.step()
        bench.assert_sound()


@pytest.mark.parametrize(("points", "urgency"), [(4.9, "NONE"), (5, "LOW"), (10, "MEDIUM"), (15, "HIGH")])
async def test_drift_sets_the_urgency(points, urgency):
    bench = await core(3000 + 90 * points, 3000, 3000 - 90 * points)
    assert (plan(bench).urgency, plan(bench).drift_pct) == (urgency, pytest.approx(points))
    assert bool(orders(bench)) == (urgency != "NONE")


@pytest.mark.parametrize(("target", "urgency"), [(58, "HIGH"), (61, "NONE")])
async def test_an_asset_above_sixty_percent_is_urgent_unless_that_is_its_target(target, urgency):
    bench = await core(6100, 0, 3900, targets={"BTC": target, "USDT": 100 - target})
    assert plan(bench).urgency == urgency


@pytest.mark.parametrize(
    ("holdings", "expected"),
    [
        ((4000, 2000, 3000), [("buy", 1000, CROSS)]),
        ((2000, 4000, 3000), [("sell", 1000, CROSS)]),
        ((4000, 3000, 2000), [("sell", Decimal("0.1"), BTC)]),
        ((2000, 2500, 4500), [("buy", Decimal("0.1"), BTC), ("buy", 500, XRP)]),
    ],
)
async def test_it_takes_the_fewest_limit_orders_and_leaves_no_stops(holdings, expected):
    bench = await core(*holdings)
    assert orders(bench) == expected
    assert {proposal.order.kind for proposal in plan(bench).proposals} == {"limit"}
    await cycles(bench, 1)
    assert bench.ledger.core == {"BTC": Decimal("0.3"), "XRP": 3000, "USDT": 3000}
    assert (bench.stops, bench.ledger.positions) == ([], {})


@pytest.mark.parametrize("cross", [{}, {CROSS: [0.0001, None]}], ids=["unlisted", "stale"])
async def test_without_the_cross_pair_it_goes_through_the_currency_on_the_next_bar(cross):
    bench = await core(4500, 2000, 2500, {BTC: [10_000], XRP: [1], **cross})
    await bench.step(3)
    await cycles(bench, 2)
    assert bench.fills == [("sell", Decimal("0.15"), 10_000), ("buy", 1000, 1)]


async def test_a_large_rebalance_goes_in_slices_on_following_bars():
    bench = await core(0, 0, 9000)
    await cycles(bench, 4)
    assert [booking.fill.value for booking in bench.journal.bookings] == [1800, 1800, 1200, 1200]


async def test_a_slice_stays_under_a_hundredth_of_the_bars_volume():
    bench = await core(3000, 2000, 4000, volume=50_000)
    await cycles(bench, 3)
    assert [quantity for _, quantity, _ in bench.fills] == [Decimal("497.5"), Decimal("497.5")]


async def test_it_rebalances_at_most_once_a_day():
    bench = await core(4000, 3000, 2000, STILL | {BTC: [10_000, 14_000], CROSS: [0.0001, 0.00007143]})
    await cycles(bench, 24)
    assert (len(bench.fills), plan(bench).urgency) == (1, "LOW")
    await cycles(bench, 1)
    assert len(bench.fills) > 1


async def test_slices_that_the_market_made_needless_do_not_start_a_rebalance_days_later():
    bench = await core(3100, 3000, 2900)
    bench.ledger.allocation.last_rebalance, bench.ledger.allocation.rebalance_unfinished = bench.now, True
    await bench.step(48)
    assert orders(bench) == []


async def test_an_order_that_the_market_leaves_behind_is_cancelled():
    bench = await core(2000, 3000, 4000, STILL | {BTC: [10_000, 10_100]})
    await bench.step()
    await bench.decide()
    assert (len(bench.account.resting), orders(bench)) == (1, [])
    await bench.step()
    assert (bench.account.resting, bench.fills) == ({}, [])


async def test_it_waits_while_the_desk_is_degraded_paused_or_behind():
    bench = await core(4000, 3000, 2000, STILL | {BTC: [10_000, None]})
    assert plan(bench, level=1).proposals == []
    apply_command(bench.ledger, "pause", bench.now)
    await bench.step(2)
    assert list(map(codes, bench.verdicts())) == [["paused", "stale_data"]]


async def test_coins_are_core_holdings_whose_losses_trip_no_limit():
    bench = await core(3000, 3000, 4000, STILL | {BTC: [(10_000, 10_000, 2000, 2000)]}, capital_pct=70)
    assert (bench.ledger.cash, bench.ledger.value(bench.ledger.core)) == ({"USDT": 3000}, 7000)
    await bench.step()
    assert (bench.pnl, bench.journal.events) == (-2400, [])
    assert codes(await bench.ask("buy", XRP, 600, 0.98)) == []
    assert codes(await bench.ask("buy", XRP, 601, 0.98)) == ["position_limit"]


@pytest.mark.parametrize(("btc", "vetoes"), [(3000, []), (5000, ["displaced"])])
async def test_a_high_rebalance_displaces_the_cycles_entries_but_not_its_exits(btc, vetoes):
    bench = await core(btc, 2000, 8000 - btc, capital_pct=70)
    (entry,) = bench.review(bench.allocate(bench.signal(BTC)).proposals)
    await execute(bench.desk, entry.proposal)
    verdicts = await bench.decide(bench.signal(BTC, 0), bench.signal(XRP))
    assert {verdict.proposal.role: codes(verdict) for verdict in verdicts} == {
        "exit": [],
        "rebalance": [],
        "entry": vetoes,
    }
    bench.assert_sound()
