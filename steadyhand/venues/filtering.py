"""What a venue with filters can tell beyond the `Venue` protocol."""

from abc import ABC, abstractmethod
from decimal import Decimal

from steadyhand.model.instrument import Instrument


class FilteringVenue(ABC):
    """No call here fails or takes more than about a second, since stops and exits wait for them."""

    @abstractmethod
    async def current_instrument(self, symbol: str) -> Instrument | None:
        """The market's steps and filters, read within the last seconds if that was possible."""

    @abstractmethod
    def is_halted(self, symbol: str) -> bool:
        """Whether a recent reading says that the market takes no orders."""

    @abstractmethod
    async def reference_price(self, symbol: str, *, again: bool = False) -> Decimal | None:
        """The average price around which the price band lies, if the venue tells it. `again` reads it afresh."""
