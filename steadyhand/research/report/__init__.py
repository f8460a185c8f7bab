"""A run as one HTML file that needs no network."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from pathlib import Path

import numpy as np
import plotly.graph_objects as go

from steadyhand.model.timeframe import SECONDS, Timeframe, epoch
from steadyhand.research import tables
from steadyhand.research.charts import candle_chart, drawdown_chart, equity_chart
from steadyhand.research.curve import Curve, buy_and_hold, equity_curve
from steadyhand.research.report.offline_page import render_page, write_page
from steadyhand.research.run import Run
from steadyhand.research.stop_history import stop_history
from steadyhand.research.summary import Summary

MAX_BARS = 150_000
"""The most bars of all symbols together. Past it, the report holds longer bars than the desk's."""
MAX_TRADES = 5000
_FEW_SYMBOLS = 16
_CURVE_BUCKETS = 4000
"""The curves keep more points than fit, for the reader who zooms in."""


@dataclass(frozen=True, slots=True)
class _Month:
    gain_pct: float
    shade: float
    """The colour's strength, from 0 to 1. It is 1 for the month that moved most."""


@dataclass(frozen=True, slots=True)
class _Stay:
    """A span in which a symbol was in the universe, and its place on the time axis."""

    since: datetime
    until: datetime
    left_pct: float
    width_pct: float


def write_report(run: Run, summary: Summary, path: Path) -> None:
    write_page(render(run, summary), path)


def render(run: Run, summary: Summary) -> str:
    equity = equity_curve(run)
    curves = {"Desk": equity, "Buy and hold": buy_and_hold(run.market, summary.currency, equity)}
    trades, symbols = run.journal.trades[-MAX_TRADES:], _charted_symbols(run, summary)
    timeframe = _timeframe_that_fits(run, len(symbols))
    since = min(trade.opened for trade in trades) if summary.trades > MAX_TRADES else run.start
    worst = summary.worst_drawdown
    charts = {
        "equity": _with_plain_lists(equity_chart(curves, summary.currency, _CURVE_BUCKETS)),
        "drawdown": _with_plain_lists(drawdown_chart(curves, _CURVE_BUCKETS)),
        "symbols": {symbol: _prices(run, symbol, timeframe, since) for symbol in symbols},
        "barSeconds": SECONDS[timeframe],
        "span": [epoch(run.start), epoch(run.end)],
        "worst": worst and [epoch(worst.peak), epoch(worst.low)],
    }
    return render_page(
        "report/page.html",
        charts,
        summary=summary,
        settings=run.settings,
        money=tables.money_of(summary),
        months=_months(equity),
        trades=trades,
        symbols=symbols,
        few_symbols=len(summary.by_symbol) <= _FEW_SYMBOLS,
        stays=_stays(summary),
        tagged=any(trade.entry_tag or trade.exit_tag for trade in trades),
        converted=any(trade.rate != 1 for trade in trades),
        timeframe=timeframe,
    )


def _with_plain_lists(figure: go.Figure) -> object:
    """Returns a figure's JSON with numbers that the page's script can read. Plotly would pack them as bytes."""
    packed = json.loads(figure.to_json())
    for trace, drawn in zip(packed["data"], figure.data, strict=True):
        trace["y"] = [float(f"{value:.7g}") for value in drawn.y]
    return packed


def _charted_symbols(run: Run, summary: Summary) -> list[str]:
    """Returns all of a few symbols, and of many those that were traded. The chart needs at least one."""
    symbols = [share.name for share in summary.by_symbol]
    if len(symbols) > _FEW_SYMBOLS:
        symbols = sorted({fill.symbol for fill in summary.fills})
    return symbols or list(run.market.series)[:1]


def _stays(summary: Summary) -> dict[str, list[_Stay]]:
    """Returns each symbol's times in the universe, in the order of joining."""
    spans: dict[str, list[list[datetime]]] = {}
    times = [*(membership.time for membership in summary.universe), summary.end]
    for membership, (since, until) in zip(summary.universe, pairwise(times), strict=True):
        for symbol in membership.members:
            if (own := spans.setdefault(symbol, [])) and own[-1][1] == since:
                own[-1][1] = until
            else:
                own.append([since, until])
    percent = (summary.end - summary.start) / 100
    return {
        symbol: [_Stay(a, b, (a - summary.start) / percent, (b - a) / percent) for a, b in own]
        for symbol, own in spans.items()
    }


def _timeframe_that_fits(run: Run, symbols: int) -> Timeframe:
    seconds, own = (run.end - run.start).total_seconds() * symbols, run.settings.bar_seconds
    fitting = (name for name, length in SECONDS.items() if not length % own and seconds / length <= MAX_BARS)
    return next(fitting, "1d")


def _prices(run: Run, symbol: str, timeframe: Timeframe, since: datetime) -> dict[str, object]:
    """Returns a symbol's chart and its bars apart, since the page fills in as many as the view has room for."""
    candles = run.market.series[symbol].resample(timeframe)
    bars = candles[(candles.close_time > epoch(run.start)) & (candles.time < epoch(run.end))]
    bookings = [each for each in run.journal.bookings if each.fill.symbol == symbol and each.fill.time >= since]
    stops = [stop for stop in stop_history(run.journal, symbol, run.end) if stop.since >= since]
    return {
        "figure": json.loads(candle_chart(bars[:0], bookings, stops).to_json()),
        "steps": np.diff(bars.time, prepend=0).tolist(),
        "bars": np.column_stack([bars.open, bars.high, bars.low, bars.close]).tolist(),
        "lastFill": epoch(bookings[-1].fill.time if bookings else run.end),
    }


def _months(equity: Curve) -> dict[int, Sequence[_Month | None]]:
    names, gains = equity.returns("M")
    largest = float(np.abs(gains).max()) or 1.0
    months = {name: _Month(100 * gain, abs(gain) / largest) for name, gain in zip(names, gains.tolist(), strict=True)}
    years = dict.fromkeys(name[:4] for name in names)
    return {int(year): [months.get(f"{year}-{month:02}") for month in range(1, 13)] for year in years}
