"""The agents that read the market, as a backtest runs them: with the desk's results, and the desk's failures."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from time import perf_counter
from typing import TypeVar

from steadyhand.cycle.analysis import AnalysisContext, analyse
from steadyhand.cycle.context import CycleContext
from steadyhand.cycle.log import AgentFailed
from steadyhand.cycle.outputs import Analysis, Outputs
from steadyhand.cycle.run import FAILURE_POLICIES
from steadyhand.cycle.time_limit import TimeLimit, whole_history_seconds
from steadyhand.model.candles import Floats, History
from steadyhand.portfolio.strategy_view import ask_strategy
from steadyhand.research.symbol_feeds import SymbolFeed, SymbolFeeds
from steadyhand.strategies.agent import Agent, Reading, columns_of
from steadyhand.strategies.reading import Memory, Scan, ScanAhead
from steadyhand.strategies.strategy import Strategy

T = TypeVar("T")
_BARS_TO_START = 1000
"""An agent that has not answered once in this many bars beyond its lookback and warm-up is given up."""


def was_given_up_for_timeouts(error: str) -> bool:
    """Returns whether an agent's error in a backtest's result ends with the note that `AgentFeed` gives a hang."""
    return "; it was left out after " in error and error.endswith(" timeouts")


class AgentFeed:
    """Runs one agent on each bar.

    On the first bar and after a failure, it runs as on a desk: over its lookback, from the memory of its last good bar.
    After that its readings come from one pass over each symbol's whole history, which is far quicker.
    """

    def __init__(self, agent: Agent, feeds: SymbolFeeds, context: CycleContext, limit: TimeLimit) -> None:
        self.agent, self._feeds, self._context, self._limit = agent, feeds, context, limit
        self.given_up: str | None = None
        """Why the agent is no longer run, if so."""
        self.has_readings: bool | None = None
        """Whether a strategy has had a reading so far. It is None until it has run."""
        self._analysis = Analysis()
        self._scans: dict[SymbolFeed, Scan] | None = None
        self._can_scan, self._has_answered, self._version = True, False, feeds.version
        self._memories: dict[str, tuple[int, Reading]] = {}
        """For each symbol, the open time of the last bar that a good run took in, and the memory after it."""
        self._failures = self._timeouts = 0
        self._seconds = context.settings.health.agent_timeout_seconds
        self._strategy = agent if isinstance(agent, Strategy) else None
        self._name, self._describes = agent.name, not agent.built_in and type(agent).describe is not Agent.describe

    def is_scanning(self) -> bool:
        """Tells whether the readings of all the active symbols come from one pass."""
        return self._scans is not None and self._version == self._feeds.version

    def run(self) -> Awaitable[None] | None:
        if self._scans is None:
            return self._run_as_on_a_desk()
        if self._version != self._feeds.version:
            return self._run_on_changed_symbols()
        if self.agent.built_in:
            self._run_from_scans()
        else:
            self._limit.call(self._run_from_scans, self._seconds)
        return None

    def analysed(self) -> list[tuple[History, Mapping[str, Floats]]]:
        """Returns the whole history and the agent's columns of each symbol that it is reading in one pass."""
        return [(symbol.history, columns_of(self.agent, symbol.history)) for symbol in self._scans or ()]

    def note_failure(self, error: Exception) -> None:
        """Counts an agent's failure, and gives the agent up where a replay would time out or fail to the end."""
        agent, health = self.agent, self._context.settings.health
        if self.given_up:
            return
        timed_out, policy = isinstance(error, AgentFailed) and error.timed_out, FAILURE_POLICIES.get(agent.name)
        self._failures += 1
        self._timeouts += timed_out
        if self._timeouts >= health.failures_to_open:
            self.given_up = f"{self._timeouts} timeouts"
        elif self._scans is None and not self._has_answered:
            hopeless = self._failures > agent.lookback + agent.warmup + _BARS_TO_START
            self.given_up = f"{self._failures:,} failures and no answer" if hopeless else None
        if self.given_up:
            self.given_up = f"it was left out after {self._context.time:%F %H:%M}, with {self.given_up}"
        elif timed_out and policy and policy.on_timeout == "last_values":
            self._scans = None
            return
        if self.given_up or agent.warmup or not self._strategy:
            self._scans = None
            for symbol in self._feeds.active:
                symbol.readings.pop(agent.name, None)

    def catch_up(self, symbol: SymbolFeed) -> Reading | None:
        """Brings one symbol's reading up to its last closed bar, and returns it. The agent must be scanning."""
        assert self._scans is not None
        return self._take(symbol, self._scans[symbol])

    def same_until(self, symbol: SymbolFeed, key: Callable[[Reading], object], value: object) -> int:
        """Returns the index of the symbol's first bar still to close whose reading may not have this value."""
        scan = (self._scans or {})[symbol]
        return scan.same_until(key, value) if isinstance(scan, ScanAhead) else scan.taken

    def _run_from_scans(self) -> None:
        scans, self._scans = self._scans or {}, None  # A scan that raises cannot go on.
        for symbol, scan in scans.items():
            if not symbol.is_idle or self.agent.warmup:
                self._take(symbol, scan)
        remembered = (
            {
                symbol.history.symbol: (symbol.opens[scan.memory_row], scan.memory.copy())
                for symbol, scan in scans.items()
                if scan.memory is not None and scan.memory_row >= 0
            }
            if self.agent.warmup
            else None
        )
        self._scans = scans
        if self._strategy:
            self._propose(self._strategy)
        if remembered:
            self._memories |= remembered
        self._has_answered = True

    def _take(self, symbol: SymbolFeed, scan: Scan) -> Reading | None:
        if scan.taken == symbol.closed:
            return symbol.readings.get(self._name)
        if (reading := scan.advance(symbol.closed)) is None:
            symbol.readings.pop(self._name, None)
            return None
        if self._describes:
            self.agent.describe(dict(reading))  # Only the desk's log needs the text, but an error is a failure.
        symbol.readings[self._name] = reading
        return reading

    async def _run_on_changed_symbols(self) -> None:
        """Drops the scans of the symbols that have left, and reads those that are new as a desk would."""
        active = set(self._feeds.active)
        kept, self._scans = {symbol: scan for symbol, scan in (self._scans or {}).items() if symbol in active}, None
        new, began = [symbol for symbol in self._feeds.active if symbol not in kept], perf_counter()
        memories = await self._read_windows(new)
        self._start_scans(new, perf_counter() - began, memories)
        if self._scans is None:
            await self._run_as_on_a_desk()
            return
        self._scans |= kept
        self._limited(self._run_from_scans, self._seconds)
        self.remember(memories)

    async def _run_as_on_a_desk(self) -> None:
        agent, symbols, began = self.agent, self._feeds.active, perf_counter()
        if self.given_up:
            raise AgentFailed(self.given_up)
        memories = await self._read_windows(symbols)
        if self._can_scan and not agent.warmup:
            self._start_scans(symbols, perf_counter() - began, memories)
        if self._strategy:
            self._limited(partial(self._propose, self._strategy), self._seconds)
        self.remember(memories)
        if self._can_scan and agent.warmup:
            self._start_scans(symbols, perf_counter() - began, memories)
        self._has_answered = True

    async def _read_windows(self, symbols: Sequence[SymbolFeed]) -> dict[str, Memory]:
        """Takes these symbols' readings from the agent's lookback, and returns the memories after them."""
        if not symbols:
            return {}
        agent, context, names = self.agent, self._context, [symbol.history.symbol for symbol in symbols]
        stored = {name: Memory(bar, kept.copy()) for name, (bar, kept) in self._memories.items()}
        given = AnalysisContext(context.settings, context.prices, context.time, Outputs(), context.ledger, False, names)
        result = await analyse(agent, given, stored, self._run_users_code)
        for symbol in symbols:
            symbol.readings.pop(agent.name, None)
            if (reading := result.analysis.readings.get(symbol.history.symbol)) is not None:
                symbol.readings[agent.name] = reading
        return result.memories

    def remember(self, memories: Mapping[str, Memory]) -> None:
        """Keeps these memories by symbol, which the next run as on a desk goes on from."""
        self._memories |= {name: (memory.bar, memory.reading) for name, memory in memories.items()}

    def _start_scans(
        self, symbols: Sequence[SymbolFeed], window_seconds: float, memories: Mapping[str, Memory]
    ) -> None:
        """An agent that fails on the whole history, as it may on one odd bar, goes on being run as on a desk."""
        scans = {}
        for symbol in symbols:
            history, memory = symbol.history, memories.get(symbol.history.symbol)
            try:
                seconds = whole_history_seconds(
                    self._seconds, window_seconds, len(history.candles) / self.agent.lookback
                )
                self._limited(partial(self._feeds.columns_of, self.agent, history), seconds)
            except Exception:
                self._can_scan = False
                return
            remembered = memory.reading.copy() if memory else None
            kind = ScanAhead if self.agent.built_in and self.agent.warmup else Scan
            scans[symbol] = kind(self.agent, history, symbol.closed, remembered)
        self._scans, self._version = scans, self._feeds.version

    def _propose(self, strategy: Strategy) -> None:
        context, signals = self._context, self._analysis.signals
        signals.clear()
        if not self.has_readings:
            self.has_readings = any(strategy.name in readings for readings in context.readings.values())
        readings = {symbol.history.symbol: symbol.readings for symbol in self._feeds.active if not symbol.is_idle}
        signals.update(ask_strategy(strategy, readings, context.time, context.ledger, context.settings))
        context.outputs.analyses[strategy.name] = self._analysis

    async def _run_users_code(self, work: Callable[[Agent], T], result: type[T], /) -> T:
        return self._limited(partial(work, self.agent), self._seconds)

    def _limited(self, work: Callable[[], T], seconds: float) -> T:
        """Built-in agents have no time limit here, so that a busy machine cannot change a result."""
        return work() if self.agent.built_in else self._limit.call(work, seconds)
