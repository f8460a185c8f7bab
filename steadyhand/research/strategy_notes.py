"""A backtest's notes on the parts of a user's strategy that took no effect, although nothing failed."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from datetime import datetime
from types import CodeType

import numpy as np

from steadyhand.config import suggestion
from steadyhand.model.candles import Floats, History
from steadyhand.model.timeframe import epoch
from steadyhand.strategies.strategy import Strategy

_MOST_NAMED = 5
_FREQTRADE_NAMES = (
    "stoploss", "minimal_roi", "trailing_stop", "trailing_stop_positive", "startup_candle_count", "protections",
    "max_open_trades", "order_types", "informative_pairs", "populate_indicators", "populate_entry_trend",
    "populate_exit_trend", "custom_stoploss", "custom_roi", "custom_exit", "custom_stake_amount", "custom_entry_price",
    "custom_exit_price", "adjust_trade_position", "confirm_trade_entry", "confirm_trade_exit", "leverage",
    "bot_start", "bot_loop_start", "order_filled",
)  # fmt: skip


def unread_attributes(strategy: Strategy) -> list[str]:
    """Names what a class has kept from freqtrade and does not use itself, such as a `stoploss` that stops nothing."""
    kind, notes = type(strategy), []
    used = {name for base in kind.__mro__ for member in vars(base).values() for name in _names_in(member)}
    if unread := [name for name in _FREQTRADE_NAMES if hasattr(kind, name) and name not in used]:
        notes.append(
            f"{strategy.name} has freqtrade's {', '.join(unread)}, which Steadyhand does not read. "
            "The porting table in docs/freqtrade.md says what to use instead."
        )
    if isinstance(declared := getattr(kind, "timeframe", None), str) and declared != strategy.timeframe:
        notes.append(
            f"{strategy.name} declares the timeframe {declared}, and ran on {strategy.timeframe} bars. "
            "Set timeframe in the config."
        )
    return notes


def _names_in(member: object) -> Iterator[str]:
    """Yields the attribute and global names that a method or a property uses."""
    code = member if isinstance(member, CodeType) else getattr(getattr(member, "fget", member), "__code__", None)
    if isinstance(code, CodeType):
        yield from code.co_names
        for constant in code.co_consts:
            yield from _names_in(constant)


def columns_without_values(
    strategy: str, analysed: Iterable[tuple[History, Mapping[str, Floats]]], start: datetime
) -> list[str]:
    """Names the column that most often kept a strategy from being asked, apart from the column's warm-up."""
    most, note = 0, ""
    for history, columns in analysed:
        in_run = history.candles.close_time >= epoch(start)
        for name, column in columns.items():
            is_finite = np.isfinite(column)
            is_warm = np.logical_or.accumulate(is_finite) if is_finite.any() else True
            if (count := int((~is_finite & is_warm & in_run).sum())) > most:
                most = count
                note = (
                    f"The column {name!r} of {strategy} was NaN or infinite on {count:,} of the {in_run.sum():,} bars "
                    f"of {history.symbol}. On such a bar the strategy is not asked about the symbol, not even to exit."
                )
    return [note] if most else []


def empty_column(analysed: Iterable[tuple[History, Mapping[str, Floats]]]) -> str | None:
    """Returns the name of a column that has no value on any bar of a symbol."""
    empty = (name for _, columns in analysed for name, column in columns.items() if not np.isfinite(column).any())
    return next(empty, None)


def unknown_symbols(strategy: str, not_traded: Set[str], candidates: Sequence[str]) -> list[str]:
    """Names the symbols in a strategy's targets that the desk could never have traded."""
    if not (unknown := sorted(not_traded - set(candidates))):
        return []
    named = ", ".join(
        f"{symbol}{suggestion(symbol, _of_the_same_coin(symbol, candidates))}" for symbol in unknown[:_MOST_NAMED]
    )
    more = f" and {len(unknown) - _MOST_NAMED:,} more" if len(unknown) > _MOST_NAMED else ""
    return [f"{strategy} has targets for {named}{more}, which the desk does not trade."]


def _of_the_same_coin(symbol: str, candidates: Sequence[str]) -> list[str]:
    return [each for each in candidates if symbol.upper().startswith(each.partition("/")[0])]
