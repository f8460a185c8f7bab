"""How much of Binance's request weight and order counts is used, as the headers of its replies tell."""

import re
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from pydantic import BaseModel, Field

Counter = Literal["REQUEST_WEIGHT", "ORDERS"]
Window = tuple[Counter, int]
"""A window is a counter and its length in seconds. It begins on the venue's whole minute, or day."""

_SECONDS = {"S": 1, "M": 60, "H": 3600, "D": 86_400}
_HEADER = re.compile(r"x-mbx-(used-weight|order-count)-([1-9]\d*)([smhd])", re.IGNORECASE)


class RateLimit(BaseModel):
    counter: Counter = Field(alias="rateLimitType")
    interval: Literal["SECOND", "MINUTE", "HOUR", "DAY"]
    intervals: int = Field(alias="intervalNum", gt=0)
    limit: int = Field(gt=0)


@dataclass(slots=True)
class Usage:
    limits: dict[Window, int]
    used: dict[Window, tuple[int, float]] = field(default_factory=dict)
    """Each count is kept with the monotonic time at which it was read."""

    @classmethod
    def usual(cls, *, perpetual: bool) -> "Usage":
        """Start with the limits that hold until the list of markets gives its own."""
        if perpetual:
            return cls({("REQUEST_WEIGHT", 60): 2400, ("ORDERS", 10): 300, ("ORDERS", 60): 1200})
        return cls({("REQUEST_WEIGHT", 60): 6000, ("ORDERS", 10): 100, ("ORDERS", 86_400): 200_000})

    def learn(self, published: Iterable[RateLimit]) -> None:
        self.limits |= {(row.counter, row.intervals * _SECONDS[row.interval[0]]): row.limit for row in published}

    def note(self, headers: Mapping[str, str]) -> None:
        for name, value in headers.items():
            if (match := _HEADER.fullmatch(name)) and value.isdecimal():
                counter: Counter = "REQUEST_WEIGHT" if match[1].lower() == "used-weight" else "ORDERS"
                self.used[counter, int(match[2]) * _SECONDS[match[3].upper()]] = int(value), time.monotonic()

    def seconds_until_room(self, needs: Mapping[Counter, int], share: float, venue_now: float) -> float:
        """Return how long it is until `needs` fit within this share of every limit, or zero if they do now."""
        wait = 0.0
        for (counter, length), limit in self.limits.items():
            if counter in needs:
                count, read = self.used.get((counter, length), (0, 0.0))
                current = time.monotonic() - read < venue_now % length
                if (count if current else 0) + needs[counter] > limit * share:
                    wait = max(wait, length - venue_now % length)
        return wait
