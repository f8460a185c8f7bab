"""The checks that a price, report or balance must pass before the desk acts on it. docs/failures.md sums them up.

Selling, cancelling a stop, writing something off and moving the peak cannot be undone, so none of them may follow
from one reply that disagrees with the rest of what the desk knows.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from decimal import Decimal

from steadyhand.model.account import WriteDown
from steadyhand.model.instrument import Instrument, Quote
from steadyhand.model.intent import Intent, client_id_prefix
from steadyhand.model.money import ZERO, round_down
from steadyhand.model.orders import Account, Fill, OrderReport, Payment, VenueOrder
from steadyhand.model.records import record
from steadyhand.model.risk_state import RiskState
from steadyhand.model.timeframe import DAY, epoch
from steadyhand.portfolio.ledger import Ledger
from steadyhand.portfolio.stops import stop_limit
from steadyhand.portfolio.write_downs import is_negligible

PRICE_JUMP = Decimal("0.02")
"""A price that is this far from the last accepted one needs a second source."""
PRICE_CONFIRMATION_WAIT = timedelta(seconds=30)
_AGREEMENT = Decimal("0.005")
_OFF_THE_BOOK = Decimal("0.01")
_WIDEST_SIDE = Decimal("0.1")
_BAR_JUMP = 0.05
_POSSIBLE_JUMP = 3
_NEW_PEAK = Decimal("0.001")
_LARGE_CHARGE = Decimal("0.005")
_NEAREST_MOVED_STOP = Decimal("0.05")
_HIGHEST_FEE = Decimal("0.005")


# Prices


@record
class KnownPrice:
    """The last accepted price of a symbol, and the prices at which the desk would act."""

    price: Decimal | None = None
    floor: Decimal = ZERO
    ceiling: Decimal = Decimal("Infinity")


def clamp_quote(quote: Quote) -> Quote:
    """Pulls an outlying last price back to the bid and the ask, and an outlying bid or ask back to the price."""
    price = quote.price
    if not quote.bid * (1 - _OFF_THE_BOOK) <= price <= quote.ask * (1 + _OFF_THE_BOOK):
        price = _median(quote.bid, price, quote.ask)
    bid, ask = (side if abs(side - price) <= price * _WIDEST_SIDE else price for side in (quote.bid, quote.ask))
    return replace(quote, price=price, bid=bid, ask=ask)


def needs_confirming(price: Decimal, known: KnownPrice) -> bool:
    """Returns whether the price has jumped, or has newly reached a level at which something would be done."""
    if known.price is None:
        return True
    return price != known.price and (
        abs(price - known.price) > known.price * PRICE_JUMP or not known.floor < price < known.ceiling
    )


def could_be_a_jump(known: Decimal, price: Decimal) -> bool:
    """Returns whether a move is so large that the candles must first tell it from a redenomination."""
    return not known / _POSSIBLE_JUMP < price < known * _POSSIBLE_JUMP


def reaches_a_level(price: Decimal, known: KnownPrice) -> bool:
    """Returns whether an order would follow. A range of no width has no level; it only asks to confirm any move."""
    return known.floor < known.ceiling and not known.floor < price < known.ceiling


def confirmed_price(known: KnownPrice, first: Decimal, second: Decimal) -> Decimal | None:
    """Returns the first reading if the second agrees, the smaller move if both show one, and None if only one does."""
    if abs(first - second) <= second * _AGREEMENT:
        return first
    if known.price is None:
        return None
    middle = _median(known.price, first, second)
    return middle if needs_confirming(middle, known) else None


def repeated_price(
    known: KnownPrice, first: Decimal, again: Decimal, lasted: timedelta, contradicted: bool
) -> Decimal | None:
    """Returns the price to accept when a ticker repeats itself and no other source has confirmed it.

    The repeat is usually enough. A price that has halved or doubled, or that candles contradict, must also last, since
    the candles may be the ones that are stuck. One that does both is never accepted.
    """
    modest = known.price is None or known.price / 2 < again < known.price * 2
    doubts = contradicted + (not modest)
    return (
        confirmed_price(known, again, first)
        if doubts == 0 or (doubts == 1 and lasted >= PRICE_CONFIRMATION_WAIT)
        else None
    )


def moves_a_loss_baseline(before: RiskState, after: RiskState, next_round: datetime) -> bool:
    """Returns whether new prices, however small their moves, would raise the peak or become the next day's baseline."""
    return after.book.peak > before.book.peak * (1 + _NEW_PEAK) or epoch(next_round) // DAY > after.day


def average_needs_confirming(average: Decimal, price: Decimal) -> bool:
    """Returns whether a price band's centre is so far above the price that it would pull a stop towards a sale."""
    return average > price * (1 + PRICE_JUMP)


def moved_stop_needs_confirming(trigger: Decimal, wanted: Decimal, price: Decimal) -> bool:
    """Returns whether a filter would move a stop so near the price that the venue must refuse the wanted one first."""
    return abs(price - trigger) < min(price * _NEAREST_MOVED_STOP, abs(price - wanted) / 2)


def bar_needs_confirming(close: float, references: Iterable[float]) -> bool:
    """Returns whether a bar closes far from the previous close or the accepted price. A strategy may sell on it."""
    return any(abs(close - reference) > reference * _BAR_JUMP for reference in references)


def is_plausible_fee(fee_value: Decimal, traded_value: Decimal) -> bool:
    """Checks a fee paid in a third coin, which only one ticker values, against the most that Binance charges."""
    return 0 < fee_value <= traded_value * _HIGHEST_FEE


def _median(*prices: Decimal) -> Decimal:
    return sorted(prices)[1]


# Orders


def report_needs_confirming(intent: Intent, report: OrderReport) -> bool:
    """Returns whether a report has a resting order ended or triggered, with no new trade or cancel to explain it."""
    if intent.order.kind not in ("stop", "limit") or intent.state != "open" or intent.withdrawn:
        return False
    is_over = report.status == "cancelled" or (report.triggered and not intent.triggered)
    return is_over and len(report.fills) <= len(intent.trade_ids)


def rests_unchanged(intent: Intent, listed: VenueOrder | None) -> bool:
    """Returns whether the list of open orders agrees with the ledger. If not, the order itself is looked up."""
    return listed is not None and listed.filled == intent.filled and not (listed.triggered or intent.triggered)


def accepted_instrument(ledger: Ledger, listed: Instrument) -> Instrument:
    """Returns the listed limits, unless they make a position too small to sell. That takes a refused order."""
    known, position = ledger.instruments[listed.symbol], ledger.positions.get(listed.symbol)
    if position is None:
        return listed
    lowest = stop_limit(min(position.stop, ledger.marks[listed.symbol]), 1, listed)
    sellable = listed.tradable(round_down(abs(position.quantity), listed.step), lowest)
    return listed if sellable else replace(known, filters=listed.filters)


def charge_needs_confirming(ledger: Ledger, charge: Fill | Payment) -> bool:
    """Returns whether the charge is a large payment. No trade backs it, so the venue must list it twice."""
    return isinstance(charge, Payment) and abs(charge.amount) > ledger.book_equity() * _LARGE_CHARGE


# Balances


def orders_contradict_shortfall(ledger: Ledger, key: str, account: Account, resting: Sequence[Intent]) -> bool:
    """Returns whether resting orders contradict a balance or a position that is less than the ledger's.

    On spot they lock what they would spend. A perpetual's stop locks nothing, but cancelling it would be the harm.
    """
    if key in ledger.positions:
        return bool(resting)
    locked = ZERO
    for intent in resting:
        order = intent.order
        locked += (order.quantity - intent.filled) * (order.price or 0 if order.side == "buy" else 1)
    return account.balances.get(key, ZERO) < locked


def account_contradicts_jump(ledger: Ledger, symbol: str, account: Account) -> bool:
    """Returns whether the account still has about as many coins as before, so that the new price is theirs.

    An exchange that redenominates or renames a coin changes its balances by as much as the price, or removes them.
    """
    coin = ledger.instruments[symbol].base
    before = ledger.holdings().get(coin, ZERO) + max(ZERO, ledger.account.surpluses.get(coin, [ZERO])[-1])
    return before / 2 < account.balances.get(coin, ZERO) < before * 2


def owner_sold(ledger: Ledger, symbol: str, amount: Decimal, orders: Iterable[VenueOrder]) -> bool:
    """Returns whether the owner's trades since the account last agreed used up the surplus and `amount` more."""
    position, instrument = ledger.positions[symbol], ledger.instruments[symbol]
    since, desks = surplus_unchanged_since(ledger, symbol), ledger.account.other_desks
    traded = sum(
        seen.filled * seen.order.direction
        for seen in foreign_orders(ledger, orders)
        if (seen.updated or seen.time) >= since and client_id_prefix(seen.order.client_id) not in desks
    )
    surplus = max(ZERO, ledger.account.surpluses.get(instrument.balance_key, [ZERO])[-1] * position.direction)
    return bool(traded) and -traded * position.direction >= amount + surplus - instrument.step


def surplus_unchanged_since(ledger: Ledger, symbol: str) -> datetime:
    """Returns since when the account has shown its recorded surplus. Earlier trades are already part of that."""
    return ledger.account.surplus_since.get(ledger.instruments[symbol].balance_key, ledger.positions[symbol].opened)


def foreign_orders(ledger: Ledger, orders: Iterable[VenueOrder]) -> list[VenueOrder]:
    return [seen for seen in orders if not seen.order.client_id.startswith(client_id_prefix(ledger.id))]


def disproves_write_downs(ledger: Ledger, key: str, write_downs: Sequence[WriteDown], surplus: Decimal) -> bool:
    """Returns whether the account again shows just what it did before the write-downs. Other amounts are deposits."""
    amount = sum((each.amount for each in write_downs), ZERO)
    errors = (surplus - amount - before for before in write_downs[0].surpluses or [max(surplus - amount, ZERO)])
    return any(is_negligible(ledger, key, error) and 2 * abs(error) < abs(amount) for error in errors)


# Accounts


@record
class AccountEvidence:
    """What a key shows of the account behind it."""

    id: str | None
    key_is_known: bool
    knows_our_orders: bool | None
    """Whether the venue has the ledger's orders, or None if the ledger has none that recent."""
    missing: Mapping[str, Decimal]
    """What the ledger holds and the account does not."""


def why_not_our_account(ledger: Ledger, seen: AccountEvidence) -> str | None:
    """Returns why the key opens another account, judging by our orders, then its id, then the key, then balances."""
    known = ledger.account.id
    if seen.knows_our_orders or (known and known == seen.id):
        return None
    if known and seen.id and not (seen.key_is_known and seen.knows_our_orders is None):
        return f"its id is {seen.id}, and the desk's account is {known}"
    if seen.key_is_known:
        return None
    if seen.knows_our_orders is False:
        return "it has none of the desk's orders"
    if seen.missing:
        return f"the desk has no recent order to know it by, and it lacks the desk's {', '.join(seen.missing)}"
    return None
