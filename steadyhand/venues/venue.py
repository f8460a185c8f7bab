"""What the desk needs from a place to trade."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Protocol

from steadyhand.model.orders import Account, Fill, Order, OrderReport, Payment


class Venue(Protocol):
    """Every call raises `Refused` when it certainly had no effect, and `Unavailable` when nobody can tell."""

    @property
    def request_life(self) -> timedelta:
        """How far ahead a submit's `not_after` is set."""

    @property
    def read_lag(self) -> timedelta:
        """How long after `not_after` an order that was placed may still be missing from `lookup`."""

    async def submit(self, order: Order, not_after: datetime) -> OrderReport:
        """Send the order once, in a request that the venue drops after `not_after` (by this machine's clock).

        A duplicate client id is `Unavailable`, not `Refused`: the order exists, and `lookup` finds it.
        """

    async def lookup(self, order: Order) -> OrderReport | None:
        """The order with this client id, open or closed, with its fills; None if the venue says there is none."""

    async def cancel(self, order: Order) -> None:
        """Cancel what still rests. An order that has ended, or never existed, is no error."""

    async def account(self) -> Account:
        """The whole account, the owner's part included."""

    async def charges(self, symbols: Sequence[str], since: datetime) -> Sequence[Fill | Payment]:
        """What the venue did to perpetual positions by itself, oldest first: funding and liquidations."""

    async def close(self) -> None: ...
