"""How workflows keep time: a live desk by Temporal's clock, and a replay by the market's."""

from collections.abc import Awaitable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from temporalio import workflow

from activities.messages import DeskRef
from activities.refusal import refusal
from steadyhand.model.intent import Proposal
from steadyhand.model.timeframe import SECONDS, Timeframe, last_close

BAR_DELAY = timedelta(seconds=1)
"""The time that an exchange gets after a bar's close to finish the bar."""
_REPLAY_ATTEMPTS = 200


class LiveTiming:
    """The timing of a paper or live desk: work runs concurrently, has deadlines, and goes on without what is slow."""

    def now(self) -> datetime:
        return workflow.now()

    def last_close(self, timeframe: Timeframe) -> datetime:
        return last_close(workflow.now() - BAR_DELAY, timeframe)

    def next_close(self, timeframe: Timeframe) -> datetime:
        return self.last_close(timeframe) + timedelta(seconds=SECONDS[timeframe])

    def order_batches(self, orders: Sequence[Proposal]) -> list[list[Proposal]]:
        """Group the orders that run side by side. Exits come first, since they free the room that entries take."""
        return [[order for order in orders if order.reduces], [order for order in orders if not order.reduces]]

    def cycle_waits_for(self, order: Proposal) -> bool:
        return not order.rest_until

    def attempts(self, usual: int) -> int:
        return usual

    def deadline(self, seconds: float | None) -> timedelta | None:
        """Return the timeout for a cycle, or for an activity's wait in its queue."""
        return timedelta(seconds=seconds) if seconds else None

    async def join(self, background: Awaitable[object]) -> None:
        """Leave work that was started in the background to run on."""

    def check_request(self) -> None:
        """Raise if the desk takes no order and no new config from its operator."""


@dataclass(frozen=True)
class ReplayTiming:
    """Market time stands still during a bar's work, which is done in the backtest's order however long it takes."""

    market_time: datetime

    def now(self) -> datetime:
        return self.market_time

    def last_close(self, timeframe: Timeframe) -> datetime:
        return self.market_time

    def next_close(self, timeframe: Timeframe) -> datetime:
        return self.market_time

    def order_batches(self, orders: Sequence[Proposal]) -> list[list[Proposal]]:
        return [[order] for order in orders]

    def cycle_waits_for(self, order: Proposal) -> bool:
        return True

    def attempts(self, usual: int) -> int:
        """Outlast a slow worker or database, unless the activity must not be repeated."""
        return _REPLAY_ATTEMPTS if usual > 1 else usual

    def deadline(self, seconds: float | None) -> timedelta | None:
        return None

    async def join(self, background: Awaitable[object]) -> None:
        await background

    def check_request(self) -> None:
        raise refusal("a replay runs on its own, with the config that it began with")


Timing = LiveTiming | ReplayTiming


def timing_of(desk: DeskRef) -> Timing:
    return ReplayTiming(desk.market_time) if desk.market_time else LiveTiming()
