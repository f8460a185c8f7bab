"""The fills of a desk and of its backtest, gathered into orders that can be set side by side."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Literal, NamedTuple

from steadyhand.model.account import Correction
from steadyhand.model.instrument import Instrument
from steadyhand.model.intent import Intent
from steadyhand.model.journal import Booking
from steadyhand.model.money import ZERO
from steadyhand.model.orders import Side
from steadyhand.model.position import MANUAL
from steadyhand.model.timeframe import last_close
from steadyhand.portfolio.stops import closing_side
from steadyhand.settings.desk import Settings

Source = Literal["cycle", "guard", "operator", "outside"]


class OrderKey(NamedTuple):
    """Two orders are the same order if they agree in this. Within a bar, the cycle's order sorts first."""

    bar: datetime
    source: Source
    symbol: str
    side: Side
    is_core: bool


@dataclass(slots=True)
class TradedOrder:
    """The fills with one key. Amounts are in the symbol's quote currency."""

    key: OrderKey
    reason: str
    quantity: Decimal = ZERO
    """The coins that changed hands, after a fee that was taken in them."""
    value: Decimal = ZERO
    """What that quantity was traded for, before the fee."""
    fee: Decimal = ZERO
    turnover: Decimal = ZERO
    """The value on which the fee was charged."""
    unfilled: bool = False
    """Whether more was ordered than filled."""
    is_late: bool = False
    """Whether its cycle ran well after the bar's open, at whose price the backtest fills."""
    has_rested: bool = False
    """Whether it was a limit order, which has no slippage."""

    @property
    def direction(self) -> int:
        return 1 if self.key.side == "buy" else -1

    @property
    def price(self) -> Decimal:
        return self.value / self.quantity


def traded_orders(
    fills: Iterable[tuple[Booking, Intent | None]], instruments: Mapping[str, Instrument], settings: Settings
) -> dict[OrderKey, TradedOrder]:
    orders: dict[OrderKey, TradedOrder] = {}
    in_time = timedelta(seconds=min(settings.health.cycle_deadline_seconds, settings.bar_seconds / 2))
    for booking, intent in fills:
        fill, key = booking.fill, _key(booking, intent, settings)
        order = orders.setdefault(key, TradedOrder(key, intent.proposal.reason if intent else "liquidation"))
        order.quantity, order.value = order.quantity + fill.quantity, order.value + fill.value
        order.fee, order.turnover = order.fee + fill.fee_value, order.turnover + fill.value
        if fill.fee_asset == instruments[fill.symbol].base and not instruments[fill.symbol].perpetual:
            order.quantity -= fill.direction * fill.fee
            order.value -= fill.direction * fill.fee_value
        if intent:
            order.unfilled = intent.filled < intent.order.quantity
            order.has_rested |= intent.order.kind == "limit"
            order.is_late |= key.source == "cycle" and intent.proposal.time - key.bar > in_time
    return orders


def closed_by_hand(corrections: Iterable[Correction], settings: Settings) -> dict[OrderKey, TradedOrder]:
    """Returns the perpetuals that were closed outside the desk, as orders at the price at which it wrote them off."""
    orders: dict[OrderKey, TradedOrder] = {}
    for each in corrections:
        if not each.is_conversion:
            side = closing_side(1 if each.before > 0 else -1)
            key = OrderKey(last_close(each.time, settings.timeframe), "outside", each.key, side, False)
            order = orders.setdefault(key, TradedOrder(key, "closed outside the desk"))
            order.quantity, order.value = order.quantity + abs(each.before - each.after), order.value + abs(each.cash)
    return orders


def _key(booking: Booking, intent: Intent | None, settings: Settings) -> OrderKey:
    fill, proposal = booking.fill, intent.proposal if intent else None
    time, source = fill.time, _source(intent)
    if proposal and source == "cycle":
        time = proposal.time
    elif intent and intent.order.seen_price:
        time -= timedelta(seconds=settings.bar_seconds)  # On recorded bars, a target is sold after the bar that hit it.
    return OrderKey(last_close(time, settings.timeframe), source, fill.symbol, fill.side, booking.role == "rebalance")


def _source(intent: Intent | None) -> Source:
    if intent is None:
        return "guard"
    proposal = intent.proposal
    if proposal.reason in (MANUAL, "flatten"):
        return "operator"
    return "cycle" if proposal.role in ("entry", "rebalance") or proposal.reason == "signal" else "guard"
