"""The agents that turn signals into approved orders. Each is named as in the cycle, and returns its output."""

from steadyhand.cycle.context import CycleContext
from steadyhand.cycle.record import Arbitration, RiskReview
from steadyhand.market.history import correlations
from steadyhand.portfolio.allocator import Allocation, SizingContext, allocate, needs_allocation
from steadyhand.portfolio.rebalancer import Rebalance, rebalance
from steadyhand.risk.review import review


def arbitration(context: CycleContext) -> Arbitration:
    """It notes each owner's score in the ledger, so on a desk it runs under the ledger's lock."""
    return Arbitration.of(context.outputs.signals(), context.ledger, context.settings)


async def allocator(context: CycleContext) -> Allocation:
    ledger, settings, sizing = context.ledger, context.settings, _sizing_context(context)
    chosen = context.outputs.arbitration.choices
    choices = [choice for choice in chosen if needs_allocation(choice.signal, ledger, settings)]
    symbols = [choice.signal.symbol for choice in choices]
    sizing.correlated = await correlations(context.prices, symbols, ledger, settings, context.time)
    return allocate(choices, sizing, ledger, settings)


def rebalancer(context: CycleContext) -> Rebalance:
    return rebalance(_sizing_context(context), context.ledger, context.settings)


def risk(context: CycleContext, signing_key: bytes) -> RiskReview:
    outputs, blocked = context.outputs, context.fallbacks.entry_block_reason
    proposals = outputs.allocator.proposals + (outputs.rebalancer.proposals if outputs.rebalancer else [])
    verdicts = review(proposals, context.ledger, context.settings, signing_key, context.now, context.level, blocked)
    return RiskReview(verdicts)


def _sizing_context(context: CycleContext) -> SizingContext:
    technical_is_old = "technical" in context.fallbacks.last_values
    return SizingContext(
        context.time, context.now, context.readings, {}, context.level, technical_is_old, context.cycle
    )
