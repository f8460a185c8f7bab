"""A ledger and its journal in Postgres."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import TypeVar

from steadyhand.model.intent import Intent
from steadyhand.model.journal import Booking, EquityHistory, EquityPoint, Event, Journal, JournalEntry, Transfer
from steadyhand.model.orders import Payment
from steadyhand.model.position import Trade
from steadyhand.portfolio.ledger import Ledger
from steadyhand.portfolio.units import profit_since
from steadyhand.settings.exchange import ExchangeSettings
from steadyhand.store.database import Connection, Database, decode, encode, fetch_documents, storable

T = TypeVar("T")

_LOAD = """
SELECT state, ARRAY(
    SELECT body::text FROM (
        SELECT seq, body FROM intents WHERE ledger_id = $1 AND working
        UNION ALL
        SELECT seq, body FROM intents WHERE ledger_id = $1 AND client_id = $2 AND NOT working
    ) AS wanted ORDER BY seq
) AS intents
FROM ledgers WHERE id = $1
"""
_LAST_FILLED = "SELECT body FROM intents WHERE ledger_id = $1 AND body ->> 'state' = 'filled' ORDER BY seq DESC LIMIT 1"
_OWN_EXCHANGE = "SELECT setup #>> '{settings,exchange}' FROM ledgers WHERE id = $1 AND kind = 'live'"
RETIRED_AT = "(SELECT issued FROM commands WHERE ledger_id = ledgers.id AND commands.id = 'retire')"
"""A ledger's state has the same time, but Postgres cannot take it apart if a venue's message has put a NUL in it."""
_LIVE_LEDGERS = f"""
SELECT desk, state FROM ledgers WHERE kind = 'live' AND id <> $3 AND {RETIRED_AT} IS NULL
    AND setup #>> '{{settings,exchange,id}}' = $1 AND (setup #>> '{{settings,exchange,demo}}')::boolean = $2
"""


async def live_ledgers_at(database: Database, exchange: ExchangeSettings, *, without: str = "") -> dict[str, Ledger]:
    """Returns the exchange's live ledgers by name, less the retired and without intents. A demo is another exchange."""
    rows = await database.fetch(_LIVE_LEDGERS, exchange.id, exchange.demo, without)
    return {name: decode(Ledger, state) for name, state in rows}


async def load_ledger(
    source: Database | Connection, ledger_id: str, including: str | None = None
) -> tuple[Ledger, str]:
    """Returns the ledger with its working intents, and its state as it is stored."""
    row = await source.fetchrow(_LOAD, ledger_id, including)
    if row is None:
        raise LookupError(f"this database has no ledger {ledger_id}")
    ledger = decode(Ledger, row["state"])
    ledger.intents = {intent.id: intent for intent in (decode(Intent, body) for body in row["intents"])}
    return ledger, row["state"]


async def stored_transfer(source: Database | Connection, ledger_id: str, transfer_id: str) -> Transfer | None:
    body = await source.fetchval("SELECT body FROM transfers WHERE ledger_id = $1 AND id = $2", ledger_id, transfer_id)
    return decode(Transfer, body) if body else None


async def profit_after(source: Database | Connection, ledger: Ledger, time: datetime) -> Decimal:
    """Returns the money made since the last equity point at or before that time, or else since the opening."""
    query = "SELECT time, equity FROM equity WHERE ledger_id = $1 AND time <= $2 ORDER BY time DESC LIMIT 1"
    if not (point := await source.fetchrow(query, ledger.id, time)):
        return ledger.profit()
    query = "SELECT body FROM transfers WHERE ledger_id = $1 AND (body ->> 'time')::timestamptz > $2"
    later = [decode(Transfer, body) for (body,) in await source.fetch(query, ledger.id, point["time"])]
    return profit_since(ledger, point["equity"], later)


def ledger_state(ledger: Ledger) -> str:
    return encode(ledger, without={"intents", "journal"})


@dataclass(frozen=True, slots=True)
class PostgresLedger:
    database: Database
    ledger_id: str

    async def read(self, including: str | None = None) -> Ledger:
        return (await load_ledger(self.database, self.ledger_id, including))[0]

    async def intents(self, ids: Sequence[str]) -> dict[str, Intent]:
        query = "SELECT client_id, body FROM intents WHERE ledger_id = $1 AND client_id = ANY($2)"
        return {key: decode(Intent, body) for key, body in await self.database.fetch(query, self.ledger_id, ids)}

    async def last_filled(self) -> Intent | None:
        body = await self.database.fetchval(_LAST_FILLED, self.ledger_id)
        return decode(Intent, body) if body else None

    async def other_live_ledgers(self) -> dict[str, Ledger]:
        if not (exchange := await self.database.fetchval(_OWN_EXCHANGE, self.ledger_id)):
            return {}
        return await live_ledgers_at(self.database, decode(ExchangeSettings, exchange), without=self.ledger_id)

    @asynccontextmanager
    async def edit(self, including: str | None = None) -> AsyncIterator[Ledger]:
        async with self.transaction(including) as (ledger, _):
            yield ledger

    @asynccontextmanager
    async def transaction(self, including: str | None = None) -> AsyncIterator[tuple[Ledger, Connection]]:
        """Edits the ledger, and also yields the connection, for writing to other tables in the same transaction."""
        async with (
            self.database.acquire() as connection,
            connection.transaction(),
            self.edit_within(connection, including) as ledger,
        ):
            yield ledger, connection
        ledger.journal.clear()
        ledger.intents = {key: intent for key, intent in ledger.intents.items() if intent.working}

    @asynccontextmanager
    async def edit_within(self, connection: Connection, including: str | None = None) -> AsyncIterator[Ledger]:
        """Locks and edits the ledger as part of the caller's transaction."""
        # A statement of its own, so that the next one sees the intents of whoever held the lock before.
        await connection.execute("SELECT FROM ledgers WHERE id = $1 FOR NO KEY UPDATE", self.ledger_id)
        ledger, before = await load_ledger(connection, self.ledger_id, including)
        yield ledger
        if (after := ledger_state(ledger)) != before:
            await connection.execute("UPDATE ledgers SET state = $2 WHERE id = $1", self.ledger_id, after)
        for entry in ledger.journal:
            await self._append(connection, entry)

    async def journal(self) -> Journal:
        query = "SELECT time, equity, invested FROM equity WHERE ledger_id = $1 ORDER BY time"
        equity = await self.database.fetch(query, self.ledger_id)
        return Journal(
            {intent.id: intent for intent in await self._bodies("intents", Intent)},
            await self.bookings(),
            await self.payments(),
            await self.trades(),
            [event for _, event in await self.events()],
            EquityHistory.of(EquityPoint(*row) for row in equity),
            await self.transfers(),
        )

    async def bookings(self) -> list[Booking]:
        return await self._bodies("fills", Booking)

    async def bookings_after(self, after: int) -> list[tuple[int, Booking]]:
        """Returns the booked fills whose sequence number is above `after`, each with that number."""
        query = "SELECT seq, body FROM fills WHERE ledger_id = $1 AND seq > $2 ORDER BY seq"
        return [(seq, decode(Booking, body)) for seq, body in await self.database.fetch(query, self.ledger_id, after)]

    async def payments(self) -> list[Payment]:
        return await self._bodies("payments", Payment)

    async def trades(self) -> list[Trade]:
        return await self._bodies("trades", Trade)

    async def transfers(self) -> list[Transfer]:
        return await self._bodies("transfers", Transfer)

    async def events(self, after: int = 0) -> list[tuple[int, Event]]:
        """Returns the events whose sequence number is above `after`, each with that number."""
        query = "SELECT seq, time, kind, message, alert FROM events WHERE ledger_id = $1 AND seq > $2 ORDER BY seq"
        return [(seq, Event(*columns)) for seq, *columns in await self.database.fetch(query, self.ledger_id, after)]

    async def _bodies(self, table: str, kind: type[T]) -> list[T]:
        query = f"SELECT body FROM {table} WHERE ledger_id = $1 ORDER BY seq"
        return await fetch_documents(self.database, kind, query, self.ledger_id)

    async def _append(self, connection: Connection, entry: JournalEntry) -> None:
        values: tuple[object, ...]
        match entry:
            case Intent(proposal=proposal, order=order):
                into = (
                    "intents (ledger_id, client_id, symbol, role, working, cycle, body) "
                    "VALUES ($1, $2, $3, $4, $5, $6, $7) "
                    "ON CONFLICT (ledger_id, client_id) DO UPDATE SET working = excluded.working, body = excluded.body"
                )
                values = (entry.id, order.symbol, proposal.role, entry.working, proposal.cycle, encode(entry))
            case Booking(fill=fill):
                into = "fills (ledger_id, client_id, symbol, trade_id, body) VALUES ($1, $2, $3, $4, $5)"
                values = (fill.client_id, fill.symbol, fill.trade_id, encode(entry))
            case Payment():
                into = "payments (ledger_id, symbol, payment_id, body) VALUES ($1, $2, $3, $4)"
                values = (entry.symbol, entry.payment_id, encode(entry))
            case Trade():
                into, values = "trades (ledger_id, body) VALUES ($1, $2)", (encode(entry),)
            case Transfer():
                into, values = "transfers (ledger_id, id, body) VALUES ($1, $2, $3)", (entry.id, encode(entry))
            case Event():
                into = "events (ledger_id, time, kind, message, alert) VALUES ($1, $2, $3, $4, $5)"
                values = (entry.time, entry.kind, storable(entry.message), entry.alert)
            case EquityPoint():
                into, values = "equity VALUES ($1, $2, $3, $4)", entry
        await connection.execute(f"INSERT INTO {into}", self.ledger_id, *values)
