"""The histories that the look-ahead check compares: a desk's window, all of the past, and a backtest's whole."""

from datetime import datetime

import numpy as np
from numpy.typing import NDArray

from steadyhand.cycle.time_limit import whole_history_seconds
from steadyhand.market.history import depth_of, history_of
from steadyhand.market.recorded import RecordedMarket
from steadyhand.model.candles import History
from steadyhand.model.timeframe import epoch, utc
from steadyhand.strategies.agent import Agent

_ALL_BARS = 10**9


class Histories:
    def __init__(self, market: RecordedMarket, start: datetime, end: datetime, timeout: float) -> None:
        self.market, self.start, self.end, self.timeout = market, start, end, timeout
        self.window_seconds: dict[str, float] = {}
        """The longest that each agent has taken over one window."""
        self._memberships = market.memberships(start, end)
        self.symbols = market.symbols_in(self._memberships)

    def decided_bars(self, history: History) -> NDArray[np.intp]:
        """Returns the indices of the bars that close in the span, and while the symbol is in the universe."""
        closes = history.candles.close_time
        if not self.market.has_universe:
            return np.flatnonzero(closes >= epoch(self.start))
        since = np.array([epoch(membership.time) for membership in self._memberships])
        is_member = np.array([False, *(history.symbol in membership.members for membership in self._memberships)])
        return np.flatnonzero(is_member[since.searchsorted(closes, side="right")])

    async def window(self, agent: Agent, symbol: str, now: datetime) -> History:
        return await history_of(self.market, symbol, depth_of([agent], 0), now)

    async def past(self, agent: Agent, symbol: str, now: datetime) -> History:
        return await history_of(self.market, symbol, depth_of([agent], _ALL_BARS), now)

    def ends(self, symbol: str) -> list[datetime]:
        """Returns the times at which a history of the symbol ends: its jumps, and the end of the span."""
        jumps = self.market.jump_times(symbol)
        return [*(utc(jump) for jump in jumps if epoch(self.start) < jump < epoch(self.end)), self.end]

    def seconds(self, agent: Agent, history: History) -> float:
        """Returns the time limit for analysing a history, which grows with its length as in a backtest."""
        if (windows := len(history.candles) / agent.lookback) <= 1:
            return self.timeout
        return whole_history_seconds(self.timeout, self.window_seconds.get(agent.name, 0.0), windows)
