"""Finds how much of an asset a live account holds for certain beyond every desk's claim, before a desk takes it."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Self

from steadyhand.errors import Refused, WrongAccount
from steadyhand.model.intent import Intent
from steadyhand.model.money import SATOSHI, ZERO, plain, round_down
from steadyhand.model.orders import VenueOrder
from steadyhand.portfolio.ledger import Ledger
from steadyhand.portfolio.surplus import claim_on
from steadyhand.risk.evidence import rests_unchanged
from steadyhand.venues.venue import Venue

Ledgers = Mapping[str, Ledger]
"""The ledgers of the desks in one account, with their working orders, by name."""


@dataclass(frozen=True, slots=True)
class AccountReading:
    """An asset's balance, with what is needed to set it against ledgers that go on changing."""

    asset: str
    balance: Decimal
    earlier_claims: Mapping[str, Decimal]
    resting: Mapping[str, VenueOrder]

    @classmethod
    async def take(cls, venue: Venue, own: Ledger, asset: str, desks: Callable[[], Awaitable[Ledgers]]) -> Self:
        """Reads the balance twice, the read lag apart. One reading may be wrong, or miss a purchase that is booked."""
        claims = {name: claim_on(ledger, asset) for name, ledger in (await desks()).items()}
        first = await venue.account()
        await asyncio.sleep(venue.read_lag.total_seconds())
        second = await venue.account()
        for account in (first, second):
            if account.id and own.account.id and account.id != own.account.id:
                raise WrongAccount(f"the venue answered for the account {account.id}, not for {own.account.id}")
        kinds = {instrument.perpetual for instrument in own.instruments.values()}
        symbols = {
            intent.order.symbol
            for ledger in (await desks()).values()
            for intent in _sent(ledger)
            if ledger.instruments[intent.order.symbol].perpetual in kinds
        }
        listed = (await venue.open_orders(sorted(symbols)) if symbols else None) or ()
        balance = min(account.balances.get(asset, ZERO) for account in (first, second))
        return cls(asset, balance, claims, {seen.order.client_id: seen for seen in listed})

    def require(self, amount: Decimal, desks: Ledgers) -> None:
        """Raises `Refused` unless the amount is unclaimed. `desks` are read under the lock on all claims."""
        asset, unbooked = self.asset, ZERO
        claims = {name: max(claim_on(each, asset), self.earlier_claims.get(name, ZERO)) for name, each in desks.items()}
        for ledger in desks.values():
            for intent in _sent(ledger):
                if not rests_unchanged(intent, self.resting.get(intent.id)):
                    unbooked += _would_bring(ledger, intent, asset)
        if amount <= (free := max(ZERO, self.balance - sum(claims.values()) - unbooked)):
            return
        uses = [f"the desk {name!r} uses {_shown(claim)}" for name, claim in claims.items() if claim]
        if unbooked:
            uses.append(f"{_shown(unbooked)} may come from orders that have filled and are not booked yet")
        raise Refused(
            f"only {_shown(free)} {asset} can be added: the account holds {_shown(self.balance)}"
            f"{', of which ' * bool(uses)}{' and '.join(uses)}. Deposit at the exchange first"
        )


def _sent(ledger: Ledger) -> Iterable[Intent]:
    return (intent for intent in ledger.intents.values() if intent.state in ("sending", "open"))


def _would_bring(ledger: Ledger, intent: Intent, asset: str) -> Decimal:
    """Returns how much of the asset the rest of an order would bring into the account."""
    order, instrument = intent.order, ledger.instruments[intent.order.symbol]
    quantity, mark = order.quantity - intent.filled, ledger.marks[order.symbol]
    prices = [mark, *filter(None, (order.price, order.trigger))]
    if instrument.perpetual:
        position = ledger.positions.get(order.symbol)
        if asset != instrument.quote or position is None or position.direction == order.direction:
            return ZERO
        return max(ZERO, *((price - position.entry_price) * position.direction * quantity for price in prices))
    if order.side == "buy":
        return quantity if asset == instrument.base else ZERO
    return quantity * max(prices) if asset == instrument.quote else ZERO


def _shown(amount: Decimal) -> str:
    return plain(round_down(amount, SATOSHI))
