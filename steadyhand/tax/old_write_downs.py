"""Works out the write-downs of version 0.1.0, which left only an alert in the journal.

That version sent the same alert when it merely doubted a balance. So the alerts give the dates, and the amounts are
limited to what the ledger really lacks. Only the total of their values is known.
"""

import re
from collections.abc import Iterator
from datetime import datetime
from decimal import Decimal

from steadyhand.model.account import Correction
from steadyhand.model.instrument import assets
from steadyhand.model.journal import Journal, Transfer
from steadyhand.model.money import ZERO
from steadyhand.portfolio.ledger import Ledger
from steadyhand.settings.desk import Settings
from steadyhand.tax.balances import journal_balances, ledger_balances
from steadyhand.tax.lots import share

_ALERT = re.compile(r"the account holds ([\d.]+) (\S+) less than the desk's ledger")
_Amount = tuple[datetime, Decimal]


def old_write_downs(ledger: Ledger, settings: Settings, journal: Journal) -> list[Transfer] | list[Correction]:
    """Returns those of coins and of perpetuals. Cash has no lots, so its write-downs do not matter."""
    held = ledger_balances(ledger)
    lacking = {asset: n - held.get(asset, ZERO) for asset, n in journal_balances(ledger, settings, journal).items()}
    # What left in all, less the cash that is missing, is the coins' value, or what the closed contracts brought in.
    total = ledger.withdrawn + sum(each.value for each in journal.transfers) - lacking.pop(ledger.currency, ZERO)
    found = [
        (time, key, quantity)
        for key, alerts in _alerts(ledger, journal).items()
        for time, quantity in _written_down(key, alerts, lacking.get(assets(key)[0], ZERO), journal)
    ]
    likely = [quantity * _likely_price(key, time, ledger, journal) for time, key, quantity in found]
    valued = zip(found, _adding_up_to(total, likely), strict=True)
    if settings.perpetual:
        return [Correction(time, symbol, quantity, ZERO, value) for (time, symbol, quantity), value in valued]
    return [Transfer("", time, coin, -quantity, -value, ZERO, "write_down") for (time, coin, quantity), value in valued]


def _alerts(ledger: Ledger, journal: Journal) -> dict[str, list[_Amount]]:
    """Returns the time and amount of each alert that has no other record, by coin or perpetual."""
    recorded = {(each.time, each.asset) for each in journal.transfers}
    recorded |= {(each.time, each.key) for each in ledger.account.corrections}
    found: dict[str, list[_Amount]] = {}
    for event in journal.events:
        if (alert := _ALERT.match(event.message)) and (event.time, alert[2]) not in recorded:
            found.setdefault(alert[2], []).append((event.time, Decimal(alert[1])))
    return found


def _written_down(key: str, alerts: list[_Amount], lacking: Decimal, journal: Journal) -> list[_Amount]:
    """Divides what is lacking among the alerts, from the latest back, since a doubt comes before its write-down."""
    found: list[_Amount] = []
    if "/" in key:
        # Longs and shorts cancel out in what is lacking, so the first try takes each alert at its word.
        fills = [booking.fill for booking in journal.bookings if booking.fill.symbol == key]
        for time, amount in alerts:
            traded = sum((fill.direction * fill.quantity for fill in fills if fill.time <= time), ZERO)
            if held := traded - sum(quantity for _, quantity in found):
                found.append((time, amount.copy_sign(held)))
        if sum(quantity for _, quantity in found) == lacking:
            return found
        found = []
    for time, amount in reversed(alerts):
        if lacking > 0 or (lacking and "/" in key):
            found.append((time, quantity := min(amount, abs(lacking)).copy_sign(lacking)))
            lacking -= quantity
    return found


def _adding_up_to(total: Decimal, estimates: list[Decimal]) -> Iterator[Decimal]:
    """Corrects each estimate in proportion to its size."""
    error, size = total - sum(estimates), sum(map(abs, estimates), ZERO)
    for estimate in estimates:
        correction = share(error, abs(estimate), size)
        error, size = error - correction, size - abs(estimate)
        yield estimate + correction


def _likely_price(key: str, time: datetime, ledger: Ledger, journal: Journal) -> Decimal:
    """Returns the price of the fill in that coin or perpetual that is nearest in time."""
    pair = assets(key)[0], ledger.currency
    fills = [booking.fill for booking in journal.bookings if assets(booking.fill.symbol) == pair]
    return min(fills, key=lambda fill: abs(fill.time - time)).price if fills else ledger.prices[pair[0]]
