"""The filters of a Binance market: how it lists them, and which one an order fails. Zero turns a rule off."""

from dataclasses import dataclass
from decimal import Decimal as D


def text(amount):
    return f"{amount or D(0):.8f}"


@dataclass
class SpotFilters:
    status: str = "TRADING"
    min_price: D = D(0)
    """It is never under one tick."""
    max_price: D = D(1_000_000)
    bid_band: tuple = (D("0.2"), D("1.2"))
    ask_band: tuple = (D("0.8"), D(5))
    by_side: bool = True
    """Otherwise `ask_band` binds both sides, as PERCENT_PRICE."""
    max_quantity: D = D(9_000_000)
    market_step: D = D(0)
    market_min: D = D(0)
    market_max: D = D(1_000_000)
    max_notional: D = D(9_000_000)
    """Zero lists the older MIN_NOTIONAL in place of NOTIONAL."""
    min_binds_market: bool = True
    max_binds_market: bool = False
    max_orders: int = 200
    max_algo_orders: int = 5
    max_position: D = D(0)

    def shared_rows(self, market):
        return {
            "PRICE_FILTER": {
                "minPrice": text(max(self.min_price, market.tick)),
                "maxPrice": text(self.max_price),
                "tickSize": text(market.tick),
            },
            "LOT_SIZE": _lots(market.step, self.max_quantity, market.step),
            "MARKET_LOT_SIZE": _lots(self.market_min, self.market_max, self.market_step),
        }

    def rows(self, market):
        rows, least = self.shared_rows(market), {"minNotional": text(market.min_notional), "avgPriceMins": 5}
        if self.by_side:
            band = _band("bidMultiplier", self.bid_band) | _band("askMultiplier", self.ask_band)
            rows["PERCENT_PRICE_BY_SIDE"] = band | {"avgPriceMins": 5}
        else:
            rows["PERCENT_PRICE"] = _band("multiplier", self.ask_band) | {"avgPriceMins": 5}
        if self.max_notional:
            flags = {"applyMinToMarket": self.min_binds_market, "applyMaxToMarket": self.max_binds_market}
            rows["NOTIONAL"] = least | flags | {"maxNotional": text(self.max_notional)}
        else:
            rows["MIN_NOTIONAL"] = least | {"applyToMarket": self.min_binds_market}
        if self.max_position:
            rows["MAX_POSITION"] = {"maxPosition": text(self.max_position)}
        rows["MAX_NUM_ORDERS"] = {"maxNumOrders": self.max_orders}
        rows["MAX_NUM_ALGO_ORDERS"] = {"maxNumAlgoOrders": self.max_algo_orders}
        return rows

    def shared_failures(self, engine, order):
        market, quantity = order.market, order.quantity
        resting = [other for other in engine.resting.values() if other.market is market]
        prices = [price for price in (order.price, order.trigger) if price is not None]
        off_market_step = self.market_step and quantity % self.market_step
        return {
            "closed": self.status != "TRADING",
            "PRICE_FILTER": any(not self.min_price <= price <= (self.max_price or price) for price in prices),
            "LOT_SIZE": quantity > self.max_quantity,
            "MARKET_LOT_SIZE": not order.price
            and (off_market_step or not self.market_min <= quantity <= self.market_max),
            "MAX_NUM_ORDERS": len(resting) >= self.max_orders,
            "MAX_NUM_ALGO_ORDERS": order.trigger and len(engine.stops(market.name)) >= self.max_algo_orders,
        }

    def failures(self, engine, order):
        market, average, buying = order.market, engine.average(order.market.name), order.side == "buy"
        down, up = self.bid_band if buying and self.by_side else self.ask_band
        # The docs name only `price`. A stop without one is held to the band too, which is the stricter reading.
        priced = order.price or order.trigger
        value = order.quantity * (priced or average)
        under = value < market.min_notional and (priced or self.min_binds_market)
        over = 0 < self.max_notional < value and (priced or self.max_binds_market)
        bids = sum(o.left for o in engine.resting.values() if o.market is market and o.side == "buy")
        band = "PERCENT_PRICE_BY_SIDE" if self.by_side else "PERCENT_PRICE"
        return self.shared_failures(engine, order) | {
            band: priced and not average * down <= priced <= average * up,
            "NOTIONAL" if self.max_notional else "MIN_NOTIONAL": under or over,
            "MAX_POSITION": buying and 0 < self.max_position < engine.holding(market.name) + bids + order.quantity,
        }


@dataclass
class UsdmFilters(SpotFilters):
    ask_band: tuple = (D("0.95"), D("1.05"))
    """Around the mark price. It binds only a limit price that would pay more than that."""
    max_algo_orders: int = 10

    def rows(self, market):
        return self.shared_rows(market) | {
            "PERCENT_PRICE": _band("multiplier", self.ask_band),
            "MIN_NOTIONAL": {"notional": text(market.min_notional)},
            "MAX_NUM_ORDERS": {"limit": self.max_orders},
            "MAX_NUM_ALGO_ORDERS": {"limit": self.max_algo_orders},
        }

    def failures(self, engine, order):
        market = order.market
        edge = market.price * self.ask_band[order.side == "buy"]
        value = order.quantity * (order.price or order.trigger or market.price)
        return self.shared_failures(engine, order) | {
            "PERCENT_PRICE": order.price and (order.price - edge) * order.sign > 0,
            "MIN_NOTIONAL": value < market.min_notional and not order.reduce_only,
        }


def _lots(least, most, step):
    return {"minQty": text(least), "maxQty": text(most), "stepSize": text(step)}


def _band(name, band):
    return {f"{name}Down": str(band[0]), f"{name}Up": str(band[1])}
