"""Limits, sizing and mandates."""

from decimal import Decimal
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from steadyhand.settings.section import Percent, Positive, Section

Weekday = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
Hour = Annotated[int, Field(ge=0, le=24)]
Exposure = Annotated[Decimal, Field(gt=0, le=300)]


def _not_a_fraction(percent: Decimal) -> Decimal:
    if percent < Decimal("0.5"):
        raise ValueError(f"is in percent and at least 0.5: if {percent} is a fraction, write {float(percent * 100):g}")
    return percent


LossLimit = Annotated[Percent, AfterValidator(_not_a_fraction)]


class Limits(Section):
    risk_per_trade_pct: Percent = Decimal(1)
    """What a position may lose at its stop, of the trading book's equity."""
    max_position_pct: Exposure = Decimal(20)
    """The value of one position, of the trading book's equity."""
    max_exposure_pct: Exposure = Decimal(60)
    """The value of all positions, netted by asset."""
    max_positions: int | None = Field(None, ge=1)
    """The number of open positions, of all strategies together. There is no limit unless it is set."""
    leverage: int = Field(1, ge=1, le=3)
    """On perpetuals, a position's value over its isolated margin. It does not widen the limits above."""
    max_bar_volume_pct: Percent = Decimal(1)
    """An order's size, of the last bar's volume."""
    price_cap_pct: Decimal = Field(Decimal("0.5"), gt=0, le=10)
    """How far from the decision's price an entry may fill."""
    limit_correlation: bool = True
    """One correlated position halves an entry, and two block it."""
    correlation_threshold: float = Field(0.8, gt=0, le=1)
    """The correlation of returns from which two symbols count as correlated."""
    correlation_days: int = Field(30, ge=1, le=365)
    """The span over which correlation is measured."""
    daily_loss_pct: LossLimit = Decimal(3)
    """After this loss, no entries until the UTC day ends."""
    weekly_loss_pct: LossLimit = Decimal(10)
    """After this loss, no entries until Monday, UTC."""
    half_size_drawdown_pct: LossLimit = Decimal(5)
    """From this drawdown, entries are half the size."""
    close_only_drawdown_pct: LossLimit = Decimal(8)
    """From this drawdown, no entries."""
    max_drawdown_pct: LossLimit = Decimal(10)
    """At this drawdown the desk halts until `reset`."""
    auto_reset_days: int = Field(30, ge=0, le=3650)
    """Lifts a halt or close-only state that a drawdown set, after this long. 0 never does."""
    max_losses_in_a_row: int = Field(5, ge=0)
    """This many losing trades start a cooldown. 0 is off."""
    cooldown_minutes: int = Field(60, ge=0, le=525_600)
    """The cooldown, which is at least one bar."""
    entry_interval_minutes: int = Field(30, ge=0, le=525_600)
    """The least time between entries in one symbol."""
    max_entries_per_day: int = Field(20, ge=1)
    """Entries in a UTC day."""
    trading_hours: tuple[Hour, Hour] = (0, 24)
    """Entries from the first UTC hour until the second; `[22, 6]` spans midnight."""
    trading_days: tuple[Weekday, ...] = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
    """The UTC weekdays with entries."""


class Sizing(Section):
    stake: Positive | None = None
    """A fixed value for each entry by a signal, with no factors. Without it, the risk per trade sets the size."""
    min_change_pct: Decimal | None = Field(None, ge=0, le=100)
    """The smallest change of an open position that is traded, as a share of it. Closing always is.

    Unless it is set, it is 25 for signals, and 5 for targets and `adjust`.
    """
    by_confidence: bool = True
    """Half size under a confidence of 0.70, three quarters under 0.85."""
    by_regime: bool = True
    """Three quarters in a range; half in high volatility or an unknown regime."""
    by_drawdown: bool = True
    """Half size from `half_size_drawdown_pct`."""
    by_degradation: bool = True
    """Half size at degradation level 1."""
    stop_atr: Decimal = Field(Decimal(3), gt=0, le=100)
    """The stop's distance in ATRs, for a signal without a stop of its own."""
    stop_pct: Decimal | None = Field(None, gt=0, lt=100)
    """A fixed distance for that stop instead."""
    trailing_pct: Decimal | None = Field(None, gt=0, lt=100)
    """The guard keeps the stop within this distance of the best price."""
    entry_order: Literal["immediate", "limit"] = "immediate"
    """A `limit` entry rests, so it can fill, and lie without a stop, while no worker is up."""
    limit_timeout_minutes: int = Field(60, ge=1, le=1440)
    """When a resting order is cancelled."""


class Mandate(Section):
    """What one strategy may do. Percentages are of the trading book's equity, and the desk's limits still apply."""

    active: bool = True
    """False lets it manage its positions and open none."""
    weight: float = Field(1.0, ge=0, le=1000)
    """Multiplies its score in arbitration."""
    symbols: tuple[str, ...] | None = None
    """The symbols that it may enter, if not all."""
    capital_pct: Exposure | None = None
    """The value of all its positions."""
    max_position_pct: Exposure | None = None
    """The value of one of its positions."""
    daily_loss_pct: LossLimit | None = None
    """After this loss it opens nothing until the UTC day ends."""
    max_drawdown_pct: LossLimit | None = None
    """At this fall from its best profit it opens nothing until a reset."""
    least_confidence: float | None = Field(None, ge=0, le=1)
    """The least confidence of an entry, if not the strategy's own."""
    least_reward_to_risk: float | None = Field(None, ge=0, le=100)
    """The least distance of a target over that of the stop, if not the strategy's own."""

    def allows(self, symbol: str) -> bool:
        return self.active and (self.symbols is None or symbol in self.symbols)
