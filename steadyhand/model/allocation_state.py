"""What arbitration and the rebalancer remember from one cycle to the next."""

from dataclasses import dataclass, field
from datetime import datetime


@dataclass(slots=True)
class AllocationState:
    owner_scores: dict[str, float] = field(default_factory=dict)
    """The latest arbitration score of the strategy that owns each position, by symbol."""
    last_rebalance: datetime | None = None
    rebalance_unfinished: bool = False
    """The last rebalance was too large for one bar's volume, so the next bars continue it."""
