"""Checks an agent's `analyze` and `remember` against a desk that restarts.

A backtest analyses all history at once; a desk analyses the last `lookback` bars. Where the two disagree about a bar,
copies that have just been loaded tell whether the cause is the later bars, the earlier ones, or the earlier calls.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from math import isclose, isfinite
from time import perf_counter

import numpy as np
from numpy.typing import NDArray

from steadyhand.cycle.log import AgentFailed
from steadyhand.cycle.time_limit import TimeLimit
from steadyhand.market.history import depth_of
from steadyhand.model.candles import History, bars_at
from steadyhand.model.timeframe import utc
from steadyhand.research.lookahead.findings import LookaheadResult
from steadyhand.research.lookahead.histories import Histories
from steadyhand.research.lookahead.kept_state import Changes, snapshot
from steadyhand.research.lookahead.restarts import Restarts, failure_text, limited
from steadyhand.strategies.agent import Agent, Reading, columns_of
from steadyhand.strategies.reading import scan, warmup_start

_MOST_TRACED = 8
"""How many disagreements are traced for each agent and symbol. Each costs analyses of the whole history."""
_RESTARTS = 8
"""How many of a symbol's bars each get a copy that has just been loaded. The rest share the last copy."""
_FEW_VALUES = 8


@dataclass(slots=True)
class _Backtested:
    """What a backtest makes of the compared bars of one history."""

    whole: History
    rows: dict[int, Reading | None]
    memories: dict[int, tuple[Reading | None, Reading]] = field(default_factory=dict)
    """By bar, the `previous` that `remember` was given, and what it returned."""


class ReadingCheck:
    def __init__(
        self, load: Callable[[], Agent], histories: Histories, restarts: Restarts, result: LookaheadResult
    ) -> None:
        self._load, self._histories, self._restarts, self._result = load, histories, restarts, result
        self._used = load()
        """The copy that analyses every symbol's whole history, as a backtest's does."""
        self._before = snapshot([self._used], restarts.modules())
        self._places: list[str] = []

    async def run(self, samples: int) -> None:
        symbol, backtested = "", []
        try:
            for symbol in self._histories.symbols:
                for end in self._histories.ends(symbol):
                    if found := await self._as_in_a_backtest(symbol, end, samples):
                        backtested.append(found)
            self._places = self._changed()
            for each in backtested:
                symbol = each.whole.symbol
                await self._compare(each)
        except _StateFound:
            pass
        except Exception as error:
            self._result.add("error", symbol, f"it {failure_text(error)}")

    def _changed(self) -> list[str]:
        return Changes.between(self._before, snapshot([self._used], self._restarts.modules())).places

    async def _as_in_a_backtest(self, symbol: str, end: datetime, samples: int) -> _Backtested | None:
        agent, histories = self._used, self._histories
        whole = await histories.past(agent, symbol, end)
        if not len(decided := histories.decided_bars(whole)):
            return None
        self._analyse_again(agent, await histories.window(agent, symbol, utc(whole.candles.close_time[decided[0]])))
        window, began = await histories.window(agent, symbol, end), perf_counter()
        self._analyse_again(agent, window)
        histories.window_seconds[agent.name] = max(perf_counter() - began, histories.window_seconds.get(agent.name, 0))
        self._analyse_again(agent, whole)
        bars = _bars_to_compare(agent, whole, decided, samples)
        backtested = _Backtested(replace(whole, analyses={}), {bar: _row(agent, whole, bar) for bar in bars})
        if agent.warmup:
            first, previous = warmup_start(agent, min(bars)), None
            readings = scan(agent, whole, first)
            with TimeLimit() as limit:
                for bar in range(first, max(bars) + 1):
                    if (reading := limit.call(partial(next, readings), histories.timeout)) is not None:
                        if bar in backtested.rows:
                            backtested.memories[bar] = previous, dict(reading)
                        previous = dict(reading)
        return backtested

    def _analyse_again(self, agent: Agent, history: History) -> None:
        """Analyses with a copy that has been used before. An error that a new copy does not have comes from state."""
        try:
            limited(agent, partial(columns_of, agent, history), self._histories.seconds(agent, history))
        except AgentFailed:
            raise
        except Exception as error:
            places = self._changed()
            self._read(self._load(), history, -1)
            message = f"after earlier calls analyze {failure_text(error)}, and after a restart it does not"
            self._result.add_state(history.symbol, message, places)
            raise _StateFound from None

    async def _compare(self, backtested: _Backtested) -> None:
        whole, result, traced, agent = backtested.whole, self._result, 0, self._used
        for number, (bar, row) in enumerate(backtested.rows.items()):
            now = utc(whole.candles.close_time[bar])
            agent = self._load() if number < _RESTARTS else agent
            window = await self._histories.window(agent, whole.symbol, now)
            try:
                desk = self._read(agent, window, -1)
            except AgentFailed:
                raise
            except Exception as error:
                self._read(self._used, window, -1)
                message = f"at {now:%F %H:%M}, analyze {failure_text(error)} after a restart, and not in a backtest"
                result.add_state(whole.symbol, message, self._places)
                raise _StateFound from None
            result.bars += bool(row or desk)
            if _difference(row, desk):
                if traced < _MOST_TRACED and not (result.has("peeks") and result.has("history")):
                    traced += 1
                    await self._trace(whole, bar, window, row, desk)
                    agent = self._load()
            elif row and bar in backtested.memories:
                previous, kept = backtested.memories[bar]
                again = limited(agent, partial(agent.remember, previous, dict(row)), self._histories.timeout)
                if found := _difference(kept, again):
                    message = "remember's {} in a backtest and {} after a restart".format(*found)
                    result.add_state(whole.symbol, f"at {now:%F %H:%M}, {message}", self._places)

    async def _trace(
        self, whole: History, bar: int, window: History, backtest: Reading | None, desk: Reading | None
    ) -> None:
        result, symbol, now = self._result, whole.symbol, utc(whole.candles.close_time[bar])
        at, restarted = f"at {now:%F %H:%M}", self._read(self._load(), window, -1)
        if found := _difference(restarted, self._read(self._load(), window, -1)):
            result.add_randomness(symbol, "{}, {} after one restart and {} after another".format(at, *found))
            raise _StateFound
        with_all = self._read(agent := self._load(), whole, bar)
        if found := _difference(backtest, with_all) or _difference(desk, restarted):
            result.add_state(
                symbol, "{}, {} after earlier calls and {} after a restart".format(at, *found), self._places
            )
            raise _StateFound
        past = await self._histories.past(agent, symbol, now)
        with_the_past = self._read(self._load(), past, -1)
        if (found := _difference(with_all, with_the_past)) and not result.has("peeks"):
            source = self._reference_seen_early(whole, past, bar, with_all)
            result.add("peeks", symbol, f"{at}, {found[0]} with the later bars{source} and {found[1]} without them")
        if found := _difference(with_the_past, restarted):
            message = "{} with all earlier bars and {} with".format(*found)
            result.add("history", symbol, f"{at}, {message} the {_describe_lookback(agent)} that a desk gives it")

    def _reference_seen_early(self, whole: History, past: History, bar: int, reading: Reading | None) -> str:
        """Returns words that name the reference whose later bars change the reading, if there is one."""
        for name, known in past.references.items():
            frozen = replace(known, candles=bars_at(known.candles, whole.candles.time))
            history = replace(whole, references={**whole.references, name: frozen})
            if _difference(reading, self._read(self._load(), history, bar)):
                return f" of history.references[{name!r}]"
        return ""

    def _read(self, agent: Agent, history: History, bar: int) -> Reading | None:
        unread = replace(history, analyses={})
        return limited(agent, partial(_row, agent, unread, bar), self._histories.seconds(agent, history))


class _StateFound(Exception):
    """Ends an agent's check, since no other comparison means anything while its calls affect each other."""


def _bars_to_compare(agent: Agent, history: History, bars: NDArray[np.intp], samples: int) -> list[int]:
    """Samples bars evenly, and also where a column changes, so as not to miss a signal that rarely fires."""
    random = np.random.default_rng(0)
    events = []
    for column in columns_of(agent, history).values():
        inside = column[bars]
        known = np.isfinite(inside)
        events.append(bars[1:][known[1:] != known[:-1]])
        if len(values := np.unique(inside[known])) <= _FEW_VALUES:
            events += [bars[inside == value] for value in values]
            events.append(bars[1:][inside[1:] != inside[:-1]])
        else:
            events += [bars[inside == values[0]], bars[inside == values[-1]]]
    events = [event for event in events if len(event)]
    drawn = [random.permutation(event)[: max(3, samples // len(events))] for event in events]
    chosen = np.unique(np.concatenate([bars[:1], random.permutation(bars)[:samples], *drawn]))
    return [int(bar) for bar in random.permutation(chosen)]


def _row(agent: Agent, history: History, bar: int) -> Reading | None:
    row = {name: float(column[bar]) for name, column in columns_of(agent, history).items()}
    return row if all(map(isfinite, row.values())) else None


def _difference(one: Reading | None, other: Reading | None) -> tuple[str, str] | None:
    """Describes how two readings differ, if they do. Columns are rounded to eight digits, so the last may differ."""
    if one is None or other is None:
        return None if one is other else ("it has a reading", "none") if one else ("it has no reading", "one")
    for name in one | other:
        if name not in one or name not in other or not isclose(one[name], other[name], rel_tol=2e-7, abs_tol=2e-12):
            first, second = (f"{row[name]:.8g}" if name in row else "missing" for row in (one, other))
            return f"{name} is {first}", second
    return None


def _describe_lookback(agent: Agent) -> str:
    depth = depth_of([agent], 0)
    return " and ".join(f"{count} bars of {timeframe}" for timeframe, count in depth.bars.items())
