"""Ready-made desks. A config file overrides any key of its preset."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

FEES_PCT = {"Binance": Decimal("0.1"), "Kraken": Decimal("0.8")}
"""The taker fees of the entry tiers, at which presets are judged."""


@dataclass(frozen=True, slots=True)
class Preset:
    summary: str
    keys: dict[str, object]
    lost_at: tuple[str, ...] = ()
    """The exchanges at whose fees the preset lost money in docs/results.md. A test checks that they agree."""


def describe_losses(lost_at: Sequence[str]) -> str:
    fees = " and ".join(f"{exchange}'s" for exchange in lost_at)
    return f"lost money at {fees} fees" if lost_at else "did not lose money overall"


_MAJORS = ["BTC/USDT", "ETH/USDT", "XRP/USDT"]
# BTC and ETH are correlated above the threshold on four days in five, so the rule would only halve everything.
_UNCORRELATED = {"limit_correlation": False}

PRESETS = {
    "trend": Preset(
        "breakouts over five horizons, scaled to a volatility target",
        {
            "symbols": _MAJORS,
            "strategies": ["trend"],
            "risk": _UNCORRELATED,
            # Trends tend to start during a drawdown, so half size there would halve the recovery.
            "sizing": {"by_confidence": False, "by_regime": False, "by_drawdown": False, "stop_atr": 6},
        },
    ),
    "thirds": Preset(
        "a third each in BTC, XRP and USDT with 70% of the capital, and the neutral trader with the rest",
        {
            "symbols": ["BTC/USDT", "XRP/USDT", "XRP/BTC"],
            "strategies": ["trader"],
            "rebalancing": {"capital_pct": 70, "targets": {"BTC": 1, "XRP": 1, "USDT": 1}},
        },
    ),
    "swarm": Preset(
        "six z-score agents under a softmax gate",
        {"symbols": _MAJORS, "strategies": ["swarm"], "risk": _UNCORRELATED},
        lost_at=("Kraken",),
    ),
    "arbitrated": Preset(
        "momentum, funding, swarm and trend, each under a mandate",
        {
            "symbols": _MAJORS,
            "strategies": ["momentum", "funding", "swarm", "trend"],
            "mandates": {
                "momentum": {"capital_pct": 30, "daily_loss_pct": 2},
                "funding": {"capital_pct": 20, "daily_loss_pct": 1},
                "swarm": {"capital_pct": 30, "daily_loss_pct": 2},
                "trend": {"capital_pct": 60},
            },
        },
        lost_at=("Kraken",),
    ),
    "council": Preset(
        "three trader styles, by their rules or by models, under a gate that learns",
        {"symbols": _MAJORS, "strategies": ["council"]},
        lost_at=("Kraken",),
    ),
}
