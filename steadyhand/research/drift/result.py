"""How a desk differed from the backtest of the same days. This is what `--json` prints, and what a desk stores."""

from datetime import datetime
from decimal import Decimal
from typing import Literal

from steadyhand.model.orders import Side
from steadyhand.model.records import record

Cause = Literal[
    "slippage", "fees", "funding", "start", "late", "paused", "halted", "down", "agent_failed", "vetoed", "not_filled",
    "manual", "candle", "signal", "stop", "size", "unknown", "remainder",
]  # fmt: skip
SignalCause = Literal["position", "candle", "agent_failed", "signal"]
DifferenceKind = Literal["missed", "extra", "smaller", "larger"]
"""What the desk's order was, beside the backtest's."""

CAUSES: dict[Cause, str] = {
    "slippage": "slippage",
    "fees": "fees",
    "funding": "funding",
    "start": "the desk starting in the middle of a bar",
    "late": "orders sent late in their bar",
    "paused": "a pause",
    "halted": "a halt",
    "down": "the desk being down",
    "agent_failed": "a failed agent or a degraded desk",
    "vetoed": "a veto on one side only",
    "not_filled": "orders that did not fill",
    "manual": "manual orders",
    "candle": "candles that changed after the decision",
    "signal": "signals that differ",
    "stop": "stops and targets reached on other bars",
    "size": "sizes that follow from other equity or holdings",
    "unknown": "cycles that have been pruned",
    "remainder": "an unexplained remainder",
}
MOST_LISTED = 200


@record
class SignalDifference:
    time: datetime
    strategy: str
    symbol: str
    desk: str
    backtest: str
    cause: SignalCause


@record
class OrderDifference:
    time: datetime
    """The start of the bar in which it traded."""
    kind: DifferenceKind
    symbol: str
    side: Side
    quantity: Decimal
    """The quantity by which they differ."""
    price: Decimal
    cause: Cause
    detail: str


@record
class SignalCounts:
    compared: int
    differing: int
    by_cause: dict[SignalCause, int]
    latest: list[SignalDifference]


@record
class OrderCounts:
    matched: int
    """The orders that both made on the same bar, whatever their sizes."""
    missed: int
    extra: int
    latest: list[OrderDifference]


@record
class CostRate:
    """A cost as a percentage of the value traded. It is None without a fill to measure it by."""

    assumed_pct: Decimal
    measured_pct: Decimal | None
    fills: int
    """An order that filled in several parts counts once."""


@record
class Drift:
    desk: str
    currency: str
    start: datetime
    end: datetime
    bars: int
    equity: Decimal
    """What both had at the start."""
    desk_profit: Decimal
    backtest_profit: Decimal
    gap: Decimal
    """The desk's profit less the backtest's."""
    gap_pct: float
    """The gap as a percentage of that equity, or of the most that transfers made of it."""
    parts: dict[Cause, Decimal]
    """They add up to the gap exactly."""
    signals: SignalCounts
    orders: OrderCounts
    fee: CostRate
    slippage: CostRate
    desk_funding: Decimal
    backtest_funding: Decimal
    least_fills: int
    suggested_costs: str | None
    """A `[costs]` table in TOML, or None if fewer than `least_fills` fills support it."""
    notes: list[str]

    @property
    def largest_part(self) -> tuple[Cause, Decimal]:
        return max(self.parts.items(), key=lambda part: abs(part[1]))
