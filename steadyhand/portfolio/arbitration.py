"""Arbitration, which chooses at most one signal for each symbol and says why each of the others lost."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

from steadyhand.model.outcome import Outcome, met, skip_of, skipped
from steadyhand.model.position import MANUAL
from steadyhand.model.signal import Signal, is_adjustment
from steadyhand.portfolio.ledger import Ledger
from steadyhand.portfolio.universe import traded_symbols, why_no_entry
from steadyhand.settings.desk import Settings


class Choice(NamedTuple):
    """The signal that won a symbol."""

    signal: Signal
    score: float
    why: str


@dataclass(slots=True)
class Score:
    symbol: str
    strategy: str
    weight: float
    score: float


@dataclass(slots=True)
class Arbitration:
    scores: list[Score] = field(default_factory=list)
    choices: list[Choice] = field(default_factory=list)
    """The winners are in the order of the config's symbols."""
    outcomes: list[Outcome] = field(default_factory=list)
    """What became of every signal that was not chosen."""


def score(signal: Signal, settings: Settings) -> float:
    """Returns zero for a signal that asks for no position, or for one outside its strategy's mandate."""
    mandate = settings.mandate(signal.strategy)
    if not (signal.direction and signal.exposure and signal.expected_return > 0 and mandate.allows(signal.symbol)):
        return 0.0
    return mandate.weight * signal.confidence * signal.expected_return * max(signal.liquidity, 0.01)


def why_no_score(signal: Signal, settings: Settings) -> Outcome:
    """Returns the skip of a signal that asks for a position, or a larger one, with a score of zero."""
    symbol, strategy = signal.symbol, signal.strategy
    if settings.mandate(strategy).allows(symbol):
        return skipped(symbol, strategy, "no_score", "an entry needs a weight, confidence and expected return above 0")
    return skipped(symbol, strategy, "outside_mandate", f"the mandate of {strategy} allows no entry in {symbol}")


def is_short_on_spot(signal: Signal, ledger: Ledger) -> bool:
    """Tells whether the signal asks for a short where none can be opened, and no long is held for it to close."""
    symbol = signal.symbol
    is_short = signal.direction < 0 and signal.exposure > 0
    instrument = ledger.instruments.get(symbol)  # A target can name any symbol.
    return is_short and symbol not in ledger.positions and instrument is not None and not instrument.perpetual


def why_nothing_to_adjust(signal: Signal, ledger: Ledger) -> Outcome | None:
    """Returns the skip of an adjustment whose position is not there, as when its stop has filled in the meantime."""
    position = ledger.positions.get(signal.symbol)
    if position and position.strategy == signal.strategy and signal.direction != -position.direction:
        return None
    return skip_of(signal, "no_position", "adjust changes an open position, and it has none")


def arbitrate(signals: Iterable[Signal], ledger: Ledger, settings: Settings) -> Arbitration:
    """Chooses among the signals, and notes in the ledger what the next cycle's choice depends on."""
    result = Arbitration()
    by_symbol: dict[str, list[tuple[Signal, float]]] = {}
    symbols = dict.fromkeys(traded_symbols(ledger, settings))
    for signal in signals:
        if signal.symbol not in symbols:
            result.outcomes.append(_not_traded(signal, ledger, settings))
            continue
        if is_adjustment(signal) and (skip := why_nothing_to_adjust(signal, ledger)):
            result.outcomes.append(skip)
            continue
        points = score(signal, settings)
        result.scores.append(Score(signal.symbol, signal.strategy, settings.mandate(signal.strategy).weight, points))
        by_symbol.setdefault(signal.symbol, []).append((signal, points))
    earlier, ledger.allocation.passed_over_shorts = ledger.allocation.passed_over_shorts, {}
    for symbol in filter(by_symbol.__contains__, symbols):
        scored, is_held = by_symbol[symbol], symbol in ledger.positions
        # A short that could not keep the long from opening would close it on the next bar, and so on, for the fees.
        passed_over = [s.strategy for s, _ in scored if s.direction < 0 and s.strategy in earlier.get(symbol, ())]
        if choice := _choose(symbol, [each for each in scored if each[0].strategy not in passed_over], ledger):
            result.choices.append(choice)
        if not is_held:
            least = choice.score if choice else inf
            passed_over = [s.strategy for s, points in scored if points > least and is_short_on_spot(s, ledger)]
        if passed_over:
            ledger.allocation.passed_over_shorts[symbol] = passed_over
        for signal, points in scored:
            if not (choice and choice.signal is signal):
                result.outcomes.append(_why_not_chosen(signal, points, choice, ledger, settings))
    return result


def _not_traded(signal: Signal, ledger: Ledger, settings: Settings) -> Outcome:
    symbol, strategy = signal.symbol, signal.strategy
    if not signal.direction:
        return met(symbol, strategy)
    return skipped(symbol, strategy, "not_traded", why_no_entry(symbol, ledger, settings) or f"{symbol} is not traded")


def _choose(symbol: str, scored: Sequence[tuple[Signal, float]], ledger: Ledger) -> Choice | None:
    position = ledger.positions.get(symbol)
    # A signal on this side cannot act: it would add to another's position, or open a short on spot.
    barred = position.direction if position else 0 if ledger.instruments[symbol].perpetual else -1
    own, best, best_score = None, None, 0.0
    for signal, points in scored:
        if position and signal.strategy == position.strategy:
            own = Choice(signal, points, "it owns the position")
        elif points > best_score and signal.direction != barred:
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


def _why_not_chosen(
    signal: Signal, points: float, choice: Choice | None, ledger: Ledger, settings: Settings
) -> Outcome:
    symbol, strategy, position = signal.symbol, signal.strategy, ledger.positions.get(signal.symbol)
    owns = position is not None and position.strategy == strategy
    if not (owns or (signal.direction and signal.exposure)):
        if (entry := ledger.working(symbol, "entry")) and entry.proposal.strategy == strategy:
            return skipped(symbol, strategy, "order_in_flight", f"its entry in {symbol} has not ended")
        return met(symbol, strategy)
    if is_short_on_spot(signal, ledger):
        return skipped(symbol, strategy, "short_on_spot", "on spot a short only closes a long, and none is held")
    if strategy in ledger.allocation.passed_over_shorts.get(symbol, ()):
        return skipped(
            symbol, strategy, "short_on_spot", "it was short before the long opened, so it does not close it"
        )
    if not (points or owns):
        return why_no_score(signal, settings)
    if position and not owns and (signal.direction == position.direction or position.strategy == MANUAL):
        return skipped(symbol, strategy, "not_owner", f"the position in {symbol} belongs to {position.strategy}")
    if choice and choice.score >= points:
        winner = f"{choice.signal.strategy} scored {choice.score:.3g}"
    elif choice:
        winner = "the position's owner decides"
    else:
        winner = f"the owner last scored {ledger.allocation.owner_scores.get(symbol, 0.0):.3g}"
    return skipped(symbol, strategy, "outscored", f"it scored {points:.3g}, and {winner}")
