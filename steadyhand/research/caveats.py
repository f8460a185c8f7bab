"""What a reader has to know before trusting a run's figures."""

from steadyhand.market.recorded import RecordedMarket
from steadyhand.model.money import plain
from steadyhand.model.timeframe import epoch, utc
from steadyhand.research.curve import benchmark_symbols
from steadyhand.research.run import Run


def assumptions(run: Run) -> list[str]:
    settings, costs = run.settings, run.settings.costs
    held = ", ".join(benchmark_symbols(run.market, settings.currency))
    lines = [
        f"The desk decides on closed {settings.timeframe} bars, and its orders fill at the next bar's open.",
        f"Each fill pays a fee of {plain(costs.fee_pct)}%, and all but resting limits {plain(costs.slippage_pct)}% of "
        "slippage. There is no order book.",
        "A stop fills at its price, or at the open of a bar that gaps past it. A target fills at its price. "
        "When one bar reaches both, the stop comes first.",
        "Equity and drawdown are measured at bar closes. Open positions count at the last close, before exit costs.",
        f"Buy and hold puts equal parts into {held} at their first open, without costs, and never rebalances."
        if held
        else f"No symbol is quoted in {settings.currency}, so buy and hold stays in cash.",
        "Sharpe and Sortino use daily returns, a year of 365 days and no risk-free rate.",
    ]
    if settings.perpetual:
        lines.append(f"Perpetuals have isolated margin at {settings.risk.leverage}× and pay the recorded funding.")
    if days := settings.risk.auto_reset_days:
        lines.append(f"A drawdown that stops entries is reset after {days} days.")
    return lines


def warnings(run: Run) -> list[str]:
    start, end = epoch(run.start), epoch(run.end)
    lines = [line for symbol in run.market.series for line in _coverage(run.market, symbol, start, end)]
    if run.settings.perpetual or "funding" in run.settings.strategies:
        for symbol in run.market.series:
            rates = run.market.rates.get(symbol)
            if rates is None or not len(rates.between(run.start, run.end).time):
                lines.append(f"{symbol} has no funding rates in this span, so none were paid or read.")
    if halt := run.ledger.standing.halt:
        lines.append(f"The desk ended halted by the {halt.by}, since {halt.since:%F}.")
    return lines


def _coverage(market: RecordedMarket, symbol: str, start: int, end: int) -> list[str]:
    candles = market.series[symbol]
    bars = candles[(candles.time >= start) & (candles.time < end)]
    if not len(bars):
        return [f"{symbol} has no bars in this span."]
    lines = []
    first, last = int(bars.time[0]), int(bars.close_time[-1])
    if first > start or last < end:
        lines.append(f"{symbol} covers only part of the span: {utc(first):%F %H:%M} to {utc(last):%F %H:%M}.")
    gaps = bars.time[1:] - bars.close_time[:-1]
    if gaps.any():
        missing = int(gaps.sum() // (bars.close_time[0] - first))
        lines.append(
            f"{symbol} lacks {missing:,} of {missing + len(bars):,} bars; "
            f"its longest gap is {gaps.max() / 3600:g} h, from {utc(bars.close_time[gaps.argmax()]):%F %H:%M}."
        )
    return lines
