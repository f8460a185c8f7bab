"""Finds agents whose backtest a running desk could not repeat.

A backtest analyses all history at once; a desk analyses the last `lookback` bars. Where the two disagree about a bar, a
third analysis, of everything up to that bar, tells whether the later bars or the earlier ones are the cause.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from math import isclose, isfinite
from time import perf_counter
from typing import Literal, TypeVar

import numpy as np

from steadyhand.clock import MarketClock
from steadyhand.cycle.log import AgentFailed
from steadyhand.cycle.roster import assemble
from steadyhand.cycle.time_limit import TimeLimit, whole_history_seconds
from steadyhand.errors import agent_failure
from steadyhand.execution.desk import new_ledger
from steadyhand.market.history import depth_of, history_of
from steadyhand.market.recorded import RecordedMarket
from steadyhand.model.candles import History
from steadyhand.model.timeframe import epoch, utc
from steadyhand.portfolio.ledger import Ledger
from steadyhand.portfolio.strategy_view import view_of
from steadyhand.research.backtest import ProgressCallback
from steadyhand.settings.desk import Settings
from steadyhand.strategies.agent import Agent, Reading, columns_of
from steadyhand.strategies.market_data import MarketData
from steadyhand.strategies.reading import scan
from steadyhand.strategies.strategy import Strategy, ask_for_signal

T = TypeVar("T")
FindingKind = Literal["peeks", "history", "state", "error"]
_MAX_TRACED = 8
"""How many disagreements are traced for each agent and symbol. Each costs an analysis of the whole past."""
_FEW_VALUES = 8
_ALL_BARS = 10**9


@dataclass(frozen=True, slots=True)
class LookaheadFinding:
    kind: FindingKind
    symbol: str
    message: str


@dataclass(frozen=True, slots=True)
class LookaheadResult:
    agent: str
    bars: int
    """The number of compared bars that had a reading. With none, nothing is known about the agent."""
    findings: list[LookaheadFinding]
    """The first finding of each kind."""


async def lookahead(
    settings: Settings,
    market: RecordedMarket,
    start: datetime,
    end: datetime,
    samples: int = 40,
    progress: ProgressCallback | None = None,
) -> list[LookaheadResult]:
    """Compares about `samples` bars of each symbol, and as many again at which a column does something."""
    agents = assemble(settings).agents
    everything = depth_of(agents, _ALL_BARS)
    histories = [await history_of(market, symbol, everything, end) for symbol in settings.symbols]
    flat, results = await new_ledger("lookahead", settings, market, MarketClock(end)), []
    for agent in agents:
        checker = _LookaheadChecker(agent, market, flat, settings.health.agent_timeout_seconds)
        for history in histories:
            if not checker.timed_out:
                await checker.check(history, start, samples)
        results.append(LookaheadResult(agent.name, checker.bars, list(checker.findings.values())))
        if progress:
            progress(len(results), len(agents))
    return results


class _LookaheadChecker:
    def __init__(self, agent: Agent, market: RecordedMarket, ledger: Ledger, timeout: float) -> None:
        self.agent, self.market, self.ledger, self.timeout = agent, market, ledger, timeout
        self.bars, self.timed_out = 0, False
        self.findings: dict[FindingKind, LookaheadFinding] = {}

    async def check(self, whole: History, start: datetime, samples: int) -> None:
        before = _attributes(self.agent)
        try:
            await self._compare(whole, start, samples)
        except AgentFailed as failure:
            self.timed_out = failure.timed_out
            self._found("error", whole, f"it {'gave' if failure.timed_out else 'raised'} {failure}")
        except Exception as error:
            self._found("error", whole, f"it raised {agent_failure(error)}")
        for name, (value, size) in _attributes(self.agent).items():
            if name not in before or before[name][0] is not value or before[name][1] != size:
                self._found("state", whole, f"it changes self.{name}, which a backtest keeps and a desk does not")

    async def _compare(self, whole: History, start: datetime, samples: int) -> None:
        agent, depth, traced = self.agent, depth_of([self.agent], 0), 0
        if not len(whole.candles):
            return
        window = await history_of(self.market, whole.symbol, depth, utc(whole.candles.close_time[-1]))
        began = perf_counter()
        self._limited(partial(columns_of, agent, window), self.timeout)
        seconds = whole_history_seconds(self.timeout, perf_counter() - began, len(whole.candles) / agent.lookback)
        self._limited(partial(columns_of, agent, whole), seconds)
        for bar in _bars_to_compare(agent, whole, start, samples):
            now = utc(whole.candles.close_time[bar])
            window = await history_of(self.market, whole.symbol, depth, now)
            backtest, desk = _row(agent, whole, bar), self._limited(partial(_row, agent, window, -1), self.timeout)
            self.bars += bool(backtest or desk)
            if desk:
                self._limited(partial(self._run_other_methods, window, now), self.timeout)
            if traced == _MAX_TRACED or not _difference(backtest, desk):
                continue
            traced += 1
            past, at = self._limited(partial(_row, agent, _until(whole, now), -1), seconds), f"at {now:%F %H:%M}"
            if difference := _difference(backtest, past):
                message = "{} with the later bars and {} without them".format(*difference)
                self._found("peeks", whole, f"{at}, {message}")
            if difference := _difference(past, desk):
                message = "{} with all earlier bars and {} with".format(*difference)
                self._found("history", whole, f"{at}, {message} the {_describe_lookback(agent)} that a desk gives it")

    def _run_other_methods(self, window: History, now: datetime) -> None:
        """Calls `remember`, `describe` and `propose`, only to see what they raise or store."""
        agents = (MarketData(self.agent.timeframe), self.agent)
        readings = {agent.name: row for agent in agents if (row := next(scan(agent, window, len(window.candles) - 1)))}
        if self.agent.name in readings:
            self.agent.describe(dict(readings[self.agent.name]))
        if isinstance(self.agent, Strategy):
            ask_for_signal(self.agent, view_of(self.agent, window.symbol, now, readings, self.ledger, 1.0))

    def _limited(self, work: Callable[[], T], seconds: float) -> T:
        """As in a backtest, built-in agents have no time limit."""
        with TimeLimit() as limit:
            return work() if self.agent.built_in else limit.call(work, seconds)

    def _found(self, kind: FindingKind, history: History, message: str) -> None:
        self.findings.setdefault(kind, LookaheadFinding(kind, history.symbol, message))


def _bars_to_compare(agent: Agent, history: History, start: datetime, samples: int) -> list[int]:
    """Samples bars evenly, and also where a column changes, so as not to miss a signal that rarely fires."""
    bars = np.flatnonzero(history.candles.close_time >= epoch(start))
    if not len(bars):
        return []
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


def _until(history: History, now: datetime) -> History:
    return replace(
        history,
        candles=history.candles.closed_by(now, _ALL_BARS),
        higher={timeframe: bars.closed_by(now, _ALL_BARS) for timeframe, bars in history.higher.items()},
        funding=history.funding.between(utc(0), now),
        analyses={},
    )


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


def _attributes(agent: Agent) -> dict[str, tuple[object, int]]:
    return {
        name: (value, len(value) if isinstance(value, dict | list | set) else 0)
        for name, value in {**vars(type(agent)), **vars(agent)}.items()
    }
