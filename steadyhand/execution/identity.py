"""Making sure that a key opens the account that the ledger belongs to, before anything is done with it."""

from contextlib import suppress
from datetime import timedelta
from functools import partial

from steadyhand.clock import wall_time
from steadyhand.errors import Delisted, Refused, Unavailable, WrongAccount
from steadyhand.execution.desk import Desk
from steadyhand.execution.ledger_store import LedgerStore
from steadyhand.market.retry import retry_read
from steadyhand.model.intent import client_id_prefix
from steadyhand.portfolio.ledger import Ledger
from steadyhand.portfolio.write_downs import missing, required_balances
from steadyhand.risk.evidence import AccountEvidence, why_not_our_account
from steadyhand.venues.venue import Venue

_KEYS_KEPT = 8
_ORDERS_KEPT_FOR = timedelta(days=60)
"""Binance forgets an ended USD-M order after 90 days."""


async def require_own_account(desk: Desk) -> None:
    """Check the key's account once. A known key needs no request, so an outage of that endpoint holds up no stop."""
    if desk.settings.mode != "live" or desk.recovery_state.account_checked:
        return
    if desk.venue.key_hash not in (await desk.store.read()).account.keys:
        await learn_account(desk.store, desk.venue)
    desk.recovery_state.account_checked = True


async def check_account(store: LedgerStore, venue: Venue) -> str | None:
    """Return the account's id, or raise `WrongAccount`. It changes nothing, at the venue or in the ledger."""
    ledger = await store.read()
    seen = await _evidence(ledger, store, venue)
    if problem := why_not_our_account(ledger, seen):
        raise WrongAccount(f"this key opens another account than the desk's: {problem}")
    return seen.id


async def learn_account(store: LedgerStore, venue: Venue) -> None:
    """Check the account, and remember it and the key."""
    account_id = await check_account(store, venue)
    async with store.edit() as ledger:
        record = ledger.account
        record.id = account_id or record.id
        if venue.key_hash not in record.keys:
            record.keys = [*record.keys, venue.key_hash][-_KEYS_KEPT:]


async def _evidence(ledger: Ledger, store: LedgerStore, venue: Venue) -> AccountEvidence:
    """Ask the venue about the account, only as much as it takes to settle whose it is."""
    known, key_is_known, account_id = ledger.account.id, venue.key_hash in ledger.account.keys, None
    with suppress(Unavailable, Refused):
        read = await retry_read(venue.account_id)
        # An id that is new to the ledger must be read twice.
        account_id = read if read in (None, known) or read == await retry_read(venue.account_id) else None
    if (known and known == account_id) or (key_is_known and not (known and account_id)):
        return AccountEvidence(account_id, key_is_known, None, {})
    knows_our_orders, gone = await _knows_our_orders(ledger, store, venue), {}
    if knows_our_orders is None and not (known and account_id):
        account = await retry_read(venue.account)
        gone = {
            key: part
            for key, claim in required_balances(ledger).items()
            if (part := missing(ledger, key, claim, account))
        }
    return AccountEvidence(account_id, key_is_known, knows_our_orders, gone)


async def _knows_our_orders(ledger: Ledger, store: LedgerStore, venue: Venue) -> bool | None:
    placed = [intent for intent in ledger.intents.values() if intent.state == "open"]
    if placed:
        with suppress(Unavailable, Refused):
            listed = await venue.open_orders(list({intent.order.symbol for intent in placed}))
            if any(seen.order.client_id.startswith(client_id_prefix(ledger.id)) for seen in listed or ()):
                return True
    filled = await store.last_filled()
    recent = [filled] if filled and wall_time() - filled.proposal.time < _ORDERS_KEPT_FOR else []
    answer = None
    for intent in (*recent, *placed[:2]):
        with suppress(Delisted):
            # By client id: another account has orders of its own under the venue's numbers.
            if await retry_read(partial(venue.lookup, intent.order)):
                return True
            answer = False
    return answer
