"""The trading book as sizing and risk see it: what is held, and what is already on its way in."""

from decimal import Decimal

from steadyhand.model.intent import Proposal
from steadyhand.model.money import HUNDRED, ONE, ZERO
from steadyhand.model.records import changed, record
from steadyhand.portfolio.ledger import Ledger, credit
from steadyhand.portfolio.universe import traded_symbols
from steadyhand.settings.desk import Settings


def has_quote_coin(ledger: Ledger, symbol: str) -> bool:
    """Tells whether the trading book has the coin that pays for the symbol, in cash or spent on positions."""
    quote = ledger.instruments[symbol].quote
    return ledger.cash.get(quote, ZERO) > 0 or any(ledger.instruments[held].quote == quote for held in ledger.positions)


def unfunded_warnings(ledger: Ledger, settings: Settings) -> list[str]:
    """Returns a sentence for each symbol that the strategies may trade and the trading book cannot pay for."""
    lines = []
    for symbol in settings.symbols or traded_symbols(ledger, settings):
        if not has_quote_coin(ledger, symbol) and any(each.allows(symbol) for each in settings.mandates.values()):
            quote = ledger.instruments[symbol].quote
            why = "coins go to the rebalancer" if settings.rebalancing.capital_pct else f"capital has no {quote}"
            lines.append(
                f"No strategy can trade {symbol}, and no model is asked about it: "
                f"the trading book holds no {quote} ({why})."
            )
    return lines


@record
class Holding:
    """A position together with what its working entry has still to buy."""

    strategy: str
    quantity: Decimal
    stop: Decimal


class Book:
    """A working copy of the trading book, in which each order of a cycle is judged after those before it."""

    def __init__(self, ledger: Ledger, settings: Settings) -> None:
        self.ledger = ledger
        self.settings = settings
        self.equity = ledger.book_equity()
        self.entries, self._with_fee = 0, ONE + settings.costs.fee_pct / HUNDRED
        self.holdings: dict[str, Holding] = {}
        self._by_asset: dict[str, Decimal] = {}
        self._by_strategy: dict[str, Decimal] = {}
        """Both hold running totals of value, so that judging an order does not cost more with each holding."""
        for symbol, held in ledger.positions.items():
            self._hold(symbol, Holding(held.strategy, held.quantity, held.stop))
        self._cash = dict(ledger.cash)
        for intent in ledger.intents.values():
            if intent.proposal.role == "entry" and intent.working:
                self._enter(intent.proposal, intent.order.quantity - intent.filled)

    def apply(self, proposal: Proposal) -> None:
        order = proposal.order
        if proposal.role == "entry":
            self.entries += 1
            self._enter(proposal, order.quantity)
        elif proposal.role == "exit" and (held := self._drop(order.symbol)):
            if proposal.exposure:
                self._hold(order.symbol, changed(held, quantity=held.quantity + order.direction * order.quantity))
            costs = (self.settings.costs.fee_pct + self.settings.risk.price_cap_pct) / 100
            credit(self._cash, self._quote(order.symbol), order.quantity * proposal.price * (1 - costs))

    def _enter(self, proposal: Proposal, quantity: Decimal) -> None:
        order = proposal.order
        assert proposal.terms is not None, "an entry was proposed without a stop"
        held = self._drop(order.symbol)
        total = order.direction * quantity + (held.quantity if held else ZERO)
        self._hold(order.symbol, Holding(proposal.strategy, total, proposal.terms.stop))
        credit(self._cash, self._quote(order.symbol), -quantity * (order.price or proposal.price) * self._with_fee)

    def _hold(self, symbol: str, held: Holding) -> None:
        self.holdings[symbol] = held
        self._count(symbol, held, 1)

    def _drop(self, symbol: str) -> Holding | None:
        if held := self.holdings.pop(symbol, None):
            self._count(symbol, held, -1)
        return held

    def _count(self, symbol: str, held: Holding, sign: int) -> None:
        value, base = self.value(symbol, held.quantity), self.ledger.instruments[symbol].base
        self._by_asset[base] = self._by_asset.get(base, ZERO) + sign * value
        self._by_strategy[held.strategy] = self._by_strategy.get(held.strategy, ZERO) + sign * abs(value)

    def has_place_for(self, symbol: str) -> bool:
        """Tells whether `risk.max_positions` allows a position in the symbol."""
        most = self.settings.risk.max_positions
        return most is None or symbol in self.holdings or len(self.holdings) < most

    def quantity(self, symbol: str) -> Decimal:
        held = self.holdings.get(symbol)
        return held.quantity if held else ZERO

    def value(self, symbol: str, quantity: Decimal) -> Decimal:
        ledger = self.ledger
        return quantity * ledger.marks[symbol] * ledger.prices[ledger.instruments[symbol].quote]

    def exposure(self, symbol: str, added: Decimal) -> Decimal:
        """Returns the value of all positions, netted by asset, once the signed value `added` has joined a symbol's."""
        by_asset = self._by_asset.copy()
        credit(by_asset, self.ledger.instruments[symbol].base, added)
        return sum(map(abs, by_asset.values()), ZERO)

    def used_by(self, strategy: str) -> Decimal:
        return self._by_strategy.get(strategy, ZERO)

    def buying_power(self, symbol: str) -> Decimal:
        """Returns the largest order value, in the symbol's quote, that cash or free margin covers with its fee."""
        if not self.ledger.instruments[symbol].perpetual:
            return self._cash.get(self._quote(symbol), ZERO) / self._with_fee
        return self._free_margin_in_orders() / (1 + self.settings.risk.leverage * self.settings.costs.fee_pct / 100)

    def free(self, asset: str) -> Decimal:
        """Returns the cash that no entry has on order. On perpetuals it is the margin that backs nothing."""
        if not self.settings.perpetual:
            return self._cash.get(asset, ZERO)
        return self._free_margin_in_orders() / self.settings.risk.leverage

    def _free_margin_in_orders(self) -> Decimal:
        # Isolated margin: profit on an open position frees nothing.
        wallet = min(self.equity, self.ledger.holdings().get(self.ledger.currency, ZERO))
        used = ZERO
        for name, held in self.holdings.items():
            position = self.ledger.positions.get(name)
            used += abs(held.quantity) * max(self.ledger.marks[name], position.entry_price if position else ZERO)
        return wallet * self.settings.risk.leverage - used

    def correlated(self, symbols: tuple[str, ...], direction: int) -> list[str]:
        """Returns those of `symbols` that are held in this direction."""
        return [symbol for symbol in symbols if self.quantity(symbol) * direction > 0] if symbols else []

    def _quote(self, symbol: str) -> str:
        return self.ledger.instruments[symbol].quote
