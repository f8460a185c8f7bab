"""Where each position's stop lay, and when."""

from bisect import bisect_right
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal

from steadyhand.model.journal import Journal


@dataclass(frozen=True, slots=True)
class StopLevel:
    since: datetime
    until: datetime
    price: Decimal


def stop_history(journal: Journal, symbol: str, now: datetime) -> list[StopLevel]:
    """Returns a symbol's stop levels. Each lasts until the next one, until its position closes, or until `now`."""
    placed = [
        (intent.proposal.time, intent.order.trigger)
        for intent in journal.intents.values()
        if intent.order.symbol == symbol and intent.order.trigger and intent.state not in ("refused", "abandoned")
    ]
    placed.sort(key=lambda stop: stop[0])
    trades = [trade for trade in journal.trades if trade.symbol == symbol]
    opened = [trade.opened for trade in trades]
    levels = []
    for index, (since, price) in enumerate(placed):
        last = index + 1 == len(placed)
        until = now if last else placed[index + 1][0]
        if earlier := bisect_right(opened, since):
            trade = trades[earlier - 1]
            # A stop placed as a trade closes is the next position's, unless that bar is the one that stopped the trade.
            if since < trade.closed or (since == trade.closed and trade.exit_reason in ("stop", "liquidation")):
                until = min(until, trade.closed)
        levels.append(StopLevel(since, until, price))
    return levels
