"""A ledger that a test books fills into directly, through the desk's own booking code."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import count

from steadyhand.config import build_settings
from steadyhand.model.instrument import Instrument, assets
from steadyhand.model.intent import EntryTerms, Intent, Proposal, client_id
from steadyhand.model.orders import Fill, Order, Payment
from steadyhand.portfolio.booking import book_charge, book_fill
from steadyhand.portfolio.capital import apply_transfer
from steadyhand.portfolio.ledger import open_ledger
from steadyhand.portfolio.opening import opening_holdings
from steadyhand.store.memory import InMemoryLedgerStore
from steadyhand.tax.report import tax_report

OPENED = datetime(2023, 12, 1, tzinfo=UTC)
STEP = Decimal("0.001")


class Books:
    def __init__(self, prices, ledger_id="5eed" * 8, **config):
        self.settings = build_settings({"symbols": list(prices), "strategies": [], **config})
        instruments = {
            symbol: Instrument(symbol, *assets(symbol), Decimal("1e-8"), STEP, STEP, Decimal(0), ":" in symbol)
            for symbol in prices
        }
        marks = {symbol: Decimal(price) for symbol, price in prices.items()}
        self.ledger = open_ledger(ledger_id, self.settings, instruments, marks, OPENED)
        self._store, self._ids, self.now = InMemoryLedgerStore(self.ledger), count(1), OPENED

    @property
    def journal(self):
        self._store.file_entries()
        return self._store.journal

    def wait(self, days):
        self.now += timedelta(days=days)

    def fill(self, side, symbol, quantity, price, fee=0, fee_asset=None, fee_price=None, order="liquidation"):
        quantity, price, fee, (base, quote) = Decimal(quantity), Decimal(price), Decimal(fee), assets(symbol)
        self.ledger.mark(symbol, price)
        fee_asset = fee_asset or quote
        worth = fee * Decimal(fee_price or {quote: 1, base: price}[fee_asset])
        trade = str(next(self._ids))
        return Fill(trade, order, self.now, symbol, side, quantity, price, quantity * price, fee, fee_asset, worth)

    def trade(self, role, side, symbol, quantity, price, *fee):
        order = Order(client_id(self.ledger.id, next(self._ids)), symbol, side, Decimal(quantity))
        fill = self.fill(side, symbol, quantity, price, *fee, order=order.client_id)
        proposal = Proposal(order, role, "trend", "signal", self.now, fill.price, terms=EntryTerms(fill.price))
        book_fill(self.ledger, Intent(proposal, order), fill)

    def buy(self, *terms):
        self.trade("entry", "buy", *terms)

    def sell(self, *terms):
        self.trade("exit", "sell", *terms)

    def fund(self, symbol, amount):
        book_charge(self.ledger, Payment(str(next(self._ids)), self.now, symbol, Decimal(amount)))

    def transfer(self, asset, amount):
        apply_transfer(self.ledger, self.settings, str(next(self._ids)), asset, Decimal(amount), self.now)

    def report(self, method="fifo"):
        opening = opening_holdings(self.ledger, self.settings)
        return tax_report(self.ledger, self.settings, self.journal, opening, method)
