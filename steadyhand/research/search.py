"""How a walk-forward searches. The command line reads its defaults from here, so it imports nothing heavy."""

from dataclasses import dataclass
from typing import Literal

from steadyhand.errors import UserError

Objective = Literal["sharpe", "calmar", "return"]
MAX_CANDIDATES = 2000


@dataclass(frozen=True, slots=True)
class Search:
    train_days: int = 365
    test_days: int = 180
    candidates: int = 24
    """The most sets of parameters to try, the config's own among them."""
    seed: int = 0
    objective: Objective = "sharpe"

    def __post_init__(self) -> None:
        if self.train_days < 2 or self.test_days < 1:
            raise UserError("a walk-forward needs at least 2 days to train on and 1 to test on")
        if not 2 <= self.candidates <= MAX_CANDIDATES:
            raise UserError(f"the number of candidates must be from 2 to {MAX_CANDIDATES:,}")
