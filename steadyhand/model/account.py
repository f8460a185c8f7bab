"""What a ledger remembers about the account that holds its money."""

from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal

from steadyhand.model.money import ZERO
from steadyhand.model.position import Position
from steadyhand.model.records import record
from steadyhand.model.risk_state import Watermarks


@record
class WrittenOffPosition:
    before: Position
    quantity: Decimal
    """The quantity that was written off. It is negative for a short position."""
    cost: Decimal
    price: Decimal


@dataclass(slots=True)
class WriteDown:
    """A correction of the ledger after the account showed less than it. It records enough to be undone."""

    key: str
    amount: Decimal
    time: datetime
    surpluses: list[Decimal]
    """The account's recent surpluses, as they were before the shortfall."""
    cash: dict[str, Decimal]
    dust: dict[str, Decimal]
    core: dict[str, Decimal]
    positions: list[WrittenOffPosition]
    value: Decimal
    book_value: Decimal
    """The trading book's part of the value."""
    watermarks: Watermarks
    """The trading book's watermarks from before the first write-down that can still be undone."""
    back_since: datetime | None = None
    """The time since which the account has shown the missing amount again."""
    mandates: dict[str, Watermarks] = field(default_factory=dict)
    """Each mandate's watermarks, from the same time as the book's."""
    units: Decimal | None = None
    """The units that it took from the desk. Version 0.1.0 counted none."""


@dataclass(slots=True)
class Surplus:
    """What the account holds of an asset beyond every desk's claim."""

    seen: Decimal
    since: datetime
    """The time since which the account has shown about that amount."""
    lasting: Decimal = ZERO
    """The part of it that has lasted long enough to be believed."""
    told: Decimal | None = None
    """The part of it that the owner knows of, or None until a first reading has lasted."""


@record
class Correction:
    """A change of a quantity that was neither a fill nor a transfer.

    Either a perpetual position was closed outside the desk, or a coin was converted to a new unit at a price jump.
    """

    time: datetime
    key: str
    """The perpetual's symbol, or the coin."""
    before: Decimal
    after: Decimal
    cash: Decimal
    """What the ledger's cash gained by it: the closed contracts' value at the last price, negative for a short."""

    @property
    def is_conversion(self) -> bool:
        return "/" not in self.key


@dataclass(slots=True)
class AccountRecord:
    id: str | None = None
    """The venue's name for the account, if it gives one."""
    keys: list[str] = field(default_factory=list)
    """Hashes of the API keys that are known to open the account."""
    surpluses: dict[str, list[Decimal]] = field(default_factory=dict)
    """The last few amounts that the account held beyond every desk's claim. The latest may be a lagging read."""
    surplus_since: dict[str, datetime] = field(default_factory=dict)
    """The time at which the account first showed each latest surplus."""
    contradicted: list[str] = field(default_factory=list)
    """The shortfalls that a resting order contradicts, and that the owner has been alerted to."""
    exits_refused: list[str] = field(default_factory=list)
    """The shortfalls that the venue has confirmed by refusing an exit."""
    write_downs: list[WriteDown] = field(default_factory=list)
    """The write-downs that the operator has not yet accepted with a `reset`, oldest first."""
    corrections: list[Correction] = field(default_factory=list)
    """Every one that stands, oldest first. Without them the fills would not add up to what is held."""
    overclaimed: dict[str, datetime | None] = field(default_factory=dict)
    """The time since which desks have claimed more of each asset than there is, or None once that is alerted."""
    netted_positions: dict[str, Decimal] = field(default_factory=dict)
    """The account's whole position in each perpetual in which the owner has added to the desk's."""
    other_desks: list[str] = field(default_factory=list)
    """The client id prefixes of the other desks whose orders were seen in this account."""
    unclaimed: dict[str, Surplus] = field(default_factory=dict)
    """The surpluses that are pointed out to the owner, in the assets that the desk has as capital."""
