"""Which strategy speaks for a symbol."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from steadyhand.model.position import MANUAL
from steadyhand.model.signal import Signal
from steadyhand.portfolio.ledger import Ledger
from steadyhand.settings.desk import Settings


class Choice(NamedTuple):
    signal: Signal
    score: float
    why: str


def score(signal: Signal, settings: Settings) -> float:
    """Zero for a signal that asks for no position, or for one outside its strategy's mandate."""
    mandate = settings.mandate(signal.strategy)
    if not (signal.direction and signal.exposure and signal.expected_return > 0 and mandate.allows(signal.symbol)):
        return 0.0
    return mandate.weight * signal.confidence * signal.expected_return * max(signal.liquidity, 0.01)


def arbitrate(signals: Iterable[Signal], ledger: Ledger, settings: Settings) -> list[Choice]:
    """At most one choice for each symbol, in the config's order. It notes each owner's latest score in the ledger."""
    by_symbol: dict[str, list[Signal]] = {}
    for signal in signals:
        by_symbol.setdefault(signal.symbol, []).append(signal)
    return [
        choice
        for symbol in settings.symbols
        if symbol in by_symbol and (choice := _choose(symbol, by_symbol[symbol], ledger, settings))
    ]


def _choose(symbol: str, signals: Sequence[Signal], ledger: Ledger, settings: Settings) -> Choice | None:
    position = ledger.positions.get(symbol)
    own, best, best_score = None, None, 0.0
    for signal in signals:
        points = score(signal, settings)
        if position and signal.strategy == position.strategy:
            own = Choice(signal, points, "it owns the position")
        elif points > best_score and not (position and signal.direction == position.direction):
            best, best_score = signal, points
    if position is None:
        return Choice(best, best_score, "the highest score") if best else None
    if own:
        if own.signal.direction != position.direction:
            return own
        ledger.allocation.owner_scores[symbol] = own.score
    if best and position.strategy != MANUAL and best_score > ledger.allocation.owner_scores.get(symbol, 0.0):
        return Choice(best, best_score, f"an opposite signal that outscores the owner, {position.strategy}")
    return own
