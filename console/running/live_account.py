"""Opens a live desk's exchange account and runs the preflight checks."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from activities.desks import LiveAccount
from console.terminal import note
from steadyhand.alerts.sender import AlertSender
from steadyhand.clock import WallClock, wall_time
from steadyhand.errors import Refused, Unavailable, UserError, WrongAccount
from steadyhand.execution.desk import new_ledger
from steadyhand.execution.identity import learn_account
from steadyhand.market.credentials import read_credentials
from steadyhand.market.exchange import ExchangeMarket
from steadyhand.settings.desk import Settings
from steadyhand.store.database import Database
from steadyhand.store.desks import StoredDesk, find_desk, require_kind, require_not_retired
from steadyhand.store.key_lock import PostgresKeyLock
from steadyhand.store.ledger import PostgresLedger, live_ledgers_at
from steadyhand.venues.live import live_venue, require_live_support
from steadyhand.venues.order_stream import OrderStream
from steadyhand.venues.preflight import Check, neighbour_checks, preflight, require_passed, update_entry_block
from steadyhand.venues.signed import SignedVenue

_ALERT_SECONDS = 5


def require_live_flag(settings: Settings, live: bool) -> None:
    """Checks, before anything starts, that --live matches the config's mode and that a live desk has its key."""
    if live != (settings.mode == "live"):
        raise UserError('real orders need both mode = "live" in the config and --live; paper trading needs neither')
    if live:
        require_live_support(settings.exchange)
        read_credentials(settings.exchange.id)


@asynccontextmanager
async def live_accounts(database: Database, settings: Settings, live: bool) -> AsyncIterator[dict[str, LiveAccount]]:
    """Yields a live desk's account by desk name. The key is sent only to the exchange in this process's own config."""
    if not live:
        yield {}
        return
    key = read_credentials(settings.exchange.id)
    async with AsyncExitStack() as stack:
        endpoint = settings.exchange.endpoint
        venue = live_venue(endpoint, key, PostgresKeyLock(database, key.public_part), perpetual=settings.perpetual)
        stack.push_async_callback(venue.close)
        if desk := await find_desk(database, settings.name):
            await _check_existing_desk(database, desk, settings, venue)
        else:
            market = ExchangeMarket(endpoint)
            stack.push_async_callback(market.close)
            try:
                ledger = await new_ledger("", settings, market, WallClock())
            except Unavailable as error:
                raise UserError(f"the preflight could not read the markets: {error}") from None
            require_passed(_print_checks(await preflight(venue, settings, ledger)))
            _print_checks(await neighbour_checks(venue, ledger, await live_ledgers_at(database, settings.exchange)))
        orders = OrderStream(endpoint, key, venue)
        stack.push_async_callback(orders.close)
        yield {settings.name: LiveAccount(venue, orders)}


async def _check_existing_desk(database: Database, desk: StoredDesk, settings: Settings, venue: SignedVenue) -> None:
    """Repeats the preflight. A failed check only blocks entries, because open positions need their guard."""
    require_not_retired(desk)
    require_kind(desk, "live")
    stored, given = desk.settings.exchange, settings.exchange
    if (stored.id, stored.demo) != (given.id, given.demo):
        raise UserError(
            f"the desk {settings.name!r} has its holdings at {stored.id}{' (demo)' if stored.demo else ''}: "
            "change [exchange] back, or give this desk another name"
        )
    store = PostgresLedger(database, desk.ledger_id)
    try:
        await learn_account(store, venue)
    except WrongAccount as error:
        message = f"a worker was not started, and has touched nothing, because {error}"
        sender = AlertSender(database)
        await sender.set_desks([desk])
        async with store.edit() as ledger:
            ledger.log_event(wall_time(), "wrong_account", message, alert=True)
        await sender.dispatch()
        await sender.wait_for_sends(_ALERT_SECONDS)
        raise UserError(f"{message}. Use a key of the desk's own account, or give this desk another name") from None
    except (Refused, Unavailable) as error:
        note(f"Preflight warning: account: it could not be identified, so the guard will try again: {error}")
    checks = _print_checks(await preflight(venue, desk.settings, await store.read(), opening=False))
    async with store.edit() as ledger:
        update_entry_block(ledger, checks, wall_time())


def _print_checks(checks: list[Check]) -> list[Check]:
    for check in checks:
        note(f"Preflight {check.outcome}: {check.name}: {check.detail}")
    return checks
