"""Whatever signals and prices arrive, the ledger adds up, no entry breaks a limit, and no exit is refused."""

from collections import Counter
from dataclasses import replace
from decimal import Decimal
from random import Random

import numpy as np
import pytest

from steadyhand.model.candles import Funding
from steadyhand.model.signal import is_adjustment
from steadyhand.model.timeframe import epoch
from steadyhand.research.backtest import execute
from steadyhand.risk.controls import apply_command
from tests.support.faults import Fault
from tests.support.memory import BTC, ETH, START, XRP, open_desk

BARS = 60
SEEDS = range(200)
ENTRY_ORDERS = ("immediate", "immediate", "immediate", "limit")
SPOT, PERPETUALS = (BTC, ETH, XRP), tuple(f"{symbol}:USDT" for symbol in (BTC, ETH, XRP))


def wild_bars(random):
    bars, close = [], 100
    for _ in range(BARS):
        first = close * random.choices([1, 0.97, 1.003, 0.6, 1.5], [60, 3, 3, 1, 1])[0]
        close = first * random.gauss(1, 0.015)
        high, low = max(first, close) * random.uniform(1, 1.02), min(first, close) * random.uniform(0.98, 1)
        bars.append(tuple(round(price, 2) for price in (first, high, low, close)))
    return [None if 0 < index < BARS - 1 and random.random() < 0.03 else bar for index, bar in enumerate(bars)]


async def any_desk(random):
    pick, perpetual = random.choice, random.random() < 0.5
    return await open_desk(
        {symbol: wild_bars(random) for symbol in (PERPETUALS if perpetual else SPOT)},
        funding=Funding(epoch(START) + 3600 * np.arange(0, BARS, 8), np.resize([0.001, -0.0007], -(-BARS // 8))),
        capital={"USDT": pick([60, 10_000, 10_000])},
        costs={"fee_pct": pick([0, 0.1, 0.8]), "slippage_pct": pick([0, 0.05])},
        sizing={"stake": pick([None, None, 1500]), "trailing_pct": pick([None, 3]), "entry_order": pick(ENTRY_ORDERS)},
        mandates={"alpha": {"capital_pct": 30, "max_position_pct": 15}},
        risk={
            "leverage": pick([1, 3]) if perpetual else 1,
            "risk_per_trade_pct": pick([1, 5]),
            "max_position_pct": pick([20, 100]),
            "max_positions": pick([None, 2]),
            "max_exposure_pct": pick([30, 60, 300]),
        },
    )


def any_signal(random, bench, symbol, strategy):
    pick, price, direction = random.choice, float(bench.ledger.marks[symbol]), random.choice([1, 1, 1, -1, -1, 0])

    def level(*distances):
        return (distance := pick(distances)) and round(price * (1 + direction * distance), 5)

    signal = bench.signal(
        symbol,
        direction,
        strategy=strategy,
        stop=level(None, None, -0.001, -0.03, -0.1, -0.6, 0.02),
        target=level(None, None, 0.02, 0.1, -0.01),
        exposure=pick([0.0, 0.001, 0.3, 0.6, 1.0, 1.0]),
        confidence=random.random(),
        leverage=pick([None] * 6 + [3, 50]),
        time_limit_minutes=pick([None, None, 120]),
    )
    as_target, as_adjustment = {"weight": signal.exposure, "moves_levels": True}, {"moves_levels": True}
    return replace(signal, **pick([{}, {}, {}, as_target, as_adjustment, as_adjustment | {"keeps_size": True}]))


def inflated(proposal, random):
    """Risk must not rely on the allocator's sizes."""
    factor = random.choice([1, 1, 1, 2, 30]) if proposal.role == "entry" else 1
    return replace(proposal, order=replace(proposal.order, quantity=proposal.order.quantity * factor))


def check_limits(bench, verdicts):
    """The table of limits again, from the positions up, without the code that enforces it."""
    ledger, limits = bench.ledger, bench.desk.settings.risk
    marks, percent = ledger.risk.book, ledger.book_equity() / 100
    held = Counter({symbol: position.quantity for symbol, position in ledger.positions.items()})
    owners = {symbol: position.strategy for symbol, position in ledger.positions.items()}
    for verdict in verdicts:
        proposal, order = verdict.proposal, verdict.proposal.order
        assert not (proposal.reduces and verdict.denials)
        if verdict.denials or proposal.role == "adjust":
            continue
        if proposal.role == "widen":
            for price in (ledger.marks[order.symbol], ledger.positions[order.symbol].entry_price):
                assert held[order.symbol] * (price - order.trigger) <= limits.risk_per_trade_pct * percent
            assert not (ledger.risk.halt or ledger.risk.paused)
            continue
        held[order.symbol] += order.direction * order.quantity
        if proposal.reduces:
            continue
        owners[order.symbol] = proposal.strategy
        values = {symbol: abs(quantity) * ledger.marks[symbol] for symbol, quantity in held.items()}
        at_stake = held[order.symbol] * (ledger.marks[order.symbol] - proposal.terms.stop)
        assert 0 < at_stake <= limits.risk_per_trade_pct * percent
        assert values[order.symbol] <= limits.max_position_pct * percent
        assert sum(values.values()) <= min(limits.max_exposure_pct, 100 * limits.leverage) * percent
        assert sum(map(bool, held.values())) <= (limits.max_positions or 3)
        assert (proposal.terms.leverage or 1) <= limits.leverage
        assert not (ledger.risk.halt or ledger.risk.paused)
        assert 100 * percent > max(marks.day_start * Decimal("0.97"), marks.peak * Decimal("0.92"))
        if proposal.strategy == "alpha":
            assert values[order.symbol] <= 15 * percent
            assert sum(value for symbol, value in values.items() if owners[symbol] == "alpha") <= 30 * percent


def check_ledger(bench):
    """From the venue's own fills, not from the ledger's bookings."""
    ledger, account, journal = bench.ledger, bench.account, bench.journal
    fills = [fill for placed in (*account.ended, *account.resting.values()) for fill in placed.report.fills]
    fills += [charge for charge in account.charges if hasattr(charge, "trade_id")]
    assert sorted(fill.trade_id for fill in fills) == sorted(booking.fill.trade_id for booking in journal.bookings)
    fees, funded = sum(fill.fee for fill in fills), sum(getattr(charge, "amount", 0) for charge in account.charges)
    cash = ledger.capital - sum(fill.direction * fill.value for fill in fills) - fees + funded
    coins = sum(fill.direction * fill.quantity * ledger.marks[fill.symbol] for fill in fills)
    assert (ledger.cash["USDT"], ledger.equity()) == (cash, cash + coins)
    assert sum(each.fees for each in (*journal.trades, *ledger.positions.values())) == fees
    if not ledger.dust:
        assert sum(map(ledger.strategy_pnl, ("alpha", "beta"))) == bench.pnl
    assert min((*account.balances.values(), *ledger.dust.values())) >= 0
    assert bench.desk.settings.perpetual or all(position.quantity > 0 for position in ledger.positions.values())
    bench.assert_sound()


async def trade_wildly(seed):
    random = Random(seed)
    bench, seen = await any_desk(random), Counter()
    for _ in range(BARS):
        if random.random() < 0.2:
            apply_command(
                bench.ledger, random.choices(["pause", "halt", "resume", "reset"], [1, 1, 5, 5])[0], bench.now
            )
        if random.random() < 0.1:
            bench.misbehave(Fault("submit", "partial", kind=random.choice(["ioc", "market"])))
        signals = [
            any_signal(random, bench, symbol, strategy)
            for symbol in bench.desk.settings.symbols
            for strategy in ("alpha", "beta")
            if random.random() < 0.3
        ]
        verdicts = bench.review([inflated(proposal, random) for proposal in bench.allocate(*signals).proposals])
        check_limits(bench, verdicts)
        leaving = [
            position
            for signal in signals
            if (position := bench.ledger.positions.get(signal.symbol))
            and (position.strategy == signal.strategy and position.direction != signal.direction)
            and not (is_adjustment(signal) and signal.direction)
            and await bench.desk.market.order_quote(signal.symbol, bench.now)
        ]
        for verdict in verdicts:
            seen.update([denial.code for denial in verdict.denials] or [verdict.proposal.role])
            if not verdict.denials:
                await execute(bench.desk, verdict.proposal)
        assert {position.entry_id for position in leaving} <= {trade.entry_id for trade in bench.journal.trades}
        await bench.step()
        check_ledger(bench)
    return seen + Counter(trade.exit_reason for trade in bench.journal.trades)


@pytest.mark.slow
async def test_the_ledger_and_the_limits_hold():
    seen = Counter()
    for seed in SEEDS:
        try:
            seen += await trade_wildly(seed)
        except AssertionError as error:
            error.add_note(f"with seed {seed}")
            raise
    assert seen.keys() >= {
        *("entry", "exit", "stop", "target", "time_limit", "liquidation", "halted", "daily_loss", "drawdown"),
        *("risk_per_trade", "position_limit", "exposure_limit", "no_cash", "leverage", "mandate_capital"),
        *("adjust", "widen", "max_positions"),
    }, "the runs no longer reach what they are meant to try"


async def test_both_books_stay_apart_and_above_zero_through_a_cross_pair():
    roles = Counter()
    for seed in SEEDS[:20]:
        random, symbols = Random(seed), (BTC, XRP, "XRP/BTC")
        prices = {symbol: wild_bars(random) for symbol in symbols}
        prices["XRP/BTC"] = [bar and tuple(round(price / 100, 4) for price in bar) for bar in prices["XRP/BTC"]]
        rebalancing = {"capital_pct": 70, "targets": {"BTC": 1, "XRP": 1, "USDT": random.choice([0.001, 1])}}
        costs = {"fee_pct": random.choice([0.1, 0.8]), "slippage_pct": 0.05}
        bench = await open_desk(prices, rebalancing=rebalancing, costs=costs, capital={"USDT": 10_000, "XRP": 50})
        for _ in range(BARS):
            await bench.decide(any_signal(random, bench, random.choice(symbols), "alpha"))
            await bench.step()
            bench.assert_sound()
            assert min((*bench.ledger.cash.values(), *bench.ledger.core.values())) >= 0, seed
        roles.update(booking.role for booking in bench.journal.bookings)
    assert roles.keys() == {"entry", "exit", "stop", "rebalance"}
