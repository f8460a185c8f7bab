"""The lock on an exchange key, its nonces and its record of used rate limits, in Postgres."""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any

from steadyhand.errors import Refused
from steadyhand.store.database import DATABASE_ERRORS, Database
from steadyhand.venues.signed import TIMEOUT_SECONDS

# Postgres ends the session of a holder that stays silent for longer than its request can take. Should that process
# wake and send after all, its nonce is by then too low, or its deadline has passed.
_TAKE = f"""
    set local idle_in_transaction_session_timeout = '{TIMEOUT_SECONDS + 1}s';
    set local lock_timeout = '{2 * (TIMEOUT_SECONDS + 1)}s';
    select pg_advisory_xact_lock({{number}})
"""
# Milliseconds, as other programs use, but never falling when a clock does. A sequence outlives a rollback.
_NONCE = """
    select setval('nonces', greatest(nextval('nonces'), (extract(epoch from clock_timestamp()) * 1000)::bigint))
"""
_READ = """
    select coalesce((select document from key_usage where key_hash = $1), ''), extract(epoch from clock_timestamp())
"""
_SWAP = """
    insert into key_usage values ($1, $3)
    on conflict (key_hash) do update set document = $3 where key_usage.document = $2 returning true
"""


class PostgresKeyLock:
    def __init__(self, pool: Database, key: str) -> None:
        self._pool = pool
        self._number = int.from_bytes(hashlib.sha256(key.encode()).digest()[:7])
        # Callers in this process queue here, not each on one of the pool's connections.
        self._local = asyncio.Lock()

    @asynccontextmanager
    async def __call__(self) -> AsyncIterator[int]:
        async with self._local:
            with _database_errors_as_refusals():
                connection = await self._pool.acquire(timeout=TIMEOUT_SECONDS)
            try:
                with _database_errors_as_refusals():
                    await connection.execute("begin; " + _TAKE.format(number=self._number))
                    nonce = await connection.fetchval(_NONCE)
                yield nonce
            finally:
                # Losing the lock afterwards must not hide what the venue answered.
                try:
                    with suppress(*DATABASE_ERRORS):
                        await connection.execute("rollback")
                finally:
                    with suppress(*DATABASE_ERRORS):
                        await self._pool.release(connection)

    async def read_usage(self) -> tuple[str, float]:
        document, now = await self._row(_READ)
        return document, float(now)

    async def swap_usage(self, old: str, new: str) -> bool:
        return await self._row(_SWAP, old, new) is not None

    async def _row(self, query: str, *values: str) -> Any:
        with _database_errors_as_refusals():
            async with self._pool.acquire(timeout=TIMEOUT_SECONDS) as connection:
                return await connection.fetchrow(query, self._number, *values, timeout=TIMEOUT_SECONDS)


@contextmanager
def _database_errors_as_refusals() -> Iterator[None]:
    try:
        yield
    except DATABASE_ERRORS as error:
        raise Refused(f"the key's lock is out of reach ({type(error).__name__})", transient=True) from None
