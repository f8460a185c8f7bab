import secrets
from datetime import UTC, datetime

from steadyhand.config import build_settings
from steadyhand.cycle.roster import assemble
from steadyhand.portfolio.ledger import Ledger
from steadyhand.store.database import open_database
from steadyhand.store.desks import Setup, create_desk
from steadyhand.store.ledger import PostgresLedger, live_ledgers_at


async def test_only_live_desks_at_the_same_exchange_and_on_its_real_or_demo_side_can_share_an_account(endpoints):
    name = f"ledgers_{secrets.token_hex(4)}"
    async with open_database(endpoints.database_url) as database:
        await database.execute(f"CREATE DATABASE {name}")
    desks = {
        "first": {"mode": "live"},
        "second": {"mode": "live"},
        "demo": {"mode": "live", "exchange": {"demo": True}},
        "kraken": {"mode": "live", "exchange": {"id": "kraken"}},
        "paper": {},
    }
    async with open_database(f"{endpoints.database_url.rpartition('/')[0]}/{name}") as database:
        for desk, keys in desks.items():
            roster = assemble(build_settings({"name": desk, **keys}))
            await create_desk(
                database, Setup(roster.settings, roster.lineup, ""), Ledger(desk, "USDT", datetime.now(UTC), {})
            )
        others = {desk: list(await PostgresLedger(database, desk).other_live_ledgers()) for desk in desks}
        assert others == {"first": ["second"], "second": ["first"], "demo": [], "kraken": [], "paper": []}
        assert list(await live_ledgers_at(database, build_settings(desks["demo"]).exchange)) == ["demo"]
