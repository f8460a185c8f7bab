"""Positions, the trades that they become, and what a strategy's trades add up to."""

from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from math import sqrt

from steadyhand.model.money import ONE, ZERO, plain, rounded_price
from steadyhand.model.records import Changing, record
from steadyhand.model.timeframe import epoch

MANUAL = "manual"
"""The strategy of a position that the operator opened."""
PRICE_PRECISION = Decimal("1e-12")
_FUNDING_PRECISION = Decimal("1e-16")


@dataclass(frozen=True, slots=True)
class ManualStop:
    """The stop that the operator last set for a position."""

    price: Decimal
    replaced: Decimal
    """The last stop that the desk had set by itself before."""
    time: datetime


@dataclass(frozen=True)
class Position(Changing):
    """A holding of the trading book. Amounts are in the symbol's quote currency."""

    symbol: str
    strategy: str
    opened: datetime
    entry_id: str
    """The client id of the order that opened it."""
    quantity: Decimal
    """The amount held of the base asset. It is negative for a short position."""
    cost: Decimal
    """What the quantity still held cost, with the same sign."""
    stop: Decimal
    first_stop: Decimal
    target: Decimal | None = None
    close_by: datetime | None = None
    exposure: float = 1.0
    """The target that its strategy last traded to."""
    cash_flow: Decimal = ZERO
    """Everything received less everything paid so far, fees and funding included."""
    fees: Decimal = ZERO
    entered: Decimal = ZERO
    entered_value: Decimal = ZERO
    exited: Decimal = ZERO
    exited_value: Decimal = ZERO
    unfilled: Decimal = ZERO
    """The quantity still missing from `exposure` after a cut or a partial fill. It is negative if too much is held."""
    tag: str = ""
    """The tag of the signal that opened it."""
    fills: int = 1
    """How many orders have opened it, added to it or closed a part of it, however the venue split them."""
    best_price: Decimal = ZERO
    """The highest high of the closed bars since it opened, or the lowest low for a short, and at worst its entry."""
    bars_held: int = 0
    """How many bars have closed since it opened. It is counted in the copy that a user's strategy is given."""
    adjusted: datetime | None = None
    """The time of the decision that last moved its stop or target."""
    stop_tag: str = ""
    target_tag: str = ""
    """These are the tags of the adjustments that set the stop and the target, and become the exit's tag."""
    manual_stop: ManualStop | None = None

    @property
    def direction(self) -> int:
        return 1 if self.quantity > ZERO else -1

    @property
    def entry_price(self) -> Decimal:
        """What each unit that is still held cost."""
        return self.cost / self.quantity

    def bars_closed_by(self, time: datetime, bar_seconds: int) -> int:
        """Returns how many bars have closed since it opened, the bar of its entry included."""
        return max(0, epoch(time) // bar_seconds - epoch(self.opened) // bar_seconds)

    @property
    def held_exposure(self) -> float:
        """The exposure that is really held, which differs from `exposure` while something is unfilled."""
        whole = abs(self.quantity) + self.unfilled
        return self.exposure * float(abs(self.quantity) / whole) if whole > 0 else self.exposure


def average_entry(position: Position) -> Decimal:
    """Returns the average price of all of a position's entry fills, which its trade will have as the entry price."""
    price = position.entered_value / position.entered if position.entered else position.entry_price
    return rounded_price(price, PRICE_PRECISION)


def funding_of(perpetual: Position, direction: int) -> Decimal:
    """Returns the funding that a perpetual has received: the part of its cash flow that is no fill's and no fee's."""
    traded = direction * (perpetual.exited_value - perpetual.entered_value)
    return Decimal(plain((perpetual.cash_flow - traded + perpetual.fees).quantize(_FUNDING_PRECISION)))


@record
class ProfitParts:
    """An open position's profit in the desk's currency, which is `unrealized + realized - fees + funding`."""

    unrealized: Decimal
    """The quantity held, times the move from the average entry to the latest price."""
    realized: Decimal
    """What its partial exits gained over the average entry, before fees."""
    fees: Decimal
    funding: Decimal

    def terms(self) -> dict[str, Decimal]:
        """Returns the amounts that add up to the profit, by the words that follow them, without those that are zero."""
        others = {"from earlier exits": self.realized, "in fees": -self.fees, "in funding": self.funding}
        return {"on what is held": self.unrealized} | {name: amount for name, amount in others.items() if amount}


@record
class Trade:
    """A position from flat to flat. `pnl` is after `fees` and `funding`, and all three are in the desk's currency."""

    symbol: str
    strategy: str
    direction: int
    opened: datetime
    closed: datetime
    entry_id: str
    quantity: Decimal
    entry_price: Decimal
    exit_price: Decimal
    first_stop: Decimal
    pnl: Decimal
    fees: Decimal
    return_pct: float
    exit_reason: str
    entry_tag: str = ""
    exit_tag: str = ""
    """The tag of the signal that closed it, or of the one that set the stop or target which did."""
    funding: Decimal = ZERO
    """The funding that was booked while it was open: negative when the desk paid."""
    rate: Decimal = ONE
    """The price of the symbol's quote currency in the desk's, at the close."""

    @property
    def gross_pnl(self) -> Decimal:
        """The profit before fees and funding."""
        return self.pnl + self.fees - self.funding


@dataclass(frozen=True, slots=True)
class TrackRecord:
    """One strategy's closed trades."""

    trades: int = 0
    wins: int = 0
    pnl: Decimal = ZERO
    return_sum: float = 0.0
    return_squares: float = 0.0
    drawdown: float = 0.0
    """How far the strategy's profit was below its best after its last trade, as a share of the book's equity."""
    best_pnl: Decimal = ZERO

    @property
    def sharpe(self) -> float:
        """The mean of its trades' returns over their standard deviation; zero until that is known."""
        if self.trades < 2:
            return 0.0
        mean = self.return_sum / self.trades
        variance = (self.return_squares - self.trades * mean * mean) / (self.trades - 1)
        return mean / sqrt(variance) if variance > 1e-18 else 0.0
