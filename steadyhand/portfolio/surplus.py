"""Points out what a live account holds beyond every desk's claim. Only `capital add` ever takes it."""

from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from decimal import Decimal

from steadyhand.model.account import Surplus
from steadyhand.model.money import SATOSHI, ZERO, plain, round_down
from steadyhand.model.orders import Account
from steadyhand.portfolio.ledger import Ledger
from steadyhand.portfolio.write_downs import is_negligible, required_balances

_WORTH_TELLING = Decimal("0.01")
"""The share of the desk's equity from which a surplus, or its growth, is pointed out."""


def claim_on(ledger: Ledger, asset: str) -> Decimal:
    """Returns the desk's claim, with what it has written down and will claim again if that was a wrong reading."""
    written = (each.amount for each in ledger.account.write_downs if each.key == asset)
    return sum(written, required_balances(ledger).get(asset, ZERO))


def watch_surpluses(
    ledger: Ledger,
    name: str,
    sharing: Iterable[Ledger],
    account: Account,
    asked: datetime,
    wait: timedelta,
    now: datetime,
) -> None:
    """Records the surplus in each asset of the capital. It counts after `wait`, since a ledger may be a fill behind."""
    record, desks = ledger.account, [ledger, *sharing]
    coins = (asset for amounts in (ledger.cash, ledger.core) for asset, amount in amounts.items() if amount > 0)
    watched, earlier = dict.fromkeys((ledger.currency, *coins)), record.unclaimed
    record.unclaimed = {}
    for asset in watched:
        amount = max(ZERO, account.balances.get(asset, ZERO) - sum(claim_on(desk, asset) for desk in desks))
        known = record.unclaimed[asset] = earlier.get(asset) or Surplus(amount, asked)
        if amount != known.seen and not is_negligible(ledger, asset, amount - known.seen):
            known.since = asked
        known.seen, known.lasting = amount, min(known.lasting, amount)
        if asked - known.since < wait:
            continue
        known.lasting = amount
        if _is_worth_telling(ledger, asset, amount - (known.told or ZERO)):
            # What the account held from the start is no news to its owner.
            message = surplus_sentence(asset, _rounded(ledger, asset, amount), name)
            ledger.log_event(now, "surplus", message, alert=known.told is not None)
            known.told = amount
        else:
            known.told = min(known.told or ZERO, amount)


def note_transfer(ledger: Ledger, asset: str, amount: Decimal) -> None:
    """Moves the known surplus by a transfer, so that the owner is not told of what the owner has just removed."""
    if known := ledger.account.unclaimed.get(asset):
        known.seen, known.lasting = max(ZERO, known.seen - amount), max(ZERO, known.lasting - amount)
        known.told = max(ZERO, (known.told or ZERO) - amount)


def surpluses_to_show(ledger: Ledger) -> dict[str, Decimal]:
    # While the account shows too little, the surpluses are not kept up to date.
    is_current = not (ledger.retired or ledger.risk.shortfall_since or ledger.account.write_downs)
    known = ledger.account.unclaimed if is_current else {}
    return {
        asset: _rounded(ledger, asset, each.lasting)
        for asset, each in known.items()
        if _is_worth_telling(ledger, asset, each.lasting)
    }


def surplus_sentences(surpluses: Mapping[str, Decimal], name: str) -> list[str]:
    return [surplus_sentence(asset, amount, name) for asset, amount in surpluses.items()]


def surplus_sentence(asset: str, amount: Decimal, name: str) -> str:
    return (
        f"The account holds {plain(amount)} {asset} that no desk uses. It stays yours, unless you give it to this desk "
        f"with `steadyhand capital add {plain(amount)} {asset} --desk {name}`."
    )


def _is_worth_telling(ledger: Ledger, asset: str, amount: Decimal) -> bool:
    return amount > 0 and amount * ledger.prices[asset] >= ledger.equity() * _WORTH_TELLING


def _rounded(ledger: Ledger, asset: str, amount: Decimal) -> Decimal:
    in_cents = asset == ledger.currency and amount >= 100
    return Decimal(plain(round_down(amount, Decimal("0.01") if in_cents else SATOSHI)))
