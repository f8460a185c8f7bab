"""What the desk needs from a place to trade."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Protocol, TypeVar

from steadyhand.errors import Unavailable
from steadyhand.model.orders import Account, Fill, Order, OrderReport, Payment, Sighting

T = TypeVar("T")


class Venue(Protocol):
    """Every call raises `Refused` when it certainly had no effect, and `Unavailable` when nobody can tell."""

    @property
    def request_life(self) -> timedelta:
        """How far ahead a submit's `not_after` is set."""

    @property
    def read_lag(self) -> timedelta:
        """How long after `not_after` an order that was placed may still be missing from `lookup`."""

    @property
    def poll_seconds(self) -> float:
        """How often a resting order can be looked up within the rate limit."""

    async def submit(self, order: Order, not_after: datetime) -> OrderReport:
        """Send the order once, in a request that the venue drops after `not_after` (by this machine's clock).

        A duplicate client id is `Unavailable`, not `Refused`: the order exists, and `lookup` finds it.
        """

    async def lookup(self, order: Order) -> OrderReport | None:
        """The order with this client id, open or closed, with its fills; None if the venue says there is none."""

    async def cancel(self, order: Order) -> None:
        """Cancel what still rests. An order that has ended, or never existed, is no error."""

    async def orders(self, since: Mapping[str, datetime], prefix: str) -> Mapping[str, Sequence[Sighting]]:
        """By symbol, at least the orders placed since its time, open or closed, whose client ids start with `prefix`.

        A symbol that is delisted is left out.
        """

    async def account(self) -> Account:
        """The whole account, the owner's part included."""

    async def charges(self, symbols: Sequence[str], since: datetime) -> Sequence[Fill | Payment]:
        """What the venue did to perpetual positions by itself, oldest first: funding and liquidations."""

    async def close(self) -> None: ...


async def insist(read: Callable[[], Awaitable[T]]) -> T:
    """Three tries, for a read that is one of many which must all answer."""
    for pause in (0.1, 0.3):
        with suppress(Unavailable):
            return await read()
        await asyncio.sleep(pause)
    return await read()
