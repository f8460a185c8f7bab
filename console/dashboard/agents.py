"""How each agent has done lately."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from math import sqrt
from statistics import fmean

import numpy as np

from console.dashboard.desk import DeskView
from steadyhand.decision.record import AgentResult, CycleLog
from steadyhand.model.timeframe import epoch
from steadyhand.research.curve import YEAR, ratio
from steadyhand.risk.health import Breaker
from steadyhand.store.agent_history import Said, said_since
from steadyhand.store.candles import StoredMarket

RECENT_CYCLES = 300
_LEAST_FOR_SHARPE = 20
_WEIGHT = "weight_"


@dataclass(frozen=True, slots=True)
class Voice:
    """An agent that takes a side, judged by the bar that followed each of its calls."""

    name: str
    strategy: str | None
    """The one whose gate weighs it."""
    weight: float | None
    calls: int
    hit_rate_pct: float | None
    sharpe: float | None


@dataclass(frozen=True, slots=True)
class Service:
    name: str
    runs: int
    failures: int
    median_ms: float | None
    slow_ms: float | None
    """The 95th percentile."""
    breaker: Breaker
    error: str | None


Sides = dict[datetime, dict[str, float]]
"""For each cycle and symbol, from -1 for fully short to 1 for fully long."""


def weights_of(said: Said) -> dict[str, float]:
    """Of the agents under a strategy's gate, as the mean over its symbols."""
    weights = defaultdict(list)
    for reading in said.readings.values():
        own = {key.removeprefix(_WEIGHT): value for key, value in reading.items() if key.startswith(_WEIGHT)}
        own.pop("gap", None)
        for name, value in own.items():
            if value:
                weights[name].append(value / sum(own.values()))
    return {name: fmean(values) for name, values in weights.items()}


def services(desk: DeskView, logs: list[CycleLog]) -> Iterator[Service]:
    """`logs` are newest first."""
    breakers = desk.stored.health.breakers
    results: dict[str, list[AgentResult]] = defaultdict(list)
    for log in logs:
        for agent, result in log.results.items():
            results[agent].append(result)
    lineup = desk.stored.setup.lineup
    for name in dict.fromkeys(("market_data", *lineup.analysts, *lineup.strategies, *results, *breakers)):
        own, breaker = results[name], breakers.get(name, Breaker())
        times = [result.latency_ms for result in own if result.success]
        median, slow = np.percentile(times, (50, 95)).tolist() if times else (None, None)
        error = breaker.error or next((result.error for result in own if result.error), None)
        yield Service(name, len(own), len(own) - len(times), median, slow, breaker, error)


async def voices(desk: DeskView, logs: list[CycleLog]) -> list[Voice]:
    lineup, since = desk.stored.setup.lineup, logs[-1].time if logs else desk.valued
    members = [name for name in lineup.analysts if name in lineup.entries]
    said = await said_since(desk.database, desk.ledger.id, [*lineup.strategies, *members], since)
    moves, found = await _moves(desk, since), []

    def judged(name: str, strategy: str | None, weight: float, sides: Sides) -> Voice:
        return Voice(name, strategy, weight, *_record(sides, moves, desk.settings.bar_seconds))

    for strategy in lineup.strategies:
        own = said[strategy]
        sides = {time: {s: x.direction * x.exposure for s, x in each.signals.items()} for time, each in own.items()}
        found.append(judged(strategy, None, desk.settings.mandate(strategy).weight, sides))
        for member, weight in weights_of(next(reversed(own.values()), Said())).items():
            scores = said.get(member, {}).items()
            sides = {time: {s: r.get("z", 0.0) for s, r in each.readings.items()} for time, each in scores}
            found.append(judged(member, strategy, weight, sides))
    return found


async def _moves(desk: DeskView, since: datetime) -> dict[str, dict[int, float]]:
    """Each bar's return, by the time of its open."""
    settings, market = desk.settings, StoredMarket(desk.database, desk.stored.setup.source)
    count, moves = max(0, epoch(desk.valued) - epoch(since)) // settings.bar_seconds + 1, {}
    for symbol in settings.symbols:
        bars = await market.candles(symbol, settings.timeframe, desk.valued, count)
        moves[symbol] = dict(zip(bars.time.tolist(), (bars.close / bars.open - 1).tolist(), strict=True))
    return moves


def _record(sides: Sides, moves: dict[str, dict[int, float]], bar: int) -> tuple[int, float | None, float | None]:
    """Calls, the share of them that the next bar bore out, and the Sharpe ratio of following them without costs."""
    calls, by_bar = [], []
    for time, taken in sides.items():
        opened = epoch(time)
        known = {symbol: series[opened] for symbol, series in moves.items() if opened in series}
        gains = [taken[symbol] * move for symbol, move in known.items() if taken.get(symbol)]
        calls += gains
        if known:
            by_bar.append(sum(gains))
    hit_rate = 100 * sum(gain > 0 for gain in calls) / len(calls) if calls else None
    if len(calls) < _LEAST_FOR_SHARPE:
        return len(calls), hit_rate, None
    return len(calls), hit_rate, ratio(fmean(by_bar) * sqrt(YEAR / bar), float(np.std(by_bar)))
