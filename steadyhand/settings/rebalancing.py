"""The settings of the rebalancer, which keeps the core holdings at their target weights."""

from decimal import Decimal

from pydantic import Field

from steadyhand.settings.section import Percent, Positive, Section


class Rebalancing(Section):
    capital_pct: Decimal = Field(Decimal(0), ge=0, le=100)
    """The share of the capital that is core holdings. 0 turns the rebalancer off."""
    targets: dict[str, Positive] = {}
    """Each asset's weight: `{ BTC = 1, XRP = 1, USDT = 1 }` is a third each."""
    low_drift_pct: Percent = Decimal(5)
    """The drift from a target weight, in percentage points, that starts a rebalance."""
    medium_drift_pct: Percent = Decimal(10)
    """The drift from which a rebalance is reported as `MEDIUM`."""
    high_drift_pct: Percent = Decimal(15)
    """The drift from which a rebalance is `HIGH`, and the cycle's entries are vetoed."""
    max_asset_pct: Percent = Decimal(60)
    """The share of the core holdings above which one asset also makes a rebalance `HIGH`."""
    slice_pct: Percent = Decimal(20)
    """The largest order, as a share of the core holdings. The rest follows on later bars."""
