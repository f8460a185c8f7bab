"""`steadyhand.backtest`: turns a program's arguments into those that the command line gives a backtest."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from datetime import date, datetime
from decimal import DefaultContext, localcontext
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import numpy as np

from steadyhand.config import build_settings, read_keys, suggestion, with_absolute_paths
from steadyhand.cycle.roster import BUILT_IN, assemble, load_within_the_limit
from steadyhand.dates import parse_time
from steadyhand.errors import UserError
from steadyhand.research.backtest_result import BacktestResult
from steadyhand.research.own_modules import STRATEGY_IMPORTS
from steadyhand.research.prepared_backtest import prepare_backtest
from steadyhand.research.summary import summarize
from steadyhand.research.tables import error_lines
from steadyhand.settings.presets import PRESETS
from steadyhand.strategies.strategy import Strategy

Time = str | date | np.datetime64
StrategyOrName = type[Strategy] | str


class StrategyError(UserError):
    """A strategy or another agent raised or hung. The backtest went on without its answer, as a desk does."""

    result: BacktestResult
    """The whole run, for one who expects the failure."""


def backtest(
    config: str | PathLike[str] | Mapping[str, Any],
    data: str | PathLike[str] | Mapping[str, Any],
    start: Time | None = None,
    end: Time | None = None,
    strategies: Sequence[StrategyOrName] | StrategyOrName | None = None,
) -> BacktestResult:
    """Runs the desk over recorded candles, as `steadyhand backtest` does, and prints nothing.

    `config` is a TOML file, a preset's name, or a dict with a file's keys. `data` is a data folder, or DataFrames by
    symbol. `start` and `end` are in UTC unless they have a zone; the end is exclusive, and earlier bars warm up.
    `strategies` holds classes or names, and replaces the config's own list.

    A mistake in any of them raises `UserError`. A strategy that fails raises `StrategyError`, which has the result.
    """
    # A program's own precision or rounding would change the fills.
    with localcontext(DefaultContext):
        keys, origin = _keys_of(config)
        classes = _name_classes(keys, keys.get("strategies") if strategies is None else strategies)
        settings, span = build_settings(keys, origin), (_time_of(start, "start"), _time_of(end, "end"))
        has_files = any(":" in entry for entry in settings.strategies)
        with STRATEGY_IMPORTS.undone(settings.strategy_folder or "") if has_files else nullcontext():
            with STRATEGY_IMPORTS.lock:
                roster = assemble(settings, lambda entry, desk: load_within_the_limit(entry, desk, classes.get(entry)))
            run = prepare_backtest(settings, _data_of(data), *span).run(roster=roster)
        result = BacktestResult(run, summarize(run))
    if run.errors:
        error = StrategyError("\n".join(error_lines(run.errors)))
        error.result = result
        raise error
    return result


def _keys_of(config: object) -> tuple[dict[str, object], str]:
    """Returns the config's keys, and its name for errors. A dict's paths start from the working folder."""
    if isinstance(config, str) and config in PRESETS:
        config = {"preset": config}
    if isinstance(config, Mapping):
        return with_absolute_paths(_as_in_a_file(config), Path(), "the config"), "the config"
    if not isinstance(config, str | PathLike):
        raise UserError(f"config must be a file's path, a preset's name or a dict, not {type(config).__name__}")
    path = Path(config).expanduser()
    if isinstance(config, str) and config == path.stem and not path.is_file():
        raise UserError(
            f"there is no preset or file {config!r}{suggestion(config, PRESETS)}; the presets: {', '.join(PRESETS)}"
        )
    return read_keys(path), str(path)


def _as_in_a_file(value: object) -> Any:
    """Copies a dict of keys, with paths as text and numpy's values as Python's."""
    if isinstance(value, Mapping):
        return {key: _as_in_a_file(inner) for key, inner in value.items()}
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    return fspath(value) if isinstance(value, PathLike) else value


def _name_classes(keys: dict[str, object], strategies: object) -> dict[str, type]:
    """Puts `strategies` among the keys, with an entry in the place of each class. Returns the classes by entry."""
    if strategies is None:
        return {}
    entries: list[str] = []
    classes: dict[str, type] = {}
    for each in strategies if isinstance(strategies, list | tuple) else [strategies]:
        if isinstance(each, str):
            entries.append(each)
        elif isinstance(each, Strategy):
            raise UserError(
                f"strategies takes the class {type(each).__name__}, not an instance; "
                'set its parameters in the config, as in {"parameters": {"<name>": {"fast": 20}}}'
            )
        elif not isinstance(each, type):
            raise UserError(f"strategies takes a list of Strategy classes or names, not {each!r:.80}")
        elif each in BUILT_IN.values():
            entries += [name for name, kind in BUILT_IN.items() if kind is each]
        else:
            entry = f"class {each.__name__}"
            entries.append(f"{entry} (item {len(entries) + 1})" if entry in classes else entry)
            classes[entries[-1]] = each
    keys["strategies"] = entries
    return classes


def _time_of(value: object, argument: str) -> datetime | None:
    if value is None:
        return None
    if not isinstance(value, Time):
        raise UserError(f'{argument} must be a date, a Timestamp or a text like "2021-04-01", not {value!r:.80}')
    return parse_time(value.isoformat() if isinstance(value, date) else str(value))


def _data_of(data: object) -> Path | Mapping[str, object]:
    if isinstance(data, str | PathLike):
        return Path(data).expanduser()
    if not isinstance(data, Mapping):
        kind = type(data).__name__
        raise UserError(f'data must be a folder, or DataFrames by symbol like {{"BTC/USDT": frame}}, not {kind}')
    return data
