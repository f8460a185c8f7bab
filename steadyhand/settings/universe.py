"""The rule by which a desk chooses its own symbols."""

import re
from typing import Annotated

from pydantic import Field, field_validator

from steadyhand.settings.section import Section

MOST_MEMBERS = 200


class Universe(Section):
    """Takes the place of `symbols`: the most traded coins, chosen again from time to time by what was known then."""

    quote: str = Field("USDT", pattern=r"^[A-Z0-9]{1,20}$")
    """The currency that the coins are quoted in, which must be the desk's `currency`."""
    top: int = Field(20, ge=1)
    """How many coins are chosen, at most 200."""
    volume_days: int = Field(30, ge=1, le=365)
    """The span over which turnover is added up."""
    min_age_days: int = Field(30, ge=0, le=700)
    """How long a coin's candles must reach back."""
    refresh_days: int = Field(7, ge=1, le=365)
    """The days between two choices. They are made at midnight UTC, and every 7 days means on Mondays."""
    exclude: tuple[Annotated[str, Field(max_length=62)], ...] = Field((), max_length=10_000)
    """Coins or symbols to leave out, besides stablecoins, fiat, gold and leveraged tokens."""

    @field_validator("top")
    @classmethod
    def _is_within_the_limit(cls, top: int) -> int:
        if top > MOST_MEMBERS:
            raise ValueError(f"a universe has at most {MOST_MEMBERS} members, not {top:,}")
        return top

    @field_validator("exclude")
    @classmethod
    def _names_coins(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        for number, name in enumerate(names, 1):
            if not re.fullmatch(r"[A-Z0-9]+(/[A-Z0-9]+(:[A-Z0-9]+)?)?", name):
                raise ValueError(f"item {number} must look like DOGE or DOGE/USDT, in capitals")
        return names
