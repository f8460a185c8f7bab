"""Comparing the ledger with an account that its owner uses too. A surplus is the owner's, and is never touched."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from decimal import Decimal

from steadyhand.clock import wall_time
from steadyhand.errors import Delisted, Refused, TimestampRefused, Unavailable, WrongAccount
from steadyhand.execution import orders
from steadyhand.execution.desk import Desk
from steadyhand.execution.recovery import recover_lost_orders
from steadyhand.model.intent import Intent
from steadyhand.model.money import plain
from steadyhand.model.orders import Account, OrderReport
from steadyhand.model.text import desk_command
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
from steadyhand.portfolio.surplus import watch_surpluses
from steadyhand.portfolio.write_downs import (
    drop_accepted_write_downs,
    missing,
    positions_in,
    required_balances,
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

_POLL_SECONDS = 1
_OTHERS_ORDERS_SPAN = timedelta(days=6)
"""The owner's own orders are looked for this far back."""


@dataclass(slots=True)
class _Comparison:
    short: dict[str, Decimal] = field(default_factory=dict)
    """This much is missing of each claim whose shortfall has lasted."""
    contradicted: set[str] = field(default_factory=set)
    """A resting order contradicts these shortfalls, lasting or not."""
    covered: list[str] = field(default_factory=list)
    """The account covers these claims in full."""
    back: list[str] = field(default_factory=list)
    """The write-downs of these claims have proved wrong."""


async def reconcile(desk: Desk) -> None:
    """Compare the account with the ledger, and write down a shortfall that outlasts the read lag uncontradicted."""
    comparison = await _compare_account(desk)
    for key in comparison.back:
        await _undo_write_downs(desk, key)
    if not comparison.short:
        return
    sold = set()
    for key, amount in comparison.short.items():
        if key in comparison.contradicted and not await _orders_disprove_shortfall(desk, key, amount):
            sold.add(key)
    if contradicted := comparison.contradicted - sold:
        # A reply that is wrong about one balance is no evidence about the others.
        lasting = {key: comparison.short[key] for key in contradicted & comparison.short.keys()}
        await _report_contradiction(desk, lasting)
        return
    # Only an order of the desk that its ledger has lost can still explain it.
    await recover_lost_orders(desk)
    ledger = await desk.store.read()
    for key in sold & ledger.risk.shortfall_since.keys():
        for intent in _orders_drawing_on(ledger, key):
            if intent.proposal.role == "stop":
                await orders.cancel(desk, intent.id, for_shortfall=True)
    await _compare_account(desk, write_off=True)


async def _orders_disprove_shortfall(desk: Desk, key: str, amount: Decimal) -> bool:
    """Tell whether the ledger's orders do rest, and neither others' trades nor a refused exit explain the gap."""
    for intent in _orders_drawing_on(await desk.store.read(), key):
        try:
            await orders.sync(desk, intent)
        except Delisted:
            # The market is gone and so is the holding. Nothing else would ever end this order.
            async with desk.store.edit(intent.id) as ledger:
                if (current := ledger.intents[intent.id]).working:
                    book_report(ledger, current, OrderReport("", "cancelled", current.filled))
    ledger = await desk.store.read()
    if not _orders_drawing_on(ledger, key) or key in ledger.account.exits_refused:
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
            held = next((s for s in ledger.positions if ledger.instruments[s].balance_key == key), "SYMBOL")
            message = (
                f"the account shows {plain(short[key])} {key} less than the desk's ledger, while an order of the desk "
                "still rests on it. The order stays, nothing is written down, and entries in it wait until the two "
                f"agree. If it is really gone, {desk_command(desk.settings.name, 'order', 'close', held)} settles it"
            )
            ledger.log_event(desk.clock.now(), "balance_disputed", message, alert=True)


async def _undo_write_downs(desk: Desk, key: str) -> None:
    """Undo a claim's write-downs, unless the owner has bought the coins back, which makes them the owner's."""
    ledger = await desk.store.read()
    written = [each for each in reversed(ledger.account.write_downs) if each.key == key]
    since = {part.before.symbol: each.time for each in written for part in each.positions}
    # The lists go by when an order was placed, and an older limit order may have filled since.
    placed_since = {symbol: min(time, wall_time() - _OTHERS_ORDERS_SPAN) for symbol, time in since.items()}
    listed = await desk.venue.orders(placed_since, "") if since else {}
    others = [order for symbol in listed for order in foreign_orders(ledger, listed[symbol])]
    traded = any(each.filled and (each.updated or each.time) >= since[each.order.symbol] for each in others)
    async with desk.store.edit() as ledger:
        if traded:
            ledger.account.write_downs = [each for each in ledger.account.write_downs if each.key != key]
        elif any(each.key == key and each.back_since for each in ledger.account.write_downs):
            undo_write_downs(ledger, key, desk.clock.now())


async def correct_shortfall(desk: Desk, symbol: str) -> bool:
    """Tell whether a refused order's position was not all in the account. If so, the ledger now agrees with it."""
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
        # However slow the readings are, the last one begins when the shortfall is old enough to be believed.
        deadline = deadline or wall_time() + 2 * desk.venue.read_lag
        if began > deadline:
            return False
        await asyncio.sleep(min(_POLL_SECONDS, desk.venue.read_lag.total_seconds() / 2))


async def _compare_account(desk: Desk, *, write_off: bool = False) -> _Comparison:
    """Read the account, and record what differs. With `write_off`, write down the shortfalls that have lasted."""
    before, asked, lag = required_balances(await desk.store.read()), wall_time(), desk.venue.read_lag
    account, others = await _read_account(desk), await desk.store.other_live_ledgers()
    async with desk.store.edit() as ledger:
        record, now, current = ledger.account, desk.clock.now(), required_balances(ledger)
        _record_reading(ledger, account)
        neighbours = sharing_the_account(ledger, others)
        surplus = surpluses(ledger, neighbours, account)
        drop_accepted_write_downs(ledger)
        written = {each.key for each in record.write_downs}
        forget_surpluses(record, current.keys() | written)
        unchanged = {key: claim for key, claim in current.items() if claim == before.get(key)}
        found = _find_shortfalls(ledger, account, unchanged, asked, lag)
        for key in found.covered:
            if key not in written:
                note_surplus(record, key, surplus[key], asked)
        for key in sorted(written):
            if current.get(key) == before.get(key) and _is_back(ledger, key, surplus[key], asked, lag):
                found.back.append(key)
        if write_off and not found.contradicted:
            for key, amount in found.short.items():
                write_down(ledger, key, amount, now)
        record.contradicted = [key for key in record.contradicted if key in ledger.risk.shortfall_since]
        record.exits_refused = [key for key in record.exits_refused if key in ledger.risk.shortfall_since]
        if current == before and not ledger.risk.shortfall_since:
            report_overclaims(ledger, overclaims(ledger, neighbours, account), lag, now)
            if desk.settings.mode == "live" and not record.write_downs:
                wait = lag + timedelta(seconds=2 * desk.settings.guard_seconds if neighbours else 0)
                watch_surpluses(ledger, desk.settings.name, neighbours.values(), account, asked, wait, now)
    return found


def _record_reading(ledger: Ledger, account: Account) -> None:
    """Check that a reading is of the desk's own account, and record what does not depend on its balances."""
    risk, known_id, current = ledger.risk, ledger.account.id, required_balances(ledger)
    if account.id and known_id and account.id != known_id:
        raise WrongAccount(f"the venue answered for the account {account.id}, and the desk's is {known_id}")
    risk.blocks.pop(orders.OUT_OF_STEP, None)
    risk.shortfall_since = {key: since for key, since in risk.shortfall_since.items() if key in current}
    ledger.account.netted_positions = {
        symbol: whole
        for symbol, position in ledger.positions.items()
        if ((whole := account.contracts_in(symbol)) - position.quantity) * position.direction > 0
    }


def _find_shortfalls(
    ledger: Ledger, account: Account, claimed: Mapping[str, Decimal], asked: datetime, lag: timedelta
) -> _Comparison:
    """Start or clear each claim's `shortfall_since`. One with an order that may be filling now is left out."""
    found = _Comparison()
    for key, claim in claimed.items():
        if not all(map(_rests, sent := _orders_drawing_on(ledger, key))):
            continue
        if not (amount := missing(ledger, key, claim, account)):
            ledger.risk.shortfall_since.pop(key, None)
            found.covered.append(key)
            continue
        if orders_contradict_shortfall(ledger, key, account, sent):
            found.contradicted.add(key)
        if asked - ledger.risk.shortfall_since.setdefault(key, wall_time()) >= lag:
            found.short[key] = amount
    return found


def _is_back(ledger: Ledger, key: str, surplus: Decimal, asked: datetime, lag: timedelta) -> bool:
    """Tell whether a write-down has proved wrong, by a reading that has lasted as long as the one that caused it."""
    written = [each for each in ledger.account.write_downs if each.key == key]
    latest = written[-1]
    disproved = disproves_write_downs(ledger, key, written, surplus)
    latest.back_since = (latest.back_since or wall_time()) if disproved else None
    return latest.back_since is not None and asked - latest.back_since >= lag


async def _read_account(desk: Desk) -> Account:
    try:
        return await desk.venue.account()
    except TimestampRefused as error:
        await orders.block_out_of_step(desk, error)
        raise


def _orders_drawing_on(ledger: Ledger, key: str) -> list[Intent]:
    """Return the orders at the venue that could take from a claim."""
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
    can_rest = intent.order.kind in ("limit", "stop")
    return can_rest and intent.state == "open" and not (intent.triggered or intent.withdrawn)
