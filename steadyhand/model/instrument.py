"""What can be traded, and at what price now."""

from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal


def assets(symbol: str) -> tuple[str, str]:
    """The base and the quote of `BTC/USDT`, or of the perpetual `BTC/USDT:USDT`."""
    base, _, quote = symbol.partition(":")[0].partition("/")
    return base, quote


@dataclass(frozen=True, slots=True)
class Instrument:
    symbol: str
    base: str
    quote: str
    tick: Decimal
    step: Decimal
    min_quantity: Decimal
    min_notional: Decimal
    perpetual: bool = False

    def tradable(self, quantity: Decimal, price: Decimal) -> bool:
        return quantity > 0 and quantity >= self.min_quantity and quantity * price >= self.min_notional


@dataclass(frozen=True, slots=True)
class Quote:
    time: datetime
    price: Decimal
    bid: Decimal
    ask: Decimal


@dataclass(frozen=True, slots=True)
class Bar:
    """The prices that traded from `time` on. A single quote is a bar whose prices are all the same."""

    time: datetime
    open: Decimal
    high: Decimal
    low: Decimal
