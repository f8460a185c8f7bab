"""Decimal amounts: rounding, formatting, and conversion from the floats of market data."""

from collections.abc import Callable
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal
from functools import lru_cache

ZERO = Decimal(0)
ONE = Decimal(1)
HUNDRED = Decimal(100)
SATOSHI = Decimal("0.00000001")


@lru_cache(maxsize=8192, typed=True)  # The guard and each strategy convert the same closes, and prices recur.
def exact(number: float) -> Decimal:
    """Converts a float to the decimal that it was written as: 0.1, not 0.1000000000000000055."""
    return Decimal(str(number))


def moved(amount: Decimal, direction: int, percent: Decimal) -> Decimal:
    """Returns the amount raised by `percent`, or lowered by it if `direction` is -1."""
    return amount * (ONE + percent / HUNDRED if direction > 0 else ONE - percent / HUNDRED)


def round_down(amount: Decimal, step: Decimal) -> Decimal:
    return (amount / step).to_integral_value(ROUND_FLOOR) * step


def round_up(amount: Decimal, step: Decimal) -> Decimal:
    return (amount / step).to_integral_value(ROUND_CEILING) * step


def rounded_price(price: Decimal, precision: Decimal) -> Decimal:
    """Rounds an average price to `precision`, or to eight digits if it is so small that this would leave fewer."""
    return price.quantize(min(precision, ONE.scaleb(price.adjusted() - 7)))


def plain(amount: Decimal) -> str:
    """Formats an amount without an exponent or trailing zeros."""
    return format(amount.normalize() + 0, "f")


def short_price(price: Decimal) -> str:
    """Formats a price to eight digits, as every table and page shows it."""
    return plain(Decimal(f"{price:.8g}"))


def money_for(capital: Decimal, more_decimals: int = 0) -> Callable[..., str]:
    """Returns a formatter for amounts. Two decimals would round away the profit of a desk that counts in BTC."""
    decimals = (2 if capital >= 100 else 6) + more_decimals

    def money(amount: Decimal | None, signed: bool = False) -> str:
        if amount is None:
            return "n/a"
        text = f"{amount:z,.{decimals}f}"
        return f"+{text}" if signed and amount > 0 and text.strip("0.") else text

    return money


def signed_percent(percent: float) -> str:
    """Formats a return. One that rounds to zero has no sign, so that a tiny loss does not read as a gain."""
    return f"{percent:+,.2f}%" if round(percent, 2) else "0.00%"


def told_apart(one: float | Decimal, other: float | Decimal, precision: int = 2, kind: str = "f") -> tuple[str, str]:
    """Formats two numbers that a message compares, with as many more digits as it takes for them to differ."""
    for digits in range(precision, precision + 16):
        texts = f"{one:.{digits}{kind}}", f"{other:.{digits}{kind}}"
        if one == other or float(texts[0]) != float(texts[1]):
            break
    return texts
