"""The state of one desk's money and orders."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal

from steadyhand.model.account import AccountRecord
from steadyhand.model.allocation_state import AllocationState
from steadyhand.model.cursors import Cursors
from steadyhand.model.instrument import Instrument
from steadyhand.model.intent import TRANSITIONS, WORKING, Intent, IntentState, OrderRole
from steadyhand.model.journal import Event, JournalEntry
from steadyhand.model.money import ONE, SATOSHI, ZERO, round_down
from steadyhand.model.position import Position, TrackRecord
from steadyhand.model.records import changed, record
from steadyhand.model.risk_state import EntryBlock, RiskState, Watermarks
from steadyhand.model.timeframe import DAY, epoch
from steadyhand.model.universe_state import UniverseState
from steadyhand.settings.desk import Settings


@record
class Units:
    """A desk's shares, as in a fund. It opens with one, and a transfer buys or sells some at their present value."""

    count: Decimal
    last_value: Decimal
    """One unit's value at the latest transfer. It stands while there are no units."""


@dataclass(slots=True)
class Ledger:
    """A desk's money, positions and orders. It changes in place, and only inside a store's `edit`.

    A perpetual is booked like a spot trade: a buy takes its whole value from `cash` and a short adds it. Equity is then
    cash plus positions in every case, with no division to round. `holdings` gives the venue's view of the same thing.
    """

    id: str
    currency: str
    opened: datetime
    instruments: dict[str, Instrument]
    capital: Decimal = ZERO
    """The equity when the ledger was opened."""
    withdrawn: Decimal = ZERO
    """The value of what the owner has taken from the desk since then, less what the owner has added."""
    opening_prices: dict[str, Decimal] = field(default_factory=dict)
    """Each asset's price when the ledger was opened. A ledger from version 0.1.0 has none."""
    units: Units | None = None
    """None until the first transfer."""
    retired: datetime | None = None
    """The time at which the owner ended the desk for good."""
    cash: dict[str, Decimal] = field(default_factory=dict)
    positions: dict[str, Position] = field(default_factory=dict)
    dust: dict[str, Decimal] = field(default_factory=dict)
    """The remainders of closed positions that are too small to sell, by asset."""
    core: dict[str, Decimal] = field(default_factory=dict)
    """The core holdings, which the rebalancer trades. `cash`, `positions` and `dust` are the trading book."""
    marks: dict[str, Decimal] = field(default_factory=dict)
    prices: dict[str, Decimal] = field(default_factory=dict)
    """The latest price of each asset, in the desk's currency. `marks` has that of each symbol, in its quote."""
    unpriced: list[str] = field(default_factory=list)
    """The symbols that a live market gave no price for in the latest cycle, so that their marks are old."""
    records: dict[str, TrackRecord] = field(default_factory=dict)

    risk: RiskState = field(default_factory=RiskState)
    allocation: AllocationState = field(default_factory=AllocationState)
    account: AccountRecord = field(default_factory=AccountRecord)
    cursors: Cursors = field(default_factory=Cursors)
    universe: UniverseState = field(default_factory=UniverseState)

    intents: dict[str, Intent] = field(default_factory=dict)
    """The orders that are still working, and any ended one that the edit asked for, by client id."""
    journal: list[JournalEntry] = field(default_factory=list)
    """The entries that this edit adds to the permanent record."""

    def mark(self, symbol: str, price: Decimal) -> None:
        self.marks[symbol] = price
        instrument = self.instruments[symbol]
        if instrument.quote == self.currency:
            self.prices[instrument.base] = price
        elif instrument.base == self.currency:
            self.prices[instrument.quote] = ONE / price
        elif instrument.quote in self.prices and f"{instrument.base}/{self.currency}" not in self.instruments:
            self.prices[instrument.base] = price * self.prices[instrument.quote]

    def rate(self, symbol: str) -> Decimal:
        """Returns the price of the symbol's quote currency in the desk's currency."""
        return self.prices[self.instruments[symbol].quote]

    def value(self, amounts: Mapping[str, Decimal]) -> Decimal:
        total = ZERO
        for asset, amount in amounts.items():
            total += amount * self.prices[asset]
        return total

    def position_value(self, position: Position) -> Decimal:
        symbol = position.symbol
        return position.quantity * self.marks[symbol] * self.prices[self.instruments[symbol].quote]

    def position_pnl(self, position: Position) -> Decimal:
        return position.cash_flow * self.rate(position.symbol) + self.position_value(position)

    def book_equity(self) -> Decimal:
        """Returns the equity of the trading book, without the core holdings. The limits are measured against it."""
        total = self.value(self.cash)
        if self.dust:
            total += self.value(self.dust)
        for position in self.positions.values():
            total += self.position_value(position)
        return total

    def equity(self) -> Decimal:
        return self.book_equity() + self.value(self.core)

    def put_in(self) -> Decimal:
        """Returns the opening capital and every addition, less every removal, each at its value at the time."""
        return self.capital - self.withdrawn

    def profit(self) -> Decimal:
        return self.equity() + self.withdrawn - self.capital

    def unit_value(self, equity: Decimal | None = None) -> Decimal:
        """Returns what the opening capital has become. Returns are measured by this, since no transfer moves it."""
        equity = self.equity() if equity is None else equity
        if self.units is None:
            return equity + self.withdrawn  # Version 0.1.0 added its write-downs back, and counted no units.
        return equity / self.units.count if self.units.count > 0 else self.units.last_value

    def return_pct(self) -> float:
        return float(100 * (self.unit_value() - self.capital) / self.capital) if self.capital else 0.0

    def strategy_pnl(self, strategy: str) -> Decimal:
        closed = self.records.get(strategy)
        running = (self.position_pnl(held) for held in self.positions.values() if held.strategy == strategy)
        return sum(running, closed.pnl if closed else ZERO)

    def holdings(self) -> dict[str, Decimal]:
        """Returns the desk's part of the venue's balances. It is negative in an asset that only paid fees."""
        total: dict[str, Decimal] = {}
        for amounts in (self.cash, self.dust, self.core):
            for asset, amount in amounts.items():
                credit(total, asset, amount)
        for position in self.positions.values():
            instrument = self.instruments[position.symbol]
            if instrument.perpetual:
                credit(total, instrument.quote, position.cost)
            else:
                credit(total, instrument.base, position.quantity)
        return {asset: amount for asset, amount in total.items() if amount}

    def working(self, symbol: str, role: OrderRole) -> Intent | None:
        for intent in self.intents.values():
            if intent.order.symbol == symbol and intent.proposal.role == role and intent.state in WORKING:
                return intent
        return None

    def save_intent(self, intent: Intent) -> Intent:
        self.intents[intent.order.client_id] = intent
        self.journal.append(intent)
        return intent

    def transition(self, intent: Intent, state: IntentState, note: str = "", **changes: object) -> Intent:
        """Saves the intent with the changes, and in its new state unless that would undo what is already known."""
        if state in TRANSITIONS[intent.state]:
            return self.save_intent(changed(intent, state=state, note=note, **changes))
        return self.save_intent(changed(intent, **changes) if changes else intent)

    def log_event(self, time: datetime, kind: str, message: str, *, alert: bool = False) -> None:
        self.journal.append(Event(time, kind, message, alert))

    def block_entries(self, key: str, block: EntryBlock, now: datetime) -> None:
        """Blocks entries under `key`, and alerts if they were not blocked already."""
        if key not in self.risk.blocks:
            self.log_event(now, block.code, block.message, alert=True)
        self.risk.blocks[key] = block


def credit(amounts: dict[str, Decimal], asset: str, amount: Decimal) -> None:
    amounts[asset] = amounts.get(asset, ZERO) + amount


def open_ledger(
    ledger_id: str, settings: Settings, instruments: dict[str, Instrument], marks: Mapping[str, Decimal], now: datetime
) -> Ledger:
    """Creates a ledger. With a rebalancer, coins are core holdings, and the trading book gets its share in cash."""
    currency = settings.currency
    ledger = Ledger(ledger_id, currency, now, instruments, prices={currency: ONE})
    for symbol in sorted(marks, key=lambda symbol: instruments[symbol].quote != currency):
        ledger.mark(symbol, marks[symbol])
    ledger.cash = dict(settings.capital)
    ledger.capital = ledger.value(ledger.cash)
    ledger.opening_prices = dict(ledger.prices)
    if share := settings.rebalancing.capital_pct:
        trading = min(ledger.cash.get(currency, ZERO), round_down(ledger.capital * (100 - share) / 100, SATOSHI))
        ledger.core, ledger.cash = ledger.cash, {currency: trading}
        credit(ledger.core, currency, -trading)
    equity = ledger.book_equity()
    ledger.risk = RiskState(Watermarks(equity, equity, equity, equity), day=epoch(now) // DAY)
    return ledger
