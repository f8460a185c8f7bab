"""Turns the portfolio that a strategy's `targets` returns into one signal for each symbol."""

from collections.abc import Mapping
from datetime import datetime

from steadyhand.model.money import ZERO, exact
from steadyhand.model.signal import Signal
from steadyhand.portfolio.ledger import Ledger
from steadyhand.strategies.strategy import Strategy, View, price_level
from steadyhand.strategies.target import Target

_LEAST_SIGMA = 1e-6
"""Keeps the expected return above zero in a market that has not moved, since an entry needs one."""
_CLOSED = Target(0.0)


def signals_of_targets(
    strategy: Strategy, targets: object, views: Mapping[str, View], time: datetime, ledger: Ledger
) -> dict[str, Signal]:
    """Returns a signal for each target, and one that goes flat for each position or open entry that is left out."""
    if not isinstance(targets, Mapping):
        raise TypeError(f"targets must return None or a dict of Target by symbol, not a {type(targets).__name__}")
    for symbol, target in targets.items():
        if not (isinstance(symbol, str) and symbol.isprintable() and isinstance(target, Target)):
            wrong = f"{symbol!r:.40}: {target!r:.40}"
            raise TypeError(f"targets must return entries such as 'BTC/USDT': Target(0.1), not {wrong}")
    owned = [symbol for symbol, position in ledger.positions.items() if position.strategy == strategy.name]
    for intent in ledger.intents.values():
        if intent.working and intent.proposal.role == "entry" and intent.proposal.strategy == strategy.name:
            owned.append(intent.order.symbol)
    wanted = dict.fromkeys(owned, _CLOSED) | dict(targets)
    return {s: _signal(strategy, str(s), target, views.get(s), time, ledger) for s, target in wanted.items()}


def _signal(
    strategy: Strategy, symbol: str, target: Target, view: View | None, time: datetime, ledger: Ledger
) -> Signal:
    weight = float(target.weight)
    return Signal(
        strategy.name,
        symbol,
        time,
        exact(view.close) if view else ledger.marks.get(symbol, ZERO),
        direction=(weight > 0) - (weight < 0),
        exposure=min(1.0, abs(weight)),
        confidence=1.0,
        expected_return=0.1 * max(view.sigma if view else 0.0, _LEAST_SIGMA),
        horizon_minutes=strategy.bar_seconds / 60,
        liquidity=view.liquidity if view else 0.0,
        mood=view.mood if view else "transition",
        thesis="it is left out of the targets" if target is _CLOSED else f"its target weight is {weight:.2%}",
        stop=None if target.stop is None else price_level(target.stop),
        target=None if target.take_profit is None else price_level(target.take_profit),
        tag=target.tag,
        weight=abs(weight),
        moves_levels=True,
    )
