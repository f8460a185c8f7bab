"""The three traders: what each may propose, its plain rule, and the limits on its pitches."""

from dataclasses import dataclass
from typing import Literal

from steadyhand.strategies.agent import Reading
from steadyhand.strategies.regime import TrendName

Action = Literal["LONG", "SHORT", "HOLD", "CLOSE"]
STOP_ATRS = 2.0
TARGET_MARGIN = 1.25
FARTHEST_TARGET = 10
"""In multiples of the price. Without it, any stop would pass the reward to risk beside a fantastic target."""


@dataclass(frozen=True, slots=True)
class Style:
    name: str
    position: float
    """Its largest exposure."""
    least_confidence: float
    least_reward_to_risk: float
    temperament: str


CONSERVATIVE = Style("conservative", 0.5, 0.70, 3.0, "You protect capital first, and trade only with a clear trend.")
NEUTRAL = Style("neutral", 0.75, 0.60, 2.0, "You weigh reward and risk evenly, and follow the balance of evidence.")
AGGRESSIVE = Style("aggressive", 1.0, 0.55, 1.5, "You act early on momentum, and accept more losing trades for it.")
STYLES = (CONSERVATIVE, NEUTRAL, AGGRESSIVE)


@dataclass(frozen=True, slots=True)
class Pitch:
    """What a trader asks for in one symbol. Nothing in it has been checked against the market."""

    action: Action
    confidence: float
    rationale: str
    size: float = 1.0
    stop: float | None = None
    target: float | None = None
    leverage: float | None = None
    invalidation: str | None = None


@dataclass(frozen=True, slots=True)
class Stance:
    """What a style holds on paper, from the last pitch that passed its limits."""

    exposure: float = 0.0
    """Negative when short."""
    confidence: float = 0.0
    stop: float = 0.0
    target: float = 0.0
    leverage: float | None = None
    rationale: str = ""
    invalidation: str | None = None


FLAT = Stance()
_NO_DIRECTION = Pitch("CLOSE", 0.5, "its rule gives no direction")


def plain_rule(style: Style, close: float, technical: Reading, trend: TrendName) -> Pitch:
    """The style's pitch where there is no model."""
    atr = technical["atr"]
    if style is AGGRESSIVE:
        gap = technical["ema_fast"] - technical["ema_mid"]
        direction, strength = (gap > 0) - (gap < 0), min(1.0, abs(gap) / atr) if atr else 0.0
        rationale = "EMA 9 is above EMA 21" if gap > 0 else "EMA 9 is below EMA 21"
    else:
        direction, strength = int(technical["direction"]), technical["strength"]
        rationale = "the indicators point up" if direction > 0 else "the indicators point down"
        if style is CONSERVATIVE:
            agrees = trend == ("up" if direction > 0 else "down")
            direction, rationale = direction if agrees else 0, rationale + ", as does the regime"
    if not direction:
        return _NO_DIRECTION
    risk = direction * STOP_ATRS * atr
    target = close + risk * TARGET_MARGIN * style.least_reward_to_risk
    return Pitch("LONG" if direction > 0 else "SHORT", 0.5 + 0.4 * strength, rationale, 1.0, close - risk, target)


def veto(style: Style, pitch: Pitch, direction: int, price: float) -> str | None:
    """Why the style may not take this side, judged by the market's price and never by one that a model names."""
    stop, target = pitch.stop, pitch.target
    if stop is None or stop <= 0:
        return "no_stop: an entry needs a stop"
    risk = (price - stop) * direction
    if risk <= 0:
        return f"stop_wrong_side: stop {stop:g} would not protect an entry at {price:g}"
    if target is None or not price / FARTHEST_TARGET <= target <= price * FARTHEST_TARGET:
        return f"no_target: an entry needs a target within a factor of {FARTHEST_TARGET} of {price:g}"
    if (ratio := (target - price) * direction / risk) < style.least_reward_to_risk - 1e-9:
        return f"reward_to_risk: {ratio:.2f} at {price:g} is under {style.least_reward_to_risk:g}"
    if pitch.confidence < style.least_confidence:
        return f"confidence: {pitch.confidence:.2f} is under {style.least_confidence:.2f}"
    if pitch.size <= 0:
        return "no_size: an entry needs a size above zero"
    return None


def take_stance(style: Style, held: Stance, pitch: Pitch | None, price: float) -> tuple[Stance, bool, str | None]:
    """The style's new stance, whether it was freshly argued, and the veto if there was one. None is an abstention."""
    if held.exposure and not min(held.stop, held.target) < price < max(held.stop, held.target):
        held = FLAT
    if pitch is None or pitch.action == "HOLD":
        return held, False, None
    if pitch.action == "CLOSE":
        return FLAT, False, None
    direction = 1 if pitch.action == "LONG" else -1
    if reason := veto(style, pitch, direction, price):
        # A trader that has turned against its position leaves it, even where it may not take the other side.
        return held if held.exposure * direction > 0 else FLAT, False, reason
    assert pitch.stop is not None and pitch.target is not None
    stance = Stance(
        direction * style.position * min(1.0, pitch.size),
        pitch.confidence,
        pitch.stop,
        pitch.target,
        pitch.leverage,
        pitch.rationale,
        pitch.invalidation,
    )
    return stance, True, None
