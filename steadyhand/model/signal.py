"""A strategy's opinion of one symbol."""

from dataclasses import dataclass, fields
from datetime import datetime, timedelta
from decimal import Decimal
from math import inf
from typing import Literal

Mood = Literal["risk_on", "risk_off", "transition", "stressed"]
LONGEST_TAG = 255


def check_tag(tag: object) -> None:
    if not (isinstance(tag, str) and len(tag) <= LONGEST_TAG and tag.isprintable()):
        raise ValueError(f"a tag is one line of text of at most {LONGEST_TAG} characters, not {tag!r:.80}")


@dataclass(frozen=True, init=False)
class Signal:
    strategy: str
    symbol: str
    time: datetime
    price: Decimal
    direction: int
    """1 long, -1 short, 0 flat. On spot a short closes a long and opens nothing."""
    exposure: float
    """The target, as a share of the position limit."""
    confidence: float
    expected_return: float
    """In the trade's direction."""
    horizon_minutes: float
    """A signal that is not used within this time has expired."""
    liquidity: float
    mood: Mood
    thesis: str
    stop: Decimal | None = None
    target: Decimal | None = None
    leverage: float | None = None
    risk_fraction: float | None = None
    """The share of equity to risk, where that is less than the desk's risk per trade."""
    time_limit_minutes: float | None = None
    """The guard closes the position this long after it opened."""
    invalidation: str | None = None
    agent: str | None = None
    """Who spoke for the strategy, if it has several agents."""
    tag: str = ""
    """A label of the user's choice, by which results are broken down."""
    weight: float | None = None
    """The size as a share of the strategy's capital, in a signal that stands for a `Target`."""
    moves_levels: bool = False
    """Whether its stop and target replace those of an open position, as with `adjust` and a `Target`."""
    keeps_size: bool = False
    """Whether it changes only the levels, as `adjust` does without an exposure."""

    def __init__(
        self,
        strategy: str,
        symbol: str,
        time: datetime,
        price: Decimal,
        direction: int,
        exposure: float,
        confidence: float,
        expected_return: float,
        horizon_minutes: float,
        liquidity: float,
        mood: Mood,
        thesis: str,
        stop: Decimal | None = None,
        target: Decimal | None = None,
        leverage: float | None = None,
        risk_fraction: float | None = None,
        time_limit_minutes: float | None = None,
        invalidation: str | None = None,
        agent: str | None = None,
        tag: str = "",
        weight: float | None = None,
        moves_levels: bool = False,
        keeps_size: bool = False,
    ) -> None:
        if direction not in (-1, 0, 1):
            raise ValueError(f"a signal's direction is -1, 0 or 1, not {direction}")
        if not (0.0 <= exposure <= 1.0 and 0.0 <= confidence <= 1.0 and 0.0 <= liquidity <= 1.0):
            raise ValueError(
                "a signal's exposure, confidence and liquidity lie between 0 and 1, "
                f"not {exposure}, {confidence} and {liquidity}"
            )
        if not (-inf < expected_return < inf and 0.0 < horizon_minutes < inf):
            raise ValueError("a signal needs a finite expected return and a horizon above zero")
        if not isinstance(thesis, str) or len(thesis) < 5:
            raise ValueError("a signal's thesis has at least 5 characters")
        for level in (stop, target):
            if level is not None and not (level.is_finite() and level > 0):
                raise ValueError(f"a signal's stop and target are prices above zero, not {level}")
        for amount in (leverage, risk_fraction, time_limit_minutes):
            if amount is not None and not 0 < amount < 1e8:
                raise ValueError(f"a signal's leverage, risk fraction and time limit are above zero, not {amount}")
        if tag != "":
            check_tag(tag)
        if weight is not None and not 0.0 <= weight < inf:
            raise ValueError(f"a signal's weight is a finite number from zero up, not {weight}")
        # A backtest makes a signal for nearly every bar, and the generated `__init__` takes three times as long.
        values = self.__dict__
        values["strategy"] = strategy
        values["symbol"] = symbol
        values["time"] = time
        values["price"] = price
        values["direction"] = direction
        values["exposure"] = exposure
        values["confidence"] = confidence
        values["expected_return"] = expected_return
        values["horizon_minutes"] = horizon_minutes
        values["liquidity"] = liquidity
        values["mood"] = mood
        values["thesis"] = thesis
        values["stop"] = stop
        values["target"] = target
        values["leverage"] = leverage
        values["risk_fraction"] = risk_fraction
        values["time_limit_minutes"] = time_limit_minutes
        values["invalidation"] = invalidation
        values["agent"] = agent
        values["tag"] = tag
        values["weight"] = weight
        values["moves_levels"] = moves_levels
        values["keeps_size"] = keeps_size

    def __post_init__(self) -> None:
        """Checks a signal that pydantic has loaded, which it does without calling `__init__`."""
        Signal(*(getattr(self, field.name) for field in fields(Signal)))

    @property
    def id(self) -> str:
        return f"{self.strategy}-{self.symbol}-{self.time:%Y%m%dT%H%M}"

    def expired(self, now: datetime) -> bool:
        return now - self.time > timedelta(minutes=self.horizon_minutes)


def is_adjustment(signal: Signal) -> bool:
    """Tells whether it comes from `adjust`, and so may change an open position but never open one."""
    return signal.moves_levels and signal.weight is None


def describe_signal(signal: Signal) -> str:
    """Says what it asks for and why, in one line for the trading log."""
    why, side = (
        f"{signal.thesis} [{signal.tag}]" if signal.tag else signal.thesis,
        "long" if signal.direction > 0 else "short",
    )
    if is_adjustment(signal):
        changes = [f"{name} {level:f}" for name, level in (("stop", signal.stop), ("target", signal.target)) if level]
        changes += [] if signal.keeps_size else [f"exposure {signal.exposure:.0%}"]
        return f"adjust to {', '.join(changes) or 'no change'}: {why}"
    if not signal.direction:
        return f"go flat: {why}"
    if signal.weight is not None:
        return f"{side}: {why}"
    return f"{side} at {signal.exposure:.0%} of the limit, confidence {signal.confidence:.2f}: {why}"
