"""What a reader has to know before trusting a run's figures."""

from collections.abc import Sequence
from datetime import datetime

from steadyhand.council.panel import panel_of
from steadyhand.market.coin_kinds import coin_kind
from steadyhand.market.recorded import RecordedMarket
from steadyhand.model.candles import Candles, Funding
from steadyhand.model.instrument import assets
from steadyhand.model.money import plain
from steadyhand.model.timeframe import DAY, epoch, utc
from steadyhand.portfolio.book import unfunded_warnings
from steadyhand.research.curve import benchmark_symbols
from steadyhand.research.name_lists import first_few
from steadyhand.research.no_trades import why_nothing_traded
from steadyhand.research.run import Run
from steadyhand.settings.council import ModelSettings
from steadyhand.settings.desk import Settings

_MOST_NAMED = 10
"""With more symbols than this, a note counts them where it would name each."""
_FEW_DELISTINGS = 0.05


def assumptions(run: Run) -> list[str]:
    settings, costs = run.settings, run.settings.costs
    lines = [
        f"The desk decides on closed {settings.timeframe} bars, and its orders fill at the next bar's open.",
        f"Each fill pays a fee of {plain(costs.fee_pct)}%. Slippage is {plain(costs.slippage_pct)}%, "
        "whatever the size, and none for a resting limit.",
        "A stop or a target fills at its price, or at the open of a bar that gaps past it. "
        "When one bar reaches both, the stop comes first.",
        "Here any wick that touches a target fills it. A running desk has no order resting there: it watches the "
        "price and then closes at market, so it can miss a brief wick or get a worse price.",
        "Equity and drawdown are measured at bar closes. Open positions count at the last close, before exit costs.",
        _benchmark(run),
        "Sharpe and Sortino use daily returns, a year of 365 days and no risk-free rate.",
    ]
    if universe := settings.universe:
        lines.append(
            f"The universe is the {min(universe.top, len(run.market.series))} most traded of "
            f"{len(run.market.series):,} candidates, by turnover "
            f"over {universe.volume_days} days, chosen again every {universe.refresh_days} days. A coin can join "
            f"{universe.min_age_days} days after its candles begin."
        )
    if settings.perpetual:
        lines.append(f"Perpetuals have isolated margin at {settings.risk.leverage}× and pay the recorded funding.")
    if panel_of(settings.strategies) and not settings.models:
        lines.append("The traders are rule-based: no language model is configured.")
    elif panel_of(settings.strategies):
        lines.append(blindness(settings.council.blind))
        if settings.council.blind and settings.council.own_words:
            lines.append("Your own instructions were sent as they are, and blinding hides nothing that they say.")
    if days := settings.risk.auto_reset_days:
        lines.append(f"A drawdown that stops entries is reset after {days} days.")
    if run.unjudged_entries:
        lines.append(
            f"{run.unjudged_entries:,} entries late in long drawdowns count as vetoed by the drawdown alone, and were "
            "not sized. A replay may count them under other rules too, or as skips. No fill differs."
        )
    return lines


def blindness(is_blind: bool) -> str:
    """Says whether the models of a run could tell which market and period they were asked about."""
    if is_blind:
        return (
            "This run was blind: the desk showed the models no coin's name, date, price level or headline. Blinding "
            "reduces what a model can recall and cannot rule it out, since it may know a market by its shape."
        )
    return (
        "This run was not blind: the models saw the coins' names, the dates and the prices. "
        "council.blind hides them, which reduces what a model can recall and cannot rule it out."
    )


def _benchmark(run: Run) -> str:
    if run.settings.universe:
        return (
            "Buy and hold puts equal parts into the universe's members, without costs, "
            "and divides its money anew whenever they change."
        )
    if not (symbols := benchmark_symbols(run.market, run.settings.currency)):
        return f"No symbol is quoted in {run.settings.currency}, so buy and hold stays in cash."
    held = ", ".join(symbols) if len(symbols) <= _MOST_NAMED else f"the {len(symbols)} symbols"
    return f"Buy and hold puts equal parts into {held} at their first open, without costs, and never rebalances."


def warnings(run: Run) -> list[str]:
    lines = data_warnings(run.settings, run.market, run.start, run.end) + unfunded_warnings(run.ledger, run.settings)
    lines += why_nothing_traded(run)
    lines += run.strategy_notes
    if without_stop := run.skips["no_stop"]:
        lines.append(
            f"Entries were skipped for lack of a stop (no_stop {without_stop:,}×). The default stop needs the "
            "technical agent, which has no reading in a symbol's first 50 bars or more. "
            "Give the entry a stop, or set sizing.stop_pct."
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
    kinds = ("lessons", "lesson_tampered", "gate", "council_facts")
    alerts = [event.message for event in run.journal.events if event.kind in kinds]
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
    memberships, first, last = market.memberships(start, end), epoch(start), epoch(end)
    symbols = market.symbols_in(memberships)
    is_many = bool(memberships) or len(symbols) > _MOST_NAMED
    by_fault: dict[str, list[str]] = {}
    for symbol in symbols:
        faults = (_brief_coverage if is_many else _coverage)(market.series[symbol], first, last)
        if settings.perpetual or "funding" in settings.strategies:
            rates = market.rates.get(symbol, Funding()).between(start, end)
            faults += _funding_coverage(rates, first, last, dated=not is_many)
        for fault in faults:
            by_fault.setdefault(fault, []).append(symbol)
    for symbol, candles in market.references.items():
        for fault in _coverage(candles, first, last):
            by_fault.setdefault(fault, []).append(f"the reference {symbol}")
    lines = survivor_warnings(market)
    if (filled := next((each.time for each in memberships if each.members), start)) > start:
        lines.append(f"The universe had no member until {filled:%F}: before that, no coin had enough history.")
    if unused := [symbol for symbol in settings.steps if symbol not in market.series]:
        by_fault["[steps] has no effect, since the desk has no symbol of that name"] = unused
    lines += [f"{first_few(symbols, _MOST_NAMED)}: {fault}." for fault, symbols in by_fault.items()]
    return lines + _breaks(market, symbols, start, end)


def survivor_warnings(market: RecordedMarket) -> list[str]:
    """Says so if the candidates of a universe, or a long list of symbols, lack the coins that failed."""
    if not market.has_universe and len(market.series) <= _MOST_NAMED:
        return []
    coins = {symbol for symbol in market.series if coin_kind(assets(symbol)[0]) == "coin"}
    ended = sum(found.new_price is None and found.symbol in coins for found in market.breaks)
    flatters = "Coins that failed and were delisted are missing, which flatters a strategy that buys."
    if not ended:
        return [f"The data holds survivors only: all of its {len(coins):,} coins trade to its end. {flatters}"]
    if ended < _FEW_DELISTINGS * len(coins):
        return [f"The data holds almost only survivors: just {ended:,} of {len(coins):,} coins end early. {flatters}"]
    return []


def _breaks(market: RecordedMarket, symbols: Sequence[str], start: datetime, end: datetime) -> list[str]:
    inside = [found for found in market.breaks if start < found.known_at <= end]
    if lines := [found.description for found in inside if found.new_price]:
        lines.append("At a jump, a position is closed at the last price before it, and the history starts anew.")
    if ended := [f"{each.symbol} ({each.time:%F})" for each in inside if not each.new_price and each.symbol in symbols]:
        lines.append(
            f"{first_few(ended, _MOST_NAMED)}: the candles end early, which counts as a delisting. "
            "A position is closed at the last price, which a real one might not have got."
        )
    return lines


def _funding_coverage(rates: Funding, start: int, end: int, *, dated: bool) -> list[str]:
    if not len(rates.time):
        return ["no funding rates in this span, so none were paid or read"]
    first, last = int(rates.time[0]), int(rates.time[-1])
    if first - start > DAY or end - last > DAY:
        covered = f"{utc(first):%F} to {utc(last):%F}" if dated else "part of the span"
        return [f"funding rates cover only {covered}; outside that none were paid or read"]
    return []


def _brief_coverage(candles: Candles, start: int, end: int) -> list[str]:
    """Names the faults without their dates, so that many symbols share one note."""
    bars = candles[(candles.time >= start) & (candles.time < end)]
    if not len(bars):
        return ["no bars in this span"]
    faults = {
        "the data begins after the start, as for a late listing": candles.time[0] > start,
        "the data has gaps, which `steadyhand data list` shows": (bars.time[1:] > bars.close_time[:-1]).any(),
    }
    return [fault for fault, holds in faults.items() if holds]


def _coverage(candles: Candles, start: int, end: int) -> list[str]:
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
