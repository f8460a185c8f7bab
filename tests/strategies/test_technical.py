import pytest
import talib

from steadyhand.model.candles import History
from steadyhand.strategies.technical import Technical
from tests.strategies.markets import market, rows, walk


@pytest.mark.parametrize("direction", [1, -1])
def test_a_steady_trend_gives_a_strong_direction(direction):
    reading = rows(Technical("4h"), market(walk(600, drift=0.01 * direction, sigma=0.005)))[-1]
    assert reading["direction"] == reading["higher_trend"] == direction
    assert 0.5 < reading["strength"] <= 1


def test_the_indicators_are_the_standard_ones():
    history = market(walk(400))
    bars, reading = history.candles, rows(Technical("4h"), history)[-1]
    upper, _, lower = talib.BBANDS(bars.close, 20, 2, 2)
    assert reading["bollinger"] == pytest.approx((bars.close[-1] - lower[-1]) / (upper[-1] - lower[-1]))
    assert reading["volume_ratio"] == pytest.approx(bars.volume[-1] / bars.volume[-20:].mean())
    assert reading["atr"] == pytest.approx(talib.ATR(bars.high, bars.low, bars.close, 14)[-1])
    assert reading["rsi"] == pytest.approx(talib.RSI(bars.close, 14)[-1])


def test_it_reads_without_the_higher_timeframe_but_less_strongly():
    history = market(walk(600, drift=0.01, sigma=0.005))
    whole = rows(Technical("4h"), history)[-1]
    for higher in ({}, {"1d": history.higher["1d"][:0]}, {"1d": history.higher["1d"][-10:]}):
        reading = rows(Technical("4h"), History("BTC/USDT", history.candles, higher))[-1]
        assert (reading["direction"], reading["higher_trend"]) == (1, 0)
        assert reading["strength"] < whole["strength"]


def test_daily_bars_have_no_higher_timeframe():
    assert Technical("1d").higher == {}
