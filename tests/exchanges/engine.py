"""One account at an exchange: its balances, its orders and their matching. It shares no code with the product."""

import threading
import time
from dataclasses import dataclass, field
from decimal import ROUND_DOWN, Decimal
from functools import wraps
from itertools import count

D = Decimal
AVERAGE_SECONDS = 300


class Denied(Exception):
    """Why an order is refused, in a word that each protocol translates."""


@dataclass
class Listing:
    base: str
    quote: str
    price: Decimal
    tick: Decimal = Decimal("0.01")
    step: Decimal = Decimal("0.001")
    min_notional: Decimal = Decimal(5)

    @property
    def name(self):
        return self.base + self.quote


@dataclass
class Trade:
    id: int
    order: "Placed" = field(repr=False)
    quantity: Decimal
    price: Decimal
    value: Decimal
    fee: Decimal
    fee_asset: str
    time: float
    visible_at: float


@dataclass
class Placed:
    id: int
    client_id: str
    market: Listing
    side: str
    quantity: Decimal
    price: Decimal | None
    trigger: Decimal | None
    immediate: bool
    reduce_only: bool
    time: float
    visible_at: float
    by: str
    status: str = "open"
    triggered: bool = False
    ended: float | None = None
    trades: list[Trade] = field(default_factory=list)

    @property
    def filled(self):
        return sum((trade.quantity for trade in self.trades), D(0))

    @property
    def left(self):
        return self.quantity - self.filled

    @property
    def sign(self):
        return 1 if self.side == "buy" else -1


def market_name(symbol):
    """The engine's name for one of a desk's symbols."""
    return symbol.partition("/")[0] + "USDT"


def listings():
    return [
        Listing("BTC", "USDT", D(50_000), step=D("0.00001")),
        Listing("ETH", "USDT", D(2000)),
        Listing("SOL", "USDT", D(100)),
        Listing("XRP", "USDT", D("0.5"), tick=D("0.0001"), step=D("0.1")),
        Listing("BNB", "USDT", D(500)),
    ]


def locked(method):
    @wraps(method)
    def holding(self, *args, **kwargs):
        with self.lock:
            return method(self, *args, **kwargs)

    return holding


class Engine:
    def __init__(self, *, perpetual=False, fee_in="quote", value_step="0.00000001"):
        self.lock = threading.RLock()
        self.perpetual = perpetual
        self.markets = {listing.name: listing for listing in listings()}
        self.balances = {"USDT": D(100_000)}
        self.positions = {}
        self.costs = {}
        self.orders = []
        self.resting = {}
        self.by_client_id = {}
        self.trades = []
        self.income = []
        self.fee_rate = D(0)
        self.fee_in = fee_in
        """`quote`, `received`, or an asset such as BNB."""
        self.value_step = D(value_step)
        self.skew = 0.0
        """Seconds by which the exchange's clock is ahead."""
        self.lag = 0.0
        """Seconds for which reads miss a new order or trade."""
        self.depth = lambda order: [order.left]
        """The pieces that the book offers an order when it arrives or triggers."""
        self.rules = self.plain_rules
        """Raises `Denied` for an order that comes through the API and breaks a limit of its market."""
        self._past = {}
        self._ids = count(1001)

    def now(self):
        return time.time() + self.skew

    def list_coins(self, coins, price):
        """Coins that are listed already stay as they are."""
        for coin in coins:
            self.markets.setdefault(f"{coin}USDT", Listing(coin, "USDT", Decimal(price)))

    @locked
    def average(self, name):
        """Of the last five minutes, with the same volume in every second."""
        until, price, total = time.monotonic(), self.markets[name].price, D(0)
        start = until - AVERAGE_SECONDS
        self._past[name] = [move for move in self._past.get(name, ()) if move[0] > start]
        for moved, before in reversed(self._past[name]):
            total += (before - price) * D(moved - start) / AVERAGE_SECONDS
            price = before
        return (self.markets[name].price + total).quantize(D("1e-8"))

    @locked
    def settle(self, name):
        """The price has stood where it is for five minutes."""
        self._past.pop(name, None)

    def visible(self, things):
        return [thing for thing in things if thing.visible_at <= time.monotonic()]

    @locked
    def held(self, asset):
        """What resting spot orders have locked."""
        if self.perpetual:
            return D(0)
        return sum(
            (
                order.left if order.side == "sell" else order.left * (order.price or order.trigger or 0)
                for order in self.resting.values()
                if asset == (order.market.base if order.side == "sell" else order.market.quote)
            ),
            D(0),
        )

    def free(self, asset):
        return self.balances.get(asset, D(0)) - self.held(asset)

    @locked
    def holding(self, name):
        if self.perpetual:
            return self.positions.get(name, D(0))
        return self.balances.get(self.markets[name].base, D(0))

    @locked
    def stops(self, name=None):
        return [o for o in self.resting.values() if o.trigger and not o.triggered and name in (None, o.market.name)]

    @locked
    def place(
        self, name, side, quantity, *, client_id=None, price=None, trigger=None, immediate=False, reduce_only=False,
        by="owner",
    ):  # fmt: skip
        market, number = self.markets[name], next(self._ids)
        order = Placed(
            number, client_id or f"web_{number}", market, side, D(quantity), price and D(price), trigger and D(trigger),
            immediate, reduce_only, self.now(), time.monotonic() + self.lag, by,
        )  # fmt: skip
        self._check(order)
        self.orders.append(order)
        self.by_client_id.setdefault(order.client_id, []).append(order)
        self.resting[order.id] = order
        if not order.trigger:
            self._take(order)
            # Arriving and matching are one transaction, so the order's reply and its trades tell the same time.
            for trade in order.trades:
                trade.time = order.time
        return order

    def _check(self, order):
        market = order.market
        # As on the real venues, an id is free again as soon as its order has ended.
        if any(other.status == "open" for other in self.by_client_id.get(order.client_id, ())):
            raise Denied("duplicate")
        if order.quantity <= 0 or order.quantity % market.step:
            raise Denied("step")
        if any(price is not None and (price <= 0 or price % market.tick) for price in (order.price, order.trigger)):
            raise Denied("tick")
        (self.rules if order.by == "api" else self.plain_rules)(order)
        price = order.price or order.trigger or market.price
        if order.trigger and (order.trigger - market.price) * order.sign <= 0:
            raise Denied("would_trigger")
        if not self.perpetual:
            fee = self.fee_rate if self.fee_in == "quote" else 0
            buying = order.side == "buy"
            needed = order.quantity * price * (1 + fee) if buying else order.quantity
            if needed > self.free(market.quote if buying else market.base):
                raise Denied("funds")
        elif order.reduce_only:
            if not order.trigger and self.holding(market.name) * order.sign >= 0:
                raise Denied("reduce_only")
        elif sum(map(abs, self.costs.values())) + order.quantity * price > self.balances[market.quote] * 3:
            raise Denied("funds")

    def plain_rules(self, order):
        market = order.market
        if (
            order.quantity * (order.price or order.trigger or market.price) < market.min_notional
            and not order.reduce_only
        ):
            raise Denied("notional")
        if order.trigger and len(self.stops(market.name)) >= 5:
            raise Denied("too_many_stops")

    def _take(self, order):
        if order.price is None or (order.price - order.market.price) * order.sign >= 0:
            for piece in self.depth(order):
                self.fill(order, piece, order.market.price)
        if order.status == "open" and (order.immediate or order.price is None):
            self._end(order, "expired")

    @locked
    def fill(self, order, quantity, price=None):
        market, price = order.market, D(price or order.price)
        quantity = min(D(quantity) // market.step * market.step, order.left)
        if order.reduce_only:
            quantity = min(quantity, max(D(0), -self.holding(market.name) * order.sign))
        if quantity <= 0 or order.status != "open":
            return
        value = (quantity * price).quantize(self.value_step, ROUND_DOWN)
        if self.perpetual:
            self._move_position(market, quantity * order.sign, price)
        else:
            self.deposit(market.base, quantity * order.sign)
            self.deposit(market.quote, -value * order.sign)
        if self.fee_in == "received" and order.side == "buy":
            fee_asset, charged = market.base, quantity
        elif self.fee_in in ("quote", "received"):
            fee_asset, charged = market.quote, value
        else:
            fee_asset, charged = self.fee_in, value / self.markets[self.fee_in + market.quote].price
        fee = (charged * self.fee_rate).quantize(self.value_step, ROUND_DOWN)
        self.deposit(fee_asset, -fee)
        trade = Trade(
            next(self._ids), order, quantity, price, value, fee, fee_asset, self.now(), time.monotonic() + self.lag
        )
        order.trades.append(trade)
        self.trades.append(trade)
        if not order.left:
            self._end(order, "filled")

    def _move_position(self, market, change, price):
        held, cost = self.holding(market.name), self.costs.get(market.name, D(0))
        if held * change < 0:
            closed = min(abs(change), abs(held)).copy_sign(held)
            released = (cost * closed / held).quantize(self.value_step)
            self.deposit(market.quote, closed * price - released)
            held, cost, change = held - closed, cost - released, change + closed
        self.positions[market.name], self.costs[market.name] = held + change, cost + change * price

    def _end(self, order, status):
        order.status, order.ended = status, self.now()
        del self.resting[order.id]

    @locked
    def cancel(self, order):
        if order is None or order.status != "open":
            raise Denied("unknown_order")
        self._end(order, "cancelled")

    @locked
    def deposit(self, asset, amount):
        self.balances[asset] = self.balances.get(asset, D(0)) + D(amount)

    @locked
    def move(self, name, price):
        """The market jumps to this price, with no trade in between."""
        market = self.markets[name]
        if self.orders:  # Before the first order, a move sets the price that has always been.
            self._past.setdefault(name, []).append((time.monotonic(), market.price))
        market.price = D(price)
        for order in [order for order in self.resting.values() if order.market is market]:
            if order.trigger and not order.triggered:
                if (market.price - order.trigger) * order.sign >= 0:
                    order.triggered = True
                    self._take(order)
            elif (order.price - market.price) * order.sign > 0:
                self.fill(order, order.left)

    @locked
    def pay_funding(self, name, rate):
        amount = (-self.holding(name) * self.markets[name].price * D(rate)).quantize(self.value_step)
        if amount:
            self.deposit(self.markets[name].quote, amount)
            self.income.append((next(self._ids), self.now(), name, "FUNDING_FEE", amount))

    @locked
    def liquidate(self, name):
        for order in [order for order in self.resting.values() if order.market.name == name]:
            self._end(order, "expired")
        held = self.holding(name)
        client_id = f"autoclose-{next(self._ids)}"
        self.place(name, "sell" if held > 0 else "buy", abs(held), client_id=client_id, reduce_only=True, by="exchange")

    def find(self, client_id):
        """The newest order with this id."""
        return next(reversed(self.by_client_id.get(client_id, ())), None)

    def candles(self, name, seconds, limit, start=None):
        """Bars up to and including the one that is still open, swinging around the present price."""
        price, last = self.markets[name].price, int(self.now() // seconds)
        first = last - limit + 1 if start is None else -int(-start // seconds)
        rows = []
        for index in range(first, min(last + 1, first + limit)):
            opening, closing = (price * (1 + D(n * 7 % 5 - 2) / 1000) for n in (index, index + 1))
            closing = price if index == last else closing
            high, low = max(opening, closing) * D("1.002"), min(opening, closing) * D("0.998")
            rows.append((index * seconds, *(f"{x:f}" for x in (opening, high, low, closing)), f"{10**9 / price:.3f}"))
        return rows
