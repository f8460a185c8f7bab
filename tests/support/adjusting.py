"""Adjustments of a bench's position, as a strategy named alpha would ask for them."""

from steadyhand import Strategy, View
from steadyhand.model.position import TrackRecord


class Alpha(Strategy):
    name = "alpha"


def adjustment(bench, symbol, **changes):
    position, close = bench.ledger.positions.get(symbol), float(bench.ledger.marks[symbol])
    view = View(symbol, bench.now, close, {}, {}, position, TrackRecord(), 0.01, 1.0, "risk_on")
    return Alpha("1h").adjust(view, "a test", **changes)
