"""How each agent has done lately."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from math import sqrt
from statistics import fmean

import numpy as np

from console.dashboard.desk import DeskView
from steadyhand.council.styles import STYLES
from steadyhand.cycle.record import AgentResult, CycleLog
from steadyhand.model.timeframe import epoch
from steadyhand.research.curve import YEAR, ratio
from steadyhand.risk.health import Breaker, breaker_of
from steadyhand.store.agent_history import AgentNumbers, outputs_since
from steadyhand.store.candles import StoredMarket
from steadyhand.strategies.swarm.strategy import MEMBERS

RECENT_CYCLES = 200
_LEAST_FOR_SHARPE = 20
_WEIGHT_KEYS = {f"weight_{member.name}": member.name for member in MEMBERS} | {
    f"{style.name}_weight": style.name for style in STYLES
}


@dataclass(frozen=True, slots=True)
class Voice:
    """An agent that takes a side, judged by the bar that followed each of its views."""

    name: str
    strategy: str | None
    """The one whose gate weighs it."""
    weight: float | None
    views: int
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
"""For each cycle and symbol: above zero for long, below for short."""


def weights_of(said: AgentNumbers) -> dict[str, float]:
    """Of the agents under a strategy's gate, as the mean over its symbols."""
    weights = defaultdict(list)
    for reading in said.readings.values():
        own = {name: reading[key] for key, name in _WEIGHT_KEYS.items() if key in reading}
        if total := sum(own.values()):
            for name, value in own.items():
                weights[name].append(value / total)
    return {name: fmean(values) for name, values in weights.items()}


def hit_rate_pct(gains: Sequence[float]) -> float | None:
    return 100 * sum(gain > 0 for gain in gains) / len(gains) if gains else None


def sharpe(gains_by_bar: Sequence[float], bar_seconds: int) -> float | None:
    if sum(map(bool, gains_by_bar)) < _LEAST_FOR_SHARPE:
        return None
    return ratio(fmean(gains_by_bar) * sqrt(YEAR / bar_seconds), float(np.std(gains_by_bar)))


def services(desk: DeskView, logs: list[CycleLog]) -> Iterator[Service]:
    """`logs` are newest first."""
    breakers = desk.stored.health.breakers
    results: dict[str, list[AgentResult]] = defaultdict(list)
    for log in logs:
        for agent, result in log.results.items():
            results[breaker_of(agent)].append(result)
    lineup = desk.stored.setup.lineup
    for name in dict.fromkeys(("market_data", *lineup.analysts, *lineup.strategies, *results, *breakers)):
        own, breaker = results[name], breakers.get(name, Breaker())
        times = [result.latency_ms for result in own if result.success]
        median, slow = np.percentile(times, (50, 95)).tolist() if times else (None, None)
        error = breaker.error or next((result.error for result in own if result.error), None)
        yield Service(name, len(own), len(own) - len(times), median, slow, breaker, error)


async def voices(desk: DeskView, since: datetime) -> list[Voice]:
    lineup = desk.stored.setup.lineup
    members = [member.name for member in MEMBERS if member.name in lineup.analysts]
    said = await outputs_since(desk.database, desk.ledger.id, [*lineup.strategies, *members], since)
    moves, found = await _moves(desk, since), []

    def judged(name: str, strategy: str | None, weight: float, sides: Sides) -> Voice:
        return Voice(name, strategy, weight, *_record(sides, moves, desk.settings.bar_seconds))

    for strategy in lineup.strategies:
        own = said[strategy]
        sides = {time: {s: x.direction * x.exposure for s, x in each.signals.items()} for time, each in own.items()}
        found.append(judged(strategy, None, desk.settings.mandate(strategy).weight, sides))
        for member, weight in weights_of(next(reversed(own.values()), AgentNumbers())).items():
            # The swarm's agents run on their own, and the council's traders inside their strategy.
            source, key = (said[member], "z") if member in said else (own, f"{member}_exposure")
            sides = {time: {s: r.get(key, 0.0) for s, r in each.readings.items()} for time, each in source.items()}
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
    """Views, the share of them that the next bar bore out, and the Sharpe ratio of following them without costs."""
    views, by_bar = [], []
    for time, taken in sides.items():
        opened = epoch(time)
        known = {symbol: series[opened] for symbol, series in moves.items() if opened in series}
        gains = [taken[symbol] * move for symbol, move in known.items() if taken.get(symbol)]
        views += gains
        if known:
            by_bar.append(sum(gains))
    return len(views), hit_rate_pct(views), sharpe(by_bar, bar)
