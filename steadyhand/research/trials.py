"""Runs many backtests at once, with a process for each core."""

import asyncio
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal

from steadyhand.errors import UserError
from steadyhand.market.recorded import RecordedMarket
from steadyhand.model.money import ZERO
from steadyhand.research.backtest import ProgressCallback, backtest
from steadyhand.research.curve import Curve, equity_curve
from steadyhand.research.summary import Summary, summarize
from steadyhand.settings.desk import Settings

_worker_markets: list[RecordedMarket] = []


@dataclass(frozen=True, slots=True)
class Trial:
    settings: Settings
    start: datetime
    end: datetime
    market: int = 0
    """The index of its market among the pool's."""


@dataclass(frozen=True, slots=True)
class TrialResult:
    summary: Summary
    """The backtest's summary, without its long lists."""
    curve: Curve
    exit_cost: Decimal
    """The fees and slippage of closing what is open at the end."""


@contextmanager
def trial_pool(
    markets: Sequence[RecordedMarket], total: int, jobs: int | None, progress: ProgressCallback | None
) -> Iterator[Callable[[Sequence[Trial]], Iterator[TrialResult]]]:
    """Yields a function from trials to their outcomes, in order. `total` is how many it will be given in all."""
    jobs, done = min(jobs or _cores(), total), 0
    # A forked child would inherit the locks of the caller's other threads.
    context = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(jobs, context, _start_worker, (markets,)) if jobs > 1 else None

    def run(trials: Sequence[Trial]) -> Iterator[TrialResult]:
        nonlocal done
        for result in pool.map(_in_worker, trials) if pool else (_run_trial(trial, markets) for trial in trials):
            done += 1
            if progress:
                progress(done, total)
            yield result

    try:
        yield run
    except BrokenProcessPool:
        raise UserError("a backtest's process died, perhaps for lack of memory; try --jobs 1") from None
    finally:
        if pool:
            pool.shutdown(cancel_futures=True)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _run_trial(trial: Trial, markets: Sequence[RecordedMarket]) -> TrialResult:
    run = asyncio.run(backtest(trial.settings, markets[trial.market], trial.start, trial.end))
    ledger, costs = run.ledger, run.settings.costs
    held = sum((abs(ledger.position_value(position)) for position in ledger.positions.values()), ZERO)
    exit_cost = held * (costs.fee_pct + costs.slippage_pct) / 100
    return TrialResult(summarize(run, brief=True), equity_curve(run), exit_cost)


def _start_worker(markets: Sequence[RecordedMarket]) -> None:
    _worker_markets[:] = markets
    sys.stdout = sys.stderr  # What a strategy prints must not land in the command's JSON.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """Exits when the parent does. A pool's workers would otherwise wait for ever on one that was killed."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _in_worker(trial: Trial) -> TrialResult:
    return _run_trial(trial, _worker_markets)
