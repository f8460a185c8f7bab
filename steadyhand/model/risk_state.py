"""What the risk rules remember. It is part of the ledger, so it changes under the same lock and survives a restart."""

from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import Literal

from steadyhand.model.money import ZERO
from steadyhand.model.records import record


@record
class Halt:
    by: Literal["operator", "drawdown"]
    since: datetime


@record
class EntryBlock:
    """A ban on entries. Stored under a symbol it applies to that symbol, and under any other key to all."""

    code: str
    message: str
    until: datetime | None = None


@dataclass(slots=True)
class Watermarks:
    """The levels that losses are measured from: of the book's equity, or of one strategy's profit."""

    last: Decimal = ZERO
    peak: Decimal = ZERO
    day_start: Decimal = ZERO
    week_start: Decimal = ZERO
    day_lost: bool = False
    week_lost: bool = False
    close_only_since: datetime | None = None


@dataclass(slots=True)
class RiskState:
    book: Watermarks = field(default_factory=Watermarks)
    mandates: dict[str, Watermarks] = field(default_factory=dict)
    day: int = 0
    """The UTC day, counted from the epoch, that the daily figures belong to."""
    paused: bool = False
    halt: Halt | None = None
    flattening: bool = False
    flatten_asked: datetime | None = None
    """When the latest flatten began, by which one that is stuck is told from one that is under way."""
    losses_in_a_row: int = 0
    cooldown_until: datetime | None = None
    entries_today: int = 0
    last_entry: dict[str, datetime] = field(default_factory=dict)
    blocks: dict[str, EntryBlock] = field(default_factory=dict)
    shortfall_since: dict[str, datetime] = field(default_factory=dict)
    """The time since which the account has shown less of an asset than the ledger. It may be a lagging read."""
