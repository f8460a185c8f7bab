"""The filters that Binance publishes for a market, as an instrument's."""

from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal, InvalidOperation
from typing import Any

from steadyhand.model.instrument import Filters, Instrument
from steadyhand.model.money import ZERO

_STOP_TYPES = {"STOP_LOSS", "STOP_LOSS_LIMIT"}


def with_filters(instrument: Instrument, listing: Mapping[str, Any]) -> Instrument:
    """Add the market's filters. A position must be closable at market, so market orders' steps bind all orders."""
    rows = listing.get("filters") or []

    def number(kind: str, name: str) -> Decimal:
        return filter_value(rows, kind, name)

    def band(side: str, way: str) -> Decimal:
        both = number("PERCENT_PRICE_BY_SIDE", f"{side}Multiplier{way}"), number("PERCENT_PRICE", f"multiplier{way}")
        return (max if way == "Down" else min)(filter(None, both), default=ZERO)

    spot, types = not instrument.perpetual, {*(listing.get("orderTypes") or ["STOP_LOSS_LIMIT"])}
    max_notional, min_price = number("NOTIONAL", "maxNotional"), number("PRICE_FILTER", "minPrice")
    filters = Filters(
        min_price=min_price,
        max_price=number("PRICE_FILTER", "maxPrice"),
        # On perpetuals the band only keeps an order from paying too much.
        buy_floor=band("bid", "Down") if spot else ZERO,
        buy_ceiling=band("bid", "Up"),
        sell_floor=band("ask", "Down"),
        sell_ceiling=band("ask", "Up") if spot else ZERO,
        max_quantity=number("LOT_SIZE", "maxQty"),
        max_market_quantity=number("MARKET_LOT_SIZE", "maxQty"),
        max_notional=max_notional,
        max_market_notional=max_notional if any(row.get("applyMaxToMarket") for row in rows) else ZERO,
        max_position=number("MAX_POSITION", "maxPosition"),
        takes_stops=not spot or bool(types & _STOP_TYPES),
        market_stops=not spot or "STOP_LOSS" in types,
    )
    return replace(
        instrument,
        step=max(instrument.step, number("MARKET_LOT_SIZE", "stepSize").normalize()),
        min_quantity=max(instrument.min_quantity, number("MARKET_LOT_SIZE", "minQty").normalize()),
        min_notional=max(instrument.min_notional, number("NOTIONAL", "minNotional")),
        filters=filters,
    )


def filter_value(rows: list[dict[str, Any]], kind: str, *names: str) -> Decimal:
    """Return a filter's number under any of these names, or zero, which turns a rule off at Binance too."""
    values = (row[name] for row in rows if row.get("filterType") == kind for name in names if name in row)
    try:
        value = Decimal(str(next(values, 0)))
    except InvalidOperation:
        return ZERO
    return value if value.is_finite() and value > 0 else ZERO
