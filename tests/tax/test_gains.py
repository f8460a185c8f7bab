"""Each expected figure here is worked out from the trades that stand beside it."""

from decimal import Decimal

import pytest

from steadyhand.execution.market_breaks import _convert_holdings
from steadyhand.model.journal import Event
from steadyhand.model.universe_state import MarketBreak
from steadyhand.portfolio.booking import book_charge
from steadyhand.portfolio.write_downs import SHORTFALL, undo_write_downs, write_down
from tests.support.books import OPENED, Books

BTC, ETH, CROSS, PERPETUAL = "BTC/USDT", "ETH/USDT", "ETH/BTC", "ETH/USDT:USDT"


def figures(report):
    assert (report.unexplained, report.unexplained_coins) == (0, {})
    return [(row.kind, row.lot and row.lot.quantity, row.proceeds, row.cost, row.fees) for row in report.rows]


def expect(*rows):
    return [(kind, quantity and Decimal(quantity), *map(Decimal, rest)) for kind, quantity, *rest in rows]


def as_version_0_1_0_stored_it(books):
    books.journal.transfers.clear()
    books.ledger.account.corrections.clear()


@pytest.mark.parametrize(
    ("method", "days", "rows"),
    [
        ("fifo", [0, 20], [("sale", 1, 400, 100, 3), ("sale", "0.5", 200, 150, "2.5")]),
        ("lifo", [40, 20], [("sale", 1, 400, 200, 4), ("sale", "0.5", 200, 150, "2.5")]),
        ("hifo", [20, 40], [("sale", 1, 400, 300, 5), ("sale", "0.5", 200, 100, 2)]),
    ],
)
def test_a_partial_exit_takes_the_lots_that_the_method_names(method, days, rows):
    books = Books({BTC: 100})
    for price in (100, 300, 200):
        books.buy(BTC, 1, price, price // 100)
        books.wait(20)
    books.sell(BTC, "1.5", 400, 3)
    report = books.report(method)
    assert figures(report) == expect(*rows)
    assert [(row.lot.acquired - OPENED).days for row in report.rows] == days
    assert not books.journal.trades


def test_the_rebalancer_and_the_strategies_share_their_lots():
    books = Books({BTC: 100}, rebalancing={"capital_pct": 50, "targets": {"BTC": 1, "USDT": 1}})
    books.trade("rebalance", "buy", BTC, 1, 100)
    books.buy(BTC, 1, 150)
    books.sell(BTC, 1, 160)
    books.trade("rebalance", "sell", BTC, 1, 170)
    assert figures(books.report()) == expect(("sale", 1, 160, 100, 0), ("sale", 1, 170, 150, 0))


def test_a_fee_in_the_bought_coin_is_a_disposal_and_dust_stays_a_lot():
    books = Books({BTC: 1000})
    books.buy(BTC, 1, 1000, "0.0005", "BTC")
    books.sell(BTC, "0.999", 2000)
    assert books.ledger.dust == {"BTC": Decimal("0.0005")}
    books.buy(BTC, 1, 3000)
    books.sell(BTC, 1, 4000)
    assert figures(books.report()) == expect(
        ("fee", "0.0005", "0.5", "0.5", "0.00025"),
        ("sale", "0.999", 1998, 999, "0.4995"),
        ("sale", "0.0005", 2, "0.5", "0.00025"),
        ("sale", "0.9995", 3998, "2998.5", 0),
    )


def test_each_fee_in_the_owners_coin_counts_at_its_value_then():
    books = Books({BTC: 100})
    books.buy(BTC, 1, 100, "0.01", "BNB", 200)
    books.sell(BTC, 1, 110, "0.01", "BNB", 300)
    report = books.report()
    assert figures(report) == expect(("fee", "0.01", 2, 2, 0), ("sale", 1, 110, 100, 5), ("fee", "0.01", 3, 3, 0))
    assert [row.cost_known for row in report.rows] == [False, True, False]
    assert (report.realised, report.unrealised_held, report.profit) == (5, 1, 6)


def test_buying_with_a_coin_disposes_of_that_coin():
    books = Books({BTC: 100, CROSS: "0.1"})
    books.buy(BTC, 2, 100)
    books.ledger.mark(BTC, Decimal(150))
    books.buy(CROSS, 10, "0.1", "0.01")
    books.ledger.mark(BTC, Decimal(200))
    books.sell(CROSS, 10, "0.12")
    report = books.report()
    assert figures(report) == expect(
        ("swap", 1, 150, 100, 0), ("fee", "0.01", "1.5", 1, 0), ("swap", 10, 240, 150, "1.5")
    )
    assert [row.asset for row in report.rows] == ["BTC", "BTC", "ETH"]


def test_a_desk_that_counts_in_bitcoin_has_lots_of_usdt():
    books = Books({BTC: 100}, currency="BTC", capital={"USDT": 1000})
    books.buy(BTC, 2, 50)
    [row] = books.report().rows
    assert (row.asset, row.lot.quantity, row.proceeds, row.cost, row.cost_known) == ("USDT", 100, 2, 1, False)


def test_coins_that_the_desk_began_with_have_no_known_cost():
    books = Books({BTC: 100}, capital={"BTC": 2}, rebalancing={"capital_pct": 100, "targets": {"BTC": 1, "USDT": 1}})
    books.wait(10)
    books.trade("rebalance", "sell", BTC, 1, 130)
    [row] = books.report().rows
    assert (row.gain, row.lot.acquired, row.cost_known) == (30, OPENED, False)


def test_an_added_coin_is_a_lot_at_its_value_then_and_a_removed_one_is_no_disposal():
    books = Books({BTC: 100}, rebalancing={"capital_pct": 50, "targets": {"BTC": 1, "USDT": 1}})
    books.trade("rebalance", "buy", BTC, 1, 100)
    books.wait(5)
    books.ledger.mark(BTC, Decimal(140))
    books.transfer("BTC", 2)
    books.transfer("USDT", 500)
    books.wait(5)
    books.ledger.mark(BTC, Decimal(150))
    books.transfer("BTC", -1)
    books.wait(5)
    books.trade("rebalance", "sell", BTC, 1, 160)
    report = books.report()
    assert figures(report) == expect(("sale", 1, 160, 140, 0))
    assert [(row.cost_known, (row.time - row.lot.acquired).days) for row in report.rows] == [(False, 10)]
    assert (report.unrealised_removed, report.unrealised_held, report.profit) == (50, 20, 90)


@pytest.mark.parametrize("method", ["fifo", "hifo"])
def test_perpetuals_settle_against_their_average_entry_and_funding_has_its_own_rows(method):
    books = Books({PERPETUAL: 100})
    books.trade("entry", "sell", PERPETUAL, 1, 100, 1)
    books.trade("entry", "sell", PERPETUAL, 1, 120, 1)
    books.wait(1)
    books.fund(PERPETUAL, "0.3")
    books.wait(1)
    books.trade("exit", "buy", PERPETUAL, 1, 90, "0.5")
    book_charge(books.ledger, books.fill("buy", PERPETUAL, 1, 200, 4))
    books.buy(PERPETUAL, 2, 200)
    books.wait(1)
    books.fund(PERPETUAL, "-0.7")
    books.wait(1)
    books.sell(PERPETUAL, 2, 210)
    assert figures(books.report(method)) == expect(
        ("funding", None, "0.3", 0, 0),
        ("short", 1, 110, 90, "1.5"),
        ("short", 1, 110, 200, 5),
        ("funding", None, 0, "0.7", 0),
        ("long", 2, 420, 400, 0),
    )


def test_a_fill_that_is_booked_late_counts_at_its_own_time():
    books = Books({BTC: 100}, rebalancing={"capital_pct": 50, "targets": {"BTC": 1, "USDT": 1}})
    books.wait(2)
    books.buy(BTC, 1, 120)
    books.wait(-1)
    books.trade("rebalance", "buy", BTC, 1, 100)
    books.wait(2)
    books.sell(BTC, 1, 130)
    assert figures(books.report()) == expect(("sale", 1, 130, 100, 0))


@pytest.mark.parametrize("is_old", [False, True])
def test_coins_that_went_missing_leave_with_their_lot_and_are_no_disposal(is_old):
    books = Books({BTC: 100})
    books.buy(BTC, 1, 100)
    books.buy(BTC, 1, 150)
    books.wait(1)
    doubt = "the account holds 2 BTC less than the desk's ledger, and no order of the desk explains it"
    books.ledger.journal.append(Event(books.now, SHORTFALL, doubt))
    books.wait(1)
    write_down(books.ledger, "BTC", Decimal(1), books.now)
    write_down(books.ledger, "USDT", Decimal(70), books.now)
    books.wait(1)
    books.sell(BTC, 1, 170)
    if is_old:
        as_version_0_1_0_stored_it(books)
    report = books.report()
    assert figures(report) == expect(("sale", 1, 170, 150, 0))
    assert [(each.transfer.time.day, each.cost) for each in report.removals] == [(3, 100)]
    assert (report.unrealised_removed, report.profit) == (50, 70)


def test_a_write_down_that_is_undone_leaves_the_lots_as_they_were():
    books = Books({BTC: 100})
    books.buy(BTC, 1, 100)
    books.buy(BTC, 1, 150)
    for _ in range(2):
        books.wait(1)
        write_down(books.ledger, "BTC", Decimal("0.5"), books.now)
    books.wait(1)
    undo_write_downs(books.ledger, "BTC", books.now)
    books.wait(1)
    books.sell(BTC, 1, 170)
    report = books.report()
    assert figures(report) == expect(("sale", 1, 170, 100, 0))
    assert not report.removals


@pytest.mark.parametrize("is_old", [False, True])
def test_a_perpetual_that_the_owner_closed_is_realised_at_the_last_price(is_old):
    books = Books({PERPETUAL: 100})
    books.trade("entry", "sell", PERPETUAL, 3, 100)
    books.wait(1)
    books.ledger.mark(PERPETUAL, Decimal(95))
    write_down(books.ledger, PERPETUAL, Decimal(2), books.now)
    write_down(books.ledger, "USDT", Decimal(70), books.now)
    if is_old:
        as_version_0_1_0_stored_it(books)
    assert figures(books.report()) == expect(("short", 2, 200, 190, 0))


def test_an_old_long_and_an_old_short_that_the_owner_closed_do_not_cancel_out():
    books = Books({PERPETUAL: 100})
    for side in ("buy", "sell"):
        books.trade("entry", side, PERPETUAL, 2, 100)
        books.wait(1)
        write_down(books.ledger, PERPETUAL, Decimal(2), books.now)
        books.wait(1)
    as_version_0_1_0_stored_it(books)
    assert figures(books.report()) == expect(("long", 2, 200, 200, 0), ("short", 2, 200, 200, 0))


def test_coins_keep_their_cost_through_a_change_of_unit():
    books = Books({BTC: 100}, rebalancing={"capital_pct": 50, "targets": {"BTC": 1, "USDT": 1}})
    books.trade("rebalance", "buy", BTC, 1, 80)
    books.trade("rebalance", "buy", BTC, 2, 100)
    books.wait(1)
    books.trade("rebalance", "sell", BTC, "0.5", 100)
    _convert_holdings(books.ledger, MarketBreak(BTC, books.now, books.now, Decimal(100), Decimal(1), ""), books.now)
    books.trade("rebalance", "sell", BTC, 100, 2)
    assert figures(books.report()) == expect(
        ("sale", "0.5", 50, 40, 0), ("sale", 50, 100, 40, 0), ("sale", 50, 100, 50, 0)
    )


def test_a_journal_that_lacks_a_fill_does_not_pass_for_complete():
    books = Books({BTC: 100})
    books.buy(BTC, 1, 100)
    books.buy(BTC, 1, 150)
    books.journal.bookings.pop()
    report = books.report()
    assert (report.unexplained, report.unexplained_coins) == (-150, {"BTC": 1})
