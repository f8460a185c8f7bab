"""Comparing the ledger with an account that its owner uses too. A surplus is the owner's, and is never looked at."""

import asyncio

from steadyhand.clock import wall_time
from steadyhand.errors import Delisted, OutOfStep, Refused, Unavailable
from steadyhand.execution import orders
from steadyhand.execution.desk import Desk
from steadyhand.execution.recovery import recover
from steadyhand.model.intent import Intent
from steadyhand.model.orders import Account, OrderReport
from steadyhand.portfolio.booking import book_report
from steadyhand.portfolio.ledger import Ledger
from steadyhand.portfolio.shortfall import block_entries, claims, missing, write_down

_LOOK_SECONDS = 1


async def reconcile(desk: Desk) -> None:
    """One look. A shortfall is believed once it has outlasted the venue's read lag with no fill of ours in between."""
    if not (lasting := await _look(desk, settle=False)):
        return
    # Only the desk's own orders can still explain it: one that the ledger has lost, or a stop whose reads lag.
    await recover(desk)
    ledger = await desk.store.read()
    for key in lasting & ledger.standing.short_since.keys():
        for intent in _sent(ledger, key):
            if intent.proposal.role == "stop":
                await _end_stop(desk, intent)
    await _look(desk, settle=True)


async def _end_stop(desk: Desk, stop: Intent) -> None:
    try:
        await orders.withdraw(desk, stop.id)
    except Delisted:
        # The market is gone and so is the holding. Nothing else would ever end this stop.
        async with desk.store.edit(stop.id) as ledger:
            if (current := ledger.intents[stop.id]).working:
                book_report(ledger, current, OrderReport("", "cancelled", current.filled))


async def was_short(desk: Desk, symbol: str) -> bool:
    """After a refusal: whether the position was not all there. If so, the ledger and the account now agree."""
    deadline = None
    while True:
        began, before = wall_time(), await desk.store.read()
        key, held = before.instruments[symbol].held_as, before.positions.get(symbol)
        try:
            await reconcile(desk)
        except (Unavailable, Refused):
            if deadline is None:
                return False
        ledger = await desk.store.read()
        if key not in ledger.standing.short_since:
            return deadline is not None or ledger.positions.get(symbol) != held
        # However slow the looks are, the last one begins when the shortfall is old enough to be believed.
        deadline = deadline or wall_time() + 2 * desk.venue.read_lag
        if began > deadline:
            return False
        await asyncio.sleep(min(_LOOK_SECONDS, desk.venue.read_lag.total_seconds() / 2))


async def _look(desk: Desk, *, settle: bool) -> set[str]:
    """Returns the claims whose shortfall has lasted."""
    before, asked = claims(await desk.store.read()), wall_time()
    account, lasting = await _account(desk), set()
    async with desk.store.edit() as ledger:
        standing, now, current = ledger.standing, desk.clock.now(), claims(ledger)
        standing.blocks.pop(orders.OUT_OF_STEP, None)
        standing.short_since = {key: since for key, since in standing.short_since.items() if key in current}
        ledger.netted = {
            symbol: whole
            for symbol, position in ledger.positions.items()
            if ((whole := account.contracts_in(symbol)) - position.quantity) * position.direction > 0
        }
        for key, claim in current.items():
            sent = _sent(ledger, key)
            if claim != before.get(key) or not all(map(_rests, sent)):
                continue
            if not (amount := missing(ledger, key, claim, account)):
                standing.short_since.pop(key, None)
            elif asked - standing.short_since.setdefault(key, wall_time()) < desk.venue.read_lag:
                continue
            elif sent and (settle or not account.balances):
                # A stop that rests says that the account is not empty, whatever its balances say.
                block_entries(ledger, key, amount, now, again=False)
            elif settle:
                write_down(ledger, key, amount, now)
                block_entries(ledger, key, amount, now, again=True)
                standing.short_since.pop(key, None)
            else:
                lasting.add(key)
    return lasting


async def _account(desk: Desk) -> Account:
    try:
        return await desk.venue.account()
    except OutOfStep as error:
        await orders.out_of_step(desk, error)
        raise


def _sent(ledger: Ledger, key: str) -> list[Intent]:
    """The orders at the venue that could take from a claim."""
    found = []
    for intent in ledger.intents.values():
        instrument, buying = ledger.instruments[intent.order.symbol], intent.order.side == "buy"
        if instrument.perpetual:
            takes = key == instrument.symbol or (key == instrument.quote and not _rests(intent))
        else:
            takes = key == (instrument.quote if buying else instrument.base)
        if takes and intent.state in ("sending", "open"):
            found.append(intent)
    return found


def _rests(intent: Intent) -> bool:
    return intent.state == "open" and intent.order.kind in ("limit", "stop") and not intent.triggered
