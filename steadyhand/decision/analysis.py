"""Running one agent on the latest bar."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Protocol, TypeVar

from steadyhand.agents.agent import Agent
from steadyhand.agents.proposing import ask, position_limit, view_of
from steadyhand.agents.reading import Memory, bars_needed, is_sound, read
from steadyhand.agents.strategy import Strategy
from steadyhand.decision.record import Analysis, Outputs
from steadyhand.market.history import Past, depth_of, history_of
from steadyhand.model.candles import History
from steadyhand.model.signal import Signal
from steadyhand.model.timeframe import epoch
from steadyhand.portfolio.ledger import Ledger
from steadyhand.settings.desk import Settings

T = TypeVar("T")


class Compute(Protocol):
    """Runs an agent's own code, which may be a user's."""

    def __call__(self, work: Callable[[], T], /) -> Awaitable[T]: ...


@dataclass(frozen=True, slots=True)
class Analysed:
    analysis: Analysis
    memories: dict[str, Memory]
    rebuilt: list[str]
    """The symbols whose stored memory made no sense, and was replaced by a warm-up."""


@dataclass(frozen=True, slots=True)
class Occasion:
    """What an agent is run on."""

    settings: Settings
    past: Past
    time: datetime
    earlier: Outputs
    ledger: Ledger | None
    """Only strategies need it."""


async def analyse(agent: Agent, occasion: Occasion, stored: Mapping[str, Memory], compute: Compute) -> Analysed:
    symbols, now = occasion.settings.symbols, epoch(occasion.time)
    memories = {symbol: stored[symbol] for symbol in symbols if symbol in stored}
    histories: dict[str, History] = {}

    async def load(symbol: str) -> None:
        depth = depth_of([agent], max(0, bars_needed(agent, memories.get(symbol), now)))
        histories[symbol] = await history_of(occasion.past, symbol, depth, occasion.time)

    def unsound() -> list[str]:
        return [s for s, memory in memories.items() if memory.bar > now or not is_sound(agent, memory, histories[s])]

    for symbol in symbols:
        await load(symbol)
    rebuilt = await compute(unsound) if memories else []
    for symbol in rebuilt:
        del memories[symbol]
        await load(symbol)
    analysis, remembered = await compute(lambda: _analysis(agent, occasion, histories, memories))
    return Analysed(analysis, remembered, rebuilt)


def _analysis(
    agent: Agent, occasion: Occasion, histories: Mapping[str, History], memories: Mapping[str, Memory]
) -> tuple[Analysis, dict[str, Memory]]:
    analysis, remembered = Analysis(), {}
    for symbol, history in histories.items():
        reading, memory = read(agent, history, memories.get(symbol))
        if memory and agent.warmup:
            remembered[symbol] = memory
        if reading is None:
            analysis.views[symbol] = f"no reading from {len(history.candles)} bars"
            continue
        analysis.readings[symbol], analysis.views[symbol] = reading, str(agent.describe(reading))
        if isinstance(agent, Strategy) and (ledger := occasion.ledger):
            readings = occasion.earlier.readings(symbol) | {agent.name: reading}
            limit = position_limit(ledger, occasion.settings)
            if signal := ask(agent, view_of(agent, symbol, occasion.time, readings, ledger, limit)):
                analysis.signals[symbol], analysis.views[symbol] = signal, describe_signal(signal)
    return analysis, remembered


def describe_signal(signal: Signal) -> str:
    if not signal.direction:
        return f"go flat: {signal.thesis}"
    side = "long" if signal.direction > 0 else "short"
    return f"{side} at {signal.exposure:.0%} of the limit, confidence {signal.confidence:.2f}: {signal.thesis}"
