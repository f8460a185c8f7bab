"""The parts of Kraken's replies that the desk reads."""

from datetime import UTC, datetime
from decimal import Decimal
from typing import Annotated, Generic, Literal, TypeVar

from pydantic import AliasChoices, BaseModel, Field, ValidationError, ValidatorFunctionWrapHandler, WrapValidator

from steadyhand.model.orders import Order, OrderKind, Side, VenueOrder

T = TypeVar("T")

_KINDS: dict[str, OrderKind] = {"market": "market", "stop-loss": "stop"}


def _or_none(value: object, read: ValidatorFunctionWrapHandler) -> object:
    try:
        return read(value)
    except ValidationError:
        return None


_Amount = Annotated[Decimal | None, WrapValidator(_or_none)]
"""An amount that the desk can do without, so that a strange one does not spoil the reply."""


class Reply(BaseModel, Generic[T]):
    result: T


class Time(BaseModel):
    unixtime: int


class Status(BaseModel):
    status: str = "online"


class Placed(BaseModel):
    txid: list[str] = Field(min_length=1)


class Trade(BaseModel):
    time: float
    price: Decimal = Field(gt=0)
    vol: Decimal = Field(gt=0)
    cost: Decimal
    fee: Decimal


class OrderState(BaseModel):
    status: Literal["pending", "open", "closed", "canceled", "expired"]
    vol_exec: Decimal = Field(ge=0)
    cl_ord_id: str | None = None
    misc: str = ""
    trades: list[str] = []
    price: _Amount = None
    cost: _Amount = None
    fee: _Amount = None
    closetm: float | None = None

    @property
    def client_id(self) -> str:
        """Return the client id in the desk's form. Kraken may hand it back written as a UUID."""
        return (self.cl_ord_id or "").replace("-", "")

    @property
    def resting(self) -> bool:
        return self.status in ("pending", "open")

    @property
    def fired(self) -> bool:
        return "stopped" in self.misc or self.vol_exec > 0

    def only_trade(self, order: Order, cost_decimals: int) -> Trade | None:
        """Return the only trade of an ended order, made from the order's totals, unless Kraken has rounded them."""
        ended_by_it = self.vol_exec >= order.quantity or order.kind in ("market", "ioc")
        if self.resting or len(self.trades) != 1 or not ended_by_it:
            return None
        if not (self.vol_exec and self.price and self.cost and self.closetm) or self.fee is None:
            return None
        unit = Decimal(1).scaleb(-cost_decimals)
        if any(int(amount.as_tuple().exponent) > -cost_decimals for amount in (self.cost, self.fee)):
            return None
        if abs(self.price * self.vol_exec - self.cost) > unit or self.price < 0:
            return None
        return Trade(time=self.closetm, price=self.price, vol=self.vol_exec, cost=self.cost, fee=self.fee)


class Open(BaseModel):
    open: dict[str, OrderState]


class Closed(BaseModel):
    closed: dict[str, OrderState]


class _Description(BaseModel):
    pair: str
    type: Side
    ordertype: str
    price: _Amount = None
    """The owner's orders may have a relative price, such as `+5%`."""


class Listed(OrderState):
    opentm: float
    vol: Decimal
    descr: _Description

    def to_venue_order(self, txid: str, symbol: str) -> VenueOrder:
        """Describe the order, as far as a list can: it does not tell an immediate order from a limit."""
        kind, side = _KINDS.get(self.descr.ordertype, "limit"), self.descr.type
        price = None if kind == "market" else self.descr.price
        order = Order(self.client_id or txid, symbol, side, self.vol, kind, price, price if kind == "stop" else None)
        opened = datetime.fromtimestamp(self.opentm, UTC)
        closed = datetime.fromtimestamp(self.closetm, UTC) if self.closetm else None
        return VenueOrder(order, opened, self.vol_exec, self.resting, kind == "stop" and self.fired, closed)


class OrderList(BaseModel):
    orders: dict[str, Listed] = Field(validation_alias=AliasChoices("open", "closed"))
    count: int = 0


class Balance(BaseModel):
    balance: Decimal


class _Fee(BaseModel):
    fee: Decimal


class Volume(BaseModel):
    fees: dict[str, _Fee] | None = None


class Key(BaseModel):
    permissions: list[str]
    iban: str | None = None
    """This is the account's public id, which Kraken calls its IIBAN."""
