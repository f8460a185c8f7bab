"""Reads the figures off the pages, the terminal and the CSV files, and adds them up as their reader would."""

import asyncio
import csv
import html
import io
import re
from decimal import Decimal as D

import pytest

from steadyhand.portfolio.write_downs import write_down
from steadyhand.store.database import migrations
from tests.support.bookkeeping import Bookkeeper
from tests.support.dashboard import text_of
from tests.support.rig import BTC

PERPETUAL, CROSS = "BTC/USDT:USDT", "XRP/BTC"
CENTS = D("0.025")
"""Each of up to five figures is rounded to a cent by itself."""
AS_RELEASED = "UPDATE trades SET body = (body::jsonb - 'funding' - 'rate')::json WHERE ledger_id = $1"


def spot(books):
    """A partial exit and a moved stop; fees in the coin itself, which leave dust; fees in BNB; an open position."""
    books.fill(0, "entry", "buy", BTC, "0.1", 27_860)
    books.fill(5, "exit", "sell", BTC, "0.04", 30_000)
    books.fill(9, "stop", "sell", BTC, "0.06", 29_000, placed=6)
    books.fill(9, "entry", "buy", BTC, "0.12345", 29_100, "BTC")
    books.fill(12, "exit", "sell", BTC, "0.12332", 35_000)
    books.fill(20, "entry", "buy", BTC, "0.05", 35_000, "BNB")
    books.fill(21, "exit", "sell", BTC, "0.05", 34_000, "BNB")
    books.fill(30, "entry", "buy", BTC, "0.1", 27_860, "BTC")
    books.fill(31, "exit", "sell", BTC, "0.07", 36_000)
    books.fill(32, "entry", "buy", BTC, "0.02", "33333.33", "BNB")
    books.ledger.mark(BTC, D(42_284))


def perpetual(books):
    """A long that turns short in the instant of a payment, a payment that comes late, and an open short."""
    books.fill(0, "entry", "buy", PERPETUAL, "0.1", 30_000)
    books.funding(8, PERPETUAL, "-0.58")
    books.fill(9, "exit", "sell", PERPETUAL, "0.03", 30_500)
    books.funding(16, PERPETUAL, "-0.58")
    books.fill(16, "exit", "sell", PERPETUAL, "0.07", 29_000)
    books.fill(16, "entry", "sell", PERPETUAL, "0.2", 29_000, "BNB")
    books.funding(24, PERPETUAL, "1.25")
    books.fill(33, "stop", "buy", PERPETUAL, "0.2", 29_500, placed=16)
    books.funding(32, PERPETUAL, "0.77")
    books.fill(34, "entry", "sell", PERPETUAL, "0.1", 29_400)
    books.funding(40, PERPETUAL, "2.5")
    books.fill(41, "exit", "buy", PERPETUAL, "0.04", 28_000)
    books.ledger.mark(PERPETUAL, D(27_000))


def converted(books):
    """A pair that is quoted in another coin, whose price moves meanwhile, and a part that is written down."""
    books.ledger.mark(BTC, D(30_000))
    books.fill(0, "entry", "buy", CROSS, 4000, "0.00002")
    books.ledger.mark(BTC, D(33_000))
    books.fill(1, "exit", "sell", CROSS, 1000, "0.000023")
    write_down(books.ledger, "XRP", D(500), books.at(2))
    books.fill(3, "exit", "sell", CROSS, 2500, "0.000021")
    books.fill(4, "entry", "buy", CROSS, 1000, "0.000022")
    books.ledger.mark(BTC, D(31_000))
    books.ledger.mark(CROSS, D("0.000025"))


DESKS = {
    spot: {"symbols": [BTC]},
    perpetual: {"symbols": [PERPETUAL], "exchange": {"id": "binanceusdm"}},
    converted: {"symbols": [BTC, CROSS], "capital": {"USDT": 10_000, "BTC": 1}},
}


async def open_desk(rig, history):
    await rig.open(**DESKS[history])
    async with rig.store.edit() as ledger:
        history(Bookkeeper(ledger))
    return f"/desks/{rig.name}"


def numbers(text):
    return [D(found.replace(",", "")) for found in re.findall(r"[-+]?\d[\d,]*(?:\.\d+)?", text)]


def rows_in(page, section):
    """Each row of a section's table as the text of its cells, by heading if the table has headings."""
    table = re.search(rf'id="{section}".*?</table>', page, re.DOTALL)[0]
    rows = [
        [
            " ".join(html.unescape(re.sub("<[^>]*>", " ", cell)).split())
            for cell in re.findall(r"(?s)<t[hd]\b.*?</t[hd]>", row)
        ]
        for row in re.findall(r"(?s)<tr.*?</tr>", table)
    ]
    return [dict(zip(rows[0], row, strict=True)) for row in rows[1:]] if "<thead" in table else rows


def total(rows, *columns):
    return sum(numbers(cell)[0] for row in rows for name, cell in row.items() if name.startswith(columns) and cell)


def check_table(rows):
    for row in rows:
        parts = total([row], "Gross", "Unrealised", "Earlier exits", "Fees", "Funding")
        assert abs(parts - total([row], "Profit")) <= CENTS, row
        if "Unrealised" in row:
            price, rate = [*numbers(row["Price"]), 1][:2]
            moved = total([row], "Quantity") * (price - total([row], "Entry")) * rate
            assert abs(moved - total([row], "Unrealised")) <= CENTS, row


def check_trade_page(page):
    """Returns the profit, once the fills add up to the sum's terms and those to the profit."""
    terms = {
        re.match(r"[A-Za-z ]+", name)[0].strip(): (numbers(name), *numbers(cell)) for name, cell in rows_in(page, "sum")
    }
    converted_at, profit = terms.pop("In USDT at", None), terms.pop("Profit")[1]
    digit, fills = D(1).scaleb(profit.as_tuple().exponent), rows_in(page, "fills")
    assert abs(sum(value for _, value in terms.values()) - profit) <= 4 * digit
    for name, (beside, value) in terms.items():
        if beside:
            assert abs(beside[0] * beside[1]) == pytest.approx(abs(value), rel=D("1e-6"), abs=digit), name
    for name, what in (("Bought", "buy"), ("Sold", "sell"), ("Funding", "funding")):
        listed = total([row for row in fills if row["What"].startswith(what)], "Amount")
        assert abs(listed - terms.get(name, (None, 0))[1]) <= len(fills) * digit, name
    assert abs(total(fills, "Fee") - terms["Fees"][1]) <= len(fills) * digit
    headline = numbers(re.search(r"Profit, USDT</span><b[^>]*>([^<]*)", page)[1])[0]
    assert abs(profit * (converted_at[0][0] if converted_at else 1) - headline) <= CENTS
    return headline


async def check_csv_files(site, desk):
    fills, trades, funding = [
        list(csv.DictReader(io.StringIO((await site.get(f"{desk}/{name}.csv")).text)))
        for name in ("fills", "trades", "funding")
    ]
    for trade in trades:
        made = D(trade["unsold_value"])
        for fill in (fill for fill in fills if fill["entry_order_id"] == trade["entry_order_id"]):
            made += D(fill["value"]) * (1 if fill["side"] == "sell" else -1)
            made -= 0 if trade["symbol"].startswith(fill["fee_asset"]) else D(fill["fee_value"])
        own = [row for row in funding if row["entry_order_id"] == trade["entry_order_id"]]
        paid = sum(D(row["amount"]) for row in own if row["booked_after_close"] == "false")
        assert (paid, (made + paid) * D(trade["rate"])) == (D(trade["funding"]), D(trade["pnl"]))
        assert D(trade["gross_pnl"]) - D(trade["fees"]) + paid == D(trade["pnl"])
    return trades, funding


@pytest.mark.parametrize("history", DESKS)
async def test_every_profit_adds_up_on_the_pages_and_in_the_files(rig, site, history):
    desk = await open_desk(rig, history)
    booked = await rig.store.trades()
    # The trades lose what 0.1.0 did not store, and the upgrade must give them all of it back.
    await rig.database.execute(AS_RELEASED, rig.desk.ledger_id)
    await rig.database.execute(next(script for script in migrations().values() if "its `funding`" in script))
    assert await rig.store.trades() == booked

    listing = (await site.get(f"{desk}/trades")).text
    held, closed = rows_in(listing, "open"), rows_in(listing, "closed")
    assert (len(held), len(closed)) == (1, len(booked))
    check_table(held + closed)
    pages = [(await site.get(path)).text for path in re.findall(r'class="row" href="([^"]+)', listing)]
    assert [check_trade_page(page) for page in pages] == [total([row], "Profit") for row in held + closed]

    whole, *parts = numbers(re.search(r'(?s)id="profit-sum".*?</p>', (await site.get(desk)).text)[0])
    assert abs(sum(parts) - whole) <= CENTS
    assert abs(parts[0] - total(closed, "Profit")) <= CENTS and parts[1] == total(held, "Profit")

    trades, funding = await check_csv_files(site, desk)
    unsold = [
        (D(trade["unsold_quantity"]), D(trade["unsold_value"])) for trade in trades if trade["unsold_quantity"] != "0"
    ]
    wanted = {spot: [(D("0.00000655"), 35_000)], converted: [(500, D("0.000023"))], perpetual: []}[history]
    assert unsold == [(quantity, quantity * price) for quantity, price in wanted]
    if history is perpetual:
        assert [trade["funding"] for trade in trades] == ["-1.16", "1.25"]
        assert [row["booked_after_close"] for row in funding] == ["false", "false", "false", "true", "false"]
        assert "Funding of +0.7700 USDT was booked after this trade had closed" in pages[1]


async def test_a_stopped_trade_shows_the_stop_that_fired_and_when_it_filled(rig, site):
    desk = await open_desk(rig, spot)
    trade = (await rig.store.trades())[0]
    page = await site.get(f"{desk}/trades/{trade.entry_id}")
    assert "Stop that fired 29,000 at first 25,074" in text_of(page)
    stop = rows_in(page.text, "orders")[0]
    assert f"{trade.closed:%F %H:%M}" in stop["Fills"] and stop["Placed"] < f"{trade.closed:%F %H:%M}"


@pytest.mark.parametrize("history", DESKS)
async def test_the_terminal_adds_up_and_a_position_keeps_its_entry_price_when_it_closes(rig, steadyhand, history):
    await open_desk(rig, history)
    lines = (await asyncio.to_thread(steadyhand, "trades")).out.splitlines()
    for line in lines[1 : 1 + len(await rig.store.trades())]:
        *parts, profit = numbers(line)[-(4 if history is perpetual else 3) :]
        assert abs(sum(parts) - profit) <= CENTS
    profit, *parts = numbers(next(line for line in lines if "on what is held" in line))
    assert abs(sum(parts) - profit) <= CENTS and len(parts) == {spot: 3, perpetual: 4, converted: 2}[history]

    entry = lines[lines.index("Still open") + 2].split()[3]
    async with rig.store.edit() as ledger:
        [held] = ledger.positions.values()
        side = "sell" if held.quantity > 0 else "buy"
        Bookkeeper(ledger).fill(50, "exit", side, held.symbol, abs(held.quantity), ledger.marks[held.symbol])
    assert (await asyncio.to_thread(steadyhand, "trades")).out.splitlines()[-2].split()[7] == entry
