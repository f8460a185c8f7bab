"""Sizes a `Target` and an adjustment. Both say how much they want, so only the risk limits can make them smaller."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from decimal import Decimal

from steadyhand.model.intent import EntryTerms, MarketFacts
from steadyhand.model.money import HUNDRED, ZERO, exact
from steadyhand.model.outcome import Outcome, met, skip_of
from steadyhand.model.position import Position
from steadyhand.model.signal import Signal, is_adjustment
from steadyhand.portfolio.arbitration import Choice, why_no_score
from steadyhand.portfolio.ledger import credit
from steadyhand.portfolio.levels import entry_stop
from steadyhand.portfolio.planner import HEADROOM, Planner, Room, TargetPosition
from steadyhand.strategies.market_data import facts_of

DEFAULT_MIN_CHANGE_PCT = Decimal(5)


def size_target(
    choice: Choice, position: Position | None, planner: Planner, notes: list[str]
) -> TargetPosition | Outcome:
    """Returns the position that a target or an adjustment comes to, or why it leads to no order."""
    signal, context, settings = choice.signal, planner.context, planner.settings
    symbol, direction, least = signal.symbol, signal.direction, settings.sizing.min_change_pct
    if signal.keeps_size:
        return met(symbol, signal.strategy)
    stop = entry_stop(signal, planner)
    if isinstance(stop, Outcome) and not position:
        return stop
    price = planner.ledger.marks[symbol]
    if signal.weight is None and position:
        quantity, note = _adjusted_quantity(position, signal.exposure, price)
    else:
        capital = planner.book.equity * (settings.mandate(signal.strategy).capital_pct or HUNDRED) / 100
        quantity = exact(signal.weight) * capital / (price * planner.ledger.rate(symbol))
        note = f"{signal.weight:.2%} of the strategy's capital of {capital:.2f}"
    notes.append(f"{symbol}: {note}")
    target = TargetPosition(
        symbol, signal.strategy, direction * quantity, signal.exposure,
        min_change_pct=DEFAULT_MIN_CHANGE_PCT if least is None else least, tag=signal.tag,
    )  # fmt: skip
    if quantity <= abs(planner.book.quantity(symbol)):
        return target
    if isinstance(stop, Outcome):
        return stop
    if signal.expired(context.now):
        return skip_of(signal, "expired", "the signal has expired")
    if not choice.score:
        return why_no_score(signal, settings)
    target.terms = EntryTerms(stop, signal.target or (position.target if position else None), score=choice.score)
    target.position_id = position.entry_id if position and is_adjustment(signal) else None
    target.facts = facts_of(
        context.readings[symbol]["market_data"], context.time, settings, context.correlated.get(symbol, ())
    )
    target.limits, target.is_top_up = tuple(_position_limits(signal, stop, target.facts, planner)), position is not None
    return target


def shrunk_alike(purchases: Sequence[TargetPosition], planner: Planner) -> list[TargetPosition]:
    """Returns the purchases, largest first, each limited to the same share of itself where their room is short."""
    ordered = sorted(purchases, key=lambda target: -target.exposure)
    most, positions = planner.settings.risk.max_positions, set(planner.book.holdings)
    quantities: dict[str, Decimal] = {}
    for target in ordered:
        has_place = most is None or target.symbol in positions or len(positions) < most
        if has_place and (quantity := planner.purchase_for(target)):
            quantities[target.symbol] = quantity
            positions.add(target.symbol)
    rooms = {target.symbol: list(planner.shared_room(target)) for target in ordered if target.symbol in quantities}
    needed: dict[str, Decimal] = {}
    for symbol, quantity in quantities.items():
        for room in rooms[symbol]:
            credit(needed, room.name, quantity * room.unit)

    def shares(symbol: str) -> Iterator[Room]:
        for room in rooms.get(symbol, ()):
            yield Room(quantities[symbol] * max(room.free, ZERO) / needed[room.name], room.code, room.name)

    return [replace(target, limits=(*target.limits, *shares(target.symbol))) for target in ordered]


def _adjusted_quantity(position: Position, exposure: float, price: Decimal) -> tuple[Decimal, str]:
    """Sales go by quantity and adds by cost, so equal steps of exposure sell equal amounts or spend equal sums."""
    held, before = abs(position.quantity), position.held_exposure
    ratio, note = exact(exposure) / exact(before), f"exposure {exposure:.2f}, in proportion to the {before:.2f} held"
    return (held * ratio if exposure <= position.exposure else held + abs(position.cost) * (ratio - 1) / price), note


def _position_limits(signal: Signal, stop: Decimal, facts: MarketFacts, planner: Planner) -> Iterator[Room]:
    """Yields what each of the limits on one position or one order still allows."""
    symbol, ledger, limits = signal.symbol, planner.ledger, planner.settings.risk
    price, held = ledger.marks[symbol], abs(planner.book.quantity(symbol))
    percent = planner.book.equity / 100 * HEADROOM / ledger.rate(symbol)
    entry = planner.limit_price(symbol, signal.direction)
    # A stop on the wrong side gives no size to cut to. Risk vetoes the order, and names the cause.
    if (price - stop) * signal.direction > 0:
        distance = max(abs(entry - stop), abs(price - stop))
        yield Room(limits.risk_per_trade_pct * percent / distance - held, "risk_per_trade", "risk.risk_per_trade_pct")
    yield Room(limits.max_position_pct * percent / price - held, "position_limit", "risk.max_position_pct")
    if largest := planner.settings.mandate(signal.strategy).max_position_pct:
        yield Room(largest * percent / price - held, "mandate_position", "the mandate's max_position_pct")
    yield planner.liquid_room(facts)
