"""What a venue's filters allow, worked out before an order is sent and before a stop is cancelled."""

from decimal import Decimal

from steadyhand.model.instrument import Instrument
from steadyhand.model.money import ONE, ZERO, plain, round_down, round_up
from steadyhand.model.orders import Order
from steadyhand.model.position import Position
from steadyhand.portfolio.stops import STOP_LIMIT_GAP, closing_side, on_tick, stop_limit

BAND_MARGIN = Decimal("1.005")
"""A stop stays this far inside the price band, which moves while the order is on its way."""


def allowed_stop(stop: Decimal, direction: int, reference: Decimal, instrument: Instrument) -> Decimal:
    """Returns the stop, or else the farthest one whose limit the venue takes. `reference` is the band's centre."""
    filters, tick = instrument.filters, instrument.tick
    if filters is not None and direction > 0:
        # A perpetual's stop has no limit price, so the band does not bind it.
        band = ZERO if instrument.perpetual else reference * BAND_MARGIN * filters.sell_floor
        stop = max(stop, round_up(max(band, filters.min_price), tick) / (1 - STOP_LIMIT_GAP))
    elif filters is not None and filters.max_price:
        stop = min(stop, round_down(filters.max_price, tick) / (1 + STOP_LIMIT_GAP))
    return on_tick(stop, direction, instrument)


def largest_order(instrument: Instrument, price: Decimal, *, at_market: bool) -> Decimal | None:
    """Returns the largest quantity of one order, or None if the venue sets no limit."""
    if (filters := instrument.filters) is None:
        return None
    notional = filters.max_market_notional if at_market else filters.max_notional
    limits = (filters.max_quantity, filters.max_market_quantity if at_market else ZERO, price and notional / price)
    return min((round_down(limit, instrument.step) for limit in limits if limit), default=None)


def largest_position(instrument: Instrument, price: Decimal) -> Decimal | None:
    """Returns the largest quantity that the account may hold, and that one stop and one exit can close."""
    if instrument.filters is None:
        return None
    orders = (largest_order(instrument, price, at_market=at_market) for at_market in (False, True))
    return min((limit for limit in (*orders, instrument.filters.max_position) if limit), default=None)


def order_obstacle(order: Order, reference: Decimal, instrument: Instrument) -> str | None:
    """Returns which of the venue's price limits or maximums the order breaks, if any."""
    if (filters := instrument.filters) is None:
        return None
    for price in filter(None, (order.price, order.trigger)):
        if price < filters.min_price or ZERO < filters.max_price < price:
            return f"{plain(price)} is outside the prices that the venue takes"
    if order.price and not (instrument.perpetual and order.kind == "stop"):
        buying = order.side == "buy"
        floor, ceiling = (
            (filters.buy_floor, filters.buy_ceiling) if buying else (filters.sell_floor, filters.sell_ceiling)
        )
        if order.price < reference * floor or ZERO < reference * ceiling < order.price:
            return f"{plain(order.price)} is outside the venue's price band around {reference:.8g}"
    at_market = order.kind == "market" or (order.kind == "stop" and filters.market_stops)
    largest = largest_order(instrument, order.price or reference, at_market=at_market)
    if largest is not None and order.quantity > largest:
        return f"{plain(order.quantity)} is over the venue's largest order of {plain(largest)}"
    return None


def stop_obstacle(
    quantity: Decimal, stop: Decimal, price: Decimal, reference: Decimal, instrument: Instrument
) -> str | None:
    """Returns why no stop could rest for this signed quantity, at `stop` or nearer to the price."""
    direction, held = 1 if quantity > 0 else -1, round_down(abs(quantity), instrument.step)
    if instrument.filters and not instrument.filters.takes_stops:
        return "the venue takes no stop orders in this market"
    trigger = allowed_stop(stop, direction, reference, instrument)
    if trigger != on_tick(stop, direction, instrument) and (price - trigger) * direction <= 0:
        return f"the venue's price limits leave no room for a stop at a price of {plain(price)}"
    limit = stop_limit(trigger, direction, instrument)
    if not (instrument.perpetual or instrument.tradable(held, limit)):
        return f"a stop for {plain(held)} at {plain(limit)} is under the venue's minimum"
    order = Order("", instrument.symbol, closing_side(direction), held, "stop", limit, trigger)
    return order_obstacle(order, reference, instrument)


def exit_obstacle(
    position: Position, quantity: Decimal, price: Decimal, reference: Decimal, instrument: Instrument
) -> str | None:
    """Returns why the venue would refuse to close this much at market, or refuse a stop for the rest."""
    held = abs(position.quantity)
    closed = round_down(min(quantity, held), instrument.step)
    if not (instrument.perpetual or instrument.tradable(closed, min(price, reference))):
        return f"{plain(closed)} is under the venue's minimum"
    if held - closed < instrument.step:
        return None
    return stop_obstacle(position.direction * (held - closed), position.stop, price, reference, instrument)


def first_exit_quantity(quantity: Decimal, price: Decimal, instrument: Instrument) -> Decimal:
    """Returns how much of an exit one market order can carry. The parts are equal, so that the last is not dust."""
    largest = largest_order(instrument, price * BAND_MARGIN, at_market=True)
    if not largest or quantity <= largest:
        return quantity
    return round_up(quantity / round_up(quantity / largest, ONE), instrument.step)
