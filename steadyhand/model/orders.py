"""What the desk and a venue say to each other."""

from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Literal

from steadyhand.model.instrument import assets
from steadyhand.model.money import ZERO

Side = Literal["buy", "sell"]
OrderKind = Literal["market", "ioc", "limit", "stop"]


@dataclass(frozen=True, slots=True)
class Order:
    client_id: str
    """32 hex digits, which every venue accepts."""
    symbol: str
    side: Side
    quantity: Decimal
    kind: OrderKind = "market"
    price: Decimal | None = None
    """The worst price: the cap of an `ioc`, the limit of a `limit`, and of a `stop` where the venue needs one."""
    trigger: Decimal | None = None
    reduce_only: bool = False
    seen_price: Decimal | None = None
    """On recorded bars, the price inside the last bar at which a watching guard would have sent this order."""

    @property
    def direction(self) -> int:
        return 1 if self.side == "buy" else -1


@dataclass(frozen=True, slots=True)
class Fill:
    trade_id: str
    """Unique within the symbol."""
    client_id: str
    time: datetime
    symbol: str
    side: Side
    quantity: Decimal
    price: Decimal
    value: Decimal
    """The quote currency that changed hands, before the fee, as the venue rounded it."""
    fee: Decimal
    fee_asset: str
    fee_value: Decimal
    """The fee in the quote currency."""

    @property
    def direction(self) -> int:
        return 1 if self.side == "buy" else -1


@dataclass(frozen=True, slots=True)
class OrderReport:
    venue_id: str
    status: Literal["open", "filled", "cancelled"]
    """`cancelled` covers every end short of a complete fill."""
    filled: Decimal
    fills: tuple[Fill, ...] = ()
    """Can add up to less than `filled` while the venue's reads lag."""
    triggered: bool = False


@dataclass(frozen=True, slots=True)
class VenueOrder:
    """An order as a venue's list shows it."""

    order: Order
    time: datetime
    filled: Decimal
    resting: bool
    triggered: bool = False
    """The list shows that this stop has fired."""
    updated: datetime | None = None
    """When it last filled or ended, if the list tells."""


@dataclass(frozen=True, slots=True)
class Payment:
    """Funding on a perpetual, in the quote currency: negative when the desk paid."""

    payment_id: str
    time: datetime
    symbol: str
    amount: Decimal


@dataclass(frozen=True, slots=True)
class Account:
    balances: dict[str, Decimal]
    """Free and locked together. On perpetuals, the wallet without unrealised profit."""
    contracts: dict[str, Decimal]
    """Perpetual positions by symbol, in the base asset, negative when short."""
    id: str | None = None
    """As `Venue.account_id`, where the same reply gives it."""

    def contracts_in(self, symbol: str) -> Decimal:
        """A config may write `BTC/USDT:USDT` as `BTC/USDT`."""
        return sum((held for name, held in self.contracts.items() if assets(name) == assets(symbol)), ZERO)
