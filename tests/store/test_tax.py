import secrets
from datetime import timedelta

from steadyhand.cycle.roster import assemble
from steadyhand.model.timeframe import epoch
from steadyhand.store.backup import load
from steadyhand.store.database import open_database
from steadyhand.store.desks import Setup, all_desks, create_desk
from steadyhand.store.tax import tax_records
from steadyhand.tax.report import tax_report
from tests.release.record import HOMES
from tests.support.books import OPENED, Books


async def test_the_desks_that_the_first_release_stored_add_up(endpoints):
    name = f"release_{secrets.token_hex(4)}"
    async with open_database(endpoints.database_url) as database:
        await database.execute(f"CREATE DATABASE {name}")
    async with open_database(f"{endpoints.database_url.rpartition('/')[0]}/{name}") as database:
        async with database.acquire() as connection, connection.transaction():
            await load(connection, HOMES / "0.1.0" / "database.zip")
        rows = []
        for desk in await all_desks(database):
            ledger, journal, opening = await tax_records(database, desk)
            report = tax_report(ledger, desk.settings, journal, opening, "fifo")
            assert report.realised + report.unrealised_held == ledger.profit()
            assert not report.unexplained_coins
            rows += report.rows
    assert rows


async def test_candles_give_the_opening_prices_that_the_first_release_did_not_store(endpoints):
    name, prices = f"tax-{secrets.token_hex(4)}", {"BTC/USDT": 300, "ETH/USDT": 20}
    books = Books(prices, secrets.token_hex(16), name=name, timeframe="1h", capital={"BTC": 1, "ETH": 5})
    books.ledger.opening_prices.clear()
    books.ledger.mark("BTC/USDT", books.ledger.marks["BTC/USDT"] * 2)
    async with open_database(endpoints.database_url) as database:
        for symbol, price in prices.items():
            bar = name, symbol, epoch(OPENED - timedelta(hours=1)), price
            await database.execute("INSERT INTO candles VALUES ($1, $2, '1h', $3, $4, $4, $4, $4, 1)", *bar)
        desk = await create_desk(database, Setup(books.settings, assemble(books.settings).lineup, name), books.ledger)
        _, _, opening = await tax_records(database, desk)
    assert {each.asset: each.value for each in opening} == {"BTC": 300, "ETH": 100}
