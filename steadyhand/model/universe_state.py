"""Which symbols a desk has chosen, and what has become of their markets."""

from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal


@dataclass(slots=True)
class UniverseState:
    members: list[str] = field(default_factory=list)
    """The symbols that `[universe]` has chosen, the most traded first."""
    joined: dict[str, datetime] = field(default_factory=dict)
    """Since when each member has been one."""
    left: dict[str, datetime] = field(default_factory=dict)
    """When each former member left, until the venue has been searched for its lost orders."""
    chosen_at: datetime | None = None
    """The refresh time that the members were chosen for. It is None while the present config has chosen none."""
    jumps: dict[str, datetime] = field(default_factory=dict)
    """The time of each symbol's latest price jump, at which its history starts anew."""
    halted: dict[str, datetime] = field(default_factory=dict)
    """Since when the exchange has shown each of these markets as halted, or not at all."""
    removed: dict[str, datetime] = field(default_factory=dict)
    """Since when every reading of the exchange's list has lacked each of these markets."""
    delisted: dict[str, datetime] = field(default_factory=dict)
    """When each market that has ended did so."""


@dataclass(frozen=True, slots=True)
class MarketBreak:
    """The end of a symbol's prices: a delisting, or a jump after which the ticker means something else."""

    symbol: str
    time: datetime
    """The end of the old prices, or after a jump the open of the first bar that has only new ones."""
    known_at: datetime
    last_price: Decimal
    new_price: Decimal | None = field(compare=False)
    """The first price after a jump. It is None for a delisting, and may still move while its bar is forming."""
    description: str = field(compare=False)

    @property
    def exit_reason(self) -> str:
        return "price_jump" if self.new_price else "delisted"


@dataclass(frozen=True, slots=True)
class Membership:
    """A universe's members from `time` on, the most traded first."""

    time: datetime
    members: tuple[str, ...]
