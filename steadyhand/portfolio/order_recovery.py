"""Books the desk's own orders that the venue has and the ledger lacks, inferring each one's purpose."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from decimal import Decimal

from steadyhand.model.intent import EntryTerms, Intent, OrderRole, Proposal, client_id, is_core_client_id
from steadyhand.model.orders import OrderReport, VenueOrder
from steadyhand.model.position import MANUAL
from steadyhand.model.timeframe import epoch
from steadyhand.portfolio.booking import book_fill, book_report
from steadyhand.portfolio.ledger import Ledger
from steadyhand.portfolio.rebalancer import REBALANCER
from steadyhand.portfolio.stops import on_tick
from steadyhand.settings.desk import Settings

_WIDEST_STOP = Decimal("0.1")
_BARS_BACK = 8
"""An order is sent within this many bars of the one that it was decided on."""


def book_recovered_orders(
    ledger: Ledger, settings: Settings, lost: Sequence[VenueOrder], reports: Mapping[str, OrderReport], now: datetime
) -> None:
    """Books the lost orders and their fills. `reports` covers them and any of the ledger's working orders."""
    lost = sorted(lost, key=lambda seen: seen.time)
    intents = {key: intent for key, intent in ledger.intents.items() if key in reports}
    new = [seen for seen in lost if seen.order.client_id not in intents]
    for seen in new:
        proposal = _proposal(ledger, settings, seen, lost)
        intents[seen.order.client_id] = Intent(proposal, seen.order, "sending", sends=1, not_after=seen.time)
        if proposal.role == "entry":
            ledger.risk.last_entry[seen.order.symbol] = seen.time
        elif proposal.role == "rebalance":
            ledger.allocation.last_rebalance = seen.time

    for fill in sorted((fill for key in intents for fill in reports[key].fills), key=lambda fill: fill.time):
        intents[fill.client_id] = book_fill(ledger, intents[fill.client_id], fill)
    # A symbol has one working order of each role, so those that have ended are stored first.
    for key in sorted(intents, key=lambda key: reports[key].status == "open"):
        intent = intents[key]
        other = ledger.working(intent.order.symbol, intent.proposal.role)
        if reports[key].status == "open" and other and other.id != key:
            ledger.save_intent(replace(other, state="abandoned", note="a later order of the desk has taken its place"))
        book_report(ledger, intent, reports[key])

    for seen in new:
        position = ledger.positions.get(seen.order.symbol)
        if position and seen.order.trigger and seen.time >= position.opened:
            ledger.positions[position.symbol] = replace(position, stop=seen.order.trigger)
    ledger.cursors.order_recoveries += 1
    if new:
        message = (
            f"the venue has {len(new)} order(s) of this desk that its ledger lacked, from {new[0].time:%F %T} on: "
            "their fills are booked, and none is sent again"
        )
        ledger.log_event(now, "recovered", message, alert=True)


def _proposal(ledger: Ledger, settings: Settings, seen: VenueOrder, lost: Sequence[VenueOrder]) -> Proposal:
    """Infers a lost order's proposal. A limit order that still rests has lost its timeout, so it is cancelled."""
    order = seen.order
    price, rest_until = order.price or ledger.marks[order.symbol], seen.time if order.kind == "limit" else None
    if is_core_client_id(order.client_id):
        return Proposal(order, "rebalance", REBALANCER, "recovered", seen.time, price, rest_until=rest_until)
    strategy = _strategy(ledger, settings, seen, lost)
    if order.kind in ("stop", "market"):
        role: OrderRole = "stop" if order.kind == "stop" else "exit"
        return Proposal(order, role, strategy, "stop" if role == "stop" else "recovered", seen.time, price)
    terms = EntryTerms(_stop(ledger, settings, seen, lost, price))
    return Proposal(order, "entry", strategy, "recovered", seen.time, price, 1.0, terms, rest_until=rest_until)


def _strategy(ledger: Ledger, settings: Settings, seen: VenueOrder, lost: Sequence[VenueOrder]) -> str:
    """Infers a lost order's strategy. An id does not name it, so on a desk with several the position is manual."""
    symbol, length = seen.order.symbol, settings.bar_seconds
    entries = [s for s in lost if s.order.symbol == symbol and s.order.kind in ("ioc", "limit") and s.time <= seen.time]
    if entries and len(settings.strategies) == 1:
        last, close = entries[-1].order.client_id, epoch(entries[-1].time) // length * length
        closes = (float(close - back * length) for back in range(-1, _BARS_BACK))
        if any(last == client_id(ledger.id, time, symbol, "entry") for time in closes):
            return next(iter(settings.mandates), settings.strategies[0])
    position = ledger.positions.get(symbol)
    return position.strategy if position and not entries else MANUAL


def _stop(ledger: Ledger, settings: Settings, seen: VenueOrder, lost: Sequence[VenueOrder], price: Decimal) -> Decimal:
    """Returns the stop that followed the entry, or else one at which the largest position loses the risk per trade."""
    entry = seen.order
    for later in lost:
        order = later.order
        if order.trigger and order.symbol == entry.symbol and order.side != entry.side and later.time >= seen.time:
            return order.trigger
    distance = min(_WIDEST_STOP, settings.risk.risk_per_trade_pct / settings.risk.max_position_pct)
    return on_tick(price * (1 - entry.direction * distance), entry.direction, ledger.instruments[entry.symbol])
