"""Any sequence of orders, fills, cancels and faults leaves the ledger equal to the exchange."""

import asyncio
from contextlib import AsyncExitStack, suppress
from datetime import timedelta
from decimal import Decimal as D
from unittest.mock import patch

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from steadyhand.clock import wall_time
from steadyhand.errors import Refused, Unavailable
from steadyhand.execution import orders
from steadyhand.execution.guard import guard
from steadyhand.research.backtest import execute
from tests.exchanges.clients import EXCHANGES
from tests.exchanges.server import AFTER
from tests.live.audit import doubled, misbooked
from tests.live.bench import live_bench

pytestmark = pytest.mark.slow

LOSS_LIMITS = ("daily_loss_pct", "weekly_loss_pct", "close_only_drawdown_pct", "max_drawdown_pct")
NOTIONALS = st.integers(200, 900)
SHARES = st.sampled_from([D("0.25"), D("0.6"), D(1)])


class History(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.runner, self.stack, self.hurry = asyncio.Runner(), AsyncExitStack(), timedelta()
        self.run, self.bench = self.runner.run, None
        self.stack.enter_context(patch.object(orders, "POLL_SECONDS", 0.001))
        self.stack.enter_context(patch.object(orders, "wall_time", self.wall_time))

    def wall_time(self):
        """No request here arrives late, so waiting for one to expire can be cut short."""
        self.hurry += timedelta(seconds=2)
        return wall_time() + self.hurry

    @initialize(name=st.sampled_from(list(EXCHANGES)), fee=st.sampled_from(["0.001", "0.0026", "0"]))
    def open(self, name, fee):
        self.exchange = self.stack.enter_context(EXCHANGES[name]())
        self.engine = self.exchange.engine
        self.engine.fee_rate = D(fee)
        self.bench = self.run(
            self.stack.enter_async_context(live_bench(self.exchange, risk=dict.fromkeys(LOSS_LIMITS, 90)))
        )

    def teardown(self):
        try:
            if self.bench:
                self.come_to_rest()
        finally:
            self.run(self.stack.aclose())
            self.runner.close()

    @property
    def price(self):
        return self.engine.markets["ETHUSDT"].price

    def resting_entry(self):
        return self.bench and next((order for order in self.bench.sent("buy") if order.status == "open"), None)

    def ask(self, action, *request, **terms):
        with suppress(Refused):
            verdict = self.run(self.bench.ask(action, self.bench.symbol, *request, **terms))
            return None if verdict.denials else verdict.proposal

    @rule(notional=NOTIONALS)
    def buy(self, notional):
        if proposal := self.ask("buy", notional, self.price * D("0.95")):
            self.run(execute(self.bench.desk, proposal))

    @rule(notional=NOTIONALS)
    def bid(self, notional):
        if proposal := self.ask("buy", notional, self.price * D("0.95"), limit=self.price * D("0.99")):
            self.run(orders.record(self.bench.desk, proposal))
            self.run(orders.send(self.bench.desk, proposal.order.client_id))

    @precondition(lambda self: self.bench and self.bench.position)
    @rule()
    def close(self):
        self.run(execute(self.bench.desk, self.ask("close")))

    @precondition(resting_entry)
    @rule(share=SHARES)
    def fill(self, share):
        self.engine.fill(entry := self.resting_entry(), entry.quantity * share)

    @precondition(lambda self: self.bench and self.bench.ledger.working(self.bench.symbol, "entry"))
    @rule()
    def cancel(self):
        with suppress(Unavailable, Refused):
            self.run(orders.cancel(self.bench.desk, self.bench.ledger.working(self.bench.symbol, "entry").id))

    @precondition(lambda self: self.bench and self.engine.resting)
    @rule()
    def owner_cancels_everything(self):
        for order in list(self.engine.resting.values()):
            self.engine.cancel(order)

    @rule(percent=st.sampled_from([-12, -5.2, -2, 3, 8]))
    def move(self, percent):
        self.bench.move((self.price * (100 + D(str(percent))) / 100).quantize(D("0.01")))

    @rule(share=SHARES)
    def thin_book(self, share):
        shares = iter([share])
        self.engine.depth = lambda order: [order.left * next(shares, 1)]

    @rule(
        fault=st.sampled_from([*AFTER, "drop_request", "503", "refuse"]),
        operation=st.sampled_from(["submit", "stop", "cancel", "lookup", "trades"]),
        times=st.integers(1, 3),
    )
    def spoil(self, fault, operation, times):
        self.exchange.inject(fault, operation, times=times)

    @rule()
    def guard(self):
        """Nobody follows a resting entry here, as if its worker had died."""
        for proposal in self.run(guard(self.bench.desk)).unfinished:
            if proposal.order.kind != "limit":
                self.run(execute(self.bench.desk, proposal))

    @rule()
    def come_to_rest(self):
        self.exchange.faults.clear()
        self.engine.depth = lambda order: [order.left]
        if self.bench.ledger.working(self.bench.symbol, "entry"):
            self.cancel()
        self.guard()
        self.guard()
        self.bench.assert_sound()
        assert not self.bench.events("shortfall")

    @invariant()
    def nothing_is_doubled_invented_or_oversold(self):
        bookings, ledger = self.bench.journal.bookings, self.bench.ledger
        assert not doubled(self.engine)
        assert len(misbooked(self.engine, bookings)) == len(self.engine.trades) - len(bookings)
        assert len(self.engine.stops()) <= 1
        assert self.engine.holding("ETHUSDT") >= 0
        assert all(amount >= 0 for amount in (*ledger.cash.values(), *ledger.dust.values(), self.bench.position))


TestHistory = History.TestCase
TestHistory.settings = settings(
    max_examples=15, stateful_step_count=30, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)
