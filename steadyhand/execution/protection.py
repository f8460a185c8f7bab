"""Every position has a stop at the venue for what is held, or it is closed."""

from datetime import datetime, timedelta
from decimal import Decimal

from steadyhand.errors import Unavailable
from steadyhand.execution.account import was_short
from steadyhand.execution.desk import Desk
from steadyhand.execution.orders import resolve, send, withdraw
from steadyhand.execution.pricing import known_prices, prices
from steadyhand.market.recorded import RecordedMarket
from steadyhand.model.intent import Intent, Proposal, Role, client_id
from steadyhand.model.money import ZERO
from steadyhand.model.orders import Order
from steadyhand.model.position import Position
from steadyhand.model.standing import Block
from steadyhand.portfolio.booking import sellable, sweep_dust
from steadyhand.portfolio.ledger import Ledger
from steadyhand.portfolio.stops import closing_side, stop_limit

STOPS_FAILING = "stops_failing"
STOP_RETRIAL = timedelta(hours=1)
"""Only a real stop can show that stops work again, so after this long one entry may try."""
_ROUNDS = 12


class Unprotectable(Exception):
    """No stop can be placed, so the position has to be closed."""


def is_protected(ledger: Ledger, position: Position) -> bool:
    return protects(ledger, ledger.working(position.symbol, "stop"), position)


def protects(ledger: Ledger, stop: Intent | None, position: Position) -> bool:
    return stop is not None and stop.state == "open" and _fits(ledger, stop, position)


async def protect(desk: Desk, symbol: str) -> None:
    """Take steps until the stop at the venue is the one that the ledger calls for."""
    opening = await _opening_price(desk, symbol)
    for _ in range(_ROUNDS):
        async with desk.store.edit() as ledger:
            now = desk.clock.now()
            sweep_dust(ledger, symbol, now, opening)
            position, stop = ledger.positions.get(symbol), ledger.working(symbol, "stop")
            # A spot stop would lock the coins that the exit is selling. Its saga protects what it leaves.
            if ledger.working(symbol, "exit"):
                return
            if stop is None and position:
                stop = _record_stop(ledger, position, now)
            if stop is None:
                return
            instrument = ledger.instruments[symbol]
            fits = position is not None and _fits(ledger, stop, position)
            if fits and stop.state == "open":
                _stops_work(ledger)
                return
        if not fits:
            await withdraw(desk, stop.id)
            continue
        stop = await resolve(desk, await send(desk, stop.id))
        if stop.state == "refused" and not desk.recorded:
            renewed = (await desk.store.read()).instruments[symbol] != instrument
            if renewed or await was_short(desk, symbol):
                continue
        if stop.state == "refused" or (stop.state in ("abandoned", "cancelled") and stop.sends and not stop.withdrawn):
            raise Unprotectable(stop.note or "the venue cancelled the stop")
    raise Unavailable(f"the stop of {symbol} did not settle")


async def close_unprotected(desk: Desk, symbol: str) -> None:
    """Record an exit at market. A stop that is refused because the price has passed it is just a stop that was hit."""
    known = known_prices(await desk.store.read(), desk.settings)
    current, opening = await prices(desk.market, [symbol], desk.clock, known), await _opening_price(desk, symbol)
    async with desk.store.edit() as ledger:
        position, now = ledger.positions.get(symbol), desk.clock.now()
        if position is None or is_protected(ledger, position) or ledger.working(symbol, "exit"):
            return
        if symbol in current:
            ledger.mark(symbol, current[symbol])
        if is_breached(position, ledger.marks[symbol]) or (opening and is_breached(position, opening)):
            record_exit(ledger, position, "stop", now)
            return
        if "*" not in ledger.standing.blocks:
            ledger.report(now, "unprotected", f"no stop can be placed for {symbol}: closing it at market", alert=True)
            ledger.standing.blocks["*"] = Block(
                STOPS_FAILING, f"a stop for {symbol} could not be placed", now + STOP_RETRIAL
            )
        record_exit(ledger, position, "unprotected", now)


def is_breached(position: Position, price: Decimal) -> bool:
    return price <= position.stop if position.quantity > ZERO else price >= position.stop


def record_exit(ledger: Ledger, position: Position, reason: str, now: datetime, seen: Decimal | None = None) -> None:
    side, quantity = closing_side(position.direction), abs(position.quantity)
    order = Order(_next_id(ledger, now), position.symbol, side, quantity, reduce_only=True, seen_price=seen)
    _record(ledger, order, "exit", position, reason, now)


async def _opening_price(desk: Desk, symbol: str) -> Decimal | None:
    """On recorded bars the ledger has the last close, while the venue takes or refuses an order at this price."""
    quote = await desk.market.dealing(symbol, desk.clock.now()) if isinstance(desk.market, RecordedMarket) else None
    return quote.price if quote else None


def _fits(ledger: Ledger, stop: Intent, position: Position) -> bool:
    order = stop.order
    if stop.withdrawn or order.trigger != position.stop or order.direction == position.direction:
        return False
    return ZERO <= abs(position.quantity) - (order.quantity - stop.filled) < ledger.instruments[order.symbol].step


def _record_stop(ledger: Ledger, position: Position, now: datetime) -> Intent | None:
    symbol = position.symbol
    limit = stop_limit(position.stop, position.direction, ledger.instruments[symbol])
    if not (quantity := sellable(ledger, symbol, limit)):
        if ledger.working(symbol, "entry"):
            return None
        raise Unprotectable("the position is too small for a stop")
    side = closing_side(position.direction)
    order = Order(_next_id(ledger, now), symbol, side, quantity, "stop", limit, position.stop, reduce_only=True)
    return _record(ledger, order, "stop", position, "stop", now)


def _record(ledger: Ledger, order: Order, role: Role, position: Position, reason: str, now: datetime) -> Intent:
    return ledger.put(Intent(Proposal(order, role, position.strategy, reason, now, ledger.marks[order.symbol]), order))


def _next_id(ledger: Ledger, now: datetime) -> str:
    ledger.sequence += 1
    return client_id(ledger.id, now.timestamp(), ledger.sequence)


def _stops_work(ledger: Ledger) -> None:
    block = ledger.standing.blocks.get("*")
    if block and block.code == STOPS_FAILING:
        del ledger.standing.blocks["*"]
