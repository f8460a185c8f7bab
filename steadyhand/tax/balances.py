"""What a desk holds of each asset by its ledger, and what it should hold by its journal.

Both count a perpetual as the ledger does: as its base asset, against cash.
"""

from decimal import Decimal

from steadyhand.model.instrument import assets
from steadyhand.model.journal import Journal
from steadyhand.portfolio.ledger import Ledger, credit
from steadyhand.settings.desk import Settings


def ledger_balances(ledger: Ledger) -> dict[str, Decimal]:
    held: dict[str, Decimal] = {}
    for amounts in (ledger.cash, ledger.dust, ledger.core):
        for asset, amount in amounts.items():
            credit(held, asset, amount)
    for symbol, position in ledger.positions.items():
        credit(held, assets(symbol)[0], position.quantity)
    return held


def journal_balances(ledger: Ledger, settings: Settings, journal: Journal) -> dict[str, Decimal]:
    held = dict(settings.capital)
    for fill in (booking.fill for booking in journal.bookings):
        base, quote = assets(fill.symbol)
        credit(held, base, fill.direction * fill.quantity)
        credit(held, quote, -fill.direction * fill.value)
        credit(held, fill.fee_asset, -fill.fee)
    for payment in journal.payments:
        credit(held, ledger.currency, payment.amount)
    for transfer in journal.transfers:
        credit(held, transfer.asset, transfer.amount)
    for correction in ledger.account.corrections:
        credit(held, assets(correction.key)[0], correction.after - correction.before)
        credit(held, ledger.currency, correction.cash)
    return held
