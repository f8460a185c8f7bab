"""Sizing, which turns each chosen signal into a target position for the planner."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from decimal import Decimal

from steadyhand.model.intent import EntryTerms, MarketFacts, Proposal
from steadyhand.model.money import ONE, ZERO, exact, plain
from steadyhand.model.outcome import Outcome, SkipCode, met, skipped
from steadyhand.model.position import Position
from steadyhand.model.signal import Signal
from steadyhand.portfolio.arbitration import Choice, why_no_score
from steadyhand.portfolio.book import Book
from steadyhand.portfolio.ledger import Ledger
from steadyhand.portfolio.planner import HEADROOM, Planner, SizingContext, TargetPosition
from steadyhand.portfolio.stops import on_tick
from steadyhand.settings.desk import Settings
from steadyhand.strategies.agent import Reading
from steadyhand.strategies.market_data import facts_of
from steadyhand.strategies.regime import size_factor

HALF = Decimal("0.5")
CONFIDENCE_PENALTY = 0.8
"""Multiplies the confidence of an entry against the technical direction, or made on its last bar's values."""
DEFAULT_MIN_CHANGE_PCT = Decimal(25)


@dataclass(slots=True)
class Allocation:
    """The orders that a cycle's chosen signals lead to, with exits first."""

    proposals: list[Proposal] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """Each note says how the size of a symbol's target came about."""
    outcomes: list[Outcome] = field(default_factory=list)
    """What became of the signals that led to no order, and of the levels that took no effect."""


def needs_sizing(signal: Signal, ledger: Ledger, settings: Settings) -> bool:
    """Tells whether a chosen signal may lead to an order. Most only repeat the exposure that is held."""
    position = ledger.positions.get(signal.symbol)
    if position is None or signal.direction != position.direction or not signal.exposure:
        return True
    if settings.sizing.stake is not None:
        return position.unfilled > 0
    return signal.exposure != (position.held_exposure if position.unfilled else position.exposure)


def is_met(signal: Signal, ledger: Ledger, settings: Settings) -> bool:
    """Tells, without sizing, whether a signal that has no rival asks only for what is already so."""
    position = ledger.positions.get(signal.symbol)
    if position is None:
        return not (signal.direction and signal.exposure) and not ledger.working(signal.symbol, "entry")
    repeats = position.strategy == signal.strategy and position.exposure == signal.exposure
    return repeats and not (signal.stop or signal.target or needs_sizing(signal, ledger, settings))


def allocate(choices: Sequence[Choice], context: SizingContext, ledger: Ledger, settings: Settings) -> Allocation:
    """Plans the whole exits first, since they free room, and then the other signals from the best score down."""
    planner, to_size = Planner(context, ledger, settings), []
    allocation = Allocation(planner.proposals, [], planner.outcomes)
    for choice in choices:
        signal, position = choice.signal, ledger.positions.get(choice.signal.symbol)
        opens = bool(signal.direction and signal.exposure) and (signal.direction > 0 or settings.perpetual)
        if position and signal.strategy != position.strategy and signal.expired(context.now):
            allocation.outcomes.append(_skip(signal, "expired", "the signal has expired"))
            continue
        if not opens or (position and signal.direction != position.direction):
            planner.plan(TargetPosition(signal.symbol, signal.strategy, ZERO))
        if opens:
            to_size.append(choice)
    for choice in sorted(to_size, key=lambda choice: -choice.score):
        signal, proposal = choice.signal, None
        position = ledger.positions.get(signal.symbol) if signal.symbol in planner.book.holdings else None
        target = _target(choice, position, planner, allocation.notes)
        if isinstance(target, Outcome):
            allocation.outcomes.append(target)
        else:
            proposal = planner.plan(target)
        if position and signal.symbol in planner.book.holdings:
            allocation.outcomes += _ignored_levels(signal, position, bool(proposal and proposal.terms), ledger)
    allocation.proposals.sort(key=lambda proposal: proposal.role != "exit")
    return allocation


def _target(choice: Choice, position: Position | None, planner: Planner, notes: list[str]) -> TargetPosition | Outcome:
    signal, context, book, ledger, settings = (
        choice.signal,
        planner.context,
        planner.book,
        planner.ledger,
        planner.settings,
    )
    symbol, direction, sizing = signal.symbol, signal.direction, settings.sizing
    if position and not needs_sizing(signal, ledger, settings):
        if sizing.stake is not None and signal.exposure != position.exposure:
            return _skip(signal, "fixed_stake", "with sizing.stake, another exposure does not change a position")
        return met(symbol, signal.strategy)
    instrument, price, readings = ledger.instruments[symbol], ledger.marks[symbol], context.readings[symbol]
    if instrument.quote not in ledger.prices:
        return _skip(signal, "no_market", f"{instrument.quote} has no price in {ledger.currency} yet")
    stop = _stop(signal, price, readings.get("technical"), settings)
    if holding := book.holdings.get(symbol):
        if holding.quantity * direction < 0:
            return _skip(signal, "order_in_flight", f"an opposite entry in {symbol} has not ended")
        stop = holding.stop if stop is None else (max if direction > 0 else min)(stop, holding.stop)
    if stop is None:
        return _skip(signal, "no_stop", "no stop can be set without a technical reading")
    stop = on_tick(stop, direction, instrument)
    confidence = _confidence(signal, readings.get("technical"), context.technical_is_old)
    facts = facts_of(readings["market_data"], context.time, settings, context.correlated.get(symbol, ()))

    value, note = sizing.stake, "a fixed stake"
    if value is None:
        distance = max(abs(planner.limit_price(symbol, direction) - stop), abs(price - stop), instrument.tick)
        value, note = _value_at_full_exposure(signal, distance / price, book)
        for name, factor in _size_multipliers(signal, confidence, facts, context, book).items():
            if factor != 1:
                value *= factor
                note += f" × {name} {factor:.2f}"
    quantity, is_top_up = value / (price * ledger.rate(symbol)), False
    if position:
        # The full size moves with the price and the stop, so by itself it could sell for a higher exposure, or buy
        # for a lower one.
        held, exposure = abs(position.quantity), position.exposure if sizing.stake else signal.exposure
        in_proportion = (held + position.unfilled) * exact(exposure) / exact(position.exposure)
        is_top_up = exposure <= position.exposure and in_proportion > held
        if (is_top_up or in_proportion <= held) and in_proportion < quantity:
            quantity, note = in_proportion, f"exposure {exposure:.2f}, sized as {position.exposure:.2f} was"
        if quantity <= held < in_proportion:
            sizes = f"{quantity:.6g} {instrument.base} at this price and stop ({note}), and {plain(held)} is held"
            return _skip(signal, "size_reached", f"the signal comes to {sizes}; nothing is sold for it")
    notes.append(f"{symbol}: {note}")
    if quantity > abs(book.quantity(symbol)):
        if signal.expired(context.now):
            return _skip(signal, "expired", "the signal has expired")
        if not choice.score:
            return why_no_score(signal, settings)
    terms = EntryTerms(stop, signal.target, signal.time_limit_minutes, confidence, signal.leverage, choice.score)
    least = DEFAULT_MIN_CHANGE_PCT if sizing.min_change_pct is None else sizing.min_change_pct
    return TargetPosition(
        symbol, signal.strategy, direction * quantity, signal.exposure, terms, facts, least, is_top_up
    )


def _ignored_levels(signal: Signal, position: Position, adds: bool, ledger: Ledger) -> Iterator[Outcome]:
    """Yields a skip for each level of the signal that the open position does not have and will not get."""
    stop, target, only = signal.stop, signal.target, "a signal's levels take effect only with an entry or an add"
    differs = stop is not None and abs(stop - position.stop) >= ledger.instruments[signal.symbol].tick
    if stop is not None and differs and (not adds or (stop - position.stop) * position.direction < 0):
        why = "an add never moves it further away" if adds else only
        yield _skip(signal, "stop_ignored", f"the stop stays at {plain(position.stop)}, not {plain(stop)}: {why}")
    if target is not None and target != position.target and not adds:
        yield _skip(signal, "target_ignored", f"the take-profit is not set to {plain(target)}: {only}")


def _skip(signal: Signal, code: SkipCode, message: str) -> Outcome:
    return skipped(signal.symbol, signal.strategy, code, message)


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
    return signal.confidence * CONFIDENCE_PENALTY**against * CONFIDENCE_PENALTY**technical_is_old


def _value_at_full_exposure(signal: Signal, stop_distance: Decimal, book: Book) -> tuple[Decimal, str]:
    """Returns the value of a position at exposure 1, and a note that names the limit which sets it."""
    limits, mandate = book.settings.risk, book.settings.mandate(signal.strategy)
    risked = limits.risk_per_trade_pct / 100
    if signal.risk_fraction is not None:
        risked = min(risked, exact(signal.risk_fraction))
    largest = min(limits.max_position_pct, mandate.max_position_pct or limits.max_position_pct) / 100
    value = book.equity * min(largest, risked / stop_distance) * HEADROOM
    return (
        value,
        f"full size {value:.2f} ({'position_limit' if largest * stop_distance <= risked else 'risk_per_trade'})",
    )


def _size_multipliers(
    signal: Signal, confidence: float, facts: MarketFacts, context: SizingContext, book: Book
) -> dict[str, Decimal]:
    settings, sizing = book.settings, book.settings.sizing
    factors = {"exposure": exact(signal.exposure)}
    if sizing.by_confidence:
        factors["confidence"] = ONE if confidence >= 0.85 else Decimal("0.75") if confidence >= 0.70 else HALF
    if sizing.by_regime and "regime" in settings.context:
        factors["regime"] = size_factor(context.readings[signal.symbol].get("regime"))
    peak = book.ledger.risk.book.peak
    if sizing.by_drawdown and book.equity <= peak * (1 - settings.risk.half_size_drawdown_pct / 100):
        factors["drawdown"] = HALF
    if sizing.by_degradation and context.level:
        factors["degradation"] = HALF
    if any(book.correlated(facts.correlated, signal.direction)):
        factors["correlation"] = HALF
    return factors
