"""What the desk needs from a source of prices."""

from collections.abc import Sequence
from datetime import datetime
from typing import Protocol

from steadyhand.model.candles import Candles, Funding
from steadyhand.model.instrument import Instrument, Quote
from steadyhand.model.timeframe import Timeframe


class Market(Protocol):
    """Every call raises `Unavailable` when the source does not answer, and `UserError` for a symbol that it lacks."""

    @property
    def source(self) -> str:
        """Names these prices in the store. Two markets with one name serve the same candles."""

    async def instruments(self, symbols: Sequence[str]) -> dict[str, Instrument]: ...

    async def candles(self, symbol: str, timeframe: Timeframe, now: datetime, count: int) -> Candles:
        """The last `count` bars that had closed by `now`, or as many as there are."""

    async def funding(self, symbol: str, after: datetime, until: datetime) -> Funding:
        """The settled rates of the symbol's perpetual; none if it has no perpetual."""

    async def quote(self, symbol: str, now: datetime) -> Quote: ...

    async def close(self) -> None: ...
