"""The paper venue's state in Postgres."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import datetime

from steadyhand.store.database import Connection, Database, decode, encode, fetch_documents
from steadyhand.venues.paper.account import PaperAccount, PaperOrder

_ACCOUNT = "SELECT state FROM paper_accounts WHERE ledger_id = $1"
_ORDERS = "SELECT body FROM paper_orders WHERE ledger_id = $1"


def paper_state(account: PaperAccount) -> str:
    return encode(account, without={"ended"})


@dataclass(frozen=True, slots=True)
class PostgresPaper:
    database: Database
    ledger_id: str

    async def read(self) -> PaperAccount:
        return decode(PaperAccount, await self.database.fetchval(_ACCOUNT, self.ledger_id))

    @asynccontextmanager
    async def edit(self) -> AsyncIterator[PaperAccount]:
        async with (
            self.database.acquire() as connection,
            connection.transaction(),
            self.edit_within(connection) as account,
        ):
            yield account

    @asynccontextmanager
    async def edit_within(self, connection: Connection) -> AsyncIterator[PaperAccount]:
        """Locks and edits the account as part of the caller's transaction."""
        before = await connection.fetchval(f"{_ACCOUNT} FOR NO KEY UPDATE", self.ledger_id)
        yield (account := decode(PaperAccount, before))
        if (after := paper_state(account)) != before:
            await connection.execute("UPDATE paper_accounts SET state = $2 WHERE ledger_id = $1", self.ledger_id, after)
        for placed in account.ended:
            insert = "INSERT INTO paper_orders (ledger_id, client_id, body) VALUES ($1, $2, $3)"
            await connection.execute(insert, self.ledger_id, placed.order.client_id, encode(placed))

    async def ended(self, client_id: str) -> PaperOrder | None:
        query = f"{_ORDERS} AND client_id = $2 ORDER BY seq DESC LIMIT 1"
        body = await self.database.fetchval(query, self.ledger_id, client_id)
        return decode(PaperOrder, body) if body else None

    async def ended_since(self, since: datetime) -> Sequence[PaperOrder]:
        query = f"{_ORDERS} AND (body->>'time')::timestamptz >= $2 ORDER BY seq"
        return await fetch_documents(self.database, PaperOrder, query, self.ledger_id, since)
