"""The permanent record of a ledger: its orders, fills, payments, trades, transfers, events and equity."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import Literal, NamedTuple, Self

from steadyhand.model.intent import Intent, OrderRole
from steadyhand.model.money import ZERO
from steadyhand.model.orders import Fill, Payment
from steadyhand.model.position import Trade
from steadyhand.model.records import record
from steadyhand.model.timeframe import utc


@record
class Event:
    time: datetime
    kind: str
    message: str
    alert: bool = False
    """Whether the event is sent to the owner as an alert."""


@record
class Booking:
    fill: Fill
    role: OrderRole
    strategy: str
    rate: Decimal
    """The price of the fill's quote currency in the desk's."""


TransferReason = Literal["command", "write_down", "write_down_undone", "handed_over"]


@record
class Transfer:
    """An amount that joined or left the desk without a trade, so it is neither a gain nor a loss.

    The owner's `capital add` and `capital remove` have the reason "command", and never touch a position. The others
    are the desk's own corrections, and may take a position's coins. Version 0.1.0 recorded none of them.
    """

    id: str
    time: datetime
    asset: str
    amount: Decimal
    """It is negative for what left."""
    value: Decimal
    """The amount in the desk's currency, with the same sign. An undone write-down returns at the value it left at."""
    unit_value: Decimal
    """`Ledger.unit_value` after the transfer."""
    reason: TransferReason = "command"
    units: Decimal = ZERO
    """The change in the number of units."""

    @property
    def price(self) -> Decimal:
        return self.value / self.amount


class EquityPoint(NamedTuple):
    time: datetime
    equity: Decimal
    """`Ledger.unit_value`: what the opening capital has become, which only trading moves.

    It is the equity of both books until the first transfer. After that its ratios are returns, but its differences are
    not money: the desk opened with one unit, and each transfer adds its `units`. `profit_since` gives the money.
    """
    invested: bool


@dataclass(frozen=True, slots=True)
class EquityHistory:
    """Equity points, oldest first. They are kept as columns, since a year of minutes has half a million."""

    seconds: "array[float]" = field(default_factory=lambda: array("d"))
    values: list[Decimal] = field(default_factory=list)
    invested: bytearray = field(default_factory=bytearray)

    @classmethod
    def of(cls, points: Iterable[EquityPoint]) -> Self:
        history = cls()
        for point in points:
            history.append(point)
        return history

    def append(self, point: EquityPoint) -> None:
        self.seconds.append(point.time.timestamp())
        # A desk that holds nothing repeats one value, which then takes no more memory.
        repeats = self.values and not point.equity.compare_total(self.values[-1])
        self.values.append(self.values[-1] if repeats else point.equity)
        self.invested.append(point.invested)

    def extend(self, seconds: Sequence[float], values: Sequence[Decimal], invested: bool) -> None:
        self.seconds.extend(seconds)
        self.values.extend(values)
        self.invested.extend((b"\1" if invested else b"\0") * len(values))

    def __iter__(self) -> Iterator[EquityPoint]:
        return map(EquityPoint, map(utc, self.seconds), self.values, map(bool, self.invested))

    def __len__(self) -> int:
        return len(self.values)


JournalEntry = Intent | Booking | Payment | Trade | Transfer | Event | EquityPoint


@dataclass(frozen=True, slots=True, repr=False)
class Journal:
    """A ledger's past, oldest first. It has no `repr`, since `asyncio.run` spends seconds on that of its result."""

    intents: dict[str, Intent] = field(default_factory=dict)
    bookings: list[Booking] = field(default_factory=list)
    payments: list[Payment] = field(default_factory=list)
    trades: list[Trade] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    equity: EquityHistory = field(default_factory=EquityHistory)
    transfers: list[Transfer] = field(default_factory=list)
