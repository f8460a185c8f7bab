import csv
import io
import json
import secrets
from collections import Counter
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from console.connections import open_postgres, run_async
from steadyhand.cycle.roster import assemble
from steadyhand.portfolio.booking import book_charge
from steadyhand.portfolio.write_downs import write_down
from steadyhand.store.desks import Setup, create_desk
from tests.support.books import Books

BTC, CROSS, PERPETUAL = "BTC/USDT", "ETH/BTC", "ETH/USDT:USDT"
THIRDS = {"capital_pct": 50, "targets": {"BTC": 1, "USDT": 1}}


def new_books(prices, **config):
    return Books(prices, secrets.token_hex(16), name=f"tax-{secrets.token_hex(4)}", **config)


def stored(books):
    """Stores the desk in Postgres, and returns the flag that names it."""

    async def store():
        async with open_postgres() as database:
            await create_desk(database, Setup(books.settings, assemble(books.settings).lineup, "none"), books.ledger)

    run_async(store())
    return f"--desk {books.settings.name}"


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text, newline="")))


def added_up(notes):
    """Returns the sum of the reconciliation's lines, and the profit that it gives."""
    *parts, profit = (Decimal(line.split()[-1]) for line in notes.splitlines() if line.startswith("  "))
    return sum(parts), profit


@pytest.fixture
def spot(endpoints):
    books = new_books({BTC: 100, CROSS: "0.1"}, capital={"USDT": 1000, "BTC": 1}, rebalancing=THIRDS)
    books.buy(BTC, 2, 110, "0.22")
    books.now = datetime(2023, 12, 31, 23, 59, 59, tzinfo=UTC)
    books.sell(BTC, "0.5", 120, "0.06")
    books.now = datetime(2024, 1, 1, tzinfo=UTC)
    books.sell(BTC, 1, 130, "0.001", "BNB", 130)
    books.wait(1)
    books.trade("rebalance", "buy", CROSS, 2, "0.1", "-0.001")
    return books


def test_each_lot_is_in_the_year_of_its_disposal_and_the_notes_add_up(steadyhand, spot, tmp_path):
    spot.wait(1)
    write_down(spot.ledger, "BTC", Decimal("0.1"), spot.now)
    desk = stored(spot)
    [row] = rows_of(steadyhand(f"export tax --year 2023 {desk}").out)
    wanted = {"disposed": "2023-12-31T23:59:59Z", "acquired": "2023-12-01T00:00:00Z", "days_held": "30"}
    wanted |= {"proceeds": "60", "cost": "50", "fees": "0.06", "gain": "9.94", "cost_known": "no", "mode": "paper"}
    assert wanted.items() <= row.items()

    printed = steadyhand(f"export tax --year 2024 {desk}")
    assert [(row["kind"], row["asset"], row["gain"], row["cost_known"]) for row in rows_of(printed.out)] == [
        *(("sale", "BTC", "14.935", "no"), ("sale", "BTC", "9.88", "yes")),
        *(("fee", "BNB", "0", "no"), ("swap", "BTC", "3.978", "yes")),
    ]
    assert added_up(printed.err) == (spot.ledger.profit(),) * 2
    for words in ("paper desk", "cost_known = no: 2", "0.1 BTC was missing", "Left out:", "no tax advice"):
        assert words in printed.err
    assert "Warning" not in printed.err
    assert "has not ended" not in printed.err

    as_json = json.loads(steadyhand(f"export tax --year 2024 --method hifo --json --out 2024.csv {desk}").out)
    assert [(row["gain"], row["days_held"]) for row in as_json[:2]] == [("19.76", 31), ("0", None)]
    assert [row["gain"] for row in rows_of((tmp_path / "2024.csv").read_text())][:2] == ["19.76", "0"]


def test_a_year_with_nothing_in_it_has_a_header_and_names_the_other_years(steadyhand, spot):
    printed = steadyhand(f"export tax --year {(year := datetime.now(UTC).year + 1)} {stored(spot)}")
    assert printed.out.startswith("disposed,")
    assert not rows_of(printed.out)
    assert f"Nothing was realised in {year}. Years with something: 2023, 2024." in printed.err
    assert "has not ended" in printed.err


def koinly_balances(rows):
    balances = Counter()
    for row in rows:
        for column, sign in (("Sent", -1), ("Received", 1), ("Fee", -1)):
            if amount := row[f"{column} Amount"]:
                assert Decimal(amount) > 0
                balances[row[f"{column} Currency"]] += sign * Decimal(amount)
    return balances


def test_koinlys_rows_lead_from_the_capital_to_what_the_desk_holds(steadyhand, spot):
    desk = stored(spot)
    files = [steadyhand(f"export tax --year {year} --format koinly {desk}").out for year in (2023, 2024)]
    assert files[0].splitlines()[:2] == [
        "Date,Sent Amount,Sent Currency,Received Amount,Received Currency,Fee Amount,Fee Currency,"
        "Net Worth Amount,Net Worth Currency,Label,Description,TxHash",
        f"2023-12-01 00:00:00 UTC,220,USDT,2,BTC,0.22,USDT,,,,paper desk {spot.settings.name}: buy BTC/USDT,BTC/USDT-2",
    ]
    balances = koinly_balances(rows_of(files[0]) + rows_of(files[1]))
    balances.update(spot.settings.capital)
    assert dict(balances) == spot.ledger.holdings()


def test_a_perpetual_is_its_result_and_never_a_purchase_of_coins(steadyhand, endpoints):
    books = new_books({PERPETUAL: 100})
    books.trade("entry", "sell", PERPETUAL, 2, 100, "0.1")
    books.wait(1)
    books.fund(PERPETUAL, "0.3")
    books.wait(1)
    books.trade("exit", "buy", PERPETUAL, 1, 90, "0.05")
    books.wait(1)
    book_charge(books.ledger, books.fill("buy", PERPETUAL, 1, 190))
    desk = stored(books)
    printed = steadyhand(f"export tax --year 2023 {desk}")
    assert [(row["kind"], row["gain"], row["note"]) for row in rows_of(printed.out)] == [
        *(("funding", "0.3", ""), ("short", "9.9", ""), ("short", "-90.05", "liquidation")),
    ]
    assert added_up(printed.err) == (Decimal("-79.85"),) * 2
    rows = rows_of(steadyhand(f"export tax --year 2023 --format koinly {desk}").out)
    assert [row["Label"] for row in rows] == ["futures fee", "funding fee", "futures fee", *["realized gain"] * 2]
    assert koinly_balances(rows) == {"USDT": Decimal("-79.85")}
    assert len({row["TxHash"] for row in rows}) == len(rows)


def test_a_ledger_that_its_journal_does_not_explain_gets_a_warning(steadyhand, spot):
    spot.ledger.cash["USDT"] += 5
    notes = steadyhand(f"export tax --year 2024 {stored(spot)}").err
    assert "Warning: the ledger differs from its journal by 5 USDT" in notes
    assert added_up(notes) == (spot.ledger.profit(),) * 2


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("tax", "give --year"),
        ("tax --year 2024 --start 2024-04-06", "no --start or --end"),
        ("tax --year 24", "--year"),
        ("tax --year 2024 --method average", "'fifo', 'lifo', 'hifo'"),
        ("tax --year 2024 --method lifo --format koinly", "its own settings"),
        ("trades --year 2024", "belong to export tax"),
    ],
)
def test_options_that_do_not_fit_are_refused(steadyhand, words, cause):
    assert cause in steadyhand(f"export {words}", code=2).err
