"""Divides the gap in profit among its causes.

An order's profit is its quantity at the window's last price, less what it was traded for and its fee. Where both sides
made an order, its common quantity differs only in price and fee. Any other quantity opens a difference in holdings, or
closes one. It then counts under the cause that opened that, so a missed entry and its missed exit are one result.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from decimal import Decimal

from steadyhand.model.money import ZERO
from steadyhand.model.position import MANUAL
from steadyhand.portfolio.ledger import Ledger
from steadyhand.research.drift.decisions import Reason
from steadyhand.research.drift.orders import OrderKey, TradedOrder
from steadyhand.research.drift.result import MOST_LISTED, Cause, DifferenceKind, OrderCounts, OrderDifference

Orders = Mapping[OrderKey, TradedOrder]
_LISTED_SHARE = Decimal("0.05")
"""An order that differs in size by less than this share counts in the gap, and is not listed."""


@dataclass(slots=True)
class _Lot:
    quantity: Decimal
    """How much more the desk holds than the backtest."""
    cause: Cause


class Attribution:
    def __init__(self, prices: Ledger, reason: Callable[[OrderKey, bool, bool], Reason]) -> None:
        """`prices` is a ledger at the window's last prices."""
        self.parts: dict[Cause, Decimal] = defaultdict(Decimal)
        self._prices, self._reason = prices, reason
        self._lots: dict[tuple[str, bool], deque[_Lot]] = defaultdict(deque)
        self._counts, self._latest = Counter[str](), deque[OrderDifference](maxlen=MOST_LISTED)

    @property
    def orders(self) -> OrderCounts:
        return OrderCounts(self._counts["matched"], self._counts["missed"], self._counts["extra"], list(self._latest))

    def add(self, desk: Orders, backtest: Orders) -> None:
        for key in sorted(desk.keys() | backtest.keys()):
            made, expected = desk.get(key), backtest.get(key)
            self._counts["matched" if made and expected else "extra" if made else "missed"] += 1
            if made and expected:
                self._add_costs(made, expected)
            surplus = (made.quantity if made else ZERO) - (expected.quantity if expected else ZERO)
            if surplus:
                self._add_surplus(desk[key] if surplus > 0 else backtest[key], surplus, made, expected)

    def _add_costs(self, made: TradedOrder, expected: TradedOrder) -> None:
        common, rate = min(made.quantity, expected.quantity), self._prices.rate(made.key.symbol)
        cause: Cause = "slippage"
        if made.is_late:
            cause = "start" if made.key.bar < self._prices.opened else "late"
        self.parts[cause] += made.direction * common * (expected.price - made.price) * rate
        self.parts["fees"] += common * (expected.fee / expected.quantity - made.fee / made.quantity) * rate

    def _add_surplus(
        self, larger: TradedOrder, surplus: Decimal, made: TradedOrder | None, expected: TradedOrder | None
    ) -> None:
        """`surplus` is the desk's quantity less the backtest's, which was traded on the terms of the larger order."""
        key, prices = larger.key, self._prices
        reason, lots = self._reason(key, made is not None, expected is not None), self._lots[key.symbol, key.is_core]
        if made and made.unfilled and surplus < 0:
            reason = Reason("not_filled", "it filled only in part")
        own = max(lots, key=lambda lot: abs(lot.quantity)).cause if reason.follows and lots else reason.cause
        shares = _take(lots, larger.direction * surplus, own)
        last_price = prices.prices[prices.instruments[key.symbol].base]
        cost = (larger.price + larger.direction * larger.fee / larger.quantity) * prices.rate(key.symbol)
        for cause, quantity in shares.items():
            self.parts[cause] += quantity * (last_price - cost)
        if abs(surplus) >= _LISTED_SHARE * larger.quantity:
            cause = max(shares, key=lambda cause: abs(shares[cause]))
            detail = reason.detail
            if not detail and key.source != "cycle" and larger.reason != MANUAL:
                detail = larger.reason
            if cause != reason.cause:
                detail = "it follows from an earlier difference" + ", and was manual" * (key.source == "operator")
            kind: DifferenceKind = "larger" if surplus > 0 else "smaller"
            kind = "missed" if not made else "extra" if not expected else kind
            price = Decimal(f"{larger.price:.10g}")
            self._latest.append(
                OrderDifference(key.bar, kind, key.symbol, key.side, abs(surplus), price, cause, detail)
            )


def _take(lots: deque[_Lot], change: Decimal, cause: Cause) -> dict[Cause, Decimal]:
    """Closes the oldest differences that `change` undoes, opens one with the rest, and returns each cause's share."""
    shares: dict[Cause, Decimal] = defaultdict(Decimal)
    while change and lots and lots[0].quantity * change < 0:
        taken = min(abs(change), abs(lots[0].quantity)).copy_sign(change)
        shares[lots[0].cause] += taken
        lots[0].quantity, change = lots[0].quantity + taken, change - taken
        if not lots[0].quantity:
            lots.popleft()
    if change:
        shares[cause] += change
        lots.append(_Lot(change, cause))
    return shares
