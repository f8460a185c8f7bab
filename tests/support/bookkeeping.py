"""Fills and funding of a test's choosing, booked into a ledger by the desk's own code."""

import secrets
from datetime import timedelta
from decimal import Decimal

from steadyhand.model.instrument import assets
from steadyhand.model.intent import EntryTerms, Intent, Proposal
from steadyhand.model.orders import Fill, Order, OrderReport, Payment
from steadyhand.portfolio.booking import book_charge, book_report

BNB_PRICE = Decimal(300)


class Bookkeeper:
    def __init__(self, ledger):
        self.ledger, self.start = ledger, ledger.opened - timedelta(days=10)

    def at(self, hour):
        return self.start + timedelta(hours=hour)

    def fill(self, hour, role, side, symbol, quantity, price, fee_asset=None, placed=None):
        """One order with one fill, whose fee is 0.1%. A stop's trigger is its price."""
        quantity, price, (base, quote) = Decimal(quantity), Decimal(price), assets(symbol)
        kind, trigger = ("stop", price) if role == "stop" else ("market", None)
        order = Order(secrets.token_hex(16), symbol, side, quantity, kind, trigger=trigger)
        terms = EntryTerms(price * (1 - order.direction * Decimal("0.1"))) if role == "entry" else None
        reason, decided = "stop" if trigger else "signal", self.at(hour if placed is None else placed)
        intent = Intent(Proposal(order, role, "trend", reason, decided, price, terms=terms), order)
        value, asset = quantity * price, fee_asset or quote
        fee = value / 1000 / {quote: 1, base: price, "BNB": BNB_PRICE}[asset]
        fill = Fill(
            order.client_id[:8], order.client_id, self.at(hour), symbol, side, quantity, price, value,
            round(fee, 12), asset, value / 1000,
        )  # fmt: skip
        self.ledger.mark(symbol, price)
        book_report(self.ledger, intent, OrderReport("venue", "filled", quantity, (fill,)))

    def funding(self, hour, symbol, amount):
        book_charge(self.ledger, Payment(f"at-{hour}", self.at(hour), symbol, Decimal(amount)))
