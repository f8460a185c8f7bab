"""An order as the operator asks for it. Workflows import this module, so it imports no I/O."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, model_validator

from steadyhand.settings.section import Positive


class ManualOrder(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    action: Literal["buy", "sell", "close"]
    """`sell` opens a short, on perpetuals."""
    symbol: str
    notional: Positive | None = None
    """The order's value in the desk's currency."""
    stop: Positive | None = None
    limit: Positive | None = None
    target: Positive | None = None

    @model_validator(mode="after")
    def _an_entry_has_a_size_and_a_stop(self) -> Self:
        if self.action != "close" and not (self.notional and self.stop):
            raise ValueError("an entry needs a notional and a stop")
        return self
