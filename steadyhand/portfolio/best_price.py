"""Keeps each position's best price from closed bars, so that a backtest and a desk see the same one."""

from dataclasses import replace

from steadyhand.model.candles import Candles
from steadyhand.model.money import exact
from steadyhand.model.position import Position
from steadyhand.model.timeframe import epoch


def with_best_price(position: Position, candles: Candles, first: int, end: int) -> Position:
    """Returns the position after the bars in these rows, of which those that closed before it opened do not count."""
    direction, opened, best = position.direction, epoch(position.opened), position.best_price or position.entry_price
    extremes = candles.high if direction > 0 else candles.low
    for row in range(first, end):
        if candles.close_time.item(row) > opened and ((price := exact(extremes.item(row))) - best) * direction > 0:
            best = price
    return position if best is position.best_price else replace(position, best_price=best)
