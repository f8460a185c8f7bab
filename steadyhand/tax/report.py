"""A desk's realised gains over its whole life, and how they add up to its profit."""

from decimal import Decimal, localcontext

from steadyhand.model.journal import Journal
from steadyhand.model.money import ZERO
from steadyhand.model.records import record
from steadyhand.portfolio.ledger import Ledger
from steadyhand.portfolio.opening import OpeningHolding
from steadyhand.settings.desk import Settings
from steadyhand.tax.balances import ledger_balances
from steadyhand.tax.gains import Gains, Realised, Removal
from steadyhand.tax.history import changes
from steadyhand.tax.lots import Lot, Method

_DIGITS = 60
"""Sums of the ledger's own 28-digit amounts are exact at this precision."""
_LEDGER_ROUNDING = Decimal("1e-15")
"""A price such as 1/61,234.5 has no last digit, so the ledger itself rounds, far below this."""


@record
class TaxReport:
    rows: list[Realised]
    removals: list[Removal]
    realised: Decimal
    unrealised_held: Decimal
    """What is held now, at the ledger's latest prices, less its cost and fees."""
    unrealised_removed: Decimal
    """The coins that left without a sale, at their value then, less their cost and fees."""
    profit: Decimal
    """The ledger's own figure, which none of the others is derived from."""
    unexplained: Decimal
    """The profit less the realised and unrealised gains. It is zero unless the journal is incomplete."""
    unexplained_coins: dict[str, Decimal]
    """What the ledger holds beyond the lots, by asset. It is empty unless the journal is incomplete."""


def tax_report(
    ledger: Ledger, settings: Settings, journal: Journal, opening: list[OpeningHolding], method: Method
) -> TaxReport:
    equity, profit, currency = ledger.equity(), ledger.profit(), ledger.currency
    gains = Gains(currency, method, perpetual=settings.perpetual)
    with localcontext(prec=_DIGITS):
        for each in opening:
            if each.asset != currency:
                gains.coins[each.asset].add(Lot(ledger.opened, each.amount, each.value, origin="opening"))
        gains.follow(changes(ledger, settings, journal))
        in_ledger, in_lots = ledger_balances(ledger), gains.quantities()
        realised = sum((row.gain for row in gains.realised), ZERO)
        held = equity - in_ledger.pop(currency, ZERO) - gains.open_cost()
        removed = sum((-each.transfer.value - each.cost for each in gains.removals), ZERO)
        gaps = {asset: in_ledger.get(asset, ZERO) - in_lots.get(asset, ZERO) for asset in in_ledger | in_lots}
        unexplained = (profit - realised - held - removed).quantize(_LEDGER_ROUNDING)
    gaps = {asset: gap for asset, gap in gaps.items() if abs(gap) > _LEDGER_ROUNDING}
    return TaxReport(gains.realised, gains.removals, realised, held, removed, profit, unexplained, gaps)
