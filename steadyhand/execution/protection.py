"""Every position has a stop at the venue for what is held, or it is closed."""

import re
from dataclasses import replace
from datetime import datetime, timedelta
from decimal import Decimal

from steadyhand.errors import Unavailable
from steadyhand.execution.account import was_short
from steadyhand.execution.desk import Desk
from steadyhand.execution.filter_checks import (
    HALTED,
    is_halted,
    is_trading,
    listed_instrument,
    nears_band,
    reference_price,
)
from steadyhand.execution.orders import resolve, send, withdraw
from steadyhand.execution.pricing import known_prices, prices
from steadyhand.market.recorded import RecordedMarket
from steadyhand.model.instrument import Instrument
from steadyhand.model.intent import Intent, OrderRole, Proposal, client_id
from steadyhand.model.money import ZERO, plain
from steadyhand.model.orders import Order
from steadyhand.model.position import Position
from steadyhand.model.risk_state import EntryBlock
from steadyhand.portfolio.booking import sellable, sweep_dust
from steadyhand.portfolio.filters import allowed_stop, stop_obstacle
from steadyhand.portfolio.ledger import Ledger
from steadyhand.portfolio.stops import closing_side, on_tick, stop_limit
from steadyhand.risk.evidence import moved_stop_needs_confirming
from steadyhand.venues.filtering import FilteringVenue

STOPS_FAILING = "stops_failing"
STOP_RETRIAL = timedelta(hours=1)
"""Only a real stop can show that stops work again, so after this long one entry may try."""
_ROUNDS = 12
_KEPT = "kept, since a new stop would be refused"
_OUTSIDE_BAND = re.compile("PERCENT_PRICE|price band")
_WOULD_TRIGGER = re.compile("trigger", re.IGNORECASE)
_STEPS_NEARER = tuple(map(Decimal, ("0.1", "0.2", "0.3", "0.5", "0.5", "0.5")))
"""After each refusal for the price band, the share of its distance to the price by which the next stop is nearer."""


class Unprotectable(Exception):
    """No stop can be placed, so the position has to be closed."""


def is_protected(ledger: Ledger, position: Position) -> bool:
    return protects(ledger, ledger.working(position.symbol, "stop"), position)


def protects(ledger: Ledger, stop: Intent | None, position: Position) -> bool:
    if stop is None or stop.state != "open" or stop.order.trigger != position.stop:
        return False
    return _fits(ledger, stop, position)


async def protect(desk: Desk, symbol: str) -> None:
    """Take steps until the stop at the venue is the one that the ledger calls for, or the nearest that is allowed.

    `Throttled` passes upward with the stop still recorded: a rate limit is no reason to close a position.
    """
    opening = latest = await _opening_price(desk, symbol)
    nearer, steps = None, iter(_STEPS_NEARER)
    for _ in range(_ROUNDS):
        trading, reference, listed = await _venue_state(desk, symbol)
        async with desk.store.edit() as ledger:
            now = desk.clock.now()
            sweep_dust(ledger, symbol, now, opening)
            position, stop = ledger.positions.get(symbol), ledger.working(symbol, "stop")
            # A spot stop would lock the coins that the exit is selling. Its saga protects what it leaves.
            if ledger.working(symbol, "exit"):
                return
            price, instrument = latest or ledger.marks.get(symbol, ZERO), ledger.instruments[symbol]
            if stop is None and position:
                if not trading:
                    raise Unavailable(f"no stop can be placed for {symbol} now: {HALTED}")
                stop = _record_stop(ledger, position, _trigger(position, nearer, price, reference, instrument), now)
            if stop is None:
                return
            fits = position is not None and _fits(ledger, stop, position)
            if position and fits and stop.state == "open":
                _take_trigger(ledger, position, stop, now)
                _stops_work(ledger)
                return
            if position and instrument.filters and _still_serves(stop, position):
                obstacle = stop_obstacle(
                    position.quantity, position.stop, price, reference or price, listed or instrument
                )
                if obstacle := obstacle if trading else HALTED:
                    _keep(ledger, stop, obstacle, now)
                    return
        if not fits:
            await withdraw(desk, stop.id)
            continue
        stop = await resolve(desk, await send(desk, stop.id))
        if stop.state == "refused" and not desk.recorded:
            if not await is_trading(desk, symbol):
                raise Unavailable(f"no stop can be placed for {symbol} now: {HALTED}")
            # A stop that was moved and would trigger at once was moved from a price that is no longer true.
            overshot = position and stop.order.trigger != position.stop and _WOULD_TRIGGER.search(stop.note)
            if overshot or _OUTSIDE_BAND.search(stop.note):
                latest = await _current_price(desk, symbol) or price
                share = next(steps, None)
                nearer = None if overshot else _nearer_trigger(stop.order, latest, share, instrument)
                if nearer or (overshot and share):
                    continue
            elif (await desk.store.read()).instruments[symbol] != instrument or await was_short(desk, symbol):
                continue
        if stop.state == "refused" or (stop.state in ("abandoned", "cancelled") and stop.sends and not stop.withdrawn):
            raise Unprotectable(stop.note or "the venue cancelled the stop")
    raise Unavailable(f"the stop of {symbol} did not settle")


async def close_unprotected(desk: Desk, symbol: str) -> None:
    """Record an exit at market. A stop that is refused because the price has passed it is just a stop that was hit."""
    if is_halted(desk, symbol):
        return
    current, opening = await _current_price(desk, symbol), await _opening_price(desk, symbol)
    async with desk.store.edit() as ledger:
        position, now = ledger.positions.get(symbol), desk.clock.now()
        if position is None or is_protected(ledger, position) or ledger.working(symbol, "exit"):
            return
        if current:
            ledger.mark(symbol, current)
        if is_breached(position, ledger.marks[symbol]) or (opening and is_breached(position, opening)):
            record_exit(ledger, position, "stop", now)
            return
        if "*" not in ledger.risk.blocks:
            ledger.log_event(
                now, "unprotected", f"no stop can be placed for {symbol}: closing it at market", alert=True
            )
            ledger.risk.blocks["*"] = EntryBlock(
                STOPS_FAILING, f"a stop for {symbol} could not be placed", now + STOP_RETRIAL
            )
        record_exit(ledger, position, "unprotected", now)


def is_breached(position: Position, price: Decimal) -> bool:
    return price <= position.stop if position.quantity > ZERO else price >= position.stop


def record_exit(ledger: Ledger, position: Position, reason: str, now: datetime, seen: Decimal | None = None) -> None:
    side, quantity = closing_side(position.direction), abs(position.quantity)
    order = Order(_next_id(ledger, now), position.symbol, side, quantity, reduce_only=True, seen_price=seen)
    _record(ledger, order, "exit", position, reason, now)


async def _current_price(desk: Desk, symbol: str) -> Decimal | None:
    known = known_prices(await desk.store.read(), desk.settings)
    return (await prices(desk.market, [symbol], desk.clock, known)).get(symbol)


async def _opening_price(desk: Desk, symbol: str) -> Decimal | None:
    """On recorded bars the ledger has the last close, while the venue takes or refuses an order at this price."""
    quote = await desk.market.dealing(symbol, desk.clock.now()) if isinstance(desk.market, RecordedMarket) else None
    return quote.price if quote else None


async def _venue_state(desk: Desk, symbol: str) -> tuple[bool, Decimal | None, Instrument | None]:
    """Whether the market takes orders, the centre of its price band, and its listing. Each only when it matters."""
    if not isinstance(desk.venue, FilteringVenue):
        return True, None, None
    ledger = await desk.store.read()
    position, stop = ledger.positions.get(symbol), ledger.working(symbol, "stop")
    if position is None or (stop and _fits(ledger, stop, position)):
        return True, None, None
    # A ledger of release 0.1.0 has no filters.
    unknown = ledger.instruments[symbol].filters is None
    if (stop or unknown or is_halted(desk, symbol)) and not await is_trading(desk, symbol):
        return False, None, None
    reference = await reference_price(desk, symbol) if stop or unknown or nears_band(ledger, symbol) else None
    return True, reference, await listed_instrument(desk, symbol) if stop else None


def _trigger(
    position: Position, nearer: Decimal | None, price: Decimal, reference: Decimal | None, instrument: Instrument
) -> Decimal:
    """The position's stop, moved as far towards the price as the venue's limits require and never up to it."""
    direction = position.direction
    wanted = on_tick(nearer or position.stop, direction, instrument)
    if (wanted - position.stop) * direction < 0:
        wanted = position.stop
    for centre in filter(None, (reference, price)):
        trigger = allowed_stop(wanted, direction, centre, instrument)
        if (price - trigger) * direction > 0 and (nearer or not moved_stop_needs_confirming(trigger, wanted, price)):
            return trigger
    return wanted


def _nearer_trigger(refused: Order, price: Decimal, share: Decimal | None, instrument: Instrument) -> Decimal | None:
    """The next trigger to try after a refusal for the price band. None if there is no room for one."""
    if share is None or (trigger := refused.trigger) is None:
        return None
    nearer = on_tick(trigger + (price - trigger) * share, -refused.direction, instrument)
    return nearer if (nearer - price) * refused.direction > 0 else None


def _take_trigger(ledger: Ledger, position: Position, stop: Intent, now: datetime) -> None:
    """A stop that had to be nearer becomes the position's once it rests. It never moves back out."""
    trigger = stop.order.trigger
    if trigger is None or trigger == position.stop:
        return
    ledger.positions[position.symbol] = replace(position, stop=trigger)
    if abs(trigger - position.stop) >= ledger.instruments[position.symbol].tick:
        message = (
            f"the stop of {position.symbol} rests at {plain(trigger)} instead of {plain(position.stop)}, "
            "which is outside the venue's price band"
        )
        ledger.log_event(now, "stop_moved", message, alert=True)


def _still_serves(stop: Intent, position: Position) -> bool:
    """Whether the stop rests and would close nothing but the position, so that it is better than none."""
    if stop.state != "open" or stop.withdrawn or stop.triggered or stop.order.direction == position.direction:
        return False
    return stop.order.quantity - stop.filled <= abs(position.quantity)


def _keep(ledger: Ledger, stop: Intent, obstacle: str, now: datetime) -> None:
    if stop.note != _KEPT:
        ledger.save_intent(replace(stop, note=_KEPT))
        order = stop.order
        kept = f"the stop for {plain(order.quantity)} {order.symbol} at {plain(order.trigger or ZERO)}"
        ledger.log_event(now, "stop_kept", f"{kept} stays, since a new one would be refused: {obstacle}", alert=True)


def _fits(ledger: Ledger, stop: Intent, position: Position) -> bool:
    """Whether the order is for what is held, at the position's stop or nearer to the price."""
    order = stop.order
    if stop.withdrawn or order.trigger is None or order.direction == position.direction:
        return False
    if order.trigger != position.stop and (order.trigger - position.stop) * position.direction < 0:
        return False
    return ZERO <= abs(position.quantity) - (order.quantity - stop.filled) < ledger.instruments[order.symbol].step


def _record_stop(ledger: Ledger, position: Position, trigger: Decimal, now: datetime) -> Intent | None:
    symbol = position.symbol
    limit = stop_limit(trigger, position.direction, ledger.instruments[symbol])
    if not (quantity := sellable(ledger, symbol, limit)):
        if ledger.working(symbol, "entry"):
            return None
        raise Unprotectable("the position is too small for a stop")
    side = closing_side(position.direction)
    order = Order(_next_id(ledger, now), symbol, side, quantity, "stop", limit, trigger, reduce_only=True)
    return _record(ledger, order, "stop", position, "stop", now)


def _record(ledger: Ledger, order: Order, role: OrderRole, position: Position, reason: str, now: datetime) -> Intent:
    return ledger.save_intent(
        Intent(Proposal(order, role, position.strategy, reason, now, ledger.marks[order.symbol]), order)
    )


def _next_id(ledger: Ledger, now: datetime) -> str:
    ledger.cursors.guard_order_count += 1
    return client_id(ledger.id, now.timestamp(), ledger.cursors.guard_order_count)


def _stops_work(ledger: Ledger) -> None:
    block = ledger.risk.blocks.get("*")
    if block and block.code == STOPS_FAILING:
        del ledger.risk.blocks["*"]
