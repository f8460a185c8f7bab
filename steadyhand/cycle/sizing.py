"""From a cycle's outputs so far to its orders."""

from datetime import datetime

from steadyhand.cycle.record import Outputs
from steadyhand.market.history import PriceHistory, correlations
from steadyhand.model.intent import Proposal
from steadyhand.portfolio.allocator import Allocation, SizingContext, allocate, needs_allocation
from steadyhand.portfolio.ledger import Ledger
from steadyhand.settings.desk import Settings


def situation_of(outputs: Outputs, settings: Settings, time: datetime, now: datetime) -> SizingContext:
    return SizingContext(time, now, {symbol: outputs.readings(symbol) for symbol in settings.symbols})


async def allocation_of(
    outputs: Outputs, situation: SizingContext, past: PriceHistory, ledger: Ledger, settings: Settings
) -> Allocation:
    choices = [choice for choice in outputs.arbitration.choices if needs_allocation(choice.signal, ledger, settings)]
    symbols = [choice.signal.symbol for choice in choices]
    situation.correlated = await correlations(past, symbols, ledger, settings, situation.time)
    return allocate(choices, situation, ledger, settings)


def proposals_of(outputs: Outputs) -> list[Proposal]:
    return outputs.allocator.proposals + (outputs.rebalancer.proposals if outputs.rebalancer else [])
