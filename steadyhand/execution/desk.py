"""What the executor and the guard work with."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from steadyhand.clock import Clock
from steadyhand.errors import UserError
from steadyhand.execution.ledger_store import LedgerStore
from steadyhand.execution.pricing import prices
from steadyhand.market.market import Market
from steadyhand.model.instrument import Bar
from steadyhand.portfolio.ledger import Ledger, open_ledger
from steadyhand.settings.desk import Settings
from steadyhand.venues.venue import Venue


@dataclass(slots=True)
class RecoveryState:
    """What one process has seen of a ledger, by which it notices that the ledger has gone back in time."""

    sequence: int | None = None
    """None until this process has searched the venue for the desk's orders."""
    searching: asyncio.Task[None] | None = None
    """The first search. It goes on when a caller stops waiting for it."""
    searched: dict[str, datetime] = field(default_factory=dict)
    """When it last tried to search each symbol."""
    account_checked: bool = False
    has_filters: bool = False
    has_listed: bool = False
    """It has read the account's open orders."""
    unknown_orders: set[str] = field(default_factory=set)
    """The desk's own orders that the last such list had, and the ledger did not."""


@dataclass(slots=True)
class Desk:
    settings: Settings
    store: LedgerStore
    venue: Venue
    market: Market
    clock: Clock
    signing_key: bytes
    bars_between: Callable[[str, datetime, datetime], Awaitable[Sequence[Bar]]] | None = None
    """On recorded candles: what traded between two looks of the guard, which a live one would have seen."""
    recovery_state: RecoveryState = field(default_factory=RecoveryState)

    @property
    def recorded(self) -> bool:
        """Time stands still until the next bar, so waiting for the market is pointless."""
        return self.clock.market_time is not None


async def new_ledger(ledger_id: str, settings: Settings, market: Market, clock: Clock) -> Ledger:
    instruments = await market.instruments(settings.symbols)
    marks = await prices(market, settings.symbols, clock)
    try:
        return open_ledger(ledger_id, settings, instruments, marks, clock.now())
    except KeyError as asset:
        raise UserError(f"the capital in {asset.args[0]} cannot be valued: it has no price at the start") from None
