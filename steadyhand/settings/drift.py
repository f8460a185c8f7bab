"""How a desk is set against the backtest of the same days."""

from decimal import Decimal

from pydantic import Field

from steadyhand.settings.section import Percent, Section


class DriftSettings(Section):
    daily: bool = True
    """Whether the desk measures its drift once a day, for the overview and the alert."""
    days: int = Field(30, ge=1, le=36_500)
    """How many of the latest days are compared."""
    alert_pct: Percent = Decimal(1)
    """The gap in profit, either way and in percent of equity, that is an alert if it lasts."""
    alert_days: int = Field(3, ge=0, le=365)
    """On how many daily measurements in a row the gap must be that wide. 0 turns the alert off."""
    least_fills: int = Field(20, ge=1, le=1_000_000)
    """The fewest fills from which a cost is suggested."""
