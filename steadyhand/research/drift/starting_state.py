"""The ledger and the paper account with which a backtest takes over from a desk's checkpoint."""

from copy import deepcopy
from datetime import datetime

from steadyhand.market.recorded import RecordedMarket
from steadyhand.model.account import AccountRecord
from steadyhand.model.money import ZERO
from steadyhand.model.orders import OrderReport
from steadyhand.portfolio.ledger import Ledger
from steadyhand.portfolio.universe import priced_symbols
from steadyhand.store.checkpoints import Checkpoint
from steadyhand.venues.paper.account import Contract, PaperAccount, PaperOrder

_UNUSED_IDS = 10**18
"""The paper venue's ids begin here, or the ledger could take a new payment for one that it has booked."""


def starting_ledger(checkpoint: Checkpoint, market: RecordedMarket) -> Ledger:
    """Keeps the money, the positions and the loss limits, and drops what only an operator or a venue can cause."""
    ledger = deepcopy(checkpoint.state)
    risk = ledger.risk
    risk.paused, risk.flattening, risk.blocks, risk.shortfall_since = False, False, {}, {}
    if risk.halt and risk.halt.by == "operator":
        risk.halt = None
    ledger.account, ledger.unpriced, ledger.universe.halted = AccountRecord(), [], {}
    resting = (stop for stop in checkpoint.stops if stop.state == "open" and not (stop.filled or stop.triggered))
    ledger.intents = {stop.id: stop for stop in resting}
    symbols = priced_symbols(ledger, checkpoint.setup.settings)
    for symbol, price in market.prices(symbols, checkpoint.time).items():
        ledger.mark(symbol, price)
    return ledger


def paper_account_of(ledger: Ledger, now: datetime) -> PaperAccount:
    perpetuals = (held for symbol, held in ledger.positions.items() if ledger.instruments[symbol].perpetual)
    return PaperAccount(
        ledger.holdings(),
        {held.symbol: Contract(held.quantity, held.cost, now) for held in perpetuals},
        {
            key: PaperOrder(each.order, OrderReport(each.venue_id, "open", ZERO), now)
            for key, each in ledger.intents.items()
        },
        dict.fromkeys(ledger.instruments, now),
        sequence=_UNUSED_IDS,
    )
