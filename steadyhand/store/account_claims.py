"""Reads the claims of the desks that share an account, and lets only one of them add to its claim at a time."""

from steadyhand.portfolio.ledger import Ledger
from steadyhand.portfolio.shared_account import sharing_the_account
from steadyhand.store.database import Connection, Database
from steadyhand.store.ledger import RETIRED_AT, load_ledger

_CLAIMS_LOCK = 0x57EAD_CA
_AT_THE_SAME_EXCHANGE = f"""
SELECT desk, id FROM ledgers WHERE kind = 'live' AND {RETIRED_AT} IS NULL
    AND (setup #>> '{{settings,exchange,id}}', setup #>> '{{settings,exchange,demo}}') = (
        SELECT setup #>> '{{settings,exchange,id}}', setup #>> '{{settings,exchange,demo}}' FROM ledgers WHERE id = $1
    )
ORDER BY id <> $1, desk
"""


async def lock_claims(connection: Connection) -> None:
    """Waits for any other desk's addition to be stored, and holds back the next until this transaction ends."""
    await connection.execute("SELECT pg_advisory_xact_lock($1)", _CLAIMS_LOCK)


async def desks_in_account(source: Database | Connection, ledger_id: str) -> dict[str, Ledger]:
    """Returns this desk and those in its account, by name. One that has yet to learn its account may be in it."""
    rows = await source.fetch(_AT_THE_SAME_EXCHANGE, ledger_id)
    ledgers = {name: (await load_ledger(source, each))[0] for name, each in rows}
    own, _ = await load_ledger(source, ledger_id)
    sharing = sharing_the_account(own, ledgers)
    return {
        name: ledger
        for name, ledger in ledgers.items()
        if name in sharing or ledger.id == ledger_id or not (ledger.account.keys or ledger.account.id)
    }
