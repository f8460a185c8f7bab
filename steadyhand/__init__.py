"""The trading library. These are the names that a strategy of your own needs, and the backtest as a function."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from steadyhand.errors import UserError
    from steadyhand.model.candles import Candles, History
    from steadyhand.model.signal import Signal
    from steadyhand.research.backtest_result import BacktestResult
    from steadyhand.research.python_api import StrategyError, backtest
    from steadyhand.strategies.agent import Parameter, Reading
    from steadyhand.strategies.strategy import Strategy, View
    from steadyhand.strategies.target import Target

__all__ = [
    "BacktestResult",
    "Candles",
    "History",
    "Parameter",
    "Reading",
    "Signal",
    "Strategy",
    "StrategyError",
    "Target",
    "UserError",
    "View",
    "backtest",
]

_HOMES = {
    **dict.fromkeys(("Parameter", "Reading"), "strategies.agent"),
    **dict.fromkeys(("Strategy", "View"), "strategies.strategy"),
    **dict.fromkeys(("Candles", "History"), "model.candles"),
    **dict.fromkeys(("StrategyError", "backtest"), "research.python_api"),
    "BacktestResult": "research.backtest_result",
    "UserError": "errors",
    "Signal": "model.signal",
    "Target": "strategies.target",
}


def __getattr__(name: str) -> object:
    # They bring numpy with them, which the command line should not wait for.
    if name not in _HOMES:
        raise AttributeError(f"module 'steadyhand' has no attribute {name!r}")
    return getattr(import_module(f"steadyhand.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    """Lists the names above too, so that a notebook completes them."""
    return sorted({*globals(), *__all__})
