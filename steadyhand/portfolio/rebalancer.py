"""Keeps the core holdings near their targets."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import timedelta
from decimal import Decimal
from typing import Literal

from steadyhand.model.instrument import assets
from steadyhand.model.intent import MarketFacts, Proposal, core_client_id
from steadyhand.model.money import ZERO, round_down
from steadyhand.model.orders import Order
from steadyhand.portfolio.allocator import HEADROOM, SizingContext
from steadyhand.portfolio.ledger import Ledger
from steadyhand.portfolio.stops import on_tick
from steadyhand.settings.desk import Settings
from steadyhand.settings.rebalancing import Rebalancing
from steadyhand.strategies.market_data import facts_of

Urgency = Literal["NONE", "LOW", "MEDIUM", "HIGH"]
REBALANCER = "rebalancer"
_SETTLED = Decimal("0.005")
"""A difference under this share of the holdings is not worth a trade."""


@dataclass(frozen=True, slots=True)
class Rebalance:
    urgency: Urgency
    drift_pct: float
    proposals: list[Proposal] = field(default_factory=list)


def rebalance(situation: SizingContext, ledger: Ledger, settings: Settings) -> Rebalance:
    """The largest surplus pays for the largest shortfall, through the pair that joins them: the fewest trades."""
    rules = settings.rebalancing
    total = ledger.value(ledger.core)
    if total <= 0 or not ledger.prices.keys() >= rules.targets.keys():
        return Rebalance("NONE", 0.0)
    weights = sum(rules.targets.values())
    values = {asset: ledger.core.get(asset, ZERO) * ledger.prices[asset] for asset in (*rules.targets, *ledger.core)}
    surplus = {asset: value - total * rules.targets.get(asset, ZERO) / weights for asset, value in values.items()}
    drift = max(map(abs, surplus.values())) / total * 100
    crowded = any(
        values[asset] * 100 > total * rules.max_asset_pct >= (values[asset] - surplus[asset]) * 100 for asset in values
    )
    urgency = _urgency(drift, crowded, rules)
    rested = ledger.allocation.last_rebalance is None or situation.time - ledger.allocation.last_rebalance >= timedelta(
        days=1
    )
    busy = any(intent.working and intent.proposal.role == "rebalance" for intent in ledger.intents.values())
    due = urgency != "NONE" if rested else ledger.allocation.rebalance_unfinished
    if busy or situation.level or not due:
        return Rebalance(urgency, float(drift))

    markets = _markets(situation, ledger, settings)
    transfers, sliced = _transfers(surplus, total * _SETTLED, markets, ledger)
    proposals = []
    for (symbol, seller), amount in transfers.items():
        instrument, facts = ledger.instruments[symbol], markets[symbol]
        direction = -1 if seller == instrument.base else 1
        price = on_tick(ledger.marks[symbol], -direction, instrument)
        unit = price * ledger.rate(symbol)
        wanted = amount / ledger.prices[seller] if direction < 0 else amount / unit / (1 + settings.costs.fee_pct / 100)
        largest = min(total * rules.slice_pct / unit, facts.bar_volume * settings.risk.max_bar_volume_pct * HEADROOM)
        quantity = round_down(min(wanted, largest / 100), instrument.step)
        if not instrument.tradable(quantity, price):
            continue
        sliced |= largest / 100 < wanted
        order_id = core_client_id(ledger.id, situation.time.timestamp(), symbol, "rebalance")
        order = Order(order_id, symbol, "buy" if direction > 0 else "sell", quantity, "limit", price)
        rest_until = situation.now + timedelta(minutes=settings.sizing.limit_timeout_minutes)
        proposals.append(
            Proposal(
                order, "rebalance", REBALANCER, urgency, situation.now, ledger.marks[symbol],
                facts=facts, rest_until=rest_until, cycle=situation.cycle,
            )
        )  # fmt: skip
    return Rebalance(urgency, float(drift), [replace(proposal, sliced=sliced) for proposal in proposals])


def _urgency(drift: Decimal, crowded: bool, rules: Rebalancing) -> Urgency:
    if crowded or drift >= rules.high_drift_pct:
        return "HIGH"
    return "MEDIUM" if drift >= rules.medium_drift_pct else "LOW" if drift >= rules.low_drift_pct else "NONE"


def _markets(situation: SizingContext, ledger: Ledger, settings: Settings) -> dict[str, MarketFacts]:
    """The pairs to trade through. A stale cross pair is left out, since there is a way round it."""
    markets = {}
    for symbol in settings.symbols:
        if reading := situation.readings.get(symbol, {}).get("market_data"):
            facts = facts_of(reading, situation.time, settings)
            if facts.bars_behind <= 0 or ledger.currency in assets(symbol):
                markets[symbol] = facts
    return markets


def _transfers(
    surplus: dict[str, Decimal], least: Decimal, symbols: Iterable[str], ledger: Ledger
) -> tuple[dict[tuple[str, str], Decimal], bool]:
    """The value to move, by pair and paying asset, and whether a later bar has to finish the move.

    Between two assets without a pair, the surplus is sold for the currency first.
    """
    pairs = {frozenset(assets(symbol)): symbol for symbol in symbols}
    transfers: dict[tuple[str, str], Decimal] = {}
    unfinished = False
    while True:
        seller, buyer = max(surplus, key=surplus.__getitem__), min(surplus, key=surplus.__getitem__)
        amount = min(surplus[seller], -surplus[buyer])
        if amount < least:
            return transfers, unfinished
        surplus[seller] -= amount
        surplus[buyer] += amount
        direct = pairs.get(frozenset((seller, buyer)))
        unfinished |= direct is None
        if symbol := direct or pairs.get(frozenset((seller, ledger.currency))):
            transfers[symbol, seller] = transfers.get((symbol, seller), ZERO) + amount
