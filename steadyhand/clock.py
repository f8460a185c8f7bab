"""The desk's time, which is the wall clock's on live prices and the market's in a backtest or a replay."""

import asyncio
from collections.abc import Awaitable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Protocol, TypeVar

T = TypeVar("T")


def wall_time() -> datetime:
    return datetime.now(UTC)


class Clock(Protocol):
    def now(self) -> datetime: ...

    def can_wait_until(self, time: datetime) -> bool:
        """Tells whether this time has come, or will come by waiting."""

    async def run_all(self, work: Iterable[Awaitable[T]]) -> list[T]:
        """Awaits all of the work: side by side where time passes meanwhile, and otherwise in order."""


class WallClock:
    """The clock of a desk on live prices."""

    def now(self) -> datetime:
        return wall_time()

    def can_wait_until(self, time: datetime) -> bool:
        return True

    async def run_all(self, work: Iterable[Awaitable[T]]) -> list[T]:
        return await asyncio.gather(*work)


@dataclass(slots=True)
class MarketClock:
    """The clock of a backtest or a replay, which stands still until `market_time` is set."""

    market_time: datetime

    def now(self) -> datetime:
        return self.market_time

    def can_wait_until(self, time: datetime) -> bool:
        return time <= self.market_time

    async def run_all(self, work: Iterable[Awaitable[T]]) -> list[T]:
        return [await each for each in work]
