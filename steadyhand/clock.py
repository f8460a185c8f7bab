"""The desk's time."""

import asyncio
from collections.abc import Awaitable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TypeVar

T = TypeVar("T")


def wall_time() -> datetime:
    return datetime.now(UTC)


@dataclass(slots=True)
class Clock:
    """The wall clock, unless a backtest or a replay supplies the market's time."""

    market_time: datetime | None = None

    def now(self) -> datetime:
        return self.market_time or wall_time()

    def can_wait_until(self, time: datetime) -> bool:
        return time <= self.now()

    async def run_all(self, work: Iterable[Awaitable[T]]) -> list[T]:
        return [await each for each in work]


class WallClock(Clock):
    """The clock of a desk on live prices."""

    def can_wait_until(self, time: datetime) -> bool:
        return True

    async def run_all(self, work: Iterable[Awaitable[T]]) -> list[T]:
        return await asyncio.gather(*work)


class MarketClock(Clock):
    """The clock of a backtest or a replay, which stands still until `market_time` is set."""
