"""A ledger that release 0.1.0 wrote, with every field set, comes through the migrations whole."""

import json
import secrets
from pathlib import Path

import asyncpg
import pytest

from steadyhand.store.database import migrate, migrations, open_database
from steadyhand.store.ledger import PostgresLedger, ledger_state
from tests.release.test_stored_homes import assert_holds

STORED = (Path(__file__).parent / "ledger-0.1.0.json").read_text()
OLD = json.loads(STORED)
MOVED = {
    "charged_until": ("cursors", "charges_read_until"),
    "charges": ("cursors", "booked_charges"),
    "held": ("cursors", "closed_position_spans"),
    "searched": ("cursors", "orders_read_until"),
    "adoptions": ("cursors", "order_recoveries"),
    "sequence": ("cursors", "guard_order_count"),
    "equity_bar": ("cursors", "last_equity_bar"),
    "scores": ("allocation", "owner_scores"),
    "rebalanced": ("allocation", "last_rebalance"),
    "slicing": ("allocation", "rebalance_unfinished"),
    "netted": ("account", "netted_positions"),
}


@pytest.fixture
async def old_database(endpoints):
    """The URL of a new database with the schema of 0.1.0, and a connection to it."""
    name = f"release_{secrets.token_hex(4)}"
    async with open_database(endpoints.database_url) as database:
        await database.execute(f"CREATE DATABASE {name}")
    url = f"{endpoints.database_url.rpartition('/')[0]}/{name}"
    connection = await asyncpg.connect(url)
    await migrate(connection, {number: script for number, script in migrations().items() if number <= 4})
    yield url, connection
    await connection.close()


async def upgraded(old_database, state):
    url, connection = old_database
    query = "INSERT INTO ledgers (id, desk, kind, setup, state) VALUES ($1, 'main', 'live', '{}', $2)"
    await connection.execute(query, OLD["id"], state)
    async with open_database(url) as database:
        return await PostgresLedger(database, OLD["id"]).read()


async def test_every_field_keeps_its_value_and_the_positions_their_order(old_database):
    ledger = await upgraded(old_database, STORED)
    new = json.loads(ledger_state(ledger))
    new["standing"] = new["risk"] | {"short_since": new["risk"]["shortfall_since"]}
    new |= {key: new[part][name] for key, (part, name) in MOVED.items()}
    assert all(OLD.values())
    assert_holds(new, OLD)
    assert list(ledger.positions) == list(OLD["positions"]) != sorted(OLD["positions"])


async def test_a_ledger_keeps_the_account_that_it_has_learned(old_database):
    account = (await upgraded(old_database, json.dumps(OLD | {"account": {"id": "42"}}))).account
    assert (account.id, account.netted_positions) == ("42", {"SOL/USDT:USDT": 5})


async def test_a_nul_in_a_message_of_the_venue_does_not_stop_the_upgrade(old_database):
    ledger = await upgraded(old_database, STORED.replace("gone", r"go\u0000ne"))
    assert [block.message for block in ledger.risk.blocks.values()] == ["go\ufffdne"]


async def test_an_old_worker_that_still_runs_cannot_write_over_the_risk_state(old_database):
    await upgraded(old_database, STORED)
    with pytest.raises(asyncpg.CheckViolationError, match="restart_this_worker"):
        await old_database[1].execute("UPDATE ledgers SET state = $1", STORED)
