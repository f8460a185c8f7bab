"""Buys a dip, and up to eight times more as the price falls. An example of the interface, not advice.

It wins often and little, and its rare loss is that of all nine orders.
"""

import talib
from numpy.typing import ArrayLike

from steadyhand import History, Signal, Strategy, View

ORDERS, STEP, PROFIT, STOP = 9, 0.02, 0.015, 0.30


class SafetyOrders(Strategy):
    name, lookback = "safety_orders", 300

    def analyze(self, history: History) -> dict[str, ArrayLike]:
        return {"rsi": talib.RSI(history.candles.close, 14)}

    def propose(self, view: View) -> Signal | None:
        position = view.position
        if position is None:
            if view.reading["rsi"] < 30:
                stop = view.close * (1 - STOP)
                return self.signal(view, 1, "RSI is under 30", exposure=1 / ORDERS, stop=stop, tag="dip")
            return None
        gain = view.close / float(position.entry_price) - 1  # The entry price is the average of all its orders.
        if gain >= PROFIT:
            return self.signal(view, 0, f"{gain:.1%} above the average price", tag="take profit")
        if position.fills < ORDERS and gain <= -STEP:
            exposure = (position.fills + 1) / ORDERS
            return self.adjust(
                view, f"{-gain:.1%} under the average", exposure=exposure, tag=f"safety {position.fills}"
            )
        return None
