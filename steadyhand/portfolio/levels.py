"""The stop and target of an entry, and the changes that a strategy makes to those of an open position."""

from collections.abc import Iterator
from decimal import Decimal

from steadyhand.model.intent import EntryTerms, OrderRole, Proposal, client_id
from steadyhand.model.money import exact, moved, plain
from steadyhand.model.orders import Order
from steadyhand.model.outcome import Outcome, skip_of
from steadyhand.model.position import Position
from steadyhand.model.signal import Signal, is_adjustment
from steadyhand.portfolio.filters import allowed_stop
from steadyhand.portfolio.ledger import Ledger
from steadyhand.portfolio.manual_stop import manual_stop_objection
from steadyhand.portfolio.planner import Planner
from steadyhand.portfolio.stops import closing_side, on_tick
from steadyhand.settings.desk import Settings
from steadyhand.strategies.agent import Reading
from steadyhand.strategies.market_data import facts_of

_WIDEST_DEFAULT_STOP = Decimal("0.5")


def entry_stop(signal: Signal, planner: Planner) -> Decimal | Outcome:
    """Returns the stop that the position will have after the signal's entry or add, or why there can be none."""
    symbol, direction, ledger = signal.symbol, signal.direction, planner.ledger
    instrument, readings = ledger.instruments[symbol], planner.context.readings.get(symbol, {})
    if "market_data" not in readings or symbol not in ledger.marks:
        return skip_of(signal, "no_market", f"{symbol} has no candles yet")
    if instrument.quote not in ledger.prices:
        return skip_of(signal, "no_market", f"{instrument.quote} has no price in {ledger.currency} yet")
    stop = _wanted_stop(signal, ledger.marks[symbol], readings.get("technical"), planner.settings)
    if holding := planner.book.holdings.get(symbol):
        if holding.quantity * direction < 0:
            return skip_of(signal, "order_in_flight", f"an opposite entry in {symbol} has not ended")
        if signal.moves_levels:
            stop = signal.stop or holding.stop
        else:
            stop = holding.stop if stop is None else (max if direction > 0 else min)(stop, holding.stop)
        if (position := ledger.positions.get(symbol)) and manual_stop_objection(position, stop):
            stop = holding.stop
    if stop is None:
        return skip_of(signal, "no_stop", "no stop can be set without a technical reading")
    return on_tick(stop, direction, instrument)


def level_changes(signal: Signal, position: Position, planner: Planner) -> Iterator[Proposal | Outcome]:
    """Yields the changes to the position's levels. A wider stop stands alone, so that its veto holds nothing up."""
    symbol, direction, ledger = position.symbol, position.direction, planner.ledger
    instrument = ledger.instruments[symbol]
    stop = on_tick(signal.stop, direction, instrument) if signal.stop else position.stop
    if objection := manual_stop_objection(position, stop):
        yield skip_of(signal, "stop_ignored", f"the stop is not moved to {plain(stop)}: {objection}")
        stop = position.stop
    tighter = stop if (stop - position.stop) * direction > 0 else None
    target = signal.target if signal.target != position.target else None
    if tighter or target:
        yield _level_change("adjust", signal, position, tighter, target, planner)
    if (stop - position.stop) * direction < 0:
        allowed = allowed_stop(stop, direction, ledger.marks[symbol], instrument)
        if allowed != stop:
            yield skip_of(signal, "venue_filter", f"a stop at {plain(stop)} is outside the venue's price limits")
        elif "market_data" not in planner.context.readings.get(symbol, {}):
            yield skip_of(signal, "no_market", f"the stop is not moved further away while {symbol} has no candles")
        else:
            yield _level_change("widen", signal, position, stop, None, planner)


def ignored_levels(signal: Signal, position: Position, adds: bool, ledger: Ledger) -> Iterator[Outcome]:
    """Yields a skip for each level of the signal that the open position does not have and will not get."""
    stop, target, only = signal.stop, signal.target, "without adjust, levels take effect only with an entry or an add"
    differs = stop is not None and abs(stop - position.stop) >= ledger.instruments[signal.symbol].tick_at(stop)
    objection = manual_stop_objection(position, stop) if stop is not None and adds else None
    if stop is not None and differs and (objection or not adds or (stop - position.stop) * position.direction < 0):
        why = objection or ("an add never moves it further away" if adds else only)
        yield skip_of(signal, "stop_ignored", f"the stop stays at {plain(position.stop)}, not {plain(stop)}: {why}")
    if target is not None and target != position.target and not adds:
        yield skip_of(signal, "target_ignored", f"the take-profit is not set to {plain(target)}: {only}")


def _level_change(
    role: OrderRole, signal: Signal, position: Position, stop: Decimal | None, target: Decimal | None, planner: Planner
) -> Proposal:
    symbol, context, ledger = position.symbol, planner.context, planner.ledger
    order_id, side = client_id(ledger.id, context.time.timestamp(), symbol, role), closing_side(position.direction)
    order = Order(order_id, symbol, side, abs(position.quantity), "stop", trigger=stop, reduce_only=True)
    facts = (
        facts_of(context.readings[symbol]["market_data"], context.time, planner.settings) if role == "widen" else None
    )
    # A target's tag says why the position is held, and would mislead as the tag of its stop.
    tag = signal.tag if is_adjustment(signal) else ""
    return Proposal(
        order, role, position.strategy, "signal", context.now, ledger.marks[symbol],
        terms=EntryTerms(stop or position.stop, target), facts=facts, cycle=context.cycle, tag=tag,
        position_id=position.entry_id,
    )  # fmt: skip


def _wanted_stop(signal: Signal, price: Decimal, technical: Reading | None, settings: Settings) -> Decimal | None:
    if signal.stop is not None:
        return signal.stop
    if settings.sizing.stop_pct is not None:
        return moved(price, -signal.direction, settings.sizing.stop_pct)
    if technical is None:
        return None
    return price - signal.direction * min(
        settings.sizing.stop_atr * exact(technical["atr"]), price * _WIDEST_DEFAULT_STOP
    )
