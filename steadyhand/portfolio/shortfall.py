"""The desk's claim on a shared account, and how the ledger takes it when the owner has removed a part."""

from datetime import datetime
from decimal import Decimal

from steadyhand.model.money import ZERO, plain, round_down
from steadyhand.model.orders import Account, Fill
from steadyhand.model.standing import Block
from steadyhand.portfolio.booking import reduce_position
from steadyhand.portfolio.ledger import Ledger, credit
from steadyhand.portfolio.stops import closing_side

SHORTFALL = "shortfall"
_SLIGHT = Decimal("0.001")
"""Of the capital. Venues round cash in their own ways, and list funding some time after they take it."""


def claims(ledger: Ledger) -> dict[str, Decimal]:
    """What the account must hold: balances by asset, and perpetual positions by symbol."""
    amounts = ledger.holdings()
    for asset, amount in ledger.cash.items():
        if amount < 0 and asset != ledger.currency:
            # Fees that the desk owes in this coin do not make its position any smaller.
            credit(amounts, asset, -amount)
    amounts = {asset: amount for asset, amount in amounts.items() if amount > 0}
    return amounts | {s: p.quantity for s, p in ledger.positions.items() if ledger.instruments[s].perpetual}


def missing(ledger: Ledger, key: str, claim: Decimal, account: Account) -> Decimal:
    """How much of a claim is gone, if that matters."""
    if key in ledger.positions:
        there = account.contracts_in(key) * ledger.positions[key].direction
        return max(ZERO, abs(claim) - max(ZERO, there))
    there = max(ZERO, account.balances.get(key, ZERO))
    if there >= claim:
        return ZERO
    held = sum(round_down(ledger.positions[s].quantity, ledger.instruments[s].step) for s in positions_in(ledger, key))
    slight = there >= held and (claim - there) * ledger.prices[key] < ledger.capital * _SLIGHT
    return ZERO if slight else claim - there


def positions_in(ledger: Ledger, key: str) -> list[str]:
    """The symbols of the positions that a claim holds."""
    return [symbol for symbol in ledger.positions if ledger.instruments[symbol].held_as == key]


def write_down(ledger: Ledger, key: str, amount: Decimal, now: datetime) -> None:
    """What is gone leaves the books at the last price, so it is neither a profit nor a loss. Positions give last."""
    if key in ledger.positions:
        _close_part(ledger, key, amount, now)
        return
    before, book_before = ledger.equity(), ledger.book_equity()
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
    ledger.withdrawn += before - ledger.equity()
    if book_before > 0:
        marks, share = ledger.standing.book, max(ZERO, ledger.book_equity()) / book_before
        marks.last, marks.peak = marks.last * share, marks.peak * share
        marks.day_start, marks.week_start = marks.day_start * share, marks.week_start * share


def block_entries(ledger: Ledger, key: str, amount: Decimal, now: datetime, *, again: bool) -> None:
    """`again` alerts even if an earlier shortfall still blocks the same symbols."""
    symbols = [symbol for symbol, instrument in ledger.instruments.items() if key in instrument.claims]
    message = (
        f"the account holds {plain(amount)} {key} less than the desk's ledger, and no order of the desk explains it: "
        f"no entries in {', '.join(symbols)} until `steadyhand reset`"
    )
    if again or not all(symbol in ledger.standing.blocks for symbol in symbols):
        ledger.report(now, SHORTFALL, message, alert=True)
    ledger.standing.blocks |= dict.fromkeys(symbols, Block(SHORTFALL, message))


def _close_part(ledger: Ledger, symbol: str, quantity: Decimal, now: datetime) -> Decimal:
    """As if sold at the last price. Returns the value."""
    price, side = ledger.marks[symbol], closing_side(ledger.positions[symbol].direction)
    value, quote = quantity * price, ledger.instruments[symbol].quote
    reduce_position(ledger, Fill("", "", now, symbol, side, quantity, price, value, ZERO, quote, ZERO), "owner")
    return value
