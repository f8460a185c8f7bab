"""Market history as arrays. Prices here are floats, for indicators; they become `Decimal` before they become money."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from steadyhand.model.timeframe import SECONDS, Timeframe, epoch

if TYPE_CHECKING:
    from pandas import DataFrame

Floats = NDArray[np.float64]
Times = NDArray[np.int64]


@dataclass(frozen=True, slots=True, eq=False)
class Candles:
    """The bars that exist, oldest first. `time` is each bar's open, in seconds since the epoch."""

    timeframe: Timeframe
    time: Times
    open: Floats
    high: Floats
    low: Floats
    close: Floats
    volume: Floats

    @classmethod
    def from_rows(cls, timeframe: Timeframe, rows: object) -> "Candles":
        """Builds candles from rows of time, open, high, low, close and volume."""
        time, *columns = np.asarray(rows, dtype=np.float64).reshape(-1, 6).T.copy()
        return cls(timeframe, time.astype(np.int64), *columns)

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: slice | NDArray[np.bool_] | NDArray[np.intp]) -> "Candles":
        columns = (self.open, self.high, self.low, self.close, self.volume)
        return Candles(self.timeframe, self.time[rows], *(column[rows] for column in columns))

    @property
    def close_time(self) -> Times:
        return self.time + SECONDS[self.timeframe]

    def frame(self) -> "DataFrame":
        """Returns a pandas copy: `open`, `high`, `low`, `close` and `volume`, indexed by each bar's open in UTC."""
        import pandas as pd

        columns = {name: getattr(self, name) for name in ("open", "high", "low", "close", "volume")}
        return pd.DataFrame(columns, pd.DatetimeIndex(self.time.astype("datetime64[s]"), tz="UTC", name="date"))

    def count_closed(self, now: datetime) -> int:
        return int(self.time.searchsorted(epoch(now) - SECONDS[self.timeframe], side="right"))

    def closed_by(self, now: datetime, count: int) -> "Candles":
        """Returns the last `count` bars that had closed by `now`."""
        end = self.count_closed(now)
        return self[max(0, end - count) : end]

    def resample(self, timeframe: Timeframe) -> "Candles":
        """Returns longer bars. An incomplete first or last bar is left out; one with an outage inside is kept."""
        if timeframe == self.timeframe:
            return self
        if not len(self):
            return Candles.from_rows(timeframe, [])
        length = SECONDS[timeframe]
        time, first = np.unique(self.time // length * length, return_index=True)
        last = np.append(first[1:], len(self)) - 1
        longer = Candles(
            timeframe,
            time,
            self.open[first],
            np.maximum.reduceat(self.high, first),
            np.minimum.reduceat(self.low, first),
            self.close[last],
            np.add.reduceat(self.volume, first),
        )
        return longer[(time >= self.time[0]) & (time + length <= self.close_time[-1])]


def bars_since(candles: Candles, second: int) -> Candles:
    """Returns the bars that open at or after that time."""
    return (
        candles if not len(candles) or candles.time[0] >= second else candles[int(candles.time.searchsorted(second)) :]
    )


def bars_at(candles: Candles, time: Times) -> Candles:
    """Returns a bar for each time: NaN before the first bar, and in a gap the last close with no volume."""
    if np.array_equal(candles.time, time):
        return candles
    rows = candles.time.searchsorted(time, side="right")
    exists, close = np.append(-1, candles.time)[rows] == time, np.append(np.nan, candles.close)[rows]

    def column(values: Floats, in_gaps: Floats) -> Floats:
        return np.where(exists, np.append(np.nan, values)[rows], in_gaps)

    opens, highs, lows = (column(values, close) for values in (candles.open, candles.high, candles.low))
    return Candles(candles.timeframe, time, opens, highs, lows, close, column(candles.volume, 0 * close))


@dataclass(frozen=True, slots=True, eq=False)
class Funding:
    """Funding rates, oldest first: a fraction per interval, stamped at its settlement."""

    time: Times = field(default_factory=lambda: np.empty(0, np.int64))
    rate: Floats = field(default_factory=lambda: np.empty(0))

    def between(self, after: datetime, until: datetime) -> "Funding":
        first, end = self.time.searchsorted((epoch(after), epoch(until)), side="right")
        return Funding(self.time[first:end], self.rate[first:end])


@dataclass(frozen=True, slots=True, eq=False)
class History:
    """The market data of one symbol that an agent is given."""

    symbol: str
    candles: Candles
    higher: Mapping[Timeframe, Candles] = field(default_factory=dict)
    funding: Funding = field(default_factory=Funding)
    analyses: dict[object, Mapping[str, Floats]] = field(default_factory=dict)
    """The columns that agents have computed from this history, cached for the agents that build on them."""
    references: Mapping[str, "History"] = field(default_factory=dict)
    """The symbols in the agent's `references`. Their `candles` have one bar for each of this symbol's."""

    def copy(self) -> "History":
        """Returns a history that shares no array with this one, and has no analyses yet."""
        references = {symbol: history.copy() for symbol, history in self.references.items()}
        return replace(deepcopy(replace(self, analyses={}, references={})), references=references)

    def align(self, known_at: Times, values: ArrayLike) -> Floats:
        """Returns, for each bar, the latest of `values` that was known at its close, or NaN before the first."""
        padded: Floats = np.append(np.nan, values)
        return padded[known_at.searchsorted(self.candles.close_time, side="right")]
