"""Checks of the desk itself: its guard, its state, and its ledger against its venue."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack

from activities.desks import Desks
from steadyhand.alerts.channels import channels_with_backlog
from steadyhand.clock import WallClock, wall_time
from steadyhand.config import differences
from steadyhand.errors import Refused, Unavailable, UserError, WrongAccount
from steadyhand.execution.desk import new_ledger
from steadyhand.execution.identity import check_account
from steadyhand.execution.stop_loss import is_protected
from steadyhand.market.credentials import read_credentials
from steadyhand.model.money import ZERO, plain
from steadyhand.model.text import desk_command
from steadyhand.portfolio.ledger import Ledger
from steadyhand.settings.desk import Settings
from steadyhand.store.database import Database
from steadyhand.store.desks import StoredDesk, require_kind
from steadyhand.store.key_lock import PostgresKeyLock
from steadyhand.store.ledger import PostgresLedger
from steadyhand.venues.live import live_venue
from steadyhand.venues.preflight import preflight
from steadyhand.venues.venue import Venue
from workers.doctor.finding import Finding

_FOUND_BY_OTHER_CHECKS = ("no_worker", "exchange_down", "degraded", "strategy_down")
_COMPARISON_ATTEMPTS = 3
"""How often the ledger is compared with the venue, since an order under way leaves it behind for a moment."""


async def check_desk(database: Database, desk: StoredDesk | None, settings: Settings) -> AsyncIterator[Finding]:
    if desk is None:
        yield Finding("desk", "failed", f"there is no desk {settings.name!r} yet", "`steadyhand run` opens it.")
    else:
        try:
            require_kind(desk, settings.mode)
        except UserError as error:
            yield Finding("desk", "failed", str(error), "Change `name` in the config, or put `mode` back.")
            return
        for finding in _check_state(desk, await PostgresLedger(database, desk.ledger_id).read(), settings):
            yield finding
        for channel in await channels_with_backlog(database, [desk.ledger_id], including_delayed=True):
            if channel.failures:
                detail = f"{channel.name} has failed {channel.failures} times in a row: {channel.problem}"
                yield Finding("alerts", "failed", detail, "Try `steadyhand test-alert`. The alerts are kept for it.")
    try:
        async for finding in _check_account(database, desk, settings):
            yield finding
    except UserError as error:
        yield Finding("key", "failed", str(error), "Run `doctor` with the environment of the account's worker.")
    except (Refused, Unavailable) as error:
        yield Finding("ledger", "failed", f"the venue could not be read: {error}", "Check the key and the network.")


def _check_state(desk: StoredDesk, ledger: Ledger, settings: Settings) -> Iterator[Finding]:
    now, last = wall_time(), desk.last_guard_round
    if last and desk.is_guarded(now):
        yield Finding("guard", "ok", f"its last round was {(now - last).total_seconds():.0f} s ago")
    else:
        detail = f"it has not run since {last:%F %T} UTC" if last else "it has never run"
        yield Finding("guard", "failed", detail, "Start the workers. If they run, their log says what fails.")
    for obstacle in desk.entries(ledger, now).obstacles:
        if obstacle.severity != "routine" and obstacle.code not in _FOUND_BY_OTHER_CHECKS:
            yield Finding("state", "warning", f"{obstacle.heading}: {obstacle.explanation}", obstacle.advice)
    for detail in desk.health.outages(desk.settings.exchange.id):
        yield Finding("breakers", "failed", detail, "Remove that cause. The breaker then closes by itself.")
    # The strategies' folder differs between machines.
    if changed := [key for key in differences(desk.settings, settings) if key != "strategy_folder"]:
        detail = f"the desk runs with other values of {', '.join(changed)}"
        yield Finding("config", "warning", detail, "`steadyhand reconfigure` applies the file.")


async def _check_account(database: Database, desk: StoredDesk | None, settings: Settings) -> AsyncIterator[Finding]:
    async with AsyncExitStack() as stack:
        desks = Desks(database, signing_key=b"")
        stack.push_async_callback(desks.close)
        store = desk and PostgresLedger(database, desk.ledger_id)
        venue: Venue
        if settings.mode == "live":
            key = read_credentials(settings.exchange.id)
            venue = signed = live_venue(
                settings.exchange, key, PostgresKeyLock(database, key.public_part), perpetual=settings.perpetual
            )
            stack.push_async_callback(venue.close)
            market = desks.exchange(settings.exchange)
            ledger = await store.read() if store else await new_ledger("", settings, market, WallClock())
            try:
                if store:
                    await check_account(store, venue)
            except WrongAccount as error:
                yield Finding("key", "failed", str(error), "Use a key of the desk's own account.")
                return
            except (Refused, Unavailable):
                pass  # The preflight says why the account cannot be read.
            for check in await preflight(signed, settings, ledger, opening=desk is None):
                if check.name != "clock":
                    remedy = "Change that at the exchange or in the config, and start the account's worker again."
                    yield Finding(check.name, check.outcome, check.detail, None if check.outcome == "ok" else remedy)
        elif desk:
            venue = (await desks.reopen(desk.ledger_id)).at(WallClock()).venue
        if store:
            for attempts_left in reversed(range(_COMPARISON_ATTEMPTS)):
                if not (
                    problems := [finding async for finding in _disagreements(await store.read(), venue, settings.name)]
                ):
                    yield Finding("ledger", "ok", "the venue has its holdings, and a stop for each position")
                    return
                if attempts_left:
                    await asyncio.sleep(1)
            for finding in problems:
                yield finding


async def _disagreements(ledger: Ledger, venue: Venue, name: str) -> AsyncIterator[Finding]:
    """Finds what the ledger has and the venue lacks. Whatever else the account holds is the owner's."""
    account = await venue.account()
    halt = desk_command(name, "halt")
    booking = f"A running guard books it within a round. If this stays, {halt} and read the venue's history."
    for asset, amount in ledger.holdings().items():
        if (there := account.balances.get(asset, ZERO)) < amount:
            detail = f"the ledger has {plain(amount)} {asset}, and the venue only {plain(there)}"
            yield Finding("ledger", "failed", detail, booking)
    for symbol, instrument in ledger.instruments.items():
        ours = ledger.positions[symbol].quantity if symbol in ledger.positions else ZERO
        if instrument.perpetual and (theirs := account.contracts_in(symbol)) != ours:
            detail = f"the ledger has a position of {plain(ours)} {symbol}, and the venue one of {plain(theirs)}"
            yield Finding("ledger", "failed", detail, booking)
    for symbol, position in ledger.positions.items():
        stop = ledger.working(symbol, "stop")
        report = await venue.lookup(stop.order) if stop and is_protected(ledger, position) else None
        if report is None or report.status != "open":
            remedy = f"A running guard places one. If this stays, {desk_command(name, 'order', 'close', symbol)}."
            yield Finding("ledger", "failed", f"no stop rests at the venue for {symbol}", remedy)
