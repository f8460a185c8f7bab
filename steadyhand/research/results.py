"""Every preset on one folder of candles: the figures of the results page."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from steadyhand.config import amend, build_settings
from steadyhand.cycle.roster import assemble
from steadyhand.errors import UserError
from steadyhand.market.recorded import RecordedMarket
from steadyhand.market.recording import checked_span, read_market
from steadyhand.model.timeframe import utc
from steadyhand.research.bootstrap import Intervals, intervals
from steadyhand.research.curve import buy_and_hold
from steadyhand.research.search import Search
from steadyhand.research.summary import Summary
from steadyhand.research.trials import Trial, trial_pool
from steadyhand.research.variants import DEFAULT, VARIANTS, Variant
from steadyhand.research.walk_forward import WalkForward, walk_forward
from steadyhand.settings.desk import Settings
from steadyhand.settings.presets import FEES_PCT

Span = tuple[datetime, datetime]


@dataclass(frozen=True, slots=True)
class PresetResults:
    settings: Settings
    by_exchange: dict[str, Summary]
    intervals: dict[str, Intervals]
    benchmark_intervals: Intervals
    walk_forward: WalkForward | None
    """It is None without a parameter to search, or without days to train and test on."""
    earlier: Summary | None
    """The days before the span, as far as the folder has them and the walk-forward trains on them."""
    variants: list[tuple[Variant, Summary]]


def results(
    presets: Sequence[str],
    folder: Path,
    start: datetime | None,
    end: datetime | None,
    search: Search,
    jobs: int | None = None,
    announce: Callable[[str], None] = lambda stage: None,
) -> list[PresetResults]:
    """Backtests each preset on the part of the span that all its symbols have."""
    desks = [build_settings({"preset": preset}) for preset in presets]
    markets = [read_market(folder, settings) for settings in desks]
    spans = [_covered(market, *checked_span(market, start, end)) for market in markets]
    return [_study(*each, search, jobs, announce) for each in zip(desks, markets, spans, strict=True)]


def _common(market: RecordedMarket) -> Span:
    series = market.series.values()
    return utc(max(bars.time[0] for bars in series)), utc(min(bars.close_time[-1] for bars in series))


def _covered(market: RecordedMarket, start: datetime, end: datetime) -> Span:
    first, last = _common(market)
    if max(start, first) >= min(end, last):
        raise UserError(f"the candles of {', '.join(market.series)} have no days in common in this span")
    return checked_span(market, max(start, first), min(end, last))


def _study(
    settings: Settings,
    market: RecordedMarket,
    span: Span,
    search: Search,
    jobs: int | None,
    announce: Callable[[str], None],
) -> PresetResults:
    (start, end), name, training = span, settings.preset, timedelta(days=search.train_days)
    first = max(start - training, _common(market)[0])
    variants = VARIANTS if name == DEFAULT else ()
    trials = [Trial(amend(settings, {"costs": {"fee_pct": fee}}), *span) for fee in FEES_PCT.values()]
    trials += [Trial(amend(settings, variant.keys), *span) for variant in variants]
    if has_earlier := (start - first).days > 0:
        trials.append(Trial(settings, *checked_span(market, first, start)))
    announce(f"{name}: {len(trials)} backtests")
    with trial_pool([market], len(trials), jobs, None) as run:
        outcomes = list(run(trials))
    at_fees = dict(zip(FEES_PCT, outcomes, strict=False))

    forward = None
    declared = (parameter for strategy in assemble(settings).strategies for parameter in strategy.parameters.values())
    if any(parameter.low != parameter.high for parameter in declared) and (end - first).days > search.train_days:
        announce(f"{name}: walk-forward")
        forward = walk_forward(settings, market, first, end, search, jobs)
    return PresetResults(
        settings,
        {exchange: outcome.summary for exchange, outcome in at_fees.items()},
        {exchange: intervals(outcome.curve) for exchange, outcome in at_fees.items()},
        intervals(buy_and_hold(market, settings.currency, outcomes[0].curve)),
        forward,
        outcomes[-1].summary if has_earlier else None,
        [(variant, outcome.summary) for variant, outcome in zip(variants, outcomes[len(at_fees) :], strict=False)],
    )
