"""Made-up coins with listings, pauses and jumps, and strategies to trade them."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from textwrap import dedent

import numpy as np

from steadyhand.market.folder import write_candles
from steadyhand.market.recorded import RecordedMarket
from steadyhand.model.candles import Candles
from steadyhand.model.timeframe import SECONDS, epoch
from tests.support.backtests import own_desk, run_backtest

MONDAY = datetime(2023, 1, 2, tzinfo=UTC)
ALWAYS_LONG = """
lookback = 3

def propose(self, view):
    return None if view.position else self.signal(view, 1, "always long", stop=view.close / 2)
"""
# A flat price has no volatility, from which a signal's expected return would follow.
_HOPEFUL = """
def signal(self, *given, **named):
    return super().signal(*given, expected_return=0.01, **named)
"""
LOOSE = {
    "timeframe": "1d",
    "sizing": {"stake": 1000, "stop_pct": 50},
    "risk": {"limit_correlation": False, "risk_per_trade_pct": 10, "max_bar_volume_pct": 100, "price_cap_pct": 10},
    "costs": {"fee_pct": 0, "slippage_pct": 0},
}


def on(day):
    return MONDAY + timedelta(days=day)


def coin(closes, first=0, turnover=1e6, timeframe="1d", start=MONDAY):
    """Bars from bar number `first` on, each opening at its close. None is a missing bar."""
    closes = np.array(closes, float)
    time = epoch(start) + (first + np.arange(len(closes))) * SECONDS[timeframe]
    bars = Candles(timeframe, time, closes, closes * 1.001, closes * 0.999, closes, turnover / closes)
    return bars[~np.isnan(closes)]


def scaled(bars, factor):
    prices = {name: getattr(bars, name) * factor for name in ("open", "high", "low", "close")}
    return replace(bars, volume=bars.volume / factor, **prices)


def desk(folder, body=ALWAYS_LONG, **keys):
    return own_desk(folder, dedent(body) + _HOPEFUL, **(LOOSE | ({"symbols": []} if "universe" in keys else {}) | keys))


def run(settings, coins, start=None, end=None, funding=None):
    return run_backtest(settings, RecordedMarket(settings, coins, funding or {}), start, end)


def data_folder(parent, coins):
    for symbol, bars in coins.items():
        write_candles(parent / "data", symbol, bars)
    return parent / "data"


def events(result, kind):
    return [event for event in result.journal.events if event.kind == kind]
