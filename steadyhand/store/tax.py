"""Reads what a desk's tax report is worked out from."""

from decimal import Decimal

from steadyhand.model.instrument import assets
from steadyhand.model.journal import Booking, Event, Journal, Transfer
from steadyhand.model.money import ONE, exact
from steadyhand.model.orders import Payment
from steadyhand.portfolio.ledger import Ledger
from steadyhand.portfolio.opening import OpeningHolding, opening_holdings
from steadyhand.portfolio.write_downs import SHORTFALL
from steadyhand.store.candles import StoredMarket
from steadyhand.store.database import Database, decode
from steadyhand.store.desks import StoredDesk

# One statement sees one moment, so the ledger and its journal agree even while the desk trades.
_RECORDS = """
SELECT state,
    ARRAY(SELECT body::text FROM fills WHERE ledger_id = $1 ORDER BY seq),
    ARRAY(SELECT body::text FROM payments WHERE ledger_id = $1 ORDER BY seq),
    ARRAY(SELECT body::text FROM transfers WHERE ledger_id = $1 ORDER BY seq),
    ARRAY(SELECT to_json(events)::text FROM events WHERE ledger_id = $1 AND kind = $2 ORDER BY seq)
FROM ledgers WHERE id = $1
"""


async def tax_records(database: Database, desk: StoredDesk) -> tuple[Ledger, Journal, list[OpeningHolding]]:
    """Returns the ledger, the parts of its journal that move money, and what it opened with."""
    [(state, fills, payments, transfers, events)] = await database.fetch(_RECORDS, desk.ledger_id, SHORTFALL)
    ledger = decode(Ledger, state)
    journal = Journal(
        bookings=[decode(Booking, body) for body in fills],
        payments=[decode(Payment, body) for body in payments],
        transfers=[decode(Transfer, body) for body in transfers],
        events=[decode(Event, body) for body in events],
    )
    return ledger, journal, opening_holdings(ledger, desk.settings, await _closes_at_opening(database, desk, ledger))


async def _closes_at_opening(database: Database, desk: StoredDesk, ledger: Ledger) -> dict[str, Decimal]:
    """Returns the price of each coin of the capital, by the last bar before the ledger opened."""
    market, prices = StoredMarket(database, desk.setup.source), {}
    for symbol in ledger.instruments:
        base, quote = assets(symbol)
        coin = quote if base == ledger.currency else base
        if ledger.currency in (base, quote) and coin in desk.settings.capital:
            for close in (await market.candles(symbol, desk.settings.timeframe, ledger.opened, 1)).close.tolist():
                prices[coin] = exact(close) if coin == base else ONE / exact(close)
    return prices
