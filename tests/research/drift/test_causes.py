"""What is planted in a replay is found under its cause, at its size."""

import sys
import tomllib
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from unittest.mock import patch

import pytest

from activities.desks import OpenReplay
from steadyhand.clock import wall_time
from steadyhand.config import amend
from steadyhand.errors import UserError
from steadyhand.execution.manual import review_manual
from steadyhand.execution.manual_order import ManualOrder
from steadyhand.market.recording import Recording
from steadyhand.model.timeframe import epoch
from steadyhand.portfolio.capital import apply_transfer
from steadyhand.portfolio.ledger import credit
from steadyhand.portfolio.write_downs import write_down
from steadyhand.research.backtest import execute
from steadyhand.research.drift.measure import desk_window, measure_drift
from steadyhand.research.drift.window import Span
from steadyhand.risk.controls import apply_command
from steadyhand.settings.exchange import Costs
from steadyhand.store.desks import desk_of_ledger, save_setup
from steadyhand.store.ledger import PostgresLedger
from steadyhand.store.pruning import prune
from steadyhand.venues.paper.matching import Matcher
from tests.support.coins import coin, data_folder, desk, on
from tests.support.drifting import assert_no_drift, drift_of, parts_of, replayed

pytestmark = pytest.mark.slow

A, B = "AAA/USDT", "BBB/USDT"
LONG_ON_EVEN = """
lookback = 1

def propose(self, view):
    if view.close % 2:
        return self.signal(view, 0, "an odd close") if view.position else None
    return None if view.position else self.signal(view, 1, "an even close", stop=0.7 * view.close)
"""
# Each bar opens at its close. It buys 10 at 101 on day 1 and sells them at 100 on day 2, and so on.
TWO_TRADES = [100, 101, 100, 105, 107, 109]
# It buys 10 at 102 on day 1, and sells them at 111 on day 4.
ONE_TRADE = [100, 102, 104, 109, 111, 113]


async def replay(rig, closes, actions=(), **keys):
    keys = {"symbols": [A], "health": {"agent_timeout_seconds": 120}, "drift": {"least_fills": 4}} | keys
    settings = amend(desk(rig.folder, LONG_ON_EVEN, **keys), {"risk": {"entry_interval_minutes": 0}})
    # The volume tells the tests' candles apart, since replays of the same ones share them in the database.
    coins = {
        symbol.partition(":")[0]: coin(closes, turnover=int(rig.name[-6:], 16) + 1e6) for symbol in settings.symbols
    }
    return await replayed(
        rig, settings, Recording(on(1), on(len(closes)), str(data_folder(rig.folder, coins))), actions
    )


def command(switch):
    async def act(desk):
        async with desk.store.edit() as ledger:
            apply_command(ledger, switch, desk.clock.now())

    return act


def order(**terms):
    async def act(desk):
        verdict = await review_manual(desk, ManualOrder(**terms), str(terms), 0)
        assert not verdict.denials
        await execute(desk, verdict.proposal)

    return act


def transfer(amount, asset="USDT"):
    async def act(desk):
        async with desk.store.edit() as ledger, desk.venue.store.edit() as account:
            apply_transfer(ledger, desk.settings, f"{amount} {asset}", asset, Decimal(amount), desk.clock.now())
            credit(account.balances, asset, Decimal(amount))

    return act


def listed(drift):
    return [(each.time, each.kind, each.side, each.quantity, each.cause) for each in drift.orders.latest]


async def test_slippage_and_a_fee_are_measured_and_the_suggested_costs_close_the_gap(rig):
    real = Costs(fee_pct=Decimal("0.25"), slippage_pct=Decimal("0.4"))
    with patch.object(OpenReplay, "_matcher", lambda self: Matcher(self.market.all_instruments, real, 1)):
        stored = await replay(rig, TWO_TRADES, costs={"fee_pct": 0.1, "slippage_pct": 0.1})

    drift = await drift_of(rig, stored)

    bought, sold = 10 * (101 + 105), 10 * (100 + 107)
    fees = Decimal("0.0025") * (bought * Decimal("1.004") + sold * Decimal("0.996"))
    assumed = Decimal("0.001") * (bought * Decimal("1.001") + sold * Decimal("0.999"))
    assert parts_of(drift) == {"slippage": Decimal("-0.003") * (bought + sold), "fees": assumed - fees}
    assert drift.suggested_costs == "[costs]\nfee_pct = 0.25  # from 4 fills\nslippage_pct = 0.4  # from 4 fills"
    costs = tomllib.loads(drift.suggested_costs, parse_float=str)["costs"]
    assert_no_drift(await drift_of(rig, stored, **costs))
    too_few = await drift_of(rig, stored, end=on(4))
    assert (too_few.fee.fills, too_few.fee.measured_pct, too_few.suggested_costs) == (3, Decimal("0.25"), None)


async def test_a_pause_costs_the_whole_of_the_trade_that_it_missed_even_once_its_cycles_are_pruned(rig):
    stored = await replay(rig, ONE_TRADE, {on(1): command("pause")})

    drift = await drift_of(rig, stored)

    assert parts_of(drift) == {"paused": -90}
    assert listed(drift) == [(on(1), "missed", "buy", 10, "paused"), (on(4), "missed", "sell", 10, "paused")]
    assert drift.signals.by_cause == {"position": 3}

    await prune(rig.database, stored, wall_time().replace(year=3000))
    pruned = await drift_of(rig, stored)
    assert (parts_of(pruned), pruned.signals.compared) == ({"paused": -90}, 0)
    assert "Pruned cycles, whose signals cannot be compared: 4." in pruned.notes

    await rig.database.execute("DELETE FROM cycles WHERE ledger_id = $1 AND time = $2", stored.ledger_id, on(1))
    assert parts_of(await drift_of(rig, stored)) == {"down": -90}


async def test_a_halt_and_a_refused_order_each_cost_their_own_trade(rig):
    with patch.object(Matcher, "refusal", return_value="the exchange is in maintenance"):
        stored = await replay(rig, TWO_TRADES, {on(1): command("halt"), on(3): command("reset")})

    drift = await drift_of(rig, stored)

    assert "the exchange is in maintenance" in drift.orders.latest[2].detail
    assert parts_of(drift) == {"halted": 10, "not_filled": -20}


async def test_a_manual_trade_is_extra(rig):
    actions = {on(2): order(action="buy", symbol=B, notional=510, stop=80), on(3): order(action="close", symbol=B)}
    stored = await replay(rig, ONE_TRADE, actions, symbols=[A, B], mandates={"mine": {"symbols": [A]}})

    drift = await drift_of(rig, stored)

    assert parts_of(drift) == {"manual": 5 * (109 - 104)}
    assert listed(drift) == [(on(2), "extra", "buy", 5, "manual"), (on(3), "extra", "sell", 5, "manual")]


async def test_a_corrected_candle_is_the_cause_of_the_trade_that_it_would_have_prevented(rig):
    stored = await replay(rig, TWO_TRADES)
    assert_no_drift(await drift_of(rig, stored))

    correct = "UPDATE candles SET close = 99 WHERE source = $1 AND time = $2"
    await rig.database.execute(correct, stored.setup.source, epoch(on(2)))
    drift = await drift_of(rig, stored)

    assert parts_of(drift) == {"candle": 20}
    assert listed(drift) == [(on(3), "extra", "buy", 10, "candle"), (on(4), "extra", "sell", 10, "candle")]
    assert [(each.desk, each.backtest, each.cause) for each in drift.signals.latest] == [
        ("long 100%", "no signal", "candle"),
        ("flat", "no signal", "position"),
    ]


async def test_the_backtest_takes_up_a_new_config_when_the_desk_did(rig):
    async def raise_the_fee(desk):
        stored = await desk_of_ledger(rig.database, desk.store.ledger_id)
        settings = amend(stored.settings, {"costs": {"fee_pct": 1}})
        async with rig.database.acquire() as connection:
            await save_setup(connection, stored.ledger_id, replace(stored.setup, settings=settings))

    drift = await drift_of(rig, await replay(rig, ONE_TRADE, {on(3): raise_the_fee}))

    assert_no_drift(drift)
    assert drift.desk_profit == 90 - Decimal("11.10")
    assert "The window has 2 configs, and the backtest takes up each when the desk did." in drift.notes


async def test_transfers_are_no_drift_and_no_profit_although_they_change_the_sizes(rig):
    actions = {on(2): transfer(5, "AAA"), on(3): transfer(20_000), on(4): transfer(-4000)}
    stored = await replay(rig, TWO_TRADES, actions, sizing={"stop_pct": 50})

    drift, store = await drift_of(rig, stored), PostgresLedger(rig.database, stored.ledger_id)

    assert_no_drift(drift)
    first, second = await store.trades()
    assert second.quantity > 2 * first.quantity
    assert drift.desk_profit == first.pnl + second.pnl + 5 * (107 - 101)
    assert_no_drift(await drift_of(rig, stored, on(3)))


async def test_a_removal_of_money_that_the_backtest_has_spent_leaves_the_gap_as_it_was(rig):
    stored = await replay(rig, ONE_TRADE, {on(1): command("pause"), on(2): transfer(-9500)})

    assert parts_of(await drift_of(rig, stored)) == {"paused": -90}


@pytest.mark.parametrize(("symbol", "key", "parts"), [(A, "AAA", {}), (f"{A}:USDT", f"{A}:USDT", {"manual": -4 * 9})])
async def test_coins_that_left_the_account_are_no_drift_and_contracts_closed_there_are_manual(rig, symbol, key, parts):
    async def take_four(desk):
        async with desk.store.edit() as ledger:
            write_down(ledger, key, Decimal(4), desk.clock.now())

    drift = await drift_of(rig, await replay(rig, ONE_TRADE, {on(2): take_four}, symbols=[symbol]))

    assert parts_of(drift) == parts


async def test_the_lost_strategy_file_of_an_earlier_config_is_an_error_that_says_where_to_start(rig, monkeypatch):
    # Earlier tests have left folders with a `mine.py` on the path, which the backtest's process would inherit.
    monkeypatch.setattr(sys, "path", [folder for folder in sys.path if not Path(folder, "mine.py").exists()])

    async def rename_the_file(desk):
        stored = await desk_of_ledger(rig.database, desk.store.ledger_id)
        (rig.folder / "renamed.py").write_text((rig.folder / "mine.py").read_text())
        settings = amend(stored.settings, {"strategies": ["renamed:Mine"]})
        async with rig.database.acquire() as connection:
            await save_setup(connection, stored.ledger_id, replace(stored.setup, settings=settings))

    stored = await replay(rig, ONE_TRADE, {on(3): rename_the_file})
    (rig.folder / "mine.py").unlink()

    with pytest.raises(UserError, match=f"mine.*--start {on(3):%FT%H:%M} leaves it out"):
        await measure_drift(rig.database, stored, await desk_window(rig.database, stored, Span()), {})
    assert_no_drift(await drift_of(rig, stored, on(3)))
