"""Keeps each position's best price from closed bars, so that a backtest and a desk see the same one."""

from dataclasses import replace

from steadyhand.model.candles import Candles
from steadyhand.model.money import exact
from steadyhand.model.position import Position
from steadyhand.model.timeframe import SECONDS, epoch


def with_best_price(position: Position, candles: Candles, first: int, end: int) -> Position:
    """Returns the position after the bars in these rows, of which those that closed before it opened do not count."""
    is_long, best = position.quantity > 0, position.best_price or position.entry_price
    for row in range(first, end):
        price = (candles.high if is_long else candles.low).item(row)
        is_better = price > float(best) if is_long else price < float(best)
        if is_better and candles.time.item(row) + SECONDS[candles.timeframe] > epoch(position.opened):
            best = exact(price)
    return position if best is position.best_price else replace(position, best_price=best)
