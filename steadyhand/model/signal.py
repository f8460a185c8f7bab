"""A strategy's opinion of one symbol."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from math import inf
from typing import Literal

Mood = Literal["risk_on", "risk_off", "transition", "stressed"]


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
    ) -> None:
        # A backtest makes a signal for nearly every bar, and the generated `__init__` takes three times as long.
        fields = self.__dict__
        fields["strategy"] = strategy
        fields["symbol"] = symbol
        fields["time"] = time
        fields["price"] = price
        fields["direction"] = direction
        fields["exposure"] = exposure
        fields["confidence"] = confidence
        fields["expected_return"] = expected_return
        fields["horizon_minutes"] = horizon_minutes
        fields["liquidity"] = liquidity
        fields["mood"] = mood
        fields["thesis"] = thesis
        fields["stop"] = stop
        fields["target"] = target
        fields["leverage"] = leverage
        fields["risk_fraction"] = risk_fraction
        fields["time_limit_minutes"] = time_limit_minutes
        fields["invalidation"] = invalidation
        fields["agent"] = agent
        self.__post_init__()

    def __post_init__(self) -> None:
        if self.direction not in (-1, 0, 1):
            raise ValueError(f"a signal's direction is -1, 0 or 1, not {self.direction}")
        if not (0.0 <= self.exposure <= 1.0 and 0.0 <= self.confidence <= 1.0 and 0.0 <= self.liquidity <= 1.0):
            raise ValueError(
                "a signal's exposure, confidence and liquidity lie between 0 and 1, "
                f"not {self.exposure}, {self.confidence} and {self.liquidity}"
            )
        if not (-inf < self.expected_return < inf and 0.0 < self.horizon_minutes < inf):
            raise ValueError("a signal needs a finite expected return and a horizon above zero")
        if len(self.thesis) < 5:
            raise ValueError("a signal's thesis has at least 5 characters")
        for level in (self.stop, self.target):
            if level is not None and not (level.is_finite() and level > 0):
                raise ValueError(f"a signal's stop and target are prices above zero, not {level}")
        for amount in (self.leverage, self.risk_fraction, self.time_limit_minutes):
            if amount is not None and not 0 < amount < 1e8:
                raise ValueError(f"a signal's leverage, risk fraction and time limit are above zero, not {amount}")

    @property
    def id(self) -> str:
        return f"{self.strategy}-{self.symbol}-{self.time:%Y%m%dT%H%M}"

    def expired(self, now: datetime) -> bool:
        return now - self.time > timedelta(minutes=self.horizon_minutes)
