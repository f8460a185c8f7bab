"""Buys an altcoin's breakout while BTC is in an uptrend. An example of the interface, not advice."""

from pandas import DataFrame

from steadyhand import History, Signal, Strategy, View

ROI = {0: 0.10, 24: 0.05, 72: 0.02}  # From this many bars held on, take this profit.
STOP, BREAK_EVEN_FROM, TRAIL_FROM, TRAIL = 0.06, 0.02, 0.04, 0.025


class AltBreakout(Strategy):
    name, lookback = "alt_breakout", 210
    references = ("BTC/USDT",)

    def analyze(self, history: History) -> DataFrame:
        bars, btc = history.candles.frame(), history.references["BTC/USDT"].candles
        btc_close = btc.frame().close
        bars["btc_trend"] = history.align(btc.close_time, btc_close / btc_close.rolling(200).mean() - 1)
        bars["breakout"] = bars.close > bars.high.rolling(48).max().shift()
        return bars[["btc_trend", "breakout"]]

    def propose(self, view: View) -> Signal | None:
        position = view.position
        if position is None:
            if view.reading["breakout"] and view.reading["btc_trend"] > 0:
                stop, target = view.close * (1 - STOP), view.close * (1 + ROI[0])
                return self.signal(view, 1, "a 48-bar high, with BTC rising", stop=stop, target=target, tag="breakout")
            return None
        if view.reading["btc_trend"] < -0.02:
            return self.signal(view, 0, "BTC has fallen under its mean", tag="btc down")

        entry, best = float(position.entry_price), float(position.best_price)
        target = entry * (1 + ROI[max(bars for bars in ROI if bars <= position.bars_held)])
        stop = None
        if best >= entry * (1 + TRAIL_FROM):
            stop = best * (1 - TRAIL)
        elif best >= entry * (1 + BREAK_EVEN_FROM):
            stop = entry * 1.002  # Break-even, with both fees.
        return self.adjust(view, f"held for {position.bars_held} bars", stop=stop, target=target)
