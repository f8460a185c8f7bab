"""An order as the operator asks for it. Workflows import this module, so it imports no I/O."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from steadyhand.settings.section import Positive


class ManualOrder(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    action: Literal["buy", "sell", "close", "move_stop"]
    """`sell` opens a short, on perpetuals."""
    symbol: str
    notional: Positive | None = None
    """The order's value in the desk's currency."""
    stop: Positive | None = None
    limit: Positive | None = None
    target: Positive | None = None
    # These are left out unless set, because a worker of release 0.1.0 refuses a field that it does not know.
    position_id: str | None = Field(default=None, max_length=200, exclude_if=lambda value: value is None)
    """A close or a move of the stop applies only to the position with this `entry_id`, and to no later one."""
    only_tighter: bool = Field(default=False, exclude_if=lambda value: not value)
    """A move is refused if it would widen the stop, which may have trailed since the operator saw it."""

    @model_validator(mode="after")
    def _has_what_its_action_needs(self) -> Self:
        if self.action == "move_stop" and (not self.stop or self.notional or self.limit or self.target):
            raise ValueError("a move of the stop needs a stop, and takes no notional, limit or target")
        if self.action in ("buy", "sell") and not (self.notional and self.stop):
            raise ValueError("an entry needs a notional and a stop")
        return self
