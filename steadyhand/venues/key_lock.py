"""One private call at a time on a key, across processes, each with a higher nonce than the last."""

import asyncio
import hashlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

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


class PostgresKeyLock:
    def __init__(self, pool: Database, key: str) -> None:
        self._pool = pool
        self._number = int.from_bytes(hashlib.sha256(key.encode()).digest()[:7])
        # Callers in this process queue here, not each on one of the pool's connections.
        self._local = asyncio.Lock()

    @asynccontextmanager
    async def __call__(self) -> AsyncIterator[int]:
        async with self._local:
            connection = None
            try:
                try:
                    connection = await self._pool.acquire(timeout=TIMEOUT_SECONDS)
                    await connection.execute("begin; " + _TAKE.format(number=self._number))
                    nonce = await connection.fetchval(_NONCE)
                except DATABASE_ERRORS as error:
                    raise Refused(f"the key's lock is out of reach ({type(error).__name__})", transient=True) from None
                yield nonce
            finally:
                # Losing the lock afterwards must not hide what the venue answered.
                if connection is not None:
                    try:
                        with suppress(*DATABASE_ERRORS):
                            await connection.execute("rollback")
                    finally:
                        with suppress(*DATABASE_ERRORS):
                            await self._pool.release(connection)
