"""Follows a desk's changes through its lots, and gives a row for each gain or loss that was realised."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from decimal import Decimal
from typing import Literal

from steadyhand.model.account import Correction
from steadyhand.model.instrument import assets
from steadyhand.model.journal import Booking, Transfer
from steadyhand.model.money import ONE, SATOSHI, ZERO
from steadyhand.model.orders import Payment
from steadyhand.model.records import changed, record
from steadyhand.tax.history import Change, time_of
from steadyhand.tax.lots import Lot, Lots, Method, share

Kind = Literal["sale", "swap", "fee", "long", "short", "funding"]
"""A coin is sold for the desk's currency, swapped for another coin, or pays a fee. The others are perpetuals'."""


@record
class Realised:
    """One lot's disposal, a perpetual's result, or a funding payment. Amounts are in the desk's currency."""

    time: datetime
    kind: Kind
    asset: str
    lot: Lot | None
    proceeds: Decimal
    cost: Decimal
    fees: Decimal
    """Its shares of the fees for acquiring and for disposing."""
    source: Booking | Payment | Correction

    @property
    def gain(self) -> Decimal:
        return self.proceeds - self.cost - self.fees

    @property
    def cost_known(self) -> bool:
        return self.lot is None or self.lot.origin == "bought"


@record
class Removal:
    """Coins that left the desk without a sale, and the lots that went with them."""

    transfer: Transfer
    lots: list[Lot]

    @property
    def cost(self) -> Decimal:
        return sum((lot.cost + lot.fees for lot in self.lots), ZERO)


class Gains:
    def __init__(self, currency: str, method: Method, *, perpetual: bool) -> None:
        self._currency, self._perpetual = currency, perpetual
        self.coins: defaultdict[str, Lots] = defaultdict(lambda: Lots(method))
        self._contracts: dict[str, tuple[int, Lot]] = {}
        """Each perpetual's direction and its one lot, since exchanges settle against the average entry price."""
        self.realised: list[Realised] = []
        self.removals: list[Removal] = []

    def follow(self, changes: Iterable[Change]) -> None:
        conversions: list[Correction] = []
        ordered = []
        for change in changes:
            if isinstance(change, Correction) and change.is_conversion:
                conversions.append(change)
            else:
                ordered.append(change)
        for change in ordered:
            while conversions and self._is_due(conversions[0], time_of(change)):
                self._convert(conversions.pop(0))
            match change:
                case Booking():
                    self._trade(change)
                case Payment(time=time, symbol=symbol, amount=amount):
                    received, paid = max(amount, ZERO), max(-amount, ZERO)
                    self.realised.append(Realised(time, "funding", symbol, None, received, paid, ZERO, change))
                case Transfer():
                    self._transfer(change)
                case Correction(before=before, after=after):
                    lot = Lot(change.time, abs(after - before), abs(change.cash))
                    self._trade_contracts(change.key, 1 if after > before else -1, lot, change)
        for conversion in conversions:
            self._convert(conversion)

    def open_cost(self) -> Decimal:
        """Returns the cost and fees of all that is still held. A short position's cost is negative."""
        coins = sum((lots.cost for lots in self.coins.values()), ZERO)
        return coins + sum(direction * lot.cost + lot.fees for direction, lot in self._contracts.values())

    def quantities(self) -> dict[str, Decimal]:
        held = {asset: lots.quantity for asset, lots in self.coins.items()}
        for asset, (direction, lot) in self._contracts.items():
            held[asset] = held.get(asset, ZERO) + direction * lot.quantity
        return held

    def _is_due(self, conversion: Correction, now: datetime) -> bool:
        """One instant can have fills in the old unit and in the new. What was held tells where the one ends."""
        return conversion.time < now or (
            conversion.time == now and self.coins[conversion.key].quantity == conversion.before
        )

    def _convert(self, conversion: Correction) -> None:
        self.coins[conversion.key].convert(conversion.before, conversion.after)

    def _transfer(self, transfer: Transfer) -> None:
        if transfer.asset == self._currency:
            return
        lots = self.coins[transfer.asset]
        if transfer.amount > 0:
            lots.add(Lot(transfer.time, transfer.amount, transfer.value, origin="added"))
        else:
            self.removals.append(Removal(transfer, lots.take(-transfer.amount, -transfer.value)))

    def _trade(self, booking: Booking) -> None:
        fill, currency = booking.fill, self._currency
        base, quote = assets(fill.symbol)
        # A desk that counts in the base asset has its own price for the quote in the fill.
        rate = ONE / fill.price if base == currency else booking.rate
        value = {base: fill.quantity, quote: fill.value}.get(currency, (fill.value * rate).quantize(SATOSHI))
        fee = fill.fee if fill.fee_asset == currency else (fill.fee_value * rate).quantize(SATOSHI)
        if self._perpetual:
            self._trade_contracts(fill.symbol, fill.direction, Lot(fill.time, fill.quantity, value, fee), booking)
        else:
            sides = (quote, fill.value), (base, fill.quantity)
            (given, amount), (got, quantity) = sides if fill.side == "buy" else reversed(sides)
            # The fee counts once: against the traded coin's cost if it is bought, and its proceeds if it is sold.
            cost_fee = fee if got == (quote if base == currency else base) else ZERO
            if given != currency:
                self._dispose("sale" if got == currency else "swap", given, amount, value, fee - cost_fee, booking)
            if got != currency and quantity:
                self.coins[got].add(Lot(fill.time, quantity, value, cost_fee))
        if fill.fee_asset != currency and fill.fee > 0:
            self._dispose("fee", fill.fee_asset, fill.fee, fee, ZERO, booking)
        elif fill.fee_asset != currency and fill.fee < 0:
            self.coins[fill.fee_asset].add(Lot(fill.time, -fill.fee, -fee))

    def _dispose(
        self, kind: Kind, asset: str, quantity: Decimal, value: Decimal, fee: Decimal, booking: Booking
    ) -> None:
        for lot in self.coins[asset].take(quantity, value):
            proceeds, own_fee = share(value, lot.quantity, quantity), share(fee, lot.quantity, quantity)
            row = Realised(booking.fill.time, kind, asset, lot, proceeds, lot.cost, lot.fees + own_fee, booking)
            self.realised.append(row)
            quantity, value, fee = quantity - lot.quantity, value - proceeds, fee - own_fee

    def _trade_contracts(self, symbol: str, direction: int, traded: Lot, source: Booking | Correction) -> None:
        asset = assets(symbol)[0]
        side, held = self._contracts.pop(asset, (direction, Lot(traded.acquired, ZERO, ZERO)))
        if side == direction:
            quantity, cost, fees = held.quantity + traded.quantity, held.cost + traded.cost, held.fees + traded.fees
            held = changed(held, quantity=quantity, cost=cost, fees=fees)
        else:
            quantity = min(held.quantity, traded.quantity)
            (entry, held), (exit_, beyond) = held.split(quantity), traded.split(quantity)
            sold, bought = (exit_, entry) if side > 0 else (entry, exit_)
            kind: Kind = "long" if side > 0 else "short"
            fees = entry.fees + exit_.fees
            self.realised.append(Realised(time_of(source), kind, symbol, entry, sold.cost, bought.cost, fees, source))
            if beyond.quantity:
                side, held = direction, beyond
        if held.quantity:
            self._contracts[asset] = side, held
