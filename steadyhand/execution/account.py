"""Comparing the ledger with an account that its owner uses too. A surplus is the owner's, and is never touched."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from decimal import Decimal

from steadyhand.clock import wall_time
from steadyhand.errors import Delisted, OutOfStep, Refused, Unavailable, WrongAccount
from steadyhand.execution import orders
from steadyhand.execution.desk import Desk
from steadyhand.execution.recovery import recover
from steadyhand.model.intent import Intent
from steadyhand.model.money import plain
from steadyhand.model.orders import Account, OrderReport
from steadyhand.portfolio.booking import book_report
from steadyhand.portfolio.ledger import Ledger
from steadyhand.portfolio.shared_account import (
    forget_surpluses,
    note_surplus,
    overclaims,
    report_overclaims,
    sharing_the_account,
    surpluses,
)
from steadyhand.portfolio.write_downs import (
    claims,
    drop_accepted_write_downs,
    missing,
    positions_in,
    undo_write_downs,
    write_down,
)
from steadyhand.risk.evidence import (
    disproves_write_downs,
    foreign_orders,
    orders_contradict_shortfall,
    owner_sold,
    surplus_unchanged_since,
)

_LOOK_SECONDS = 1
_OTHERS_ORDERS_SPAN = timedelta(days=6)
"""How far back the owner's own sale is looked for."""


@dataclass(slots=True)
class _Look:
    short: dict[str, Decimal] = field(default_factory=dict)
    """What is missing of each claim whose shortfall has lasted."""
    contradicted: set[str] = field(default_factory=set)
    """The shortfalls, lasting or not, that a resting order speaks against."""
    back: list[str] = field(default_factory=list)
    """The claims whose write-downs have proved wrong."""


async def reconcile(desk: Desk) -> None:
    """One look. A shortfall is believed once it has outlasted the venue's read lag, and nothing speaks against it."""
    look = await _look(desk)
    for key in look.back:
        await _undo(desk, key)
    if not look.short:
        return
    sold = set()
    for key, amount in look.short.items():
        if key in look.contradicted and not await _stop_proves(desk, key, amount):
            sold.add(key)
    if contradicted := look.contradicted - sold:
        # A reply that is wrong about one balance is no evidence about the others.
        await _report_contradiction(desk, {key: look.short[key] for key in contradicted & look.short.keys()})
        return
    # Only an order of the desk that its ledger has lost can still explain it.
    await recover(desk)
    ledger = await desk.store.read()
    for key in sold & ledger.risk.shortfall_since.keys():
        for intent in _sent(ledger, key):
            if intent.proposal.role == "stop":
                await orders.withdraw(desk, intent.id, for_shortfall=True)
    await _look(desk, settle=True)


async def _stop_proves(desk: Desk, key: str, amount: Decimal) -> bool:
    """Whether the orders in the ledger do rest, and neither others' trades nor a refused exit explain the shortfall."""
    for intent in _sent(await desk.store.read(), key):
        try:
            await orders.sync(desk, intent)
        except Delisted:
            # The market is gone and so is the holding. Nothing else would ever end this order.
            async with desk.store.edit(intent.id) as ledger:
                if (current := ledger.intents[intent.id]).working:
                    book_report(ledger, current, OrderReport("", "cancelled", current.filled))
    ledger = await desk.store.read()
    if not _sent(ledger, key) or key in ledger.account.exits_refused:
        return False
    if not (symbols := positions_in(ledger, key)) or not await desk.venue.has_room_for("search"):
        return True
    # The lists go by when an order was placed. On spot an older one would have locked other coins than the desk's.
    earliest = wall_time() - _OTHERS_ORDERS_SPAN
    since = {
        s: earliest if key in ledger.positions else max(surplus_unchanged_since(ledger, s), earliest) for s in symbols
    }
    listed = await desk.venue.orders(since, "")
    return not any(owner_sold(ledger, symbol, amount, found) for symbol, found in listed.items())


async def _report_contradiction(desk: Desk, short: Mapping[str, Decimal]) -> None:
    async with desk.store.edit() as ledger:
        for key in (short.keys() & ledger.risk.shortfall_since.keys()) - {*ledger.account.contradicted}:
            ledger.account.contradicted.append(key)
            message = (
                f"the account shows {plain(short[key])} {key} less than the desk's ledger, while an order of the desk "
                "still rests on it. The order stays, nothing is written down, and entries in it wait until the two "
                "agree. If it is really gone, `steadyhand order close` settles it"
            )
            ledger.log_event(desk.clock.now(), "balance_disputed", message, alert=True)


async def _undo(desk: Desk, key: str) -> None:
    """Unless the owner has bought the coins back, which makes them the owner's."""
    ledger = await desk.store.read()
    written = [each for each in reversed(ledger.account.write_downs) if each.key == key]
    since = {part.before.symbol: each.time for each in written for part in each.positions}
    listed = await desk.venue.orders(since, "") if since else {}
    traded = any(seen.filled and seen.time >= since[s] for s in listed for seen in foreign_orders(ledger, listed[s]))
    async with desk.store.edit() as ledger:
        if traded:
            ledger.account.write_downs = [each for each in ledger.account.write_downs if each.key != key]
        elif any(each.key == key and each.back_since for each in ledger.account.write_downs):
            undo_write_downs(ledger, key, desk.clock.now())


async def was_short(desk: Desk, symbol: str) -> bool:
    """After a refusal: whether the position was not all there. If so, the ledger and the account now agree."""
    deadline = None
    while True:
        began, before = wall_time(), await desk.store.read()
        key, held = before.instruments[symbol].balance_key, before.positions.get(symbol)
        try:
            await reconcile(desk)
        except (Unavailable, Refused):
            if deadline is None:
                return False
        ledger = await desk.store.read()
        if key not in ledger.risk.shortfall_since:
            return deadline is not None or ledger.positions.get(symbol) != held
        # However slow the looks are, the last one begins when the shortfall is old enough to be believed.
        deadline = deadline or wall_time() + 2 * desk.venue.read_lag
        if began > deadline:
            return False
        await asyncio.sleep(min(_LOOK_SECONDS, desk.venue.read_lag.total_seconds() / 2))


async def _look(desk: Desk, *, settle: bool = False) -> _Look:
    """Read the account, and note what differs. With `settle`, write down the shortfalls that have lasted."""
    before, asked = claims(await desk.store.read()), wall_time()
    account, others, look = await _account(desk), await desk.store.other_live_ledgers(), _Look()
    async with desk.store.edit() as ledger:
        risk, record, now, current = ledger.risk, ledger.account, desk.clock.now(), claims(ledger)
        if account.id and record.id and account.id != record.id:
            raise WrongAccount(f"the venue answered for the account {account.id}, and the desk's is {record.id}")
        risk.blocks.pop(orders.OUT_OF_STEP, None)
        risk.shortfall_since = {key: since for key, since in risk.shortfall_since.items() if key in current}
        ledger.account.netted_positions = {
            symbol: whole
            for symbol, position in ledger.positions.items()
            if ((whole := account.contracts_in(symbol)) - position.quantity) * position.direction > 0
        }
        neighbours = sharing_the_account(ledger, others)
        surplus = surpluses(ledger, neighbours, account)
        drop_accepted_write_downs(ledger)
        written = {each.key for each in record.write_downs}
        forget_surpluses(record, current.keys() | written)
        for key, claim in current.items():
            sent = _sent(ledger, key)
            if claim != before.get(key) or not all(map(_rests, sent)):
                continue
            if not (amount := missing(ledger, key, claim, account)):
                risk.shortfall_since.pop(key, None)
                if key not in written:
                    note_surplus(record, key, surplus[key], asked)
                continue
            if orders_contradict_shortfall(ledger, key, account, sent):
                look.contradicted.add(key)
            if asked - risk.shortfall_since.setdefault(key, wall_time()) >= desk.venue.read_lag:
                look.short[key] = amount
        for key in sorted(written):
            if current.get(key) == before.get(key) and _is_back(ledger, key, surplus[key], asked, desk.venue.read_lag):
                look.back.append(key)
        if settle and not look.contradicted:
            for key, amount in look.short.items():
                write_down(ledger, key, amount, now)
        record.contradicted = [key for key in record.contradicted if key in risk.shortfall_since]
        record.exits_refused = [key for key in record.exits_refused if key in risk.shortfall_since]
        if current == before and not risk.shortfall_since:
            report_overclaims(ledger, overclaims(ledger, neighbours, account), desk.venue.read_lag, now)
    return look


def _is_back(ledger: Ledger, key: str, surplus: Decimal, asked: datetime, lag: timedelta) -> bool:
    """The reading that undoes a write-down has to last as long as the one that caused it."""
    written = [each for each in ledger.account.write_downs if each.key == key]
    latest = written[-1]
    latest.back_since = (
        latest.back_since or wall_time() if disproves_write_downs(ledger, key, written, surplus) else None
    )
    return latest.back_since is not None and asked - latest.back_since >= lag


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
    return (
        intent.state == "open" and intent.order.kind in ("limit", "stop") and not (intent.triggered or intent.withdrawn)
    )
