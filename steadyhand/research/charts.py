"""Plotly figures of a desk's results. They have no background, so they suit a light page and a dark one."""

from collections.abc import Mapping, Sequence
from html import escape
from itertools import cycle

import numpy as np
import plotly.graph_objects as go

from steadyhand.model.candles import Candles, Floats, Times
from steadyhand.model.journal import Booking
from steadyhand.model.money import plain
from steadyhand.model.timeframe import epoch
from steadyhand.research.curve import Curve
from steadyhand.research.stop_history import StopLevel

BLUE, GREY, AMBER, GREEN, RED, VIOLET = "#3b76f0", "#8b93a3", "#e08a00", "#1fa37a", "#e5484d", "#9b6bdf"
_LINES = (BLUE, GREY, AMBER, VIOLET)
_BANDS = (BLUE, GREEN, AMBER, VIOLET, GREY, RED, "#17a2b8", "#d6569b")
_GRID = "rgba(139,147,163,0.18)"
_BUCKETS = 900
_FLAT_SHARE = 0.2
"""A line looks flat if it takes less than this share of a chart's height."""


def equity_chart(curves: Mapping[str, Curve], currency: str, buckets: int = _BUCKETS) -> go.Figure:
    """Draws the curves with the first in front, on a logarithmic scale if they span over a factor of four.

    If the others would flatten the first, they get a scale of their own on the right. The lines' heights then compare
    nothing, so each name gives its line's return.
    """
    figure = _lines(curves, f"%{{y:,.6~r}} {escape(currency)}", buckets)
    own, *others = (curve.value for curve in curves.values())
    every = np.concatenate([own, *others])
    is_log = _is_wide(every)
    scale = np.log if is_log else np.asarray

    def axis(values: Floats) -> dict[str, object]:
        # With more ticks, Plotly labels every digit of a wide logarithmic axis, and 7, 8 and 9 overprint.
        ticks = {"nticks": 3 if is_log and _is_wide(values) else 6, "minorloglabels": "complete", "tickformat": ",~r"}
        return ticks | {"type": "log" if is_log else "linear"}

    if not 0 < np.ptp(scale(own)) < _FLAT_SHARE * np.ptp(scale(every)):
        return figure.update_yaxes(axis(every))
    for trace in figure.data:
        trace.update(meta=trace.name, name=f"{trace.name} {trace.y[-1] / trace.y[0] - 1:+,.1%}")
    for trace in figure.data[:-1]:
        trace.update(yaxis="y2", name=f"{trace.name} (right scale)")
    figure.update_yaxes(axis(own), tickfont_color=BLUE)
    right = {"overlaying": "y", "side": "right", "showgrid": False, "zeroline": False, "automargin": True}
    return figure.update_layout(yaxis2=axis(np.concatenate(others)) | right | {"fixedrange": True, "tickmode": "auto"})


def _is_wide(values: Floats) -> bool:
    return bool(0 < 4 * values.min() < values.max())


def drawdown_chart(curves: Mapping[str, Curve], buckets: int = _BUCKETS) -> go.Figure:
    falls = {name: Curve(curve.time, -curve.drawdown_pct()) for name, curve in curves.items()}
    figure = _lines(falls, "%{y:.2f}%", buckets)
    figure.data[-1].update(fill="tozeroy", fillcolor="rgba(59,118,240,0.2)")
    return figure.update_yaxes(ticksuffix="%")


def candle_chart(candles: Candles, bookings: Sequence[Booking], stops: Sequence[StopLevel]) -> go.Figure:
    """Draws one symbol's candles, as the first trace, and its fills and stops. A browser manages a few thousand."""
    bars = go.Candlestick(
        x=_stamps(candles.time),
        open=candles.open,
        high=candles.high,
        low=candles.low,
        close=candles.close,
        name="Price",
        showlegend=False,
        increasing={"line": {"color": GREEN, "width": 1}},
        decreasing={"line": {"color": RED, "width": 1}},
    )
    figure = styled_figure([bars, _stop_line(stops)])
    for role, name, colour in (
        ("entry", "Entry", BLUE),
        ("exit", "Exit", VIOLET),
        ("stop", "Stopped out", AMBER),
        ("rebalance", "Rebalance", GREY),
    ):
        if own := [booking for booking in bookings if booking.role == role]:
            figure.add_trace(_markers(own, name, colour))
    return figure.update_layout(hovermode="closest", xaxis_rangeslider_visible=False, yaxis_tickformat=",~r")


def weights_chart(weights: Mapping[int, Mapping[str, float]]) -> go.Figure:
    """Draws a gate's weights over time, stacked."""
    names, colours = dict.fromkeys(name for shares in weights.values() for name in shares), cycle(_BANDS)
    traces = [
        go.Scatter(
            x=_stamps(list(weights)),
            y=[shares.get(name, 0.0) for shares in weights.values()],
            name=escape(name),
            mode="lines",
            stackgroup="gate",
            line={"color": next(colours), "width": 1},
        )
        for name in names
    ]
    figure = styled_figure(traces).update_yaxes(tickformat=".0%", range=[0, 1])
    return figure.update_layout(hovermode="x unified", xaxis_hoverformat="%Y-%m-%d %H:%M", legend_traceorder="normal")


def styled_figure(traces: Sequence[object]) -> go.Figure:
    axis = {"gridcolor": _GRID, "zeroline": False, "automargin": True, "ticklabelstandoff": 6}
    return go.Figure(
        traces,
        {
            "template": "none",
            "paper_bgcolor": "rgba(0,0,0,0)",
            "plot_bgcolor": "rgba(0,0,0,0)",
            "font": {"family": "system-ui, sans-serif", "size": 12, "color": "#7d8696"},
            "margin": {"l": 64, "r": 8, "t": 28, "b": 28},
            "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
            "hoverlabel": {"bgcolor": "#1b2130", "bordercolor": "#1b2130", "font": {"color": "#f2f4f8"}},
            "xaxis": axis | {"type": "date"},
            "yaxis": axis,
        },
    )


def _lines(curves: Mapping[str, Curve], hover: str, buckets: int) -> go.Figure:
    traces = []
    for index, (name, curve) in enumerate(curves.items()):
        kept = _downsample(curve.value, buckets)
        x, y = _stamps(curve.time[kept]), curve.value[kept]
        line = {"color": _LINES[index % len(_LINES)], "width": 1.1 if index else 2}
        trace = go.Scatter(x=x, y=y, name=escape(name), mode="lines", line=line, hovertemplate=hover, legendrank=index)
        traces.append(trace)
    return styled_figure(traces[::-1]).update_layout(hovermode="x unified", xaxis_hoverformat="%Y-%m-%d %H:%M")


def _downsample(values: Floats, buckets: int) -> Times:
    """Returns the indices of a few thousand points that look like all: the ends, and each stretch's extremes."""
    edges = np.linspace(0, len(values), min(buckets, len(values)) + 1).astype(int)
    kept = {0, len(values) - 1}
    for first, stretch in zip(edges, np.split(values, edges[1:-1]), strict=False):
        kept |= {first + stretch.argmin(), first + stretch.argmax()}
    return np.array(sorted(kept))


def _stamps(time: Times | Sequence[int]) -> list[str]:
    # Plotly would show times given as numbers in the reader's own zone.
    return [str(stamp) for stamp in np.array(time, "datetime64[s]").astype("datetime64[m]")]


def _stop_line(stops: Sequence[StopLevel]) -> go.Scatter:
    return go.Scatter(
        x=_stamps([epoch(moment) for stop in stops for moment in (stop.since, stop.until, stop.until)]),
        y=[level for stop in stops for level in (float(stop.price), float(stop.price), None)],
        name="Stop",
        mode="lines",
        line={"color": AMBER, "width": 1.5, "dash": "dot"},
        hovertemplate="stop %{y}<extra></extra>",
    )


def _markers(bookings: Sequence[Booking], name: str, colour: str) -> go.Scatter:
    fills = [booking.fill for booking in bookings]
    arrows = ["triangle-up" if fill.side == "buy" else "triangle-down" for fill in fills]
    labels = (f"{b.strategy}: {b.fill.side} {plain(b.fill.quantity)} at {plain(b.fill.price)}" for b in bookings)
    return go.Scatter(
        x=_stamps([epoch(fill.time) for fill in fills]),
        y=[float(fill.price) for fill in fills],
        text=[escape(label) for label in labels],
        name=name,
        mode="markers",
        marker={"symbol": arrows, "color": colour, "size": 12, "line": {"color": "white", "width": 1}},
        hovertemplate="%{x|%Y-%m-%d %H:%M}<br>%{text}<extra></extra>",
    )
