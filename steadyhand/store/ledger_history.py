"""Reads a ledger's history a page at a time, however long it has grown."""

from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal

import numpy as np

from steadyhand.model.candles import Floats, Times
from steadyhand.model.intent import Intent
from steadyhand.model.journal import Booking, Event
from steadyhand.model.orders import Payment
from steadyhand.model.position import Trade
from steadyhand.store.database import Database, decode, fetch_documents

_EQUITY = """
SELECT string_agg(float8send(floor(date_part('epoch', time))) || float8send(equity::float8), ''::bytea)
FROM (SELECT time, equity FROM equity WHERE ledger_id = $1 ORDER BY time DESC LIMIT $2) AS latest
"""
_CYCLES = """
SELECT id, time, outcome, error, vetoes, date_part('epoch', ended - started),
       ARRAY(SELECT body::text FROM intents WHERE cycle = page.id AND role <> 'stop' ORDER BY seq)
FROM (
    SELECT * FROM cycles WHERE ledger_id = $1 AND ($2::text IS NULL OR outcome = $2)
    ORDER BY time DESC OFFSET $3 LIMIT $4
) AS page ORDER BY time DESC
"""
_ORDERS_BETWEEN = """
SELECT body FROM intents WHERE ledger_id = $1 AND symbol = $2 AND role <> 'rebalance'
AND seq >= (SELECT seq FROM intents WHERE ledger_id = $1 AND client_id = $3)
AND seq < coalesce((SELECT seq FROM intents WHERE ledger_id = $1 AND client_id = $4), 9223372036854775807)
ORDER BY seq
"""
_TRADES_SINCE = """
SELECT body FROM trades WHERE ledger_id = $1 AND body->>'symbol' = $2 AND (body->>'closed')::timestamptz >= $3
ORDER BY seq LIMIT $4
"""
_FILLS_BETWEEN = """
SELECT body FROM fills WHERE ledger_id = $1 AND symbol = $2 AND (body->'fill'->>'time')::timestamptz BETWEEN $3 AND $4
ORDER BY seq
"""
_FILLS_FROM = """
SELECT body FROM fills WHERE ledger_id = $1 AND symbol = $2
AND seq >= coalesce((SELECT min(seq) FROM fills WHERE ledger_id = $1 AND client_id = $3), 0)
AND ($4::timestamptz IS NULL OR (body->'fill'->>'time')::timestamptz <= $4)
ORDER BY seq
"""
_PAYMENTS_BETWEEN = """
SELECT body FROM payments WHERE ledger_id = $1 AND symbol = $2
AND (body->>'time')::timestamptz BETWEEN $3 AND coalesce($4::timestamptz, 'infinity')
ORDER BY seq
"""
_TOTALS = """
SELECT count(*), count(*) FILTER (WHERE pnl > 0),
       coalesce(sum(pnl), 0), coalesce(sum(fees), 0), coalesce(sum(funding), 0)
FROM trades, json_to_record(body) AS trade (pnl numeric, fees numeric, funding numeric) WHERE ledger_id = $1
"""


@dataclass(frozen=True, slots=True)
class CycleLine:
    id: str
    time: datetime
    outcome: str
    error: str | None
    vetoes: list[str]
    seconds: float | None
    orders: list[Intent]


@dataclass(frozen=True, slots=True)
class TradeTotals:
    count: int
    wins: int
    pnl: Decimal
    fees: Decimal
    funding: Decimal


@dataclass(frozen=True, slots=True)
class LedgerHistory:
    """The dashboard's queries on one ledger. Pages are newest first."""

    database: Database
    ledger_id: str

    async def equity(self, latest: int | None = None) -> tuple[Times, Floats]:
        """Returns the times and values of the equity curve, oldest first."""
        rows = np.frombuffer(await self.database.fetchval(_EQUITY, self.ledger_id, latest) or b"", ">f8").reshape(-1, 2)
        time, value = rows[rows[:, 0].argsort()].astype(np.float64).T
        return time.astype(np.int64), value

    async def outcomes(self) -> dict[str, int]:
        query = "SELECT outcome, count(*) FROM cycles WHERE ledger_id = $1 GROUP BY outcome"
        return {row[0]: row[1] for row in await self.database.fetch(query, self.ledger_id)}

    async def cycles(self, outcome: str | None, skip: int, count: int) -> list[CycleLine]:
        rows = await self.database.fetch(_CYCLES, self.ledger_id, outcome, skip, count)
        return [
            CycleLine(cycle, time, ending, error, vetoes, seconds, [decode(Intent, body) for body in orders])
            for cycle, time, ending, error, vetoes, seconds, orders in rows
        ]

    async def cycles_around(self, time: datetime) -> tuple[str | None, str | None]:
        """Returns the ids of the cycle before and the cycle after."""
        [(before, after)] = await self.database.fetch(
            "SELECT (SELECT id FROM cycles WHERE ledger_id = $1 AND time < $2 ORDER BY time DESC LIMIT 1), "
            "(SELECT id FROM cycles WHERE ledger_id = $1 AND time > $2 ORDER BY time LIMIT 1)",
            *(self.ledger_id, time),
        )
        return before, after

    async def events(self, alerts_only: bool, skip: int, count: int) -> list[Event]:
        rows = await self.database.fetch(
            "SELECT time, kind, message, alert FROM events WHERE ledger_id = $1 AND (alert OR NOT $2) "
            "ORDER BY seq DESC OFFSET $3 LIMIT $4",
            *(self.ledger_id, alerts_only, skip, count),
        )
        return [Event(*row) for row in rows]

    async def trades(self, skip: int, count: int) -> list[Trade]:
        query = "SELECT body FROM trades WHERE ledger_id = $1 ORDER BY seq DESC OFFSET $2 LIMIT $3"
        return await fetch_documents(self.database, Trade, query, self.ledger_id, skip, count)

    async def trade_totals(self) -> TradeTotals:
        [row] = await self.database.fetch(_TOTALS, self.ledger_id)
        return TradeTotals(*row)

    async def trade(self, entry_id: str) -> Trade | None:
        query = "SELECT body FROM trades WHERE ledger_id = $1 AND body->>'entry_id' = $2 ORDER BY seq DESC LIMIT 1"
        body = await self.database.fetchval(query, self.ledger_id, entry_id)
        return decode(Trade, body) if body else None

    async def trades_since(self, symbol: str, since: datetime, count: int) -> list[Trade]:
        """Returns the symbol's first `count` trades that were open at `since` or later, oldest first."""
        return await fetch_documents(self.database, Trade, _TRADES_SINCE, self.ledger_id, symbol, since, count)

    async def orders_between(self, symbol: str, first_id: str, end_id: str | None) -> list[Intent]:
        """Returns the trading book's orders from `first_id` up to but not including `end_id`, oldest first."""
        return await fetch_documents(self.database, Intent, _ORDERS_BETWEEN, self.ledger_id, symbol, first_id, end_id)

    async def fills_of(self, client_ids: list[str]) -> list[Booking]:
        query = "SELECT body FROM fills WHERE ledger_id = $1 AND client_id = ANY($2) ORDER BY seq"
        return await fetch_documents(self.database, Booking, query, self.ledger_id, client_ids)

    async def fills_between(self, symbol: str, since: datetime, until: datetime) -> list[Booking]:
        return await fetch_documents(self.database, Booking, _FILLS_BETWEEN, self.ledger_id, symbol, since, until)

    async def fills_from(self, symbol: str, entry_id: str, until: datetime | None) -> list[Booking]:
        """Returns the symbol's fills from that order's first on, in the order of booking."""
        return await fetch_documents(self.database, Booking, _FILLS_FROM, self.ledger_id, symbol, entry_id, until)

    async def payments_between(self, symbol: str, since: datetime, until: datetime | None) -> list[Payment]:
        return await fetch_documents(self.database, Payment, _PAYMENTS_BETWEEN, self.ledger_id, symbol, since, until)
