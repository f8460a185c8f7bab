"""Reading orders and their trades at Kraken in as few calls as possible."""

import asyncio
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import Decimal
from functools import partial
from typing import Literal, Protocol, TypeVar

from steadyhand.errors import Refused
from steadyhand.market.retry import retry_read
from steadyhand.model.instrument import assets
from steadyhand.model.orders import Fill, Order, OrderReport
from steadyhand.venues.kraken_batch import Batch
from steadyhand.venues.kraken_budget import HISTORY_COST, CallBudget
from steadyhand.venues.kraken_replies import Closed, Listed, Open, OrderList, OrderState, Reply, Trade
from steadyhand.venues.signed import Params

T = TypeVar("T")

_ORDERS_PER_CALL, _TRADES_PER_CALL = 50, 20
_KEPT = 10_000
_GATHER_SECONDS = 0.1
"""A query waits this long for others to share its call."""
_LAG_PAUSE_SECONDS = 1.0
_LIST_PAUSE_SECONDS = 2.5
_WITHOUT_QUERY_SECONDS = 60


class Caller(Protocol):
    async def call(self, shape: type[Reply[T]], path: str, params: Params) -> T:
        """Reserve a turn, and make a private call in it."""

    async def post(self, shape: type[Reply[T]], path: str, params: Params) -> T:
        """Make a private call whose turn has been reserved."""

    async def wait_for_queue(self) -> None:
        """Wait for the calls that this process already has under way."""

    async def may_be_hidden(self, client_id: str) -> bool:
        """Tell whether the order was sent so lately that its absence from a read would prove nothing."""


@dataclass(slots=True)
class _Known:
    """What this process has learned about one order."""

    txid: str = ""
    resting_with: Decimal | None = None
    """This much of a limit order had filled when it last rested. Until something hints at more, lookups are routine."""
    listed: OrderState | None = None
    """A search has just shown the order's end, which answers one lookup."""
    next_read: float = 0
    """A read that lagged is worth repeating at this time."""
    early_looks: int = 0
    next_early_look: float = 0


@dataclass(slots=True)
class _Search:
    start: int
    offset: int = 0
    rows: dict[str, Listed] = field(default_factory=dict)


class OrderReader:
    def __init__(self, caller: Caller, budget: CallBudget) -> None:
        self._caller, self._budget = caller, budget
        self._known: dict[str, _Known] = {}
        self._trades: dict[str, Trade] = {}
        self._client_ids: dict[str, str] = {}
        self._search: _Search | None = None
        self._searching, self._listing = asyncio.Lock(), asyncio.Lock()
        self._query_again_at = 0.0
        self._lookups = Batch(_ORDERS_PER_CALL, partial(self._turn, 1), self._query_orders, self._too_new)
        self._polls = Batch(_ORDERS_PER_CALL, self._routine_turn, self._query_orders, self._too_new)
        self._fills = Batch(_TRADES_PER_CALL, partial(self._turn, HISTORY_COST), self._query_trades, self._too_new)

    def close(self) -> None:
        for batch in (self._lookups, self._polls, self._fills):
            batch.close()

    def note_sent(self, client_id: str, txid: str = "") -> None:
        _keep(self._known, client_id, _Known(txid))

    def note_cancelled(self, client_id: str) -> None:
        self._about(client_id).resting_with = None

    async def lookup(self, order: Order, txid: str, cost_decimals: int) -> OrderReport | None:
        known = self._about(order.client_id)
        known.txid = known.txid or txid
        if (state := await self._state(order, known)) is None:
            return None
        fills = await self._fills_of(order, state, cost_decimals)
        known.resting_with = None
        if sum(fill.quantity for fill in fills) < state.vol_exec:
            self._postpone(known, 2 * _LAG_PAUSE_SECONDS)
        elif state.resting and order.kind == "limit":
            known.resting_with = state.vol_exec
        status: Literal["open", "filled", "cancelled"] = (
            "open" if state.resting else "filled" if state.vol_exec >= order.quantity else "cancelled"
        )
        return OrderReport(known.txid, status, state.vol_exec, fills, order.kind == "stop" and state.fired)

    async def open(self, *, trades: bool = False) -> Mapping[str, Listed]:
        rows = (await self._caller.call(Reply[OrderList], "OpenOrders", {"trades": "true"} if trades else {})).orders
        self._learn(rows)
        for known in self._known.values():
            if known.txid not in rows or rows[known.txid].vol_exec != known.resting_with:
                known.resting_with = None
        return rows

    async def since(self, start: int) -> Mapping[str, Listed]:
        """Return at least the orders since then. A search that failed or was cancelled goes on from its last page."""
        async with self._searching:
            if self._search is None or self._search.start > start:
                self._search = _Search(start)
            await self._budget.wait_to_search()
            # Open orders first: one that closes between the two calls is then in the second.
            resting = await retry_read(partial(self.open, trades=True))
            await self._read_pages(search := self._search)
            self._search = None
            return {**resting, **search.rows}

    async def _read_pages(self, search: _Search) -> None:
        from_the_top = not search.offset
        while True:
            params: Params = {"start": search.start, "ofs": search.offset, "trades": "true"}
            page = await retry_read(partial(self._caller.call, Reply[OrderList], "ClosedOrders", params))
            self._learn(page.orders)
            search.rows |= page.orders
            search.offset += len(page.orders)
            at_the_end = not page.orders or search.offset >= page.count
            if len(search.rows) >= page.count or (at_the_end and from_the_top):
                return
            if at_the_end:
                # What has closed since the search was broken off is on the first pages.
                search.offset, from_the_top = 0, True
            await self._budget.wait_to_search()

    async def _state(self, order: Order, known: _Known) -> OrderState | None:
        if listed := known.listed:
            known.listed = None
            if listed.trades or not listed.vol_exec:
                return listed
        if not known.txid and await self._caller.may_be_hidden(order.client_id):
            return await self._lookup_early(order, known)
        await asyncio.sleep(max(0, known.next_read - time.monotonic()))
        if known.txid and time.monotonic() >= self._query_again_at:
            self._remember(known.txid, order)
            try:
                state = await (self._lookups if known.resting_with is None else self._polls).get(known.txid)
            except Refused as refusal:
                if refusal.transient:
                    raise
                # A proxy may not pass QueryOrders.
                self._query_again_at = time.monotonic() + _WITHOUT_QUERY_SECONDS
            else:
                if state and state.client_id in ("", order.client_id):
                    return state
                if await self._caller.may_be_hidden(order.client_id):
                    self._postpone(known, _LAG_PAUSE_SECONDS)
                    return None
        # Open orders first: one that closes between the two calls is then in the second.
        state = await self._find(order, known, "OpenOrders") or await self._find(order, known, "ClosedOrders")
        if state is None:
            self._postpone(known, _LAG_PAUSE_SECONDS)
        return state

    async def _lookup_early(self, order: Order, known: _Known) -> OrderState | None:
        """After a lost reply, look seldom and only where the order should be. That saves calls for the last look."""
        if time.monotonic() < known.next_early_look:
            return None
        state = None if order.kind in ("market", "ioc") else await self._find(order, known, "OpenOrders")
        if state is None and order.kind != "stop":
            state = await self._find(order, known, "ClosedOrders")
        if state is None:
            known.early_looks += 1
            known.next_early_look = time.monotonic() + _LIST_PAUSE_SECONDS * known.early_looks**2 / self._budget.speed
        return state

    async def _find(self, order: Order, known: _Known, path: str) -> OrderState | None:
        params = {"cl_ord_id": order.client_id, "trades": "true"}
        # One at a time, so that a fill's lookup never has a long queue of these before it.
        async with self._listing:
            if path == "OpenOrders":
                rows = (await self._caller.call(Reply[Open], path, params)).open
            else:
                rows = (await self._caller.call(Reply[Closed], path, params)).closed
        for txid, state in rows.items():
            if state.client_id == order.client_id:
                known.txid, known.next_read = txid, 0
                return state
        return None

    async def _fills_of(self, order: Order, state: OrderState, cost_decimals: int) -> tuple[Fill, ...]:
        trades = {key: self._trades.get(key) or state.only_trade(order, cost_decimals) for key in state.trades}
        unread = [key for key, trade in trades.items() if trade is None]
        for key in unread:
            self._remember(key, order)
        trades |= zip(unread, await asyncio.gather(*map(self._fills.get, unread)), strict=True)
        quote = assets(order.symbol)[1]
        return tuple(
            Fill(
                key, order.client_id, datetime.fromtimestamp(trade.time, UTC), order.symbol, order.side,
                trade.vol, trade.price, trade.cost, trade.fee, quote, trade.fee,
            )
            for key, trade in trades.items()
            if trade
        )  # fmt: skip

    async def _query_orders(self, txids: Sequence[str]) -> dict[str, OrderState]:
        params = {"txid": ",".join(txids), "trades": "true"}
        return await self._caller.post(Reply[dict[str, OrderState]], "QueryOrders", params)

    async def _query_trades(self, txids: Sequence[str]) -> dict[str, Trade]:
        trades = await self._caller.post(Reply[dict[str, Trade]], "QueryTrades", {"txid": ",".join(txids)})
        for key, trade in trades.items():
            _keep(self._trades, key, trade)
        return trades

    async def _too_new(self, txids: Sequence[str]) -> Collection[str]:
        return [txid for txid in txids if await self._caller.may_be_hidden(self._client_ids.get(txid, ""))]

    async def _turn(self, cost: int) -> None:
        """Wait for a query's turn. Its ids are chosen afterwards, since the calls ahead of it may lead to more."""
        await self._budget.reserve(cost)
        await self._caller.wait_for_queue()
        await self._budget.pause(_GATHER_SECONDS)

    async def _routine_turn(self) -> None:
        while not await self._budget.grant_routine("lookup", 1):
            await self._budget.pause(1)
        await self._turn(1)

    def _about(self, client_id: str) -> _Known:
        return _keep(self._known, client_id, self._known.get(client_id) or _Known())

    def _learn(self, rows: Mapping[str, Listed]) -> None:
        for txid, row in rows.items():
            if row.client_id and (known := self._about(row.client_id)).txid in ("", txid):
                known.txid, known.listed = txid, None if row.resting else row

    def _remember(self, txid: str, order: Order) -> None:
        _keep(self._client_ids, txid, order.client_id)

    def _postpone(self, known: _Known, seconds: float) -> None:
        known.next_read = time.monotonic() + seconds / self._budget.speed


def _keep(latest: dict[str, T], key: str, value: T) -> T:
    """Store a value, and forget the one that has gone unused for longest."""
    latest.pop(key, None)
    latest[key] = value
    if len(latest) > _KEPT:
        del latest[next(iter(latest))]
    return value
