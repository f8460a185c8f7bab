"""The desk's time."""

from dataclasses import dataclass
from datetime import UTC, datetime


def wall_time() -> datetime:
    return datetime.now(UTC)


@dataclass(slots=True)
class Clock:
    """The wall clock, unless a backtest or a replay supplies the market's time."""

    market_time: datetime | None = None

    def now(self) -> datetime:
        return self.market_time or wall_time()


class WallClock(Clock):
    """The clock of a desk on live prices."""


class MarketClock(Clock):
    """The clock of a backtest or a replay, which stands still until `market_time` is set."""
