"""Reads an amount or a price that the operator has typed."""

from contextlib import suppress
from decimal import Decimal, InvalidOperation

from steadyhand.errors import UserError


def amount_of(name: str, text: str) -> Decimal:
    with suppress(InvalidOperation):
        if Decimal("1e-15") <= (amount := Decimal(text)) <= Decimal("1e15"):
            return amount
    raise UserError(f"{name} must be a number above zero, such as 1250.50, not {text!r}")
