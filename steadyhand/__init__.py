"""The trading library. These are the names that a strategy of your own needs."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from steadyhand.model.candles import Candles, History
    from steadyhand.model.signal import Signal
    from steadyhand.strategies.agent import Parameter, Reading
    from steadyhand.strategies.strategy import Strategy, View
    from steadyhand.strategies.target import Target

__all__ = ["Candles", "History", "Parameter", "Reading", "Signal", "Strategy", "Target", "View"]

_HOMES = {
    **dict.fromkeys(("Parameter", "Reading"), "strategies.agent"),
    **dict.fromkeys(("Strategy", "View"), "strategies.strategy"),
    **dict.fromkeys(("Candles", "History"), "model.candles"),
    "Signal": "model.signal",
    "Target": "strategies.target",
}


def __getattr__(name: str) -> object:
    # They bring numpy with them, which the command line should not wait for.
    if name not in _HOMES:
        raise AttributeError(f"module 'steadyhand' has no attribute {name!r}")
    return getattr(import_module(f"steadyhand.{_HOMES[name]}"), name)
