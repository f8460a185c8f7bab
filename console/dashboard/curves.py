"""A desk's equity curve up to now, and its buy-and-hold benchmark."""

import numpy as np

from console.dashboard.desk import DeskView
from steadyhand.market.recorded import RecordedMarket
from steadyhand.model.candles import Candles, Floats, Times
from steadyhand.model.instrument import assets
from steadyhand.model.timeframe import DAY, epoch
from steadyhand.research.curve import Curve, benchmark_symbols, growth_of_holding

DESK, BENCHMARK = "Desk", "Buy and hold"
_SPARK_BARS = 180


async def curves_of(desk: DeskView, days: int | None = None) -> dict[str, Curve]:
    """Returns the desk's and the benchmark's curves over the last `days`, starting from the same equity."""
    equity = await _equity(desk)
    if days and len(recent := equity.between(equity.time[-1] - days * DAY, equity.time[-1]).time) > 1:
        equity = equity.between(recent[0], recent[-1])
    bars = int(equity.time[-1] - equity.time[0]) // desk.settings.bar_seconds + 1
    # Of a universe, the first that it chose: its present members are those that have done well since.
    symbols = desk.settings.symbols or list(desk.ledger.instruments)[: desk.settings.symbol_count]
    series = {symbol: await _candles(desk, symbol, bars) for symbol in symbols}
    market = RecordedMarket(desk.settings.model_copy(update={"universe": None, "symbols": symbols}), series, {})
    held = [_growth(desk, market, symbol, equity.time) for symbol in benchmark_symbols(market, desk.settings.currency)]
    growth = np.mean(held, axis=0) if held else np.ones(len(equity.time))
    return {DESK: equity, BENCHMARK: Curve(equity.time, equity.value[0] * growth)}


async def sparkline(desk: DeskView) -> str:
    """Returns the recent equity as the points of an SVG polyline, in a box of 100 by 30."""
    value = np.append((await desk.history.equity(_SPARK_BARS))[1], _current_equity(desk))
    height = (value.max() - value) / np.ptp(value) if np.ptp(value) else np.full(max(2, len(value)), 0.5)
    return " ".join(f"{x:.1f},{1 + 28 * y:.1f}" for x, y in zip(np.linspace(0, 100, len(height)), height, strict=True))


def _growth(desk: DeskView, market: RecordedMarket, symbol: str, time: Times) -> Floats:
    """Returns what 1 becomes in the symbol. A desk opens in mid-bar, so its opening price leads to the first candle."""
    growth, ledger = growth_of_holding(market, symbol, time), desk.ledger
    opening = ledger.opening_prices.get(assets(symbol)[0])
    if desk.is_replay or not opening or time[0] != epoch(ledger.opened) or symbol not in ledger.marks:
        return growth
    bars = market.series[symbol]
    bars = bars[(bars.time >= time[0]) & (bars.close_time <= time[-1])]
    until, price = (max(bars.time[0], time[0] + 1), bars.open[0]) if len(bars) else (time[-1], ledger.marks[symbol])
    return growth * np.interp(time, (time[0], until), (1, float(price) / float(opening)))


def _current_equity(desk: DeskView) -> float:
    return float(desk.ledger.unit_value())


async def _equity(desk: DeskView) -> Curve:
    time, value = await desk.history.equity()
    opened = epoch(desk.ledger.opened)
    now = max(epoch(desk.valued_at), opened + 1)
    inside = (time > opened) & (time < now)
    first, last = float(desk.ledger.capital), _current_equity(desk)
    return Curve(np.r_[opened, time[inside], now], np.r_[first, value[inside], last])


async def _candles(desk: DeskView, symbol: str, count: int) -> Candles:
    """Returns the stored candles, which end at the last cycle, plus one that ends at the current mark price."""
    settings = desk.settings
    bars = await desk.market.candles(symbol, settings.timeframe, desk.valued_at, count)
    begun = epoch(desk.valued_at) - settings.bar_seconds
    if not len(bars) or bars.time[-1] >= begun or symbol not in desk.ledger.marks:
        return bars
    mark = float(desk.ledger.marks[symbol])
    rows = np.column_stack([bars.time, bars.open, bars.high, bars.low, bars.close, bars.volume])
    return Candles.from_rows(bars.timeframe, np.vstack([rows, [begun, bars.close[-1], mark, mark, mark, 0]]))
