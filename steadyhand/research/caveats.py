"""What a reader has to know before trusting a run's figures."""

from collections.abc import Sequence
from datetime import datetime

from steadyhand.council.panel import panel_of
from steadyhand.market.recorded import RecordedMarket
from steadyhand.model.candles import Funding
from steadyhand.model.money import plain
from steadyhand.model.timeframe import DAY, epoch, utc
from steadyhand.portfolio.book import unfunded_warnings
from steadyhand.research.curve import benchmark_symbols
from steadyhand.research.run import Run
from steadyhand.settings.council import ModelSettings
from steadyhand.settings.desk import Settings


def assumptions(run: Run) -> list[str]:
    settings, costs = run.settings, run.settings.costs
    held = ", ".join(benchmark_symbols(run.market, settings.currency))
    lines = [
        f"The desk decides on closed {settings.timeframe} bars, and its orders fill at the next bar's open.",
        f"Each fill pays a fee of {plain(costs.fee_pct)}%. Slippage is {plain(costs.slippage_pct)}%, "
        "whatever the size, and none for a resting limit.",
        "A stop or a target fills at its price, or at the open of a bar that gaps past it. "
        "When one bar reaches both, the stop comes first.",
        "Equity and drawdown are measured at bar closes. Open positions count at the last close, before exit costs.",
        f"Buy and hold puts equal parts into {held} at their first open, without costs, and never rebalances."
        if held
        else f"No symbol is quoted in {settings.currency}, so buy and hold stays in cash.",
        "Sharpe and Sortino use daily returns, a year of 365 days and no risk-free rate.",
    ]
    if settings.perpetual:
        lines.append(f"Perpetuals have isolated margin at {settings.risk.leverage}× and pay the recorded funding.")
    if panel_of(settings.strategies) and not settings.models:
        lines.append("The traders are rule-based: no language model is configured.")
    if days := settings.risk.auto_reset_days:
        lines.append(f"A drawdown that stops entries is reset after {days} days.")
    return lines


def warnings(run: Run) -> list[str]:
    lines = data_warnings(run.settings, run.market, run.start, run.end) + unfunded_warnings(run.ledger, run.settings)
    if run.settings.strategies and not (run.journal.intents or run.vetoes or run.skips or run.errors):
        lines.append(
            "No order was proposed. A strategy is not asked about a bar on which any of its columns is NaN; "
            "`research lookahead` says whether it has readings."
        )
    lines += _model_warnings(run)
    entries = [intent for intent in run.journal.intents.values() if intent.proposal.role == "entry"]
    if missed := sum(
        intent.order.kind == "ioc" and intent.state == "cancelled" and not intent.filled for intent in entries
    ):
        lines.append(
            f"{missed:,} of {len(entries):,} entries did not fill: the next open, with slippage, was more than "
            f"{plain(run.settings.risk.price_cap_pct)}% past the close (risk.price_cap_pct)."
        )
    if halt := run.ledger.risk.halt:
        lines.append(f"The desk ended halted by the {halt.by}, since {halt.since:%F}.")
    return lines


def _model_warnings(run: Run) -> list[str]:
    spending = run.spending
    lines = cutoff_warnings(run.settings.models, run.start, run.end) if spending.calls else []
    if spending.over_budget:
        lines.append(f"{spending.over_budget:,} calls were not sent, because the daily budget was spent.")
    if failed := spending.failed - spending.over_budget:
        lines.append(f"{failed:,} calls failed. A rerun asks again where there was no reply, and may then differ.")
    alerts = [event.message for event in run.journal.events if event.kind in ("lessons", "lesson_tampered", "gate")]
    return lines + [f"{message[0].upper()}{message[1:]}." for message in dict.fromkeys(alerts)]


def cutoff_warnings(models: Sequence[ModelSettings], start: datetime, end: datetime) -> list[str]:
    lines = []
    for model in models:
        cutoff, flattered = model.training_cutoff, "so it may know what the market did next"
        if cutoff is None:
            lines.append(
                f"{model.label} has no training_cutoff set, and may have seen all of these dates, {flattered}."
            )
        elif cutoff >= start.date():
            seen = f"{start:%F} to {min(cutoff, end.date())}"
            lines.append(f"{model.label} may have seen {seen} in training (its cutoff is {cutoff}), {flattered}.")
    return lines


def data_warnings(settings: Settings, market: RecordedMarket, start: datetime, end: datetime) -> list[str]:
    by_fault: dict[str, list[str]] = {}
    for symbol in market.series:
        faults = _coverage(market, symbol, epoch(start), epoch(end))
        if settings.perpetual or "funding" in settings.strategies:
            faults += _funding_coverage(
                market.rates.get(symbol, Funding()).between(start, end), epoch(start), epoch(end)
            )
        for fault in faults:
            by_fault.setdefault(fault, []).append(symbol)
    return [f"{', '.join(symbols)}: {fault}." for fault, symbols in by_fault.items()]


def _funding_coverage(rates: Funding, start: int, end: int) -> list[str]:
    if not len(rates.time):
        return ["no funding rates in this span, so none were paid or read"]
    first, last = int(rates.time[0]), int(rates.time[-1])
    if first - start > DAY or end - last > DAY:
        return [f"funding rates cover only {utc(first):%F} to {utc(last):%F}; outside that none were paid or read"]
    return []


def _coverage(market: RecordedMarket, symbol: str, start: int, end: int) -> list[str]:
    candles = market.series[symbol]
    bars = candles[(candles.time >= start) & (candles.time < end)]
    if not len(bars):
        return ["no bars in this span"]
    lines = []
    first, last = int(bars.time[0]), int(bars.close_time[-1])
    if first > start or last < end:
        lines.append(f"the data covers only part of the span, {utc(first):%F %H:%M} to {utc(last):%F %H:%M}")
    gaps = bars.time[1:] - bars.close_time[:-1]
    if gaps.any():
        missing = int(gaps.sum() // (bars.close_time[0] - first))
        lines.append(
            f"no data for {missing:,} of {missing + len(bars):,} bars; "
            f"the longest gap is {gaps.max() / 3600:g} h, from {utc(bars.close_time[gaps.argmax()]):%F %H:%M}"
        )
    return lines
