"""The permanent record of a ledger: its orders, fills, payments, trades, events and equity."""

from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import NamedTuple

from steadyhand.model.intent import Intent, OrderRole
from steadyhand.model.orders import Fill, Payment
from steadyhand.model.position import Trade


@dataclass(frozen=True, slots=True)
class Event:
    time: datetime
    kind: str
    message: str
    alert: bool = False
    """Whether the event is sent to the owner as an alert."""


@dataclass(frozen=True, slots=True)
class Booking:
    fill: Fill
    role: OrderRole
    strategy: str
    rate: Decimal
    """The price of the fill's quote currency in the desk's."""


class EquityPoint(NamedTuple):
    time: datetime
    equity: Decimal
    """The equity of both books, with the owner's withdrawals added back, so that only trading moves it."""
    invested: bool


JournalEntry = Intent | Booking | Payment | Trade | Event | EquityPoint


@dataclass(frozen=True, slots=True, repr=False)
class Journal:
    """A ledger's past, oldest first. It has no `repr`, since `asyncio.run` spends seconds on that of its result."""

    intents: dict[str, Intent] = field(default_factory=dict)
    bookings: list[Booking] = field(default_factory=list)
    payments: list[Payment] = field(default_factory=list)
    trades: list[Trade] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    equity: list[EquityPoint] = field(default_factory=list)
