"""What a desk held when its ledger opened, and at what prices."""

from collections.abc import Mapping
from decimal import Decimal

from steadyhand.model.money import ONE, ZERO
from steadyhand.model.records import record
from steadyhand.portfolio.ledger import Ledger
from steadyhand.settings.desk import Settings


@record
class OpeningHolding:
    asset: str
    amount: Decimal
    price: Decimal
    value: Decimal
    """In the desk's currency. The values add up to `Ledger.capital`."""


def opening_holdings(
    ledger: Ledger, settings: Settings, likely_prices: Mapping[str, Decimal] | None = None
) -> list[OpeningHolding]:
    """Returns the config's `capital`, which never changes, with its prices at the opening.

    Version 0.1.0 stored only the total. One coin's price follows from that. Between several coins it is divided by
    `likely_prices`, such as the candles' at the opening, or else by the latest prices.
    """
    amounts = {asset: amount for asset, amount in settings.capital.items() if amount}
    known = {ledger.currency: ONE, **ledger.opening_prices}
    found = [OpeningHolding(a, n, known[a], n * known[a]) for a, n in amounts.items() if a in known]
    prices = {**ledger.prices, **(likely_prices or {})}
    weights = {asset: amount * prices[asset] for asset, amount in amounts.items() if asset not in known}
    left = ledger.capital - sum((each.value for each in found), ZERO)
    while weights:
        asset, weight = weights.popitem()
        value = left * weight / sum(weights.values(), weight) if weights else left
        found.append(OpeningHolding(asset, amounts[asset], value / amounts[asset], value))
        left -= value
    return found
