"""The planner, which turns target positions into orders, given what is really held and on order."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from decimal import Decimal
from typing import NamedTuple

from steadyhand.model.intent import Cut, EntryTerms, MarketFacts, OrderRole, Proposal, client_id, core_client_id
from steadyhand.model.money import ZERO, plain, round_down, told_apart
from steadyhand.model.orders import Order, Side
from steadyhand.model.outcome import Outcome, SkipCode, met, skipped
from steadyhand.model.position import Position
from steadyhand.portfolio.book import Book
from steadyhand.portfolio.booking import sellable
from steadyhand.portfolio.filters import largest_position
from steadyhand.portfolio.ledger import Ledger
from steadyhand.portfolio.stops import price_cap
from steadyhand.portfolio.universe import why_no_entry
from steadyhand.settings.desk import Settings
from steadyhand.strategies.agent import Reading

HEADROOM = Decimal("0.995")
"""Sizes stay this far inside a limit, because the fees of the cycle's earlier orders lower the equity."""
_STOP_LIMIT_MARGIN = Decimal("0.98")
"""A stop's limit price lies under its trigger, and the venue's minimum value applies at that price."""


@dataclass(slots=True)
class SizingContext:
    """What a cycle knows when it sizes its orders."""

    time: datetime
    """The close of the bar that is decided on."""
    now: datetime
    readings: Mapping[str, Mapping[str, Reading]]
    """The agents' readings, by symbol and then by agent."""
    correlated: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    level: int = 0
    technical_is_old: bool = False
    cycle: str | None = None


@dataclass(slots=True)
class TargetPosition:
    """The quantity that a strategy, or the rebalancer, wants to hold of a symbol."""

    symbol: str
    strategy: str
    quantity: Decimal
    """It is negative for a short. A position changes sides by two targets, of which the first is zero."""
    exposure: float = 0.0
    terms: EntryTerms | None = None
    facts: MarketFacts | None = None
    min_change_pct: Decimal = ZERO
    is_top_up: bool = False
    """It finishes an entry that was cut or partly filled, so it waits until there is room for `min_change_pct`."""
    reason: str = "signal"
    core: bool = False
    """It is a target for the core holdings of the symbol's base asset, and not for the trading book."""
    tag: str = ""
    position_id: str | None = None
    limits: tuple["Room", ...] = ()
    """Further limits that a purchase is cut to, besides those that all positions share."""


class Room(NamedTuple):
    """The quantity that a limit still allows, with the limit's code and its name in words."""

    quantity: Decimal
    code: SkipCode
    name: str


class SharedRoom(NamedTuple):
    """What is free under a limit that several purchases share, and how much of it one unit of the coin takes."""

    free: Decimal
    unit: Decimal
    code: SkipCode
    name: str


class Planner:
    """Plans one cycle's targets in turn, each after the orders of those before it."""

    def __init__(self, context: SizingContext, ledger: Ledger, settings: Settings) -> None:
        self.context, self.ledger, self.settings = context, ledger, settings
        self.book = Book(ledger, settings)
        self._limit_prices: dict[tuple[str, int, bool], Decimal] = {}
        self.proposals: list[Proposal] = []
        self.outcomes: list[Outcome] = []
        """What became of each target that led to no order."""

    def plan(self, target: TargetPosition) -> Proposal | None:
        """Adds exactly one proposal or one outcome, and returns the proposal."""
        result = self._order_for(target)
        if isinstance(result, Outcome):
            self.outcomes.append(result)
            return None
        self.proposals.append(result)
        # Risk will veto an entry for which there is no place, so it must not take the room of an add.
        if result.role != "entry" or self.book.has_place_for(target.symbol):
            self.book.apply(result)
        return result

    def purchase_for(self, target: TargetPosition) -> Decimal:
        """Returns the quantity that the target would buy if no limit were shared with other positions."""
        result = self._order_for(target, shares_room=False)
        return result.order.quantity if isinstance(result, Proposal) and result.role == "entry" else ZERO

    def shared_room(self, target: TargetPosition) -> Iterator[SharedRoom]:
        """Yields each limit that the target's purchase shares with others."""
        symbol, book, ledger = target.symbol, self.book, self.ledger
        unit, percent = ledger.marks[symbol] * ledger.rate(symbol), book.equity / 100 * HEADROOM
        free = self.settings.risk.max_exposure_pct * percent - book.exposure(symbol, ZERO)
        yield SharedRoom(free, unit, "exposure_limit", "risk.max_exposure_pct")
        if capital_pct := self.settings.mandate(target.strategy).capital_pct:
            free = capital_pct * percent - book.used_by(target.strategy)
            yield SharedRoom(free, unit, "mandate_capital", "the mandate's capital_pct")
        cash = f"the trading book's free {ledger.instruments[symbol].quote}"
        yield SharedRoom(book.buying_power(symbol) * HEADROOM, self._highest_price(target), "no_cash", cash)

    def limit_price(self, symbol: str, direction: int, *, core: bool = False) -> Decimal:
        """Returns the worst price at which an entry, or an order of the core holdings, may fill."""
        if (key := (symbol, direction, core)) not in self._limit_prices:
            cap_pct, ledger = ZERO if self._rests(core) else self.settings.risk.price_cap_pct, self.ledger
            self._limit_prices[key] = price_cap(ledger.marks[symbol], direction, cap_pct, ledger.instruments[symbol])
        return self._limit_prices[key]

    def _highest_price(self, target: TargetPosition) -> Decimal:
        """Returns the most that one unit of the target's entry can be worth: its limit, or the market's price."""
        return max(self.ledger.marks[target.symbol], self.limit_price(target.symbol, 1 if target.quantity > 0 else -1))

    def _order_for(self, target: TargetPosition, *, shares_room: bool = True) -> Proposal | Outcome:
        symbol, ledger = target.symbol, self.ledger
        if target.core:
            change = target.quantity - ledger.core.get(ledger.instruments[symbol].base, ZERO)
            return self._order_cut_to_limits(target, change, self._core_limits(target, change))
        position, expected = ledger.positions.get(symbol), self.book.quantity(symbol)
        if position and not target.quantity:
            return self._exit(target, position, abs(position.quantity), 0.0)
        if target.quantity == expected:
            return met(symbol, target.strategy)
        # An exit cancels a working entry first, so a sale is measured from what has filled.
        adds = abs(target.quantity) > abs(expected)
        held = abs(expected) if adds else abs(position.quantity) if position else ZERO
        change = abs(target.quantity) - held
        if not adds and (change >= 0 or ledger.working(symbol, "exit")):
            return _skip(target, "order_in_flight", f"an earlier order in {symbol} has not ended")
        if abs(change) * 100 < held * target.min_change_pct:
            least = f"{plain(target.min_change_pct)}% (sizing.min_change_pct)"
            size, _ = told_apart(100 * abs(change) / held, target.min_change_pct, 1)
            sign = "+" if change > 0 else "-"
            return _skip(target, "small_change", f"a change of {sign}{size}% of the position is under {least}")
        if position and not adds:
            return self._partial_exit(target, position, -change)
        if why := why_no_entry(symbol, ledger, self.settings):
            return _skip(target, "not_traded", why)
        limits = self._entry_limits(target, shares_room and self.book.has_place_for(symbol))
        return self._order_cut_to_limits(target, target.quantity - expected, limits)

    def _exit(self, target: TargetPosition, position: Position, quantity: Decimal, exposure: float) -> Proposal:
        symbol, context = position.symbol, self.context
        order_id = client_id(self.ledger.id, context.time.timestamp(), symbol, "exit")
        order = Order(order_id, symbol, _side(-position.direction), quantity, reduce_only=True)
        price = self.ledger.marks[symbol]
        return Proposal(
            order,
            "exit",
            position.strategy,
            "signal",
            context.now,
            price,
            exposure,
            cycle=context.cycle,
            tag=target.tag,
        )

    def _partial_exit(self, target: TargetPosition, position: Position, wanted: Decimal) -> Proposal | Outcome:
        """Sells part of the position, or all of it if the rest would be too small for a stop."""
        symbol, held = position.symbol, abs(position.quantity)
        if not (quantity := sellable(self.ledger, symbol, self.ledger.marks[symbol], wanted)):
            return _skip(target, "below_minimum", f"a sale of {wanted:.6g} is under the venue's minimum")
        if not self.ledger.instruments[symbol].tradable(held - quantity, position.stop * _STOP_LIMIT_MARGIN):
            return self._exit(target, position, held, 0.0)
        return self._exit(target, position, quantity, target.exposure)

    def _order_cut_to_limits(
        self, target: TargetPosition, change: Decimal, limits: Iterable[Room]
    ) -> Proposal | Outcome:
        """Makes an entry, or an order of the core holdings, and cuts it to the tightest limit."""
        symbol, context, direction = target.symbol, self.context, 1 if change > 0 else -1
        instrument, mark = self.ledger.instruments[symbol], self.ledger.marks[symbol]
        price = self.limit_price(symbol, direction, core=target.core)
        room, limit, name = min(limits, default=None) or Room(abs(change), "no_cash", "")
        wanted = round_down(abs(change), instrument.step)
        quantity = min(wanted, round_down(max(room, ZERO), instrument.step))
        too_little = not instrument.tradable(quantity, price if target.core else mark)
        if target.is_top_up:
            too_little |= quantity * 100 < abs(self.book.quantity(symbol)) * target.min_change_pct
        if too_little and quantity < wanted:
            left = f"{plain(quantity)} of the {plain(wanted)} {instrument.base} wanted"
            return _skip(target, limit, f"{name} leaves room for {left}, which is too little to trade")
        # A new entry under the minimum goes on to risk, whose veto lists whatever else is wrong with it.
        if too_little and (target.core or target.is_top_up or not quantity):
            return _skip(target, "below_minimum", f"{abs(change):.6g} {instrument.base} is under the venue's minimum")
        rests, time = self._rests(target.core), context.time.timestamp()
        role: OrderRole = "rebalance" if target.core else "entry"
        order_id = (core_client_id if target.core else client_id)(self.ledger.id, time, symbol, role)
        order = Order(order_id, symbol, _side(direction), quantity, "limit" if rests else "ioc", price)
        rest_until = context.now + timedelta(minutes=self.settings.sizing.limit_timeout_minutes) if rests else None
        return Proposal(
            order, role, target.strategy, target.reason, context.now, mark, target.exposure, target.terms, target.facts,
            rest_until, cycle=context.cycle, cut=Cut(limit, wanted) if quantity < wanted else None,
            tag=target.tag, position_id=target.position_id,
        )  # fmt: skip

    def _entry_limits(self, target: TargetPosition, shares_room: bool) -> Iterator[Room]:
        yield from target.limits
        for free, unit, code, name in self.shared_room(target) if shares_room else ():
            yield Room(free / unit, code, name)
        symbol, instrument = target.symbol, self.ledger.instruments[target.symbol]
        if instrument.filters and (largest := largest_position(instrument, self._highest_price(target))):
            yield Room(largest - abs(self.book.quantity(symbol)), "venue_filter", "the venue's largest position")

    def _core_limits(self, target: TargetPosition, change: Decimal) -> Iterator[Room]:
        assert target.facts is not None, "a rebalance was planned without the bar's volume"
        price = self.limit_price(target.symbol, 1 if change > 0 else -1, core=True)
        total, unit = self.ledger.value(self.ledger.core), price * self.ledger.rate(target.symbol)
        yield Room(total * self.settings.rebalancing.slice_pct / unit / 100, "slice", "rebalancing.slice_pct")
        yield self.liquid_room(target.facts)

    def liquid_room(self, facts: MarketFacts) -> Room:
        liquid = facts.bar_volume * self.settings.risk.max_bar_volume_pct * HEADROOM / 100
        return Room(liquid, "illiquid", "risk.max_bar_volume_pct")

    def _rests(self, core: bool) -> bool:
        return core or self.settings.sizing.entry_order == "limit"


def _side(direction: int) -> Side:
    return "buy" if direction > 0 else "sell"


def _skip(target: TargetPosition, code: SkipCode, message: str) -> Outcome:
    return skipped(target.symbol, target.strategy, code, message)
