"""Every version of the presets `trend` and `broad` that was tried while their settings were chosen.

The more were tried, the less the chosen one's result means, so the results page lists them all. Add any new try here.
"""

from dataclasses import dataclass

DEFAULT = "trend"
CHOSEN_ON = "Binance's candles of BTC, ETH and XRP from 2019 to 2023"

_NO_LOSS_LIMITS = {
    "daily_loss_pct": 100,
    "weekly_loss_pct": 100,
    "half_size_drawdown_pct": 100,
    "close_only_drawdown_pct": 100,
    "max_drawdown_pct": 100,
    "max_losses_in_a_row": 0,
}


@dataclass(frozen=True, slots=True)
class Variant:
    window: int
    volatility_target_pct: int
    band: float
    stop_atr: int
    halves_in_drawdown: bool = False
    loss_limits: bool = True
    trailing_pct: int | None = None

    @property
    def keys(self) -> dict[str, object]:
        """The variant as a config's keys."""
        own = {"window": self.window, "volatility_target_pct": self.volatility_target_pct, "band": self.band}
        return {
            "parameters": {DEFAULT: own},
            "sizing": {
                "stop_atr": self.stop_atr,
                "by_drawdown": self.halves_in_drawdown,
                "trailing_pct": self.trailing_pct,
            },
            "risk": {} if self.loss_limits else _NO_LOSS_LIMITS,
        }


CHOSEN = Variant(30, 60, 0.25, 6)

NEIGHBOURS = (
    CHOSEN,
    Variant(30, 60, 0.25, 6, loss_limits=False),
    Variant(30, 60, 0.25, 6, halves_in_drawdown=True),
    *(Variant(window, 60, 0.25, 6) for window in (18, 24, 36, 42)),
    Variant(30, 100, 0.25, 6),
    *(Variant(30, 60, band, 6) for band in (0.1, 0.35)),
    *(Variant(30, 60, 0.25, stop) for stop in (4, 8)),
)
"""The preset, and those that differ from it in one setting."""

VARIANTS = (
    *NEIGHBOURS,
    Variant(30, 60, 0.1, 4, halves_in_drawdown=True),
    Variant(30, 60, 0.1, 4, halves_in_drawdown=True, loss_limits=False),
    *(Variant(30, 60, 0.1, stop) for stop in (3, 4, 8)),
    *(Variant(30, target, 0.1, 6) for target in (40, 1000)),
    *(Variant(window, 60, 0.1, 6) for window in (18, 42)),
    Variant(30, 60, 0.1, 6, trailing_pct=15),
    *(Variant(window, 100, 0.25, 6) for window in (18, 24, 36, 42)),
    *(Variant(30, 100, 0.25, stop) for stop in (4, 8)),
    Variant(30, 100, 0.25, 6, loss_limits=False),
    *(Variant(window, 100, 0.25, 6, halves_in_drawdown=True) for window in (18, 24, 30, 36, 42)),
    Variant(30, 100, 0.25, 5, halves_in_drawdown=True),
)

BROAD = "broad"
BROAD_CHOSEN_ON = "Binance's candles of 16 large coins from 2019 to 2023, and of about 180 from 2021 to September 2022"
BROAD_SKETCHES = 15
BROAD_SKETCHED = (
    "They differed in the length of a bar, the windows, the part that BTC's trend plays, and how the budget is shared. "
    "On the 16 coins they had Sharpe ratios from 1.56 to 1.81, and drawdowns from 8% to 22%."
)
"""The sketches were rough studies outside the backtest, without stops or limits, so no run repeats them."""

BROAD_VARIANTS: dict[str, dict[str, float]] = {
    **{f"`window_days` {days}": {"window_days": days} for days in (5, 6, 8, 9, 10)},
    "`follow_btc` 0": {"follow_btc": 0},
    "`risk_budget_pct` 30": {"risk_budget_pct": 30},
}
"""The parameters in which each differs from the preset."""
BROAD_TRIED = BROAD_SKETCHES + 1 + len(BROAD_VARIANTS)
