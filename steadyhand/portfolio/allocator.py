"""From the chosen signals to orders of a size."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from decimal import Decimal

from steadyhand.model.intent import EntryTerms, MarketFacts, Proposal, client_id
from steadyhand.model.money import ONE, ZERO, exact, plain, round_down
from steadyhand.model.orders import Order
from steadyhand.model.position import Position
from steadyhand.model.signal import Signal
from steadyhand.portfolio.arbitration import Choice
from steadyhand.portfolio.book import Book
from steadyhand.portfolio.booking import sellable
from steadyhand.portfolio.filters import largest_position
from steadyhand.portfolio.ledger import Ledger
from steadyhand.portfolio.stops import closing_side, on_tick, price_cap
from steadyhand.settings.desk import Settings
from steadyhand.strategies.agent import Reading
from steadyhand.strategies.market_data import facts_of
from steadyhand.strategies.regime import size_factor

HALF = Decimal("0.5")
DOUBT = 0.8
"""Multiplies the confidence of an entry against the technical direction, or made on its last bar's values."""
HEADROOM = Decimal("0.995")
"""Sizes stay this far inside a limit, because the fees of the cycle's earlier orders lower the equity."""


@dataclass(slots=True)
class SizingContext:
    """What a cycle knows when it sizes."""

    time: datetime
    """The close of the bar that is decided on."""
    now: datetime
    readings: Mapping[str, Mapping[str, Reading]]
    """By symbol, then by agent."""
    correlated: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    level: int = 0
    technical_is_old: bool = False
    cycle: str | None = None


@dataclass(slots=True)
class Allocation:
    proposals: list[Proposal] = field(default_factory=list)
    """Exits first."""
    notes: list[str] = field(default_factory=list)
    """How each size came about, or why a signal led to no order."""


def needs_allocation(signal: Signal, ledger: Ledger, settings: Settings) -> bool:
    """False for the signals of most bars, which ask for what is already so."""
    position = ledger.positions.get(signal.symbol)
    if position is None:
        return signal.direction > 0 or ledger.instruments[signal.symbol].perpetual
    if signal.direction != position.direction or not signal.exposure:
        return True
    return signal.exposure != position.exposure and settings.sizing.stake is None


def allocate(choices: Sequence[Choice], situation: SizingContext, ledger: Ledger, settings: Settings) -> Allocation:
    book, allocation = Book(ledger, settings), Allocation()
    to_size = []
    for choice in choices:
        signal = choice.signal
        if not needs_allocation(signal, ledger, settings):
            continue
        position = ledger.positions.get(signal.symbol)
        if position and signal.strategy != position.strategy and signal.expired(situation.now):
            allocation.notes.append(f"{signal.symbol}: the signal has expired")
            continue
        if position and (signal.direction != position.direction or not signal.exposure):
            _add(allocation, book, _exit(position, abs(position.quantity), 0.0, situation, ledger))
            if not (signal.direction and signal.exposure and choice.score and settings.perpetual):
                continue
        to_size.append(choice)
    for choice in sorted(to_size, key=lambda choice: -choice.score):
        proposal, note = _size(choice, situation, book)
        allocation.notes.append(f"{choice.signal.symbol}: {note}")
        if proposal:
            _add(allocation, book, proposal)
    allocation.proposals.sort(key=lambda proposal: proposal.role != "exit")
    return allocation


def _add(allocation: Allocation, book: Book, proposal: Proposal) -> None:
    allocation.proposals.append(proposal)
    book.apply(proposal)


def _exit(position: Position, quantity: Decimal, exposure: float, situation: SizingContext, ledger: Ledger) -> Proposal:
    symbol = position.symbol
    order_id = client_id(ledger.id, situation.time.timestamp(), symbol, "exit")
    order = Order(order_id, symbol, closing_side(position.direction), quantity, reduce_only=True)
    price = ledger.marks[symbol]
    return Proposal(order, "exit", position.strategy, "signal", situation.now, price, exposure, cycle=situation.cycle)


def _size(choice: Choice, situation: SizingContext, book: Book) -> tuple[Proposal | None, str]:
    signal, ledger, settings = choice.signal, book.ledger, book.settings
    symbol, direction = signal.symbol, signal.direction
    instrument, price, readings = ledger.instruments[symbol], ledger.marks[symbol], situation.readings[symbol]
    holding = book.holdings.get(symbol)
    held = abs(book.quantity(symbol))
    stop = _stop(signal, price, readings.get("technical"), settings)
    if holding:
        stop = holding.stop if stop is None else (max if direction > 0 else min)(stop, holding.stop)
    if stop is None:
        return None, "no stop can be set without a technical reading"
    stop = on_tick(stop, direction, instrument)
    resting = settings.sizing.entry_order == "limit"
    cap = price_cap(price, direction, ZERO if resting else settings.risk.price_cap_pct, instrument)
    confidence = _confidence(signal, readings.get("technical"), situation.technical_is_old)
    facts = facts_of(readings["market_data"], situation.time, settings, situation.correlated.get(symbol, ()))

    unit = price * ledger.rate(symbol)
    if settings.sizing.stake is not None:
        value, note = settings.sizing.stake, "a fixed stake"
    else:
        full = _full_size(signal, max(abs(cap - stop), abs(price - stop), instrument.tick) / price, book)
        factors = _factors(signal, confidence, facts, situation, book)
        value, note = full, f"full size {full:.2f}"
        for name, factor in factors.items():
            if factor != 1:
                value *= factor
                note += f" × {name} {factor:.2f}"
    wanted, position = value / unit, ledger.positions.get(symbol)
    if position and position.direction == direction and signal.exposure < position.exposure:
        # The full size grows as the price nears the stop, so without this a lower target could buy.
        in_proportion = abs(position.quantity) * exact(signal.exposure) / exact(position.exposure)
        if in_proportion < wanted:
            wanted, note = in_proportion, f"exposure lowered from {position.exposure:.2f} to {signal.exposure:.2f}"
    change = wanted - held
    if abs(change) < held / 4:
        return None, f"{note}; a change under a quarter of the position is not traded"
    if change < 0:
        return _trim(symbol, -change, signal.exposure, stop, situation, ledger), note
    if signal.expired(situation.now):
        return None, "the signal has expired"
    if not choice.score:
        return None, "an add needs a score above zero"

    room = min(_room(signal, book) / unit, book.buying_power(symbol) / max(cap, price) * HEADROOM)
    if room < change:
        note += "; cut to the cash, exposure and mandate that are left"
    if (largest := largest_position(instrument, max(cap, price))) and largest - held < min(change, room):
        room, note = largest - held, f"{note}; cut to the venue's largest position of {plain(largest)}"
    quantity = round_down(min(change, room), instrument.step)
    if room < change and not instrument.tradable(quantity, price):
        return None, f"{note}, which is too little"
    if quantity <= 0:
        return None, f"{note}, which is under one step of {plain(instrument.step)}"
    order_id = client_id(ledger.id, situation.time.timestamp(), symbol, "entry")
    order = Order(order_id, symbol, closing_side(-direction), quantity, "limit" if resting else "ioc", cap)
    terms = EntryTerms(stop, signal.target, signal.time_limit_minutes, confidence, signal.leverage, choice.score)
    rest_until = situation.now + timedelta(minutes=settings.sizing.limit_timeout_minutes) if resting else None
    proposal = Proposal(
        order, "entry", signal.strategy, "signal", situation.now, price, signal.exposure, terms, facts, rest_until,
        cycle=situation.cycle,
    )  # fmt: skip
    return proposal, note


def _trim(
    symbol: str, quantity: Decimal, exposure: float, stop: Decimal, situation: SizingContext, ledger: Ledger
) -> Proposal | None:
    """A partial exit; a whole one if the rest would be too small for a stop."""
    position, instrument = ledger.positions.get(symbol), ledger.instruments[symbol]
    quantity = sellable(ledger, symbol, ledger.marks[symbol], quantity)
    if position is None or not quantity:
        return None
    held = abs(position.quantity)
    if not instrument.tradable(held - quantity, min(stop, position.stop) * Decimal("0.98")):
        return _exit(position, held, 0.0, situation, ledger)
    return _exit(position, quantity, exposure, situation, ledger)


def _stop(signal: Signal, price: Decimal, technical: Reading | None, settings: Settings) -> Decimal | None:
    if signal.stop is not None:
        return signal.stop
    if settings.sizing.stop_pct is not None:
        return price * (1 - signal.direction * settings.sizing.stop_pct / 100)
    if technical is None:
        return None
    return price - signal.direction * min(settings.sizing.stop_atr * exact(technical["atr"]), price * HALF)


def _confidence(signal: Signal, technical: Reading | None, technical_is_old: bool) -> float:
    against = technical is not None and technical["direction"] * signal.direction < 0
    return signal.confidence * (DOUBT if against else 1) * (DOUBT if technical_is_old else 1)


def _full_size(signal: Signal, stop_distance: Decimal, book: Book) -> Decimal:
    limits, mandate = book.settings.risk, book.settings.mandate(signal.strategy)
    risked = limits.risk_per_trade_pct / 100
    if signal.risk_fraction is not None:
        risked = min(risked, exact(signal.risk_fraction))
    largest = min(limits.max_position_pct, mandate.max_position_pct or limits.max_position_pct) / 100
    return book.equity * min(largest, risked / stop_distance) * HEADROOM


def _factors(
    signal: Signal, confidence: float, facts: MarketFacts, situation: SizingContext, book: Book
) -> dict[str, Decimal]:
    settings, sizing = book.settings, book.settings.sizing
    factors = {"exposure": exact(signal.exposure)}
    if sizing.by_confidence:
        factors["confidence"] = ONE if confidence >= 0.85 else Decimal("0.75") if confidence >= 0.70 else HALF
    if sizing.by_regime and "regime" in settings.context:
        factors["regime"] = size_factor(situation.readings[signal.symbol].get("regime"))
    peak = book.ledger.risk.book.peak
    if sizing.by_drawdown and book.equity <= peak * (1 - settings.risk.half_size_drawdown_pct / 100):
        factors["drawdown"] = HALF
    if sizing.by_degradation and situation.level:
        factors["degradation"] = HALF
    if any(book.correlated(facts.correlated, signal.direction)):
        factors["correlation"] = HALF
    return factors


def _room(signal: Signal, book: Book) -> Decimal:
    """The value that the exposure limit and the mandate still allow."""
    percent = book.equity / 100 * HEADROOM
    room = book.settings.risk.max_exposure_pct * percent - book.exposure(signal.symbol, ZERO)
    if capital_pct := book.settings.mandate(signal.strategy).capital_pct:
        room = min(room, capital_pct * percent - book.used_by(signal.strategy))
    return room
