"""Prints open positions, for `status` and `trades`."""

from collections.abc import Sequence
from decimal import Decimal

from rich.table import Table

from console.terminal import say, stdout
from steadyhand.model.money import money_for, plain, short_price
from steadyhand.portfolio.snapshot import PositionView


def show_positions(positions: Sequence[PositionView], equity: Decimal) -> None:
    """Prints a table, and under it what each profit is made of, for which a terminal has no room beside it."""
    money = money_for(equity)
    table = Table("Symbol", "Strategy", "Quantity", "Entry", "Price", "Stop", "Target", "Profit", box=None)
    for held in positions:
        stop, target = short_price(held.stop) if held.stop else "NONE", short_price(held.target) if held.target else ""
        prices = (short_price(held.entry_price), short_price(held.price), stop, target)
        table.add_row(held.symbol, held.strategy, plain(held.quantity), *prices, money(held.pnl, True))
    stdout().print(table if positions else "No open positions.")
    for held in positions:
        if parts := held.pnl_parts:
            listed = ", ".join(f"{money(amount, True)} {name}" for name, amount in parts.terms().items())
            say(f" {held.symbol}: {money(held.pnl, True)} is {listed}")
