"""Equity over time, and the figures that follow from it alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from itertools import pairwise
from math import isfinite, sqrt
from typing import Literal

import numpy as np

from steadyhand.market.jumps import first_new_price
from steadyhand.market.recorded import RecordedMarket
from steadyhand.model.candles import Floats, Times
from steadyhand.model.instrument import assets
from steadyhand.model.timeframe import DAY, epoch, utc
from steadyhand.research.run import Run

YEAR = 365 * DAY
_MIN_SPAN_FOR_CAGR = 28 * DAY
"""The shortest span that gets a CAGR. A few days' luck, compounded over a year, means nothing."""


@dataclass(frozen=True, slots=True)
class Performance:
    """An equity curve's figures. One that the curve does not define is None, except `sharpe`, which is then 0."""

    return_pct: float
    cagr_pct: float | None
    sharpe: float
    """The Sharpe ratio of daily returns, annualised by √365, with no risk-free rate."""
    sortino: float | None
    calmar: float | None
    max_drawdown_pct: float
    """The deepest fall from an earlier peak, as a positive number."""
    max_drawdown_days: float
    """The days from that peak until it was regained, or until the end."""
    longest_drawdown_days: float


@dataclass(frozen=True, slots=True)
class Drawdown:
    """The times of a fall: its peak, its low, and when the peak was regained, if it was."""

    peak: datetime
    low: datetime
    regained: datetime | None


@dataclass(frozen=True, slots=True, eq=False)
class Curve:
    time: Times
    value: Floats

    def at(self, instants: Times) -> Floats:
        return self.value[np.maximum(self.time.searchsorted(instants, side="right") - 1, 0)]

    def drawdown_pct(self) -> Floats:
        return 100 * (1 - self.value / np.maximum.accumulate(self.value))

    def worst_drawdown(self) -> Drawdown | None:
        drawdown = self.drawdown_pct()
        if not drawdown[low := int(drawdown.argmax())]:
            return None
        peaks = np.flatnonzero(drawdown == 0)
        after = int(peaks.searchsorted(low))
        regained = utc(self.time[peaks[after]]) if after < len(peaks) else None
        return Drawdown(utc(self.time[peaks[after - 1]]), utc(self.time[low]), regained)

    def returns(self, unit: Literal["D", "M", "Y"]) -> tuple[list[str], Floats]:
        """Returns the name of each UTC day, month or year, like `2021-05`, and its return as a fraction."""
        first, last = np.array([self.time[0], self.time[-1] - 1], "datetime64[s]").astype(f"datetime64[{unit}]")
        edges = np.arange(first, last + 2)
        levels = self.at(edges.astype("datetime64[s]").astype(np.int64))
        growth = np.divide(levels[1:], levels[:-1], out=np.ones(len(levels) - 1), where=levels[:-1] > 0)
        return edges[:-1].astype(str).tolist(), growth - 1

    def between(self, start: int, end: int) -> "Curve":
        inside = (self.time >= start) & (self.time <= end)
        return Curve(self.time[inside], self.value[inside])

    def performance(self) -> Performance:
        growth, span = float(self.value[-1] / self.value[0]), int(self.time[-1] - self.time[0])
        cagr = 100 * (max(growth, 0.0) ** (YEAR / span) - 1) if span >= _MIN_SPAN_FOR_CAGR else None
        _, daily = self.returns("D")
        yearly_mean, enough = float(daily.mean()) * sqrt(365), len(daily) > 1
        drawdown = self.drawdown_pct()
        deepest = float(drawdown.max())
        peaks = np.flatnonzero(drawdown == 0)
        days = np.diff(self.time[peaks], append=self.time[-1]) * (np.diff(peaks, append=len(drawdown)) > 1) / DAY
        return Performance(
            100 * (growth - 1),
            cagr,
            (ratio(yearly_mean, float(daily.std(ddof=1))) or 0.0) if enough else 0.0,
            ratio(yearly_mean, sqrt(np.mean(np.minimum(daily, 0) ** 2))) if enough else None,
            None if cagr is None else ratio(cagr, deepest),
            deepest,
            float(days[peaks.searchsorted(drawdown.argmax(), side="right") - 1]),
            float(days.max()),
        )


def ratio(numerator: float, denominator: float) -> float | None:
    return numerator / denominator if abs(denominator) > 1e-12 and isfinite(numerator / denominator) else None


def equity_points(run: Run) -> list[tuple[datetime, Decimal]]:
    """Returns the equity at each cycle, from the run's start to its end."""
    seconds, values = _equity_columns(run)
    return list(zip(map(utc, seconds), values, strict=True))


def equity_curve(run: Run) -> Curve:
    seconds, values = _equity_columns(run)
    return Curve(np.asarray(seconds).astype(np.int64), np.fromiter(map(float, values), np.float64, len(values)))


def _equity_columns(run: Run) -> tuple[Sequence[float], Sequence[Decimal]]:
    seconds, values = run.journal.equity.seconds[:], run.journal.equity.values[:]
    if not seconds or seconds[0] > run.start.timestamp():
        seconds.insert(0, run.start.timestamp())
        values.insert(0, run.ledger.capital)
    if seconds[-1] < run.end.timestamp():
        seconds.append(run.end.timestamp())
        values.append(run.ledger.unit_value())
    return seconds, values


def benchmark_symbols(market: RecordedMarket, currency: str) -> list[str]:
    return [symbol for symbol in market.series if assets(symbol)[1] == currency]


def buy_and_hold(market: RecordedMarket, currency: str, equity: Curve) -> Curve:
    """Returns the curve of the same capital held in equal parts of the symbols in `currency`, without costs.

    Of a universe it holds the members, and divides the money anew whenever they change.
    """
    time, capital = equity.time, float(equity.value[0])
    if not market.has_universe:
        return Curve(time, capital * _growth_of_equal_parts(market, benchmark_symbols(market, currency), time))
    value, memberships = np.full(len(time), capital), market.memberships(utc(time[0]), utc(time[-1]))
    edges = [*(epoch(membership.time) for membership in memberships), int(time[-1])]
    for membership, (since, until) in zip(memberships, pairwise(edges), strict=True):
        inside = slice(*time.searchsorted((since, until), side="right"))
        growth = _growth_of_equal_parts(market, membership.members, np.r_[since, time[inside], until])
        value[inside], capital = capital * growth[1:-1], capital * growth[-1]
    return Curve(time, value)


def _growth_of_equal_parts(market: RecordedMarket, symbols: Sequence[str], time: Times) -> Floats:
    total = np.zeros(len(time))
    for symbol in symbols:
        total += growth_of_holding(market, symbol, time)
    return total / len(symbols) if symbols else total + 1


def growth_of_holding(market: RecordedMarket, symbol: str, time: Times) -> Floats:
    """Returns what 1 becomes when it buys the first open from `time[0]` on. Until then it waits in cash.

    A jump, such as a redenomination, neither gains nor loses, and after a delisting the last close stands.
    """
    candles = market.series[symbol]
    bars = candles[slice(*candles.time.searchsorted(time[[0, -1]]))]
    growth = np.append(1.0, bars.close / bars.open[:1])
    for row in bars.time.searchsorted(market.jump_times(symbol)):
        if 0 < row < len(bars):
            growth[row + 1 :] *= bars.close[row - 1] / first_new_price(bars, row)
    return growth[bars.close_time.searchsorted(time, side="right")]


def stitched(curves: Sequence[Curve]) -> Curve:
    """Joins the curves, each scaled to begin where the one before it ended."""
    times, values = [curves[0].time], [curves[0].value]
    for curve in curves[1:]:
        times.append(curve.time[1:])
        values.append(curve.value[1:] / curve.value[0] * values[-1][-1])
    return Curve(np.concatenate(times), np.concatenate(values))
