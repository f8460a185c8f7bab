"""Kraken spot. Each private call needs a nonce above the key's last, and placing an order returns only its id."""

from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import partial
from typing import Generic, Literal, TypeVar

import ccxt.async_support as ccxt
from pydantic import AliasChoices, BaseModel, Field

from steadyhand.errors import OutOfStep, Refused, Throttled, Unavailable
from steadyhand.market.quiet import Quiet
from steadyhand.model.instrument import assets
from steadyhand.model.money import ZERO, plain
from steadyhand.model.orders import Account, Fill, Order, OrderKind, OrderReport, Payment, Side, Sighting
from steadyhand.venues.signed import Params, Profile, Rejected, SignedVenue, told, too_late
from steadyhand.venues.venue import insist

T = TypeVar("T")
KeyLock = Callable[[], AbstractAsyncContextManager[int]]
"""Gives one caller at a time, across processes, a nonce above every earlier one."""

_TRADES_PER_CALL = 20
_KINDS: dict[str, OrderKind] = {"market": "market", "stop-loss": "stop"}
# A deadline must be 2 s ahead, and Kraken tells its time in whole seconds.
_SHORTEST_LIFE_SECONDS = 3.1
# On the entry tier the call counter falls by one every 3 s, and the order counter by one a second.
_THROTTLED = {
    "EAPI:Rate limit exceeded": 3,
    "EOrder:Rate limit exceeded": 1,
    "EOrder:Domain rate limit exceeded": 1,
    "EGeneral:Too many requests": 3,
    "EService:Throttled": 3,
    "EGeneral:Temporary lockout": 60,
}
_DEFINITE = (
    "EAPI:", "EAuth:", "EOrder:", "EQuery:", "ETrade:", "EGeneral:Invalid arguments", "EGeneral:Permission denied",
    "EGeneral:Unknown method", "EService:Market in",
)  # fmt: skip


class _Reply(BaseModel, Generic[T]):
    result: T


class _Time(BaseModel):
    unixtime: int


class _Placed(BaseModel):
    txid: list[str] = Field(min_length=1)


class _Order(BaseModel):
    status: Literal["pending", "open", "closed", "canceled", "expired"]
    vol_exec: Decimal = Field(ge=0)
    cl_ord_id: str | None = None
    misc: str = ""
    trades: list[str] = []


class _Open(BaseModel):
    open: dict[str, _Order]


class _Closed(BaseModel):
    closed: dict[str, _Order]


class _Description(BaseModel):
    pair: str
    type: Side
    ordertype: str
    price: str = "0"
    """The owner's orders may have a relative one, such as `+5%`."""


class _Listed(_Order):
    opentm: float
    vol: Decimal
    descr: _Description

    def sighting(self, client_id: str, symbol: str) -> Sighting:
        """A list does not tell an immediate order from a limit."""
        kind, side = _KINDS.get(self.descr.ordertype, "limit"), self.descr.type
        price = None if kind == "market" else Decimal(self.descr.price)
        order = Order(client_id, symbol, side, self.vol, kind, price, price if kind == "stop" else None)
        resting = self.status in ("pending", "open")
        return Sighting(order, datetime.fromtimestamp(self.opentm, UTC), self.vol_exec, resting)


class _List(BaseModel):
    orders: dict[str, _Listed] = Field(validation_alias=AliasChoices("open", "closed"))
    count: int = 0


class _Trade(BaseModel):
    time: float
    price: Decimal = Field(gt=0)
    vol: Decimal = Field(gt=0)
    cost: Decimal
    fee: Decimal


class _Balance(BaseModel):
    balance: Decimal


class _Fee(BaseModel):
    fee: Decimal


class _Volume(BaseModel):
    fees: dict[str, _Fee] | None = None


class _Key(BaseModel):
    permissions: list[str]


class Kraken(SignedVenue):
    request_life = timedelta(seconds=6)
    read_lag = timedelta(seconds=5)
    poll_seconds = 10
    limited_apart = ("AddOrder", "CancelOrder")

    def __init__(self, client: ccxt.Exchange, lock: KeyLock) -> None:
        # Its private calls are counted by key, apart from prices.
        super().__init__(client, Quiet())
        self._lock = lock

    def _judge(self, body: object) -> None:
        errors = body.get("error") if isinstance(body, dict) else None
        # Entries that start with W are warnings, and come with a result.
        error = next((str(e) for e in errors if str(e).startswith("E")), None) if isinstance(errors, list) else None
        if error is None:
            return
        reason = self._quoted(error)
        if error.startswith("EAPI:Invalid nonce"):
            raise OutOfStep(f"{reason}; is another program using this key?")
        if error.startswith("EGeneral:Invalid arguments:deadline"):
            raise OutOfStep(f"the clock is out of step with {reason}")
        for prefix, seconds in _THROTTLED.items():
            if error.startswith(prefix):
                raise Throttled(reason, seconds)
        duplicate = any(word in error.lower() for word in ("duplicate", "not unique", "cl_ord_id"))
        if error.startswith(_DEFINITE) and not duplicate:
            raise Rejected(reason, error)
        raise Unavailable(reason)

    async def _server_time(self) -> float:
        return (await self._public(_Reply[_Time], "public", "Time")).result.unixtime

    def _stamp(self, venue_now: float, life: float, *, placing: bool) -> Params:
        if not placing:
            return {}
        if life < _SHORTEST_LIFE_SECONDS:
            raise too_late()
        deadline = datetime.fromtimestamp(venue_now + life, UTC)
        return {"deadline": deadline.isoformat(timespec="milliseconds").replace("+00:00", "Z")}

    @asynccontextmanager
    async def _turn(self) -> AsyncIterator[Params]:
        async with self._lock() as nonce:
            # ccxt signs with its own counter, which only this process knows. Setting it just below makes it ours.
            self._client.nonce = lambda: nonce
            self._client.options["lastNonce"] = nonce - 1
            yield {}

    async def _call(self, shape: type[_Reply[T]], path: str, params: Params, not_after: datetime | None = None) -> T:
        return (await self._private(shape, "private", "POST", path, params, not_after)).result

    async def submit(self, order: Order, not_after: datetime) -> OrderReport:
        params = {
            "pair": (await self._market(order.symbol))["id"],
            "type": order.side,
            "ordertype": {"market": "market", "ioc": "limit", "limit": "limit", "stop": "stop-loss"}[order.kind],
            "volume": plain(order.quantity),
            "cl_ord_id": order.client_id,
            # Trades state every fee in the quote currency, so that is the only one that can be booked exactly.
            "oflags": "fciq",
        }
        if order.kind != "market":
            price = order.trigger if order.kind == "stop" else order.price
            if price is None:
                raise Refused(f"an order of kind {order.kind} needs a price")
            params["price"] = plain(price)
        if order.kind == "ioc":
            params["timeinforce"] = "IOC"
        placed = await self._call(_Reply[_Placed], "AddOrder", params, not_after)
        return OrderReport(placed.txid[0], "open", ZERO)

    async def lookup(self, order: Order, venue_id: str = "") -> OrderReport | None:
        if (found := await self._find(order)) is None:
            return None
        txid, state = found
        fills = await self._fills(order, state.trades)
        triggered = order.kind == "stop" and ("stopped" in state.misc or state.vol_exec > 0)
        if state.status in ("pending", "open"):
            return OrderReport(txid, "open", state.vol_exec, fills, triggered)
        status: Literal["filled", "cancelled"] = "filled" if state.vol_exec >= order.quantity else "cancelled"
        return OrderReport(txid, status, state.vol_exec, fills, triggered)

    async def _find(self, order: Order) -> tuple[str, _Order] | None:
        # Open orders first: one that closes between the two calls is then in the second.
        params = {"cl_ord_id": order.client_id, "trades": "true"}
        return _ours(order, (await self._call(_Reply[_Open], "OpenOrders", params)).open) or _ours(
            order, (await self._call(_Reply[_Closed], "ClosedOrders", params)).closed
        )

    async def _fills(self, order: Order, trade_ids: list[str]) -> tuple[Fill, ...]:
        trades: dict[str, _Trade] = {}
        for start in range(0, len(trade_ids), _TRADES_PER_CALL):
            wanted = ",".join(trade_ids[start : start + _TRADES_PER_CALL])
            trades |= await self._call(_Reply[dict[str, _Trade]], "QueryTrades", {"txid": wanted})
        quote = assets(order.symbol)[1]
        return tuple(
            Fill(
                trade_id, order.client_id, datetime.fromtimestamp(trade.time, UTC), order.symbol, order.side,
                trade.vol, trade.price, trade.cost, trade.fee, quote, trade.fee,
            )
            for trade_id in trade_ids
            if (trade := trades.get(trade_id))
        )  # fmt: skip

    async def cancel(self, order: Order) -> None:
        if order.kind == "stop":
            # Nothing can take its place until it has been read again, so it stays while reads are rate limited.
            await self._keep_quiet(self._quiet)
        try:
            await self._call(_Reply[object], "CancelOrder", {"cl_ord_id": order.client_id})
        except Rejected as error:
            if error.code != "EOrder:Unknown order":
                raise

    async def orders(self, since: Mapping[str, datetime], prefix: str) -> Mapping[str, Sequence[Sighting]]:
        if not (markets := await self._listed(since)):
            return {}
        start = min(since[symbol] for symbol in markets)
        names = {market[name]: symbol for symbol, market in markets.items() for name in ("id", "altname")}
        rows, offset = (await insist(partial(self._call, _Reply[_List], "OpenOrders", {}))).orders, 0
        while True:
            params = {"start": int(start.timestamp()), "ofs": offset}
            page = await insist(partial(self._call, _Reply[_List], "ClosedOrders", params))
            rows, offset = rows | page.orders, offset + len(page.orders)
            if not page.orders or offset >= page.count:
                break
        found: dict[str, list[Sighting]] = {symbol: [] for symbol in markets}
        for row in rows.values():
            if (key := _client_id(row)).startswith(prefix) and (symbol := names.get(row.descr.pair)):
                found[symbol].append(row.sighting(key, symbol))
        return found

    async def account(self) -> Account:
        await self._markets()
        rows = await self._call(_Reply[dict[str, _Balance]], "BalanceEx", {})
        balances: dict[str, Decimal] = {}
        for name, row in rows.items():
            # Kraken's automatic rewards move a balance to `.F`, where it can still be traded.
            asset = self._client.safe_currency_code(name.removesuffix(".F"))
            if row.balance:
                balances[asset] = balances.get(asset, ZERO) + row.balance
        return Account(balances, {})

    async def charges(
        self, symbols: Sequence[str], since: datetime, shrunk: Sequence[str] | None = None
    ) -> Sequence[Fill | Payment]:
        return ()

    async def profile(self, symbols: list[str]) -> Profile:
        names = {market["id"]: symbol for symbol, market in (await self._listed(symbols)).items()}
        key = await told(lambda: self._call(_Reply[_Key], "GetApiKeyInfo", {}))
        volume = await told(lambda: self._call(_Reply[_Volume], "TradeVolume", {"pair": ",".join(names)}))
        fees = volume.fees or {} if volume else {}
        needed = {"query-open-trades", "query-closed-trades", "modify-trades", "close-trades"}
        return Profile(
            can_trade=needed <= set(key.permissions) if key else None,
            can_withdraw="withdraw-funds" in key.permissions if key else None,
            taker_pct={names[name]: row.fee for name, row in fees.items() if name in names},
        )


def _ours(order: Order, orders: dict[str, _Order]) -> tuple[str, _Order] | None:
    return next((item for item in orders.items() if _client_id(item[1]) == order.client_id), None)


def _client_id(order: _Order) -> str:
    """Kraken may hand it back written as a UUID."""
    return (order.cl_ord_id or "").replace("-", "")
