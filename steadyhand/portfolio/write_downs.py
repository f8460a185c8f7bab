"""Writes the ledger down when the account holds less than the desk claims, and undoes that if it reappears."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from decimal import Decimal

from steadyhand.model.account import Correction, WriteDown, WrittenOffPosition
from steadyhand.model.journal import Transfer, TransferReason
from steadyhand.model.money import ZERO, plain, round_down
from steadyhand.model.orders import Account, Fill
from steadyhand.model.risk_state import EntryBlock
from steadyhand.portfolio.booking import reduce_position
from steadyhand.portfolio.ledger import Ledger, Units, credit
from steadyhand.portfolio.stops import closing_side
from steadyhand.portfolio.units import Valuation, scale_watermarks

SHORTFALL = "shortfall"
_NEGLIGIBLE = Decimal("0.001")
"""The share of the capital that is ignored. Venues round cash in their own ways, and list funding late."""


def required_balances(ledger: Ledger) -> dict[str, Decimal]:
    """Returns what the account must hold for this desk: balances by asset, and perpetual positions by symbol."""
    amounts = ledger.holdings()
    for asset, amount in ledger.cash.items():
        if amount < 0 and asset != ledger.currency:
            # Fees that the desk owes in this coin do not make its position any smaller.
            credit(amounts, asset, -amount)
    amounts = {asset: amount for asset, amount in amounts.items() if amount > 0}
    return amounts | {s: p.quantity for s, p in ledger.positions.items() if ledger.instruments[s].perpetual}


def missing(ledger: Ledger, key: str, claim: Decimal, account: Account) -> Decimal:
    """Returns how much of a claim the account lacks, or zero if that is negligible."""
    if key in ledger.positions:
        there = account.contracts_in(key) * ledger.positions[key].direction
        return max(ZERO, abs(claim) - max(ZERO, there))
    there = max(ZERO, account.balances.get(key, ZERO))
    if there >= claim:
        return ZERO
    held = sum(round_down(ledger.positions[s].quantity, ledger.instruments[s].step) for s in positions_in(ledger, key))
    return ZERO if there >= held and is_negligible(ledger, key, claim - there) else claim - there


def is_negligible(ledger: Ledger, key: str, amount: Decimal) -> bool:
    """Returns whether a difference in a claim is too small to matter. In a perpetual position, any matters."""
    if "/" in key:
        return not amount
    units = sum((each.units or ZERO for each in ledger.account.write_downs), ledger.units.count) if ledger.units else 1
    return abs(amount) * ledger.prices[key] < ledger.capital * units * _NEGLIGIBLE


def positions_in(ledger: Ledger, key: str) -> list[str]:
    """Returns the symbols of the positions that the account shows under this key."""
    return [symbol for symbol in ledger.positions if ledger.instruments[symbol].balance_key == key]


def write_down(ledger: Ledger, key: str, amount: Decimal, now: datetime) -> None:
    """Removes a missing amount from the ledger, blocks entries, and records what is needed to undo that."""
    cash, dust, core, positions = dict(ledger.cash), dict(ledger.dust), dict(ledger.core), dict(ledger.positions)
    worth, pending = Valuation(ledger), ledger.account.write_downs
    watermarks = replace(pending[0].watermarks if pending else ledger.risk.book)
    mandates = {name: replace(own) for name, own in (pending[0].mandates if pending else ledger.risk.mandates).items()}
    signed = amount * positions[key].direction if key in positions else amount
    _remove_from_books(ledger, key, amount, now)
    value = ZERO if key in positions else worth.equity - ledger.equity()
    units = worth.settle(-value) if value else ZERO
    parts = []
    for symbol, before in positions.items():
        if (after := ledger.positions.get(symbol)) != before:
            quantity, cost = (after.quantity, after.cost) if after else (ZERO, ZERO)
            parts.append(
                WrittenOffPosition(before, before.quantity - quantity, before.cost - cost, ledger.marks[symbol])
            )
    written = WriteDown(
        key, signed, now, ledger.account.surpluses.get(key, []), _decreases(cash, ledger.cash),
        _decreases(dust, ledger.dust), _decreases(core, ledger.core), parts, value,
        worth.book_equity - ledger.book_equity(), watermarks, mandates=mandates, units=-units,
    )  # fmt: skip
    ledger.account.write_downs.append(written)
    _journal(ledger, "write_down", now, now, key, -_amount_taken(written), -value, units)
    symbols = _symbols_of(ledger, key)
    message = (
        f"the account holds {plain(amount)} {key} less than the desk's ledger, and no order of the desk explains it: "
        f"no entries in {', '.join(symbols)} until the desk is reset"
    )
    ledger.log_event(now, SHORTFALL, message, alert=True)
    ledger.risk.blocks |= dict.fromkeys(symbols, EntryBlock(SHORTFALL, message))
    ledger.risk.shortfall_since.pop(key, None)
    ledger.account.surplus_since[key] = now


def hand_to_owner(ledger: Ledger, symbol: str, now: datetime, reason: str) -> None:
    """Ends a spot position at its mark without a sale. Its coins become the owner's, as after a withdrawal."""
    before, instrument = Valuation(ledger), ledger.instruments[symbol]
    quantity = ledger.positions[symbol].quantity
    credit(ledger.cash, instrument.quote, -_close_part(ledger, symbol, quantity, now, reason))
    value = ledger.equity() - before.equity
    _journal(ledger, "handed_over", now, now, instrument.base, -quantity, value, before.settle(value))


def undo_write_downs(ledger: Ledger, key: str, now: datetime) -> None:
    """Puts back all that was written down of a claim, and lifts the blocks that nothing else calls for."""
    record, undone, first = ledger.account, ZERO, ledger.account.write_downs[0]
    for each in [each for each in reversed(record.write_downs) if each.key == key]:
        for amounts, taken in ((ledger.cash, each.cash), (ledger.dust, each.dust), (ledger.core, each.core)):
            for asset, amount in taken.items():
                credit(amounts, asset, amount)
        for part in each.positions:
            _reopen(ledger, part, now)
        ledger.withdrawn -= each.value
        units = ZERO
        if held := ledger.units:
            units = each.value / held.last_value if each.units is None else each.units
            ledger.units = Units(held.count + units, held.last_value)
        _journal(ledger, "write_down_undone", each.time, now, key, _amount_taken(each), each.value, units)
        record.write_downs.remove(each)
        record.corrections = [kept for kept in record.corrections if (kept.time, kept.key) != (each.time, key)]
        undone += abs(each.amount)
    _restore_watermarks(ledger, first, now)
    still_short = {symbol for each in record.write_downs for symbol in _symbols_of(ledger, each.key)}
    for symbol in _blocked(ledger, key) - still_short:
        del ledger.risk.blocks[symbol]
    message = f"the account shows the {plain(undone)} {key} again that was written down, so it is back in the ledger"
    ledger.log_event(now, "shortfall_undone", message, alert=True)


def unaccepted_write_downs(ledger: Ledger) -> list[WriteDown]:
    """Returns the write-downs that can still be undone. A `reset` lifts their blocks, and thereby accepts them."""
    return [each for each in ledger.account.write_downs if _blocked(ledger, each.key)]


def drop_accepted_write_downs(ledger: Ledger) -> None:
    ledger.account.write_downs = unaccepted_write_downs(ledger)


def _journal(
    ledger: Ledger,
    reason: TransferReason,
    taken: datetime,
    now: datetime,
    asset: str,
    amount: Decimal,
    value: Decimal,
    units: Decimal,
) -> None:
    if amount:
        name = f"{reason} {asset} {taken.isoformat()}"
        ledger.journal.append(Transfer(name, now, asset, amount, value, ledger.unit_value(), reason, units))


def _amount_taken(written: WriteDown) -> Decimal:
    """Returns how much of its asset a write-down took. A perpetual position is closed at its mark, so nothing left."""
    if "/" in (key := written.key):
        return ZERO
    free = (amounts.get(key, ZERO) for amounts in (written.cash, written.dust, written.core))
    return sum((*free, *(part.quantity for part in written.positions)), ZERO)


def _remove_from_books(ledger: Ledger, key: str, amount: Decimal, now: datetime) -> None:
    """Removes the amount at the last price, so it is neither a profit nor a loss. Positions are reduced last."""
    if key in ledger.positions:
        held, direction = ledger.positions[key].quantity, ledger.positions[key].direction
        cash = direction * _close_part(ledger, key, amount, now)
        ledger.account.corrections.append(Correction(now, key, held, held - direction * amount, cash))
        return
    owed = ZERO if key == ledger.currency else min(amount, max(ZERO, -ledger.cash.get(key, ZERO)))
    if owed:
        credit(ledger.cash, key, owed)
    for amounts in (ledger.dust, ledger.core, ledger.cash):
        if taken := min(amount, max(ZERO, amounts.get(key, ZERO))):
            credit(amounts, key, -taken)
            amount -= taken
    for symbol in positions_in(ledger, key):
        if taken := min(amount, ledger.positions[symbol].quantity):
            credit(ledger.cash, ledger.instruments[symbol].quote, -_close_part(ledger, symbol, taken, now))
            amount -= taken
    if amount:
        # On perpetuals, the wallet also holds what is booked as the positions' cost.
        credit(ledger.cash, key, -amount)


def _restore_watermarks(ledger: Ledger, first: WriteDown, now: datetime) -> None:
    """Restores the watermarks from before the write-down. The guard's next round checks the limits against them."""
    risk, equity = ledger.risk, ledger.book_equity()
    marks = risk.book = replace(first.watermarks)
    risk.mandates |= {name: replace(own) for name, own in first.mandates.items() if name in risk.mandates}
    if (whole := equity + sum(each.book_value for each in ledger.account.write_downs)) > 0:
        scale_watermarks(ledger, whole)
    if now.date() > first.time.date():
        marks.day_start, marks.day_lost = equity, False
        for name, own in risk.mandates.items():
            own.day_start, own.day_lost = ledger.strategy_pnl(name), False
    if now.isocalendar()[:2] > first.time.isocalendar()[:2]:
        marks.week_start, marks.week_lost = equity, False
    if risk.halt and risk.halt.by == "drawdown" and risk.halt.since > first.time:
        risk.halt = None


def _reopen(ledger: Ledger, part: WrittenOffPosition, now: datetime) -> None:
    """Puts a written-off position back. If it was closed, a trade holds its result, so its profit starts anew."""
    symbol, size, value = part.before.symbol, abs(part.quantity), part.quantity * part.price
    if held := ledger.positions.get(symbol):
        held = replace(held, exited=held.exited - size, exited_value=held.exited_value - abs(value))
    else:
        held = replace(part.before, opened=now, quantity=ZERO, cost=ZERO, cash_flow=ZERO, fees=ZERO)
        held = replace(held, entered=size, entered_value=abs(value), exited=ZERO, exited_value=ZERO)
    ledger.positions[symbol] = replace(
        held, quantity=held.quantity + part.quantity, cost=held.cost + part.cost, cash_flow=held.cash_flow - value
    )


def _decreases(before: Mapping[str, Decimal], after: Mapping[str, Decimal]) -> dict[str, Decimal]:
    return {key: taken for key in {*before, *after} if (taken := before.get(key, ZERO) - after.get(key, ZERO))}


def _symbols_of(ledger: Ledger, key: str) -> list[str]:
    return [symbol for symbol, instrument in ledger.instruments.items() if key in instrument.balance_keys]


def _blocked(ledger: Ledger, key: str) -> set[str]:
    blocks = ledger.risk.blocks
    return {symbol for symbol in _symbols_of(ledger, key) if symbol in blocks and blocks[symbol].code == SHORTFALL}


def _close_part(ledger: Ledger, symbol: str, quantity: Decimal, now: datetime, reason: str = "owner") -> Decimal:
    """Reduces a position as if it were sold at the last price, and returns the value."""
    price, side = ledger.marks[symbol], closing_side(ledger.positions[symbol].direction)
    value, quote = quantity * price, ledger.instruments[symbol].quote
    reduce_position(ledger, Fill("", "", now, symbol, side, quantity, price, value, ZERO, quote, ZERO), reason)
    return value
