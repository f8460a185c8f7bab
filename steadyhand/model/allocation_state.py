"""What arbitration and the rebalancer remember from one cycle to the next."""

from dataclasses import dataclass, field
from datetime import datetime


@dataclass(slots=True)
class AllocationState:
    owner_scores: dict[str, float] = field(default_factory=dict)
    """The latest arbitration score of the strategy that owns each position, by symbol."""
    passed_over_shorts: dict[str, list[str]] = field(default_factory=dict)
    """On spot, the strategies whose shorts outscored a symbol's long when it opened and have not ended since."""
    last_rebalance: datetime | None = None
    rebalance_unfinished: bool = False
    """The last rebalance was too large for one bar's volume, so the next bars continue it."""
