"""The trading book as sizing and risk see it: what is held, and what is already on its way in."""

from dataclasses import dataclass, replace
from decimal import Decimal

from steadyhand.model.intent import Proposal
from steadyhand.model.money import ZERO
from steadyhand.portfolio.ledger import Ledger, credit
from steadyhand.settings.desk import Settings


@dataclass(frozen=True, slots=True)
class Holding:
    strategy: str
    quantity: Decimal
    stop: Decimal


class Book:
    """A working copy, so that each order of a cycle is judged after those before it."""

    def __init__(self, ledger: Ledger, settings: Settings) -> None:
        self.ledger = ledger
        self.settings = settings
        self.equity = ledger.book_equity()
        self.entries = 0
        self.holdings = {
            symbol: Holding(held.strategy, held.quantity, held.stop) for symbol, held in ledger.positions.items()
        }
        self._cash = dict(ledger.cash)
        for intent in ledger.intents.values():
            if intent.working and intent.proposal.role == "entry":
                self._enter(intent.proposal, intent.order.quantity - intent.filled)

    def apply(self, proposal: Proposal) -> None:
        order = proposal.order
        if proposal.role == "entry":
            self.entries += 1
            self._enter(proposal, order.quantity)
        elif proposal.role == "exit" and (held := self.holdings.pop(order.symbol, None)):
            if proposal.exposure:
                self.holdings[order.symbol] = replace(held, quantity=held.quantity + order.direction * order.quantity)
            costs = (self.settings.costs.fee_pct + self.settings.risk.price_cap_pct) / 100
            credit(self._cash, self._quote(order.symbol), order.quantity * proposal.price * (1 - costs))

    def _enter(self, proposal: Proposal, quantity: Decimal) -> None:
        order = proposal.order
        assert proposal.terms is not None, "an entry was proposed without a stop"
        held = self.holdings.get(order.symbol)
        total = order.direction * quantity + (held.quantity if held else ZERO)
        self.holdings[order.symbol] = Holding(proposal.strategy, total, proposal.terms.stop)
        credit(self._cash, self._quote(order.symbol), -quantity * (order.price or proposal.price) * self._with_fee())

    def quantity(self, symbol: str) -> Decimal:
        held = self.holdings.get(symbol)
        return held.quantity if held else ZERO

    def value(self, symbol: str, quantity: Decimal) -> Decimal:
        return quantity * self.ledger.marks[symbol] * self.ledger.rate(symbol)

    def exposure(self, symbol: str, added: Decimal) -> Decimal:
        """All positions, netted by asset, once `added` (a signed value) has joined the symbol's."""
        by_asset = {self.ledger.instruments[symbol].base: added}
        for name, held in self.holdings.items():
            credit(by_asset, self.ledger.instruments[name].base, self.value(name, held.quantity))
        return sum(map(abs, by_asset.values()), ZERO)

    def used_by(self, strategy: str) -> Decimal:
        owned = (self.value(name, held.quantity) for name, held in self.holdings.items() if held.strategy == strategy)
        return sum(map(abs, owned), ZERO)

    def buying_power(self, symbol: str) -> Decimal:
        """The largest order value, in the symbol's quote currency, that cash or free margin covers with its fee."""
        if not self.ledger.instruments[symbol].perpetual:
            return self._cash.get(self._quote(symbol), ZERO) / self._with_fee()
        leverage = self.settings.risk.leverage
        # Isolated margin: profit on an open position frees nothing.
        wallet = min(self.equity, self.ledger.holdings().get(self.ledger.currency, ZERO))
        used = ZERO
        for name, held in self.holdings.items():
            position = self.ledger.positions.get(name)
            used += abs(held.quantity) * max(self.ledger.marks[name], position.entry_price if position else ZERO)
        return (wallet * leverage - used) / (1 + leverage * self.settings.costs.fee_pct / 100)

    def correlated(self, symbols: tuple[str, ...], direction: int) -> list[str]:
        """Those of `symbols` that are held in this direction."""
        return [symbol for symbol in symbols if self.quantity(symbol) * direction > 0]

    def _quote(self, symbol: str) -> str:
        return self.ledger.instruments[symbol].quote

    def _with_fee(self) -> Decimal:
        return 1 + self.settings.costs.fee_pct / 100
