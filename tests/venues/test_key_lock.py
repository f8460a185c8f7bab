from steadyhand.store.database import open_database
from steadyhand.store.key_lock import PostgresKeyLock


async def test_a_silent_holder_loses_the_lock_and_its_nonce_is_then_too_low(endpoints):
    async with open_database(endpoints.database_url) as database:
        frozen, other = PostgresKeyLock(database, "a key"), PostgresKeyLock(database, "a key")
        async with frozen() as stale, other() as fresh:
            assert fresh > stale
        async with frozen() as again:
            assert again > fresh
