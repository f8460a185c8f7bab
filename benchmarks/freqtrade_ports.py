"""examples/alt_breakout.py and examples/safety_orders.py as freqtrade strategies. ports.py compares each pair."""

from datetime import datetime

import talib
from freqtrade.strategy import IStrategy, Trade, informative, stoploss_from_absolute
from pandas import DataFrame

FEE = 0.001


def after_fees(gain: float) -> float:
    """freqtrade's ROI table counts both fees, and the example's is a plain rise in the price."""
    return (1 + gain) * (1 - FEE) / (1 + FEE) - 1


class AltBreakout(IStrategy):
    timeframe = "1h"
    startup_candle_count = 210
    stoploss = -0.06
    use_custom_stoploss = True
    minimal_roi = {"0": after_fees(0.10), "1440": after_fees(0.05), "4320": after_fees(0.02)}

    @informative("1h", "BTC/USDT", fmt="{column}_btc")
    def populate_btc(self, btc: DataFrame, metadata: dict[str, str]) -> DataFrame:
        return btc.assign(trend=btc.close / btc.close.rolling(200).mean() - 1)

    def populate_indicators(self, bars: DataFrame, metadata: dict[str, str]) -> DataFrame:
        return bars.assign(breakout=bars.close > bars.high.rolling(48).max().shift())

    def populate_entry_trend(self, bars: DataFrame, metadata: dict[str, str]) -> DataFrame:
        return bars.assign(enter_long=1 * (bars.breakout & bars.trend_btc.gt(0)), enter_tag="breakout")

    def populate_exit_trend(self, bars: DataFrame, metadata: dict[str, str]) -> DataFrame:
        return bars.assign(exit_long=1 * bars.trend_btc.lt(-0.02), exit_tag="btc down")

    def best_price(self, trade: Trade) -> float:
        """The highest high of the trade's closed bars. In a backtest `trade.max_rate` includes the forming one."""
        bars, _ = self.dp.get_analyzed_dataframe(trade.pair, self.timeframe)
        return bars.high.to_numpy()[bars.date.searchsorted(trade.open_date_utc) :].max(initial=trade.open_rate)

    def moved_stop(self, trade: Trade) -> float:
        best = self.best_price(trade)
        if best >= trade.open_rate * 1.04:
            return best * 0.975
        return trade.open_rate * 1.002 if best >= trade.open_rate * 1.02 else 0.0

    def custom_stoploss(self, pair: str, trade: Trade, current_rate: float, **_: object) -> float | None:
        stop = self.moved_stop(trade)
        return stoploss_from_absolute(stop, current_rate) if stop else None

    def custom_exit(self, pair: str, trade: Trade, current_rate: float, **_: object) -> str | None:
        """freqtrade ignores a stop above the price, where Steadyhand sells."""
        return "stop passed" if current_rate <= self.moved_stop(trade) else None


class AltBreakoutWithinBars(AltBreakout):
    """The stop follows `trade.max_rate`, as freqtrade's own trailing stop does. That is another rule."""

    def best_price(self, trade: Trade) -> float:
        return trade.max_rate

    def custom_exit(self, pair: str, trade: Trade, current_rate: float, **_: object) -> None:
        return None


class SafetyOrders(IStrategy):
    timeframe = "1h"
    startup_candle_count = 300
    stoploss = -0.30
    minimal_roi = {}
    position_adjustment_enable = True
    max_entry_position_adjustment = 8

    def populate_indicators(self, bars: DataFrame, metadata: dict[str, str]) -> DataFrame:
        return bars.assign(rsi=talib.RSI(bars.close, 14))

    def populate_entry_trend(self, bars: DataFrame, metadata: dict[str, str]) -> DataFrame:
        return bars.assign(enter_long=1 * bars.rsi.lt(30), enter_tag="dip")

    def populate_exit_trend(self, bars: DataFrame, metadata: dict[str, str]) -> DataFrame:
        return bars

    def gain(self, trade: Trade, now: datetime) -> float:
        """The last close against the average price, or 0 while no bar has closed since the last order."""
        if trade.date_last_filled_utc >= now:
            return 0.0
        bars, _ = self.dp.get_analyzed_dataframe(trade.pair, self.timeframe)
        return bars.close.iloc[-1] / trade.open_rate - 1

    def adjust_trade_position(self, trade: Trade, current_time: datetime, **_: object) -> float | None:
        return self.config["stake_amount"] if self.gain(trade, current_time) <= -0.02 else None

    def custom_exit(self, pair: str, trade: Trade, current_time: datetime, **_: object) -> str | None:
        return "take profit" if self.gain(trade, current_time) >= 0.015 else None
