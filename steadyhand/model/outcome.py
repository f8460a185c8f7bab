"""What became of a request to trade: a signal, its stop or target, or one leg of a rebalance."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from steadyhand.model.signal import Signal

SkipCode = Literal[
    "outscored", "not_owner", "outside_mandate", "no_score", "short_on_spot", "expired", "no_stop", "fixed_stake",
    "small_change", "size_reached", "below_minimum", "order_in_flight", "stop_ignored", "target_ignored",
    "no_position", "not_traded", "risk_per_trade", "position_limit", "mandate_position",
    "exposure_limit", "mandate_capital", "no_cash", "venue_filter", "slice", "illiquid",
    "rebalanced_today", "degraded", "no_market", "agent_failed", "not_sent", "refused", "not_filled",
]  # fmt: skip


@dataclass(slots=True)
class Outcome:
    """How one request to trade ended. `met` means that it asked for what was already so."""

    symbol: str
    strategy: str
    kind: Literal["met", "order", "veto", "skip"]
    message: str
    code: str | None = None
    """The reason of a skip, the first rule that a vetoed order failed, or the limit that cut an order."""

    def __str__(self) -> str:
        return f"{self.strategy}: {self.kind}{f' ({self.code})' if self.code else ''}: {self.message}"


def skip_codes(outcomes: Iterable[Outcome]) -> list[str]:
    return [outcome.code for outcome in outcomes if outcome.kind == "skip" and outcome.code]


def met(symbol: str, strategy: str) -> Outcome:
    return Outcome(symbol, strategy, "met", "it asks for what is already so")


def skipped(symbol: str, strategy: str, code: SkipCode, message: str) -> Outcome:
    return Outcome(symbol, strategy, "skip", message, code)


def skip_of(signal: Signal, code: SkipCode, message: str) -> Outcome:
    return skipped(signal.symbol, signal.strategy, code, message)
