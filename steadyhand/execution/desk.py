"""What the executor and the guard work with."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal

from steadyhand.clock import Clock
from steadyhand.errors import Unavailable, UserError
from steadyhand.market.market import Market
from steadyhand.market.recorded import RecordedMarket
from steadyhand.model.instrument import Bar
from steadyhand.portfolio.ledger import Ledger, open_ledger
from steadyhand.settings.desk import Settings
from steadyhand.store.store import LedgerStore
from steadyhand.venues.venue import Venue


@dataclass(slots=True)
class Vigil:
    """What one process has seen of a ledger, by which it notices that the ledger has gone back in time."""

    sequence: int | None = None
    """None until this process has searched the venue for the desk's orders."""
    searching: asyncio.Lock = field(default_factory=asyncio.Lock)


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
    vigil: Vigil = field(default_factory=Vigil)

    @property
    def recorded(self) -> bool:
        """Time stands still until the next bar, so waiting for the market is pointless."""
        return self.clock.market_time is not None


async def prices(market: Market, symbols: Sequence[str], clock: Clock) -> dict[str, Decimal]:
    """The current price of each symbol that has one."""
    now, found = clock.now(), {}
    if isinstance(market, RecordedMarket):
        return market.prices(symbols, now)

    async def ask(symbol: str) -> None:
        with suppress(Unavailable):
            found[symbol] = (await market.quote(symbol, now)).price

    await asyncio.gather(*map(ask, symbols))
    return found


async def new_ledger(ledger_id: str, settings: Settings, market: Market, clock: Clock) -> Ledger:
    instruments = await market.instruments(settings.symbols)
    marks = await prices(market, settings.symbols, clock)
    try:
        return open_ledger(ledger_id, settings, instruments, marks, clock.now())
    except KeyError as asset:
        raise UserError(f"the capital in {asset.args[0]} cannot be valued: it has no price at the start") from None
