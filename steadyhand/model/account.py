"""What a ledger remembers about the account that holds its money."""

from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal

from steadyhand.model.position import Position
from steadyhand.model.risk_state import Watermarks


@dataclass(frozen=True, slots=True)
class WrittenOffPosition:
    before: Position
    quantity: Decimal
    """The part that left the books, negative of a short."""
    cost: Decimal
    price: Decimal


@dataclass(slots=True)
class WriteDown:
    """Everything that a shortfall took from the ledger, so that it can be put back."""

    key: str
    amount: Decimal
    time: datetime
    surpluses: list[Decimal]
    """The record's, as they were before the shortfall."""
    cash: dict[str, Decimal]
    dust: dict[str, Decimal]
    core: dict[str, Decimal]
    positions: list[WrittenOffPosition]
    value: Decimal
    book_value: Decimal
    """The trading book's part of the value."""
    watermarks: Watermarks
    """Of the whole book, before this and any earlier write-down that can still be undone."""
    back_since: datetime | None = None
    """Since when the account has shown it again."""


@dataclass(slots=True)
class AccountRecord:
    id: str | None = None
    """The venue's name for the account, if it gives one."""
    keys: list[str] = field(default_factory=list)
    """Hashes of the API keys that are known to open it."""
    surpluses: dict[str, list[Decimal]] = field(default_factory=dict)
    """The last few amounts that it showed beyond every desk's claim. The very last may have been a lagging read."""
    surplus_since: dict[str, datetime] = field(default_factory=dict)
    """When it first showed the last of them."""
    contradicted: list[str] = field(default_factory=list)
    """The shortfalls that a resting order speaks against, once the owner has been told."""
    exits_refused: list[str] = field(default_factory=list)
    """The shortfalls that the venue has borne out by refusing an exit."""
    write_downs: list[WriteDown] = field(default_factory=list)
    """Those that the operator has not yet accepted with a `reset`, oldest first."""
    overclaimed: dict[str, datetime | None] = field(default_factory=dict)
    """Since when desks have together claimed more of an asset than there is. None once the owner has been told."""
    netted_positions: dict[str, Decimal] = field(default_factory=dict)
    """The account's whole position in each perpetual in which the owner has added to the desk's."""
    other_desks: list[str] = field(default_factory=list)
    """How the client ids of other desks' orders in this account begin."""
