"""A change of capital as the operator asks for it, and its result. Workflows import this, so it imports no I/O."""

from datetime import datetime
from decimal import Decimal
from typing import Annotated, Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

SMALLEST, LARGEST = Decimal("1e-8"), Decimal("1e15")
ID_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_.:-]{0,63}$"
ASSET_PATTERN = r"^\w{1,30}$"


class TransferRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    id: Annotated[str, Field(pattern=ID_PATTERN)]
    """A request acts once, however often it is sent under the same id."""
    action: Literal["add", "remove"]
    amount: Annotated[Decimal, Field(ge=SMALLEST, le=LARGEST, decimal_places=8)]
    asset: Annotated[str, Field(pattern=ASSET_PATTERN)] | None = None
    """None stands for the desk's currency."""
    valid_until: AwareDatetime | None = None
    """It is refused after this time, so that one asked for while no worker was up does not act much later."""

    @property
    def signed_amount(self) -> Decimal:
        return self.amount if self.action == "add" else -self.amount


class TransferResult(BaseModel):
    model_config = ConfigDict(frozen=True)

    id: str
    time: datetime
    asset: str
    amount: Decimal
    """It is negative for a removal, and so is the value."""
    value: Decimal
    currency: str
    equity: Decimal
    put_in: Decimal
    free: Decimal
    """How much of the asset could be removed now."""
    repeated: bool
    """Whether an earlier request with this id had already made the transfer."""
    message: str
