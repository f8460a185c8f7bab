"""Whatever a desk goes through, and by whichever method, its realised and unrealised gains add up to its profit."""

import random
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal

import pytest

from steadyhand.config import build_settings
from steadyhand.errors import Refused
from steadyhand.execution.market_breaks import _convert_holdings
from steadyhand.model.instrument import assets
from steadyhand.model.universe_state import MarketBreak
from steadyhand.portfolio.booking import book_charge, sweep_dust
from steadyhand.portfolio.capital import capital_assets, removable
from steadyhand.portfolio.opening import opening_holdings
from steadyhand.portfolio.snapshot import snapshot
from steadyhand.portfolio.write_downs import hand_to_owner, required_balances, undo_write_downs, write_down
from steadyhand.tax.report import tax_report
from tests.support.backtests import run_backtest, synthetic_market
from tests.support.books import STEP, Books

METHODS = ("fifo", "lifo", "hifo")
THIRDS = {"capital_pct": 60, "targets": {"BTC": 1, "ETH": 1, "USDT": 1}}
PAIRS = {"BTC/USDT": 300, "ETH/USDT": 20, "ETH/BTC": "0.07"}
DESKS = {
    "spot": ({"BTC/USDT": 300, "BNB/USDT": 5}, {}),
    "coins": (PAIRS, {"capital": {"USDT": 9000, "BTC": "3.3", "ETH": 17}, "rebalancing": THIRDS}),
    "perpetuals": ({"BTC/USDT:USDT": 300, "ETH/USDT:USDT": 20}, {}),
    "in bitcoin": ({"BTC/USDT": 300, "ETH/BTC": "0.07"}, {"currency": "BTC", "capital": {"BTC": 30, "USDT": 7000}}),
}


class Chance:
    """Does one random thing after another to a desk's books."""

    def __init__(self, kind, seed):
        prices, config = DESKS[kind]
        self.books, self.random = Books(prices, **config), random.Random(f"{kind} {seed}")
        self.ledger, self.perpetual = self.books.ledger, self.books.settings.perpetual

    def act(self):
        self.books.now += timedelta(hours=self.random.randint(1, 400))
        symbol = self.random.choice(self.books.settings.symbols)
        price = (self.ledger.marks[symbol] * self.random.randint(88, 113) / 100).quantize(Decimal("0.0001"))
        self.ledger.mark(symbol, price)
        actions = [self.enter, self.leave] * 4 + [self.transfer, self.transfer, self.go_missing, self.come_back]
        actions += [self.fund, self.fund, self.liquidate] if self.perpetual else [self.hand_over, self.change_unit]
        actions += [self.rebalance] * 4 * bool(self.ledger.core)
        self.random.choice(actions)(symbol, price)

    def part_of(self, amount):
        return min(amount, max(STEP, (amount * self.random.choice((13, 50, 77, 100, 100)) / 100).quantize(STEP)))

    def trade(self, role, side, symbol, quantity, price):
        base, quote = assets(symbol)
        rate = Decimal(self.random.choice((0, 10, 7, -1))) / 10_000
        fees = [(quantity * price * rate, quote), (Decimal(self.random.randint(1, 99)) / 10_000, "BNB", 7)]
        fees += [] if self.perpetual else [(quantity * rate, base)]
        self.books.trade(role, side, symbol, quantity, price, *self.random.choice(fees))

    def enter(self, symbol, price):
        held = self.ledger.positions.get(symbol)
        direction = held.direction if held else self.random.choice((1, -1) if self.perpetual else (1,))
        self.trade("entry", "buy" if direction > 0 else "sell", symbol, self.random.randint(50, 3000) * STEP, price)

    def leave(self, symbol, price):
        held = self.ledger.positions.get(symbol)
        # Without a position, this is a stop that fills after its position has closed.
        quantity = self.part_of(abs(held.quantity)) if held else 3 * STEP
        self.trade("exit", "buy" if held and held.direction < 0 else "sell", symbol, quantity, price)
        sweep_dust(self.ledger, symbol, self.books.now, None)

    def rebalance(self, symbol, price):
        if (held := self.ledger.core.get(assets(symbol)[0], 0)) > STEP and self.random.random() < 0.5:
            self.trade("rebalance", "sell", symbol, self.part_of(held), price)
        else:
            self.trade("rebalance", "buy", symbol, self.random.randint(50, 3000) * STEP, price)

    def fund(self, symbol, price):
        self.books.fund(symbol, Decimal(self.random.randint(-9999, 9999)) / 100_000)

    def liquidate(self, symbol, price):
        if held := self.ledger.positions.get(symbol):
            quantity = self.part_of(abs(held.quantity)) * self.random.choice((1, 3))
            side = "sell" if held.direction > 0 else "buy"
            book_charge(self.ledger, self.books.fill(side, symbol, quantity, price, "0.37"))

    def transfer(self, symbol, price):
        asset = self.random.choice(sorted(capital_assets(self.books.settings)))
        free = removable(self.ledger, self.books.settings, asset)
        amount = -self.part_of(free / 2) if free and self.random.random() < 0.5 else self.random.randint(1, 3000) * STEP
        with suppress(Refused):  # As it is while a write-down can still be undone.
            self.books.transfer(asset, amount)

    def go_missing(self, symbol, price):
        if not (claims := required_balances(self.ledger)):
            return
        key, claim = self.random.choice(sorted(claims.items()))
        amount = self.part_of(abs(claim) / (5 if key == self.ledger.currency else 1))
        write_down(self.ledger, key, amount, self.books.now)
        if self.random.random() < 0.5:
            self.ledger.account.write_downs.clear()

    def come_back(self, symbol, price):
        for written in self.ledger.account.write_downs[-1:]:
            held = self.ledger.positions.get(written.key)
            if not held or held.direction * written.amount > 0:
                undo_write_downs(self.ledger, written.key, self.books.now)

    def hand_over(self, symbol, price):
        if symbol in self.ledger.positions:
            hand_to_owner(self.ledger, symbol, self.books.now, "delisted")

    def change_unit(self, symbol, price):
        if symbol == "BNB/USDT":
            self.hand_over(symbol, price)
            now, new_price = self.books.now, price * 10 if price < 3 else price / 10
            _convert_holdings(self.ledger, MarketBreak(symbol, now, now, price, new_price, ""), now)


@pytest.mark.parametrize("kind", DESKS)
def test_realised_and_unrealised_add_up_to_the_profit(kind):
    kinds, transfers = set(), set()
    for seed in range(25):
        chance = Chance(kind, seed)
        for _ in range(3):
            for _ in range(25):
                chance.act()
            profit = snapshot(chance.ledger, chance.books.now).pnl
            for method in METHODS:
                report = chance.books.report(method)
                total = sum(row.gain for row in report.rows) + report.unrealised_held + report.unrealised_removed
                # A desk that counts in bitcoin values USDT at one over a price, which the ledger has to round.
                assert abs(total - profit) <= (Decimal("1e-22") if kind == "in bitcoin" else 0), (seed, method)
                assert (report.unexplained, report.unexplained_coins) == (0, {}), (seed, method)
                assert all(row.lot.acquired <= row.time for row in report.rows if row.lot and row.lot.acquired)
                kinds |= {row.kind for row in report.rows}
        transfers |= {(each.reason, each.amount > 0) for each in chance.books.journal.transfers}
    assert kinds >= ({"long", "short", "funding", "fee"} if kind == "perpetuals" else {"sale", "fee"})
    assert transfers >= {("command", True), ("command", False), ("write_down", False), ("write_down_undone", True)}


@pytest.mark.parametrize("kind", ["coins", "perpetuals"])
def test_they_add_up_with_write_downs_that_left_only_an_alert(kind):
    """Version 0.1.0 recorded nothing else of a write-down, never undid one, and handed nothing over."""
    for seed in range(25):
        chance = Chance(kind, seed)
        chance.come_back = chance.hand_over = chance.enter
        for _ in range(60):
            chance.act()
        expected, transfers = chance.books.report(), chance.books.journal.transfers
        transfers[:] = [each for each in transfers if each.reason == "command"]
        chance.ledger.account.corrections.clear()
        report = chance.books.report()
        assert (report.unexplained, report.unexplained_coins) == (0, {}), seed
        assert report.realised + report.unrealised_held + report.unrealised_removed == expected.profit


@pytest.mark.parametrize("preset", ["thirds", "swarm-long-short"])
def test_they_add_up_after_a_backtest_too(preset):
    settings = build_settings({"preset": preset})
    run = run_backtest(settings, synthetic_market(settings))
    for method in METHODS:
        report = tax_report(run.ledger, settings, run.journal, opening_holdings(run.ledger, settings), method)
        assert len(report.rows) > 10
        assert report.realised + report.unrealised_held == snapshot(run.ledger, run.end).pnl
        assert not report.unexplained_coins


@pytest.mark.parametrize("seed", range(10))
def test_each_method_sells_the_units_that_a_plain_list_gives(seed):
    """The list has one entry for each whole coin."""
    rng, books = random.Random(seed), Books({"BTC/USDT": 100})
    held, sold = {method: [] for method in METHODS}, {method: [] for method in METHODS}
    picks = {"fifo": min, "lifo": max, "hifo": lambda units: min(units, key=lambda unit: (-unit[1], unit[0]))}
    for _ in range(60):
        books.wait(1)
        quantity, price = rng.randint(1, 5), rng.randint(90, 110)
        if is_sale := len(held["fifo"]) >= quantity and rng.random() < 0.5:
            books.sell("BTC/USDT", quantity, price)
        else:
            books.buy("BTC/USDT", quantity, price)
        for method in METHODS * quantity:
            if is_sale:
                held[method].remove(unit := picks[method](held[method]))
                sold[method].append((unit[0], books.now, price - unit[1]))
            else:
                held[method].append((books.now, price))
    for method in METHODS:
        rows = [row for row in books.report(method).rows for _ in range(int(row.lot.quantity))]
        assert [(row.lot.acquired, row.time, row.gain / row.lot.quantity) for row in rows] == sold[method]
