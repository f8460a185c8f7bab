"""Positions, the trades that they become, and what a strategy's trades add up to."""

from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from math import sqrt

from steadyhand.model.money import ZERO
from steadyhand.model.records import Changing, record
from steadyhand.model.timeframe import epoch

MANUAL = "manual"
"""The strategy of a position that the operator opened."""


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
        return self.cost / self.quantity

    def bars_closed_by(self, time: datetime, bar_seconds: int) -> int:
        """Returns how many bars have closed since it opened, the bar of its entry included."""
        return max(0, epoch(time) // bar_seconds - epoch(self.opened) // bar_seconds)

    @property
    def held_exposure(self) -> float:
        """The exposure that is really held, which differs from `exposure` while something is unfilled."""
        whole = abs(self.quantity) + self.unfilled
        return self.exposure * float(abs(self.quantity) / whole) if whole > 0 else self.exposure


@record
class Trade:
    """A position from flat to flat. `pnl` is after fees and funding; it and `fees` are in the desk's currency."""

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
