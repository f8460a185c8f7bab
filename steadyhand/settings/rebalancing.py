"""The core holdings."""

from decimal import Decimal

from pydantic import Field

from steadyhand.settings.section import Percent, Positive, Section


class Rebalancing(Section):
    capital_pct: Decimal = Field(Decimal(0), ge=0, le=100)
    """The share of the capital that is core holdings. 0 turns the rebalancer off."""
    targets: dict[str, Positive] = {}
    """Each asset's weight: `{ BTC = 1, XRP = 1, USDT = 1 }` is a third each."""
    low_drift_pct: Percent = Decimal(5)
    """The distance from a target, in points, that starts a rebalance."""
    medium_drift_pct: Percent = Decimal(10)
    """The distance from which it is reported as `MEDIUM`."""
    high_drift_pct: Percent = Decimal(15)
    """The distance from which it is `HIGH`, and displaces the cycle's entries."""
    max_asset_pct: Percent = Decimal(60)
    """An asset that has drifted above this share also makes it `HIGH`."""
    slice_pct: Percent = Decimal(20)
    """The largest order, of the core holdings. The rest follows on later bars."""
