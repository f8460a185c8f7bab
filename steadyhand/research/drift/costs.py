"""The fee and the slippage that a desk's fills really had, and the `[costs]` that they suggest."""

from collections.abc import Callable, Sequence
from datetime import datetime
from decimal import Decimal

from steadyhand.model.money import ZERO, plain
from steadyhand.portfolio.ledger import Ledger
from steadyhand.research.drift.attribution import Orders
from steadyhand.research.drift.result import CostRate
from steadyhand.settings.exchange import Costs

CostsAt = Callable[[datetime], Costs]
_PRECISION = Decimal("0.0001")
_MOST_PCT = Decimal(10)
"""The config takes no higher cost."""


def fee_rate(desk: Orders, prices: Ledger, assumed: Costs) -> CostRate:
    paid = [
        (order.turnover * prices.rate(key.symbol), 100 * order.fee / order.turnover)
        for key, order in desk.items()
        if order.turnover and order.reason != "liquidation"
    ]
    return CostRate(assumed.fee_pct, _weighted_mean(paid), len(paid))


def slippage_rate(desk: Orders, backtest: Orders, prices: Ledger, costs_at: CostsAt, assumed: Costs) -> CostRate:
    """Measures each fill against the backtest's price before its slippage: the bar's open, the stop or the target."""
    slipped = []
    for key, order in desk.items():
        if key in backtest and not (order.is_late or order.has_rested or order.reason == "liquidation"):
            market = backtest[key].price / (1 + order.direction * costs_at(key.bar).slippage_pct / 100)
            weight = order.quantity * market * prices.rate(key.symbol)
            slipped.append((weight, 100 * order.direction * (order.price / market - 1)))
    return CostRate(assumed.slippage_pct, _weighted_mean(slipped), len(slipped))


def suggested_costs(fee: CostRate, slippage: CostRate, least_fills: int) -> str | None:
    """Returns a table for the config with each cost that rests on enough fills. One below zero becomes zero."""
    lines = [
        f"{key} = {plain(min(max(rate.measured_pct, ZERO), _MOST_PCT))}  # from {rate.fills:,} fills"
        for key, rate in (("fee_pct", fee), ("slippage_pct", slippage))
        if rate.measured_pct is not None and rate.fills >= least_fills
    ]
    return "\n".join(["[costs]", *lines]) if lines else None


def _weighted_mean(values: Sequence[tuple[Decimal, Decimal]]) -> Decimal | None:
    whole = sum((weight for weight, _ in values), ZERO)
    return (sum((weight * value for weight, value in values), ZERO) / whole).quantize(_PRECISION) if whole else None
