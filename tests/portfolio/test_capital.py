"""Additions to a desk's capital and removals from it, on a paper desk in memory."""

import random
from copy import deepcopy
from dataclasses import replace
from decimal import Decimal as D
from itertools import count

import pytest

from steadyhand.config import amend
from steadyhand.errors import Refused
from steadyhand.model.money import SATOSHI, round_down
from steadyhand.portfolio.capital import apply_transfer, removable
from steadyhand.portfolio.config_changes import config_change_problems
from steadyhand.portfolio.ledger import credit
from steadyhand.portfolio.opening import opening_holdings
from steadyhand.portfolio.retirement import retire
from steadyhand.portfolio.snapshot import snapshot
from steadyhand.portfolio.units import profit_since
from steadyhand.portfolio.write_downs import is_negligible, undo_write_downs, write_down
from steadyhand.research.backtest import execute
from steadyhand.risk.controls import apply_command
from steadyhand.risk.losses import check_loss_limits
from tests.support.memory import BTC, ETH, PERPETUAL, codes, open_desk

ROOMY = {"max_position_pct": 100, "max_exposure_pct": 100, "risk_per_trade_pct": 50, "limit_correlation": False}
HALF_IN_CORE = {"capital_pct": 50, "targets": {"ETH": 1, "USDT": 1}}
_ids = count()


async def transfer(bench, amount, asset="USDT"):
    async with bench.store.edit() as ledger:
        made = apply_transfer(ledger, bench.desk.settings, str(next(_ids)), asset, D(amount), bench.now)
    credit(bench.account.balances, asset, made.amount)
    return made


def free(bench, asset="USDT"):
    return removable(bench.ledger, bench.desk.settings, asset)


def close_to(value):
    return pytest.approx(D(value), abs=D("1e-15"))


async def test_a_top_up_in_mid_position_is_no_gain_and_later_returns_are_weighted_by_time():
    bench = await open_desk({ETH: [100, 110, 110, 121]}, risk=ROOMY)
    await bench.order("buy", ETH, 5000, 80)
    await bench.step(2)
    assert (bench.ledger.equity(), bench.ledger.return_pct()) == (10_500, 5)
    await transfer(bench, 10_500)
    seen = snapshot(bench.ledger, bench.now)
    assert (seen.equity, seen.put_in, seen.pnl, seen.return_pct, seen.drawdown_pct) == (21_000, 20_500, 500, 5, 0)
    await bench.step(2)
    # The 550 more were earned by two units, so each gained 275.
    assert (bench.ledger.profit(), bench.journal.equity.values[-1]) == (1050, 10_775)
    assert [event.alert for event in bench.events("capital")] == [True]
    bench.assert_sound()


async def test_a_top_up_lifts_no_limit_and_a_removal_trips_none():
    bench = await open_desk({ETH: [100, 96, 96, 96, 85]}, risk=ROOMY)
    await bench.order("buy", ETH, 5000, 80)
    await bench.step(2)
    await transfer(bench, -4000)
    await bench.step()
    assert (snapshot(bench.ledger, bench.now).drawdown_pct, bench.events("daily_loss")) == (2, [])
    await bench.step(2)
    refused = codes(await bench.ask("buy", ETH, 100, 80))
    assert {"daily_loss", "drawdown"} <= {*refused}
    await transfer(bench, 1_000_000)
    await bench.guard()
    assert codes(await bench.ask("buy", ETH, 100, 80)) == refused


def random_config(chance):
    kind = chance.choice(["spot", "coins", "core", "perpetual"])
    config = {
        "costs": {"fee_pct": 0.1, "slippage_pct": 0.05},
        "risk": ROOMY | {"entry_interval_minutes": 0, "leverage": 3 if kind == "perpetual" else 1},
        "mandates": {"alpha": {"daily_loss_pct": 1, "max_drawdown_pct": 2}},
        "sizing": {"stop_pct": 10},
    }
    if kind in ("coins", "core"):
        config["capital"] = {"USDT": 10_000, "ETH": 20}
    if kind == "core":
        config["rebalancing"] = HALF_IN_CORE
    return (PERPETUAL if kind == "perpetual" else ETH), config


def measures(ledger):
    """Each percentage that a limit is set against, and the return."""
    book, equity = ledger.risk.book, ledger.book_equity()
    found = [ledger.unit_value() / ledger.capital, *(equity / x for x in (book.peak, book.day_start, book.week_start))]
    for name, own in ledger.risk.mandates.items():
        pnl = ledger.strategy_pnl(name)
        found += [(own.day_start - pnl) / book.day_start, (own.peak - pnl) / book.peak]
    return found


def limits_after_a_check(bench):
    ledger = deepcopy(bench.ledger)
    check_loss_limits(ledger, bench.desk.settings, ledger.book_equity(), bench.now)
    risk = ledger.risk
    return risk.halt, [(m.day_lost, m.week_lost, m.close_only_since) for m in (risk.book, *risk.mandates.values())]


@pytest.mark.parametrize("seed", range(12))
async def test_no_transfer_is_a_gain_or_a_loss_or_moves_a_limit(seed):
    chance, prices = random.Random(seed), [100.0]
    symbol, config = random_config(chance)
    while len(prices) < 60:
        prices.append(round(prices[-1] * chance.uniform(0.96, 1.04), 2))
    bench = await open_desk({symbol: prices}, **config)
    ledger, put_in, growth, made = bench.ledger, bench.ledger.capital, D(1), 0
    first, earned = ledger.unit_value(), D(0)
    for _ in prices:
        start = ledger.equity()
        await bench.step()
        if chance.random() < 0.4:
            await bench.decide(bench.signal(symbol, chance.choice([1, 1, 0, -1 if symbol == PERPETUAL else 1])))
        growth, earned = growth * ledger.equity() / start, earned + ledger.equity() - start
        asset = chance.choice(["USDT", "ETH"]) if "capital" in config else "USDT"
        most = 20_000 / ledger.prices[asset] if chance.random() < 0.5 else -free(bench, asset)
        if chance.random() < 0.5 or not (amount := round_down(most * chance.choice([1, D("0.3")]), SATOSHI)):
            continue
        before, limits, positions = measures(ledger), limits_after_a_check(bench), dict(ledger.positions)
        put_in, made = put_in + (await transfer(bench, amount, asset)).value, made + 1
        assert measures(ledger) == [close_to(each) for each in before]
        assert (limits_after_a_check(bench), ledger.positions) == (limits, positions)
        assert min(bench.account.balances.values()) >= 0
        bench.assert_sound()
    assert made > 10 and bench.fills
    assert ledger.unit_value() / ledger.capital == close_to(growth)
    assert (ledger.profit(), ledger.equity() - put_in) == (close_to(earned), close_to(earned))
    assert profit_since(ledger, first, bench.journal.transfers) == close_to(earned)


async def test_a_removal_takes_neither_a_positions_coins_nor_money_on_order():
    bench = await open_desk({ETH: [100], BTC: [100]}, risk=ROOMY)
    await bench.order("buy", ETH, 3000, 90)
    await bench.order("buy", BTC, 2000, 70, limit=80)
    on_order = bench.ledger.working(BTC, "entry").order.quantity * 80
    assert free(bench) == 7000 - on_order
    with pytest.raises(Refused, match=f"only {free(bench):.0f} USDT is free to remove: .* on order"):
        await transfer(bench, -7000)
    with pytest.raises(Refused, match="only 0 ETH is free to remove: the rest of the desk's 30 is in a position"):
        await transfer(bench, -1, "ETH")
    await transfer(bench, -free(bench))
    assert bench.ledger.cash["USDT"] == on_order


@pytest.mark.parametrize(("price", "expected"), [(100, 8000), (110, 7800), (95, 7700)])
async def test_on_perpetuals_the_margin_stays_and_an_open_profit_frees_nothing(price, expected):
    bench = await open_desk({PERPETUAL: [100, price]}, risk=ROOMY | {"leverage": 3})
    await bench.order("buy", PERPETUAL, 6000, 90)
    await bench.step(2)
    assert free(bench) == expected
    with pytest.raises(Refused, match="backs positions"):
        await transfer(bench, -expected - 1)
    with pytest.raises(Refused, match="can only be in USDT, and not in ETH"):
        await transfer(bench, 1, "ETH")


async def test_nearly_everything_can_be_removed_and_the_rest_takes_a_retire():
    bench = await open_desk({ETH: [100]})
    with pytest.raises(Refused, match=r"only 9990 USDT is free.*steadyhand retire --desk"):
        await transfer(bench, -10_000)
    await transfer(bench, -9990)
    await bench.step()
    assert (bench.ledger.return_pct(), bench.ledger.risk.halt) == (0, None)
    assert not is_negligible(bench.ledger, "USDT", D(1))
    await transfer(bench, 5000)
    assert (bench.ledger.return_pct(), codes(await bench.ask("buy", ETH, 100, 95))) == (0, [])


async def test_with_a_rebalancer_money_is_divided_as_at_the_opening_and_coins_are_core_holdings():
    bench = await open_desk({ETH: [100]}, rebalancing=HALF_IN_CORE, risk=ROOMY)
    await transfer(bench, 2000)
    await transfer(bench, 10, "ETH")
    assert (bench.ledger.cash, bench.ledger.core) == ({"USDT": 6000}, {"USDT": 6000, "ETH": 10})
    await bench.order("buy", ETH, 5500, 90)
    await transfer(bench, -3000)
    assert (bench.ledger.cash, bench.ledger.core) == ({"USDT": 0}, {"USDT": 3500, "ETH": 10})
    assert free(bench, "ETH") == 10


async def test_a_rebalance_that_was_planned_before_a_removal_does_not_spend_the_owners_money():
    bench = await open_desk({ETH: [100]}, rebalancing=HALF_IN_CORE)
    [verdict] = bench.verdicts()
    await transfer(bench, -free(bench))
    await execute(bench.desk, verdict.proposal)
    [intent] = bench.journal.intents.values()
    assert (intent.state, intent.note) == ("abandoned", "the core holdings no longer have what it would spend")


async def written_down(bench, amount, asset="USDT"):
    async with bench.store.edit() as ledger:
        write_down(ledger, asset, D(amount), bench.now)


async def test_a_write_down_is_a_transfer_too_and_holds_back_others_until_it_is_accepted():
    bench = await open_desk({ETH: [100, 110]}, risk=ROOMY)
    await bench.order("buy", ETH, 5000, 80)
    await written_down(bench, 5000)
    with pytest.raises(Refused, match=r"5000 USDT less .* already taken that out.*steadyhand reset"):
        await transfer(bench, -1)
    await bench.step(2)
    assert (bench.ledger.profit(), bench.ledger.return_pct()) == (500, 10)
    apply_command(bench.ledger, "reset", bench.now)
    await transfer(bench, 1000)
    assert [(t.reason, t.amount) for t in bench.journal.transfers] == [("write_down", -5000), ("command", 1000)]
    assert bench.ledger.account.write_downs == []


async def test_undoing_a_write_down_of_everything_gives_back_the_units_and_the_mandates_loss():
    bench = await open_desk({ETH: [100, 99]}, mandates={"alpha": {"daily_loss_pct": 2}})
    await transfer(bench, 10_000)
    await bench.decide(bench.signal(ETH))
    await bench.step(2)
    before = measures(bench.ledger)
    await written_down(bench, bench.held(ETH), "ETH")
    await written_down(bench, bench.ledger.cash["USDT"])
    assert (bench.ledger.equity(), bench.ledger.unit_value()) == (0, close_to(before[0] * 10_000))
    async with bench.store.edit() as ledger:
        undo_write_downs(ledger, "USDT", bench.now)
        undo_write_downs(ledger, "ETH", bench.now)
    assert measures(bench.ledger) == [close_to(each) for each in before]
    assert sum(each.value for each in bench.journal.transfers) == 10_000


async def test_a_ledger_of_the_first_release_with_a_write_down_keeps_its_return_at_its_first_transfer():
    bench = await open_desk({ETH: [100]})
    bench.ledger.cash["USDT"], bench.ledger.withdrawn = D(6500), D(4000)
    assert (bench.ledger.units, bench.ledger.return_pct()) == (None, 5)
    await transfer(bench, 6500)
    assert (bench.ledger.unit_value(), bench.ledger.profit()) == (close_to(10_500), 500)


async def test_opening_prices_that_the_first_release_did_not_store_are_worked_out_from_the_total():
    bench = await open_desk({ETH: [100, 300], BTC: [1000]}, capital={"USDT": 50, "ETH": 2, "BTC": 1})
    await bench.step(2)
    old, settings = replace(bench.ledger, opening_prices={}), bench.desk.settings
    assert {h.asset: h.price for h in opening_holdings(bench.ledger, settings)} == {"USDT": 1, "ETH": 100, "BTC": 1000}
    guessed = {h.asset: h.value for h in opening_holdings(old, settings, {"ETH": D(100)})}
    assert guessed == {"USDT": 50, "ETH": 200, "BTC": 1000}


async def test_an_edited_capital_is_refused_with_the_command_and_an_added_coin_keeps_its_symbol():
    bench = await open_desk({ETH: [100], BTC: [1000]})
    settings = bench.desk.settings
    await transfer(bench, 1, "BTC")
    assert config_change_problems(settings, settings, bench.ledger) == []
    [edited] = config_change_problems(settings, amend(settings, {"capital": {"USDT": 11_000}}), bench.ledger)
    assert "{ USDT = 10000 }" in edited and f"`steadyhand capital add AMOUNT --desk {settings.name}`" in edited
    [dropped] = config_change_problems(settings, amend(settings, {"symbols": [ETH]}), bench.ledger)
    assert "holds 1 BTC, which no symbol would price" in dropped


async def test_only_a_flat_desk_retires_and_an_order_that_was_approved_before_is_not_sent():
    bench = await open_desk({ETH: [100]}, risk={"entry_interval_minutes": 0})
    resting = await bench.order("buy", ETH, 500, 70, limit=80)
    with pytest.raises(Refused, match="working orders"):
        retire(bench.ledger, "main", bench.now)
    await bench.step(3)
    assert not bench.journal.intents[resting.order.client_id].working
    await bench.order("buy", ETH, 500, 95)
    with pytest.raises(Refused, match=r"still holds 5 ETH/USDT.*flatten --desk main"):
        retire(bench.ledger, "main", bench.now)
    await bench.order("close", ETH)
    approved = (await bench.ask("buy", ETH, 500, 95)).proposal
    retire(bench.ledger, "main", bench.now)
    await execute(bench.desk, approved)
    assert (bench.journal.intents[approved.order.client_id].vetoes, bench.held(ETH)) == (("retired",), 0)
    with pytest.raises(Refused, match="retired"):
        await transfer(bench, 1)
