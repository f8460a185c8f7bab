"""Lots of a coin, and the order in which a method gives them up."""

from datetime import datetime
from decimal import Decimal
from heapq import heappop, heappush
from typing import Literal

from steadyhand.model.money import SATOSHI, ZERO
from steadyhand.model.records import changed, record

Method = Literal["fifo", "lifo", "hifo"]
Origin = Literal["bought", "opening", "added", "outside"]
"""How the desk came by a lot. `outside` coins were never the desk's: the owner's BNB that paid a fee, for one."""


def share(amount: Decimal, part: Decimal, whole: Decimal) -> Decimal:
    """Returns a part's share of an amount. The caller keeps the rest, so that rounding loses nothing."""
    return amount if part == whole else (amount * part / whole).quantize(SATOSHI)


@record
class Lot:
    """A quantity that was acquired at one time. Its cost and fees are in the desk's currency."""

    acquired: datetime | None
    quantity: Decimal
    cost: Decimal
    """What was paid, before fees. For coins that the desk did not buy, it is their value when the desk got them."""
    fees: Decimal = ZERO
    origin: Origin = "bought"

    def split(self, quantity: Decimal) -> tuple["Lot", "Lot"]:
        """Returns a lot of this quantity, and the rest."""
        cost, fees = share(self.cost, quantity, self.quantity), share(self.fees, quantity, self.quantity)
        rest = changed(self, quantity=self.quantity - quantity, cost=self.cost - cost, fees=self.fees - fees)
        return changed(self, quantity=quantity, cost=cost, fees=fees), rest


class Lots:
    """What a desk holds of one coin. The strategies and the rebalancer share it, since they have one owner."""

    def __init__(self, method: Method) -> None:
        self._method = method
        self._heap: list[tuple[Decimal, int, Lot]] = []
        self._added = 0
        self.quantity = ZERO
        """The lots' quantity, less the owner's coins that were used."""
        self.cost = ZERO
        """The lots' cost and fees, less the value of the owner's coins that were used."""

    def add(self, lot: Lot) -> None:
        self._added += 1
        rank = -(lot.cost + lot.fees) / lot.quantity if self._method == "hifo" else ZERO
        heappush(self._heap, (rank, -self._added if self._method == "lifo" else self._added, lot))
        self.quantity += lot.quantity
        self.cost += lot.cost + lot.fees

    def take(self, quantity: Decimal, value: Decimal) -> list[Lot]:
        """Removes a quantity that is worth `value`. What the lots lack comes from outside, at its share of that."""
        taken, left = [], quantity
        while left and self._heap:
            rank, number, lot = heappop(self._heap)
            if lot.quantity > left:
                lot, rest = lot.split(left)
                heappush(self._heap, (rank, number, rest))
            taken.append(lot)
            left -= lot.quantity
        if left:
            taken.append(Lot(None, left, share(value, left, quantity), origin="outside"))
        self.quantity -= quantity
        self.cost -= sum(lot.cost + lot.fees for lot in taken)
        return taken

    def convert(self, before: Decimal, after: Decimal) -> None:
        """Counts the lots in the coin's new unit, in which `before` has become `after`. Costs and dates stay."""
        old, new = sum((lot.quantity for _, _, lot in self._heap), ZERO), []
        left = old + after - before
        for rank, number, lot in self._heap:
            quantity = left if lot.quantity == old else (lot.quantity * left / old).quantize(_FINEST)
            new.append((rank * before / after, number, changed(lot, quantity=quantity)))
            old, left = old - lot.quantity, left - quantity
        self._heap = sorted(new)
        self.quantity += after - before


_FINEST = Decimal("1e-18")
