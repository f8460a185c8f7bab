"""Ends a position at the last price before its symbol's jump or delisting, so that neither makes a profit or loss."""

from copy import copy
from datetime import datetime
from decimal import Context
from functools import partial

from steadyhand.errors import Unavailable
from steadyhand.execution import orders
from steadyhand.execution.desk import Desk
from steadyhand.execution.executor import perform
from steadyhand.execution.saga import run_saga
from steadyhand.execution.stop_loss import record_exit
from steadyhand.model.account import Correction
from steadyhand.model.money import ZERO, plain
from steadyhand.model.universe_state import MarketBreak
from steadyhand.portfolio.booking import sweep_dust
from steadyhand.portfolio.ledger import Ledger
from steadyhand.portfolio.universe import note_break, traded_symbols
from steadyhand.portfolio.write_downs import hand_to_owner
from steadyhand.risk.evidence import account_contradicts_jump

_CONVERSION = Context(prec=12)


async def is_real_move(desk: Desk, found: MarketBreak) -> bool:
    """Tells whether a live account shows that what the candles take for a jump is a holder's real gain or loss."""
    if desk.settings.mode != "live" or desk.settings.perpetual:
        return False
    ledger = await desk.store.read()
    if ledger.holdings().get(ledger.instruments[found.symbol].base, ZERO) <= 0:
        return False
    # Only "converted" leads to what cannot be undone, so only that is read again.
    for _ in range(2):
        if account_contradicts_jump(ledger, found.symbol, await desk.venue.account()):
            return True
    return False


async def settle_break(desk: Desk, found: MarketBreak) -> None:
    """Closes the symbol's position and records the break. Until this has ended, each round finds the break again."""
    ledger, symbol = await desk.store.read(), found.symbol
    was_held = symbol in ledger.positions
    is_of_interest = found.known_at > ledger.opened and symbol in traded_symbols(ledger, desk.settings)
    instrument = ledger.instruments.get(symbol)
    if paper := instrument and desk.venue.at_last_price(instrument, found.last_price):
        desk = copy(desk)
        desk.venue = paper
    # An exchange that changes a contract's size lists a new contract, so a real position in the old one stands.
    if paper or not desk.settings.perpetual:
        for intent in [intent for intent in ledger.intents.values() if intent.order.symbol == symbol]:
            await orders.cancel(desk, intent.id)
    if paper and was_held:
        await _sell(desk, found)
    async with desk.store.edit() as ledger:
        now, outcome = desk.clock.now(), ""
        if paper and was_held:
            outcome = f" The position was closed at the last price, {plain(found.last_price)}."
        elif symbol in ledger.positions and not desk.settings.perpetual:
            ledger.mark(symbol, found.last_price)
            hand_to_owner(ledger, symbol, now, found.exit_reason)
            outcome = (
                f" The position has left the desk's books at {plain(found.last_price)}. Nothing was sold: "
                "whatever the exchange gave for the coins is yours to sell, and has no stop."
            )
        if found.new_price and symbol in ledger.marks:
            converted = _convert_holdings(ledger, found, now)
            if paper and converted:
                await paper.set_balances({asset: ledger.holdings().get(asset, ZERO) for asset in converted})
        note_break(ledger, found)
        if is_of_interest:
            ledger.log_event(now, found.exit_reason, found.description + outcome, alert=was_held)


async def _sell(desk: Desk, found: MarketBreak) -> None:
    symbol = found.symbol
    async with desk.store.edit() as ledger:
        ledger.mark(symbol, found.last_price)
        sweep_dust(ledger, symbol, desk.clock.now(), None)
        if position := ledger.positions.get(symbol):
            record_exit(ledger, position, found.exit_reason, desk.clock.now(), found.last_price)
        sale = ledger.working(symbol, "exit")
    if sale:
        await run_saga("exit", partial(perform, desk, proposal=sale.proposal))
    if symbol in (await desk.store.read()).positions:
        raise Unavailable(f"its position could not be closed at the last price, {plain(found.last_price)}")


def _convert_holdings(ledger: Ledger, found: MarketBreak, now: datetime) -> list[str]:
    """Takes the new price, and converts what is held outside positions so that it keeps its value."""
    assert found.new_price is not None
    ledger.mark(found.symbol, found.last_price)
    before, held, converted = dict(ledger.prices), ledger.holdings(), []
    ledger.mark(found.symbol, found.new_price)
    for asset in (asset for asset, price in before.items() if price != ledger.prices[asset]):
        for amounts in (ledger.cash, ledger.dust, ledger.core):
            if amounts.get(asset):
                amounts[asset] = _CONVERSION.divide(amounts[asset] * before[asset], ledger.prices[asset])
                converted.append(asset)
        if asset in converted and asset in held:
            after = ledger.holdings().get(asset, ZERO)
            ledger.account.corrections.append(Correction(now, asset, held[asset], after, ZERO))
    return converted
