"""Choosing parameters on the past and judging them on what came next, window after window."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from itertools import pairwise

import numpy as np

from steadyhand.cycle.roster import assemble
from steadyhand.errors import UserError
from steadyhand.market.recorded import RecordedMarket
from steadyhand.research.backtest import ProgressCallback
from steadyhand.research.backtest_pool import BacktestFigures
from steadyhand.research.caveats import blindness, cutoff_warnings, data_warnings
from steadyhand.research.curve import Curve, Performance, buy_and_hold, stitched
from steadyhand.research.feeds import was_given_up_for_timeouts
from steadyhand.research.process_pool import ProcessPool
from steadyhand.research.search import CONCURRENCY, Search
from steadyhand.research.study.local_search import search_locally
from steadyhand.research.study.objective import load_objective
from steadyhand.research.study.runner import TrialRunner
from steadyhand.research.study.sampler import Sampler
from steadyhand.research.study.search_keys import SearchKeys, space_of
from steadyhand.research.study.space import Space, Values
from steadyhand.research.study.trial import Trial, best_of
from steadyhand.settings.desk import Settings

MAX_BACKTESTS = 50_000


@dataclass(frozen=True, slots=True)
class Window:
    """One test window. Its parameters were chosen on the days from `train_start` to its `start`."""

    train_start: datetime
    start: datetime
    end: datetime
    parameters: Values
    trades: int
    """The trades that closed inside the window."""
    open_at_end: int
    """The positions that it still held at its end. Their profit is in its return."""
    return_pct: float
    defaults_return_pct: float
    benchmark_return_pct: float


@dataclass(frozen=True, slots=True)
class WalkForward:
    """The result of a walk-forward. Every figure is of the test windows alone."""

    desk: str
    search: Search
    start: datetime
    end: datetime
    candidates: int
    grid: int
    windows: list[Window]
    trades: int
    chosen: Performance
    defaults: Performance
    """The performance of the config's own parameters, over the same windows."""
    benchmark: Performance
    latest: Values
    """The parameters chosen on the last days of the data, which are therefore untested."""
    toml: str
    """Those parameters as tables for the config."""
    errors: dict[str, str]
    warnings: list[str]


def walk_forward(
    settings: Settings,
    market: RecordedMarket,
    start: datetime,
    end: datetime,
    search: Search,
    jobs: int | None = None,
    progress: ProgressCallback | None = None,
    keys: SearchKeys = (),
) -> WalkForward:
    """Runs a walk-forward over a span from `checked_span`. It blocks: from async code, call it in a thread."""
    if settings.council.shadow_instructions:
        raise UserError(
            "a walk-forward does not compare A with B, and would pay for B in every window: "
            "take council.shadow_instructions out, or run a backtest"
        )
    edges = _window_edges(start, end, search)
    train, spans = timedelta(days=search.train_days), list(pairwise(edges))
    space = space_of(settings, assemble(settings).strategies, keys)
    load_objective(search.objective, settings)
    own = space.own or {}
    each_window = min(search.candidates, space.size + (space.point_of(own) is None))
    done, total = 0, len(edges) * each_window + 2 * len(spans)
    if total > MAX_BACKTESTS:
        raise UserError(
            f"that is {total:,} backtests, over the limit of {MAX_BACKTESTS:,}; ask for longer test windows"
        )

    def advance(trial: Trial | None = None) -> None:
        nonlocal done
        if trial and not trial.number:
            _stop_if_hung(trial)
        if progress:
            progress(done := done + 1, total)

    searches, tested = [], []
    with ProcessPool(TrialRunner(settings, market, space, search.goal), jobs) as pool:
        for edge in edges:
            sampler = Sampler(space, search.seed, CONCURRENCY, own, partial(_go_together, settings, space))
            searches.append(search_locally(pool, sampler, search.candidates, (edge - train, edge), advance))
            total -= each_window - len(searches[-1])
        best = [best_of(trials) for trials in searches]
        winners = [trial.parameters if trial else own for trial in best]
        tests = [*zip(winners, spans, strict=False), *((own, span) for span in spans)]
        for running in [pool.submit(partial(_test, values, *span)) for values, span in tests]:
            tested.append(running.result())
            advance()
    errors: dict[str, str] = {}
    for found in (*(trial.errors for trials in searches for trial in trials), *(t.summary.errors for t in tested)):
        errors = found | errors

    chosen, defaults = tested[: len(spans)], tested[len(spans) :]
    curves = [stitched([_less_exit_cost(result) for result in results]) for results in (chosen, defaults)]
    curves.append(buy_and_hold(market, settings.currency, curves[0]))
    windows = [
        Window(
            first - train, first, last, winner, result.summary.trades, len(result.summary.open_positions),
            *(_gain_pct(curve, first, last) for curve in curves),
        )
        for (first, last), winner, result in zip(spans, winners, chosen, strict=False)
    ]  # fmt: skip
    warnings = data_warnings(settings, market, start, end)
    if failed := [trial for trials in searches for trial in trials if trial.state == "failed" and not trial.errors]:
        warnings.append(f"{len(failed):,} backtests of candidates failed. The first: {failed[0].problem}.")
    if settings.rebalancing.capital_pct or settings.capital.keys() != {settings.currency}:
        warnings.append("The returns include coins that are held outside any trade, so a window can gain without one.")
    if lacking := best.count(None):
        warnings.append(f"In {lacking} of {len(best)} searches no candidate could win, so the config's values stood.")
    if any(result.summary.models.calls for result in chosen):
        cost = sum(result.summary.models.cost_usd for result in chosen)
        warnings += cutoff_warnings(settings.models, edges[0], end)
        warnings.append(blindness(settings.council.blind))
        warnings.append(f"The returns are before the models' cost, which was ${cost:,.2f} in the test windows.")
    return WalkForward(
        settings.name, search, edges[0], end, max(map(len, searches)), space.size,
        windows, sum(window.trades for window in windows),
        curves[0].performance(), curves[1].performance(), curves[2].performance(),
        winners[-1], space.toml(winners[-1]), errors, warnings,
    )  # fmt: skip


def _window_edges(start: datetime, end: datetime, search: Search) -> list[datetime]:
    """Returns the times at which test windows begin and end. The last window may be short."""
    days = (end - start) / timedelta(days=1)
    if days < search.train_days + 1:
        raise UserError(
            f"{start:%F} to {end:%F} is {int(days)} days, which leaves none to test on after {search.train_days} "
            "days of training; give more data or a smaller --train-days"
        )
    return [*(start + timedelta(days=day) for day in range(search.train_days, int(days), search.test_days)), end]


def _go_together(settings: Settings, space: Space, values: Values) -> bool:
    try:
        assemble(space.settings_with(settings, values))
    except UserError:
        return False
    return True


def _stop_if_hung(own: Trial) -> None:
    """Ends the search if an agent hangs with the config's own parameters, since each backtest would wait for it."""
    for agent, error in own.errors.items():
        if was_given_up_for_timeouts(error):
            raise UserError(f"the search was stopped, because {agent} hangs with the config's own parameters: {error}")


def _test(values: Values, start: datetime, end: datetime, runner: TrialRunner) -> BacktestFigures:
    return runner.backtest(values, start, end)


def _less_exit_cost(result: BacktestFigures) -> Curve:
    """Returns the curve less the cost of closing its positions, since the next window starts flat."""
    curve = result.curve
    return Curve(curve.time, np.append(curve.value[:-1], curve.value[-1] - float(result.exit_cost)))


def _gain_pct(curve: Curve, start: datetime, end: datetime) -> float:
    before, after = curve.at(np.array([start.timestamp(), end.timestamp()], np.int64)).tolist()
    return 100 * (after / before - 1) if before > 0 else 0.0
