"""Asking the venue how its filters stand, before a stop is placed or a good one is cancelled."""

from dataclasses import replace
from decimal import Decimal

from steadyhand.execution.desk import Desk
from steadyhand.model.intent import Proposal
from steadyhand.portfolio.filters import exit_obstacle
from steadyhand.portfolio.ledger import Ledger
from steadyhand.portfolio.universe import traded_symbols
from steadyhand.risk.evidence import accepted_instrument, average_needs_confirming

HALTED = "the venue has halted trading in this market"


async def obstacle_to_exit(desk: Desk, proposal: Proposal) -> str | None:
    """Return why the stop should stay, if the venue would refuse this exit or the stop for the rest."""
    symbol = proposal.order.symbol
    if not await is_trading(desk, symbol):
        return HALTED
    ledger = await desk.store.read()
    if (position := ledger.positions.get(symbol)) is None:
        return None
    # The venue's present listing is enough to keep a stop, even where the ledger does not believe it yet.
    instrument, price = await desk.venue.current_instrument(symbol) or ledger.instruments[symbol], ledger.marks[symbol]
    quantity = proposal.order.quantity if proposal.exposure else abs(position.quantity)
    # The average only matters to a stop for the rest, and to an order near the minimum.
    matters = proposal.exposure or quantity * price < 2 * instrument.min_notional
    reference = await reference_price(desk, symbol) if matters else None
    return exit_obstacle(position, quantity, price, reference or price, instrument)


async def is_trading(desk: Desk, symbol: str) -> bool:
    """Bring the ledger's filters of this symbol up to date, and tell whether its market takes orders."""
    if listed := await desk.venue.current_instrument(symbol):
        ledger = await desk.store.read()
        if (accepted := accepted_instrument(ledger, listed)) != ledger.instruments[symbol]:
            async with desk.store.edit() as ledger:
                ledger.instruments[symbol] = accepted
    return not desk.venue.is_halted(symbol)


async def learn_filters(desk: Desk) -> None:
    """Read every symbol's filters once in each process, since they change and a ledger of release 0.1.0 has none."""
    if desk.recovery_state.has_filters:
        return
    symbols = traded_symbols(await desk.store.read(), desk.settings)
    current = await desk.market.instruments(symbols, skip_unlisted=True)
    async with desk.store.edit() as ledger:
        for symbol, instrument in current.items():
            ledger.instruments[symbol] = replace(ledger.instruments[symbol], filters=instrument.filters)
    desk.recovery_state.has_filters = True


async def reference_price(desk: Desk, symbol: str) -> Decimal | None:
    """Return the centre of the venue's price band, which is read twice if it would pull a stop towards a sale."""
    average = await desk.venue.reference_price(symbol)
    if average and average_needs_confirming(average, (await desk.store.read()).marks[symbol]):
        again = await desk.venue.reference_price(symbol, again=True)
        return min(average, again) if again else None
    return average


def nears_band(ledger: Ledger, symbol: str) -> bool:
    """Tell whether the position's stop is over half way to the band's edge, so that its centre is worth reading."""
    position, instrument = ledger.positions.get(symbol), ledger.instruments[symbol]
    if position is None or instrument.perpetual or not (instrument.filters and instrument.filters.sell_floor):
        return False
    return position.stop < ledger.marks[symbol] * (1 + instrument.filters.sell_floor) / 2
