"""Placing a stop loss on live prices, where a market can be halted, change its filters, or have a price band."""

import re
from dataclasses import dataclass
from decimal import Decimal

from steadyhand.errors import Unavailable
from steadyhand.execution.account import correct_shortfall
from steadyhand.execution.filter_checks import HALTED, is_trading, nears_band, reference_price
from steadyhand.execution.stop_loss import MarketState, StopPlacer, covers, current_price, stop_fits
from steadyhand.model.instrument import Instrument
from steadyhand.model.intent import Intent
from steadyhand.model.orders import Order
from steadyhand.model.position import Position
from steadyhand.portfolio.stops import on_tick

_OUTSIDE_BAND = re.compile("PERCENT_PRICE|price band")
_WOULD_TRIGGER = re.compile("trigger", re.IGNORECASE)
_STEPS_NEARER = tuple(map(Decimal, ("0.1", "0.2", "0.3", "0.5", "0.5", "0.5")))
"""After each refusal for the price band, the next stop is nearer to the price by this share of its distance."""


@dataclass
class LiveStopPlacer(StopPlacer):
    price_refusals: int = 0

    async def _market_state(self) -> MarketState:
        """Ask the venue only for what matters to this stop."""
        desk, symbol, ledger = self.desk, self.symbol, await self.desk.store.read()
        position, stop = ledger.positions.get(symbol), ledger.working(symbol, "stop")
        if position is None or (stop and stop_fits(ledger, stop, position)):
            return MarketState()
        if stop and covers(ledger, stop, position) and not desk.venue.take_room_to_move_stop():
            return MarketState(may_move_stop=False)
        # A ledger of release 0.1.0 has no filters.
        unknown = ledger.instruments[symbol].filters is None
        if (stop or unknown or desk.venue.is_halted(symbol)) and not await is_trading(desk, symbol):
            return MarketState(trading=False)
        centre = await reference_price(desk, symbol) if stop or unknown or nears_band(ledger, symbol) else None
        return MarketState(True, centre, await desk.venue.current_instrument(symbol) if stop else None)

    async def _should_retry(self, refused: Intent, position: Position, instrument: Instrument) -> bool:
        """Tell whether a nearer trigger, new filters or a corrected quantity could make the venue take the stop."""
        desk, symbol = self.desk, self.symbol
        if not await is_trading(desk, symbol):
            raise Unavailable(f"no stop can be placed for {symbol} now: {HALTED}")
        # A stop that was moved and would trigger at once was moved from a price that is no longer true.
        overshot = refused.order.trigger != position.stop and _WOULD_TRIGGER.search(refused.note)
        if not (overshot or _OUTSIDE_BAND.search(refused.note)):
            return (await desk.store.read()).instruments[symbol] != instrument or await correct_shortfall(desk, symbol)
        if self.price_refusals == len(_STEPS_NEARER):
            return False
        self.price = await current_price(desk, symbol) or self.price or (await desk.store.read()).marks[symbol]
        share, self.price_refusals = _STEPS_NEARER[self.price_refusals], self.price_refusals + 1
        self.nearer_trigger = None if overshot else _nearer_trigger(refused.order, self.price, share, instrument)
        return bool(overshot or self.nearer_trigger)


def _nearer_trigger(refused: Order, price: Decimal, share: Decimal, instrument: Instrument) -> Decimal | None:
    """Return the next trigger to try after a refusal for the price band, or None if there is no room for one."""
    if (trigger := refused.trigger) is None:
        return None
    nearer = on_tick(trigger + (price - trigger) * share, -refused.direction, instrument)
    return nearer if (nearer - price) * refused.direction > 0 else None
