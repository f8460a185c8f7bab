"""What the profit of a trade or an open position is made of, so that its reader can add it up."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from decimal import Decimal
from itertools import accumulate, islice

from steadyhand.model.instrument import assets
from steadyhand.model.journal import Booking
from steadyhand.model.money import ZERO
from steadyhand.model.orders import Fill, Payment
from steadyhand.model.position import Position, ProfitParts, Trade, average_entry, funding_of
from steadyhand.model.records import record
from steadyhand.portfolio.booking import LATE_CHARGE
from steadyhand.portfolio.ledger import Ledger

_PRECISION = Decimal("1e-12")


def profit_parts(ledger: Ledger, position: Position) -> ProfitParts:
    symbol, rate = position.symbol, ledger.rate(position.symbol)
    unrealized = position.quantity * (ledger.marks[symbol] - average_entry(position)) * rate
    fees = position.fees * rate
    funding = funding_of(position, position.direction) if ledger.instruments[symbol].perpetual else ZERO
    realized = ledger.position_pnl(position) - unrealized + fees - funding
    if not position.exited:
        # What is left over is only the rounding of the average entry.
        unrealized, realized = unrealized + realized, ZERO
    return ProfitParts(unrealized, realized, fees, funding)


@record
class Amount:
    """A quantity of the base asset and its value in the quote currency."""

    quantity: Decimal = ZERO
    value: Decimal = ZERO

    @property
    def price(self) -> Decimal | None:
        return self.value / self.quantity if self.quantity else None


@record
class Statement:
    """The fills and payments of a trade or an open position, and their totals in the symbol's quote currency.

    The profit is `sold - bought + paid_as_fees + held + unsold - fees + funding`, times `rate`.
    """

    subject: Trade | Position
    bookings: list[Booking]
    payments: list[Payment]
    late_payments: list[Payment]
    """The trade's funding that was booked after it had closed. It is in the desk's profit and not in the trade's."""
    bought: Amount
    sold: Amount
    paid_as_fees: Amount
    """The coins that the exchange kept as fees. They were bought and never sold, and their value is among `fees`."""
    held: Amount
    """What an open position holds, at the latest price. It is negative for a short."""
    unsold: Amount
    """What left the position without a fill, at the price then: dust, a write-down, or coins left to the owner."""
    fees: Decimal
    funding: Decimal
    rate: Decimal
    pnl: Decimal
    """The profit in the desk's currency."""


def statements(
    ledger: Ledger, subjects: Iterable[Trade | Position], bookings: Iterable[Booking], payments: Iterable[Payment]
) -> Iterator[Statement]:
    """Yields each subject's statement. The journal's entries come in the order of booking, and may include others'."""
    fills: defaultdict[str, list[Booking]] = defaultdict(list)
    funding: defaultdict[str, list[Payment]] = defaultdict(list)
    places: dict[tuple[str, datetime], int] = {}
    for booking in bookings:
        if booking.role != "rebalance":
            fill = booking.fill
            places.setdefault((fill.client_id, fill.time), len(fills[fill.symbol]))
            fills[fill.symbol].append(booking)
    for payment in payments:
        funding[payment.symbol].append(payment)
    for subject in subjects:
        own = _fills_of(subject, fills[subject.symbol], places.get((subject.entry_id, subject.opened)))
        yield _statement(ledger, subject, own, *_payments_of(subject, funding[subject.symbol]))


def _fills_of(subject: Trade | Position, bookings: Sequence[Booking], first: int | None) -> list[Booking]:
    """Picks a position's fills. Times alone would not do, since one trade can end and the next begin in an instant."""
    if first is None:
        # A position that was written down and then put back begins without a fill.
        first = next((at for at, each in enumerate(bookings) if each.fill.time > subject.opened), len(bookings))
    if isinstance(subject, Position):
        return list(bookings[first:])
    own, room = [], subject.quantity
    for booking in islice(bookings, first, None):
        if booking.role == "entry" and (room := room - booking.fill.quantity) < 0:
            break
        own.append(booking)
    # A stop on recorded bars has the time of its bar's open, which may lie before an earlier fill's.
    closing = [at for at, each in enumerate(own) if each.role != "entry" and each.fill.time == subject.closed]
    return own[: closing[-1] + 1] if closing else [each for each in own if each.fill.time <= subject.closed]


def _payments_of(subject: Trade | Position, payments: Sequence[Payment]) -> tuple[list[Payment], list[Payment]]:
    """Returns the payments that are in a position's profit, and those that were booked too late for it."""
    if isinstance(subject, Position):
        return [payment for payment in payments if payment.time > subject.opened], []
    last = subject.closed + LATE_CHARGE
    own = [payment for payment in payments if subject.opened < payment.time <= last]
    gaps = [abs(total - subject.funding) for total in accumulate((each.amount for each in own), initial=ZERO)]
    counted = min(reversed(range(len(gaps))), key=gaps.__getitem__)
    return own[:counted], [payment for payment in own[counted:] if payment.time <= subject.closed]


def _statement(
    ledger: Ledger, subject: Trade | Position, bookings: list[Booking], payments: list[Payment], late: list[Payment]
) -> Statement:
    symbol, fills = subject.symbol, [booking.fill for booking in bookings]
    bought, sold = (_total([fill for fill in fills if fill.side == side]) for side in ("buy", "sell"))
    in_coins = [fill for fill in fills if fill.fee_asset == assets(symbol)[0]]
    coins = Amount(sum((fill.fee for fill in in_coins), ZERO), sum((fill.fee_value for fill in in_coins), ZERO))
    fees, funding = sum((fill.fee_value for fill in fills), ZERO), sum((each.amount for each in payments), ZERO)
    if isinstance(subject, Trade):
        held, rate, pnl = Amount(), subject.rate, subject.pnl
    else:
        held = Amount(subject.quantity, subject.quantity * ledger.marks[symbol])
        rate, pnl = ledger.rate(symbol), ledger.position_pnl(subject)
    unsold = Amount()
    if quantity := bought.quantity - sold.quantity - coins.quantity - held.quantity:
        # The journal has no entry for these coins, so their value is what the profit holds beyond all that it has.
        known = sold.value - bought.value + coins.value + held.value - fees + funding
        unsold = Amount(quantity, (pnl / rate - known).quantize(_PRECISION))
    return Statement(subject, bookings, payments, late, bought, sold, coins, held, unsold, fees, funding, rate, pnl)


def _total(fills: Sequence[Fill]) -> Amount:
    return Amount(sum((fill.quantity for fill in fills), ZERO), sum((fill.value for fill in fills), ZERO))
