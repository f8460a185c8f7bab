"""The position that a strategy's `targets` wants in one symbol."""

from dataclasses import dataclass
from decimal import Decimal
from math import isfinite
from numbers import Real

from steadyhand.model.signal import check_tag


@dataclass(frozen=True, slots=True)
class Target:
    """A wanted position. Its stop and take-profit also replace those of the position that is open."""

    weight: float
    """A share of the strategy's capital, such as 0.1 for a tenth. It is negative for a short."""
    stop: float | None = None
    take_profit: float | None = None
    tag: str = ""

    def __post_init__(self) -> None:
        if not _is_number(self.weight):
            raise ValueError(f"a target's weight is a finite number, such as 0.1 for a tenth, not {self.weight!r}")
        for level in (self.stop, self.take_profit):
            if level is not None and not (_is_number(level) and level > 0):
                raise ValueError(f"a target's stop and take-profit are prices above zero, not {level!r}")
        check_tag(self.tag)


def _is_number(value: object) -> bool:
    return isinstance(value, Real | Decimal) and isfinite(value)
