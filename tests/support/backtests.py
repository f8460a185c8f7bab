"""Backtests in this process, and users' strategies to put in them."""

import asyncio
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path
from textwrap import dedent, indent

from steadyhand.config import build_settings
from steadyhand.market.recorded import RecordedMarket
from steadyhand.market.recording import Recording, checked_span
from steadyhand.research.backtest import backtest

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
FIRST = datetime(2023, 1, 1, tzinfo=UTC)
DECIDERS = ("arbitration", "allocator", "rebalancer", "risk")
_CANDIDATES = ("BTC/USDT", "ETH/USDT", "SOL/USDT", "XRP/USDT")

_HEAD = """\
from steadyhand import Parameter, Strategy

class Plain(Strategy):
    lookback = 30

    def analyze(self, history):
        return {"close": history.candles.close}

    def propose(self, view):
        return None

class Mine(Plain):
    name = "mine"
"""


def day(number):
    return FIRST + timedelta(days=number)


def write_strategy(folder, body=""):
    """`body` goes into a class that otherwise never trades, from line 14 on. Returns the config's keys for it."""
    (folder / "mine.py").write_text(_HEAD + indent(dedent(body).strip("\n"), "    ") + "\n")
    return {"strategies": ["mine:Mine"], "strategy_folder": str(folder)}


def own_desk(folder, body="", **keys):
    plain = {"symbols": ["BTC/USDT"], "context": [], "sizing": {"stop_pct": 5}}
    return build_settings(plain | write_strategy(folder, body) | keys)


def synthetic_market(settings, days=120):
    """From `FIRST` on, after a warm-up."""
    series, rates = _synthetic(settings.symbols or _CANDIDATES, settings.timeframe, days)
    return RecordedMarket(settings, series, rates)


@cache
def _synthetic(symbols, timeframe, days):
    market = Recording(FIRST, day(days), seed=1).load(build_settings({"symbols": symbols, "timeframe": timeframe}))
    return market.series, market.rates


def with_working_deciders(run):
    """A cycle goes on when one of these agents raises, so a bug in them would otherwise pass for a quiet market."""
    errors = {agent: error for agent, error in run.errors.items() if agent in DECIDERS}
    assert not errors, errors
    return run


async def checked_backtest(settings, market, start, end):
    return with_working_deciders(await backtest(settings, market, start, end))


def run_backtest(settings, market, start=FIRST, end=None):
    return asyncio.run(checked_backtest(settings, market, *checked_span(market, start, end)))
