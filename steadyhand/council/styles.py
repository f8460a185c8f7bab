"""The trader styles: their limits, the rule that each follows without a model, and how a pitch is checked."""

from dataclasses import replace
from math import copysign
from typing import Literal

from steadyhand.model.money import told_apart
from steadyhand.model.records import record
from steadyhand.settings.council import BuiltInStyle, StyleSettings
from steadyhand.strategies.agent import Reading
from steadyhand.strategies.regime import TrendName

Action = Literal["LONG", "SHORT", "HOLD", "CLOSE"]
STOP_ATRS = 2.0
TARGET_MARGIN = 1.25
MAX_TARGET_FACTOR = 10
"""The farthest target, as a multiple of the price. A fantastic one would let any stop pass the reward to risk."""


@record
class Style:
    name: str
    max_exposure: float
    least_confidence: float
    least_reward_to_risk: float
    temperament: str
    rule: BuiltInStyle
    """The built-in style whose rule it follows on a desk without models."""


CONSERVATIVE = Style(
    "conservative", 0.5, 0.70, 3.0, "You protect capital first, and trade only with a clear trend.", "conservative"
)
NEUTRAL = Style(
    "neutral", 0.75, 0.60, 2.0, "You weigh reward and risk evenly, and follow the balance of evidence.", "neutral"
)
AGGRESSIVE = Style(
    "aggressive", 1.0, 0.55, 1.5, "You act early on momentum, and accept more losing trades for it.", "aggressive"
)
STYLES = (CONSERVATIVE, NEUTRAL, AGGRESSIVE)


def configured_style(name: str, table: StyleSettings) -> Style:
    """Returns a built-in style with the owner's changes, or the owner's own."""
    like = next((style for style in STYLES if style.name == (table.like or name)), NEUTRAL)
    limits = table.model_dump(include={"max_exposure", "least_confidence", "least_reward_to_risk"}, exclude_none=True)
    return replace(
        like, name=name, temperament=table.instructions.text if table.instructions else like.temperament, **limits
    )


@record
class Pitch:
    """What a trader proposes for one symbol on one bar. Nothing in it has been checked against the market."""

    action: Action
    confidence: float
    rationale: str
    size: float = 1.0
    stop: float | None = None
    target: float | None = None
    leverage: float | None = None
    invalidation: str | None = None
    """What would prove it wrong, in words. Only replies to release 0.1.0's prompt have this."""
    invalid_at: float | None = None
    """The price past which a close proves it wrong."""
    persuaded_by: str | None = None
    """In a debate, the trader whose argument it says has changed its mind."""


@record
class Stance:
    """The position that a style holds on paper, from its last pitch that passed its limits."""

    exposure: float = 0.0
    """The share of the position limit that is held, which is negative for a short."""
    confidence: float = 0.0
    stop: float = 0.0
    target: float = 0.0
    leverage: float | None = None
    rationale: str = ""
    invalidation: str | None = None
    invalid_at: float | None = None


FLAT = Stance()
_NO_DIRECTION = Pitch("CLOSE", 0.5, "its rule gives no direction")


def rule_based_pitch(style: Style, close: float, technical: Reading, trend: TrendName) -> Pitch:
    """Returns the style's pitch on a desk that has no models."""
    atr = technical["atr"]
    if style.rule == "aggressive":
        gap = technical["ema_fast"] - technical["ema_mid"]
        direction, strength = (gap > 0) - (gap < 0), min(1.0, abs(gap) / atr) if atr else 0.0
        rationale = "EMA 9 is above EMA 21" if gap > 0 else "EMA 9 is below EMA 21"
    else:
        direction, strength = int(technical["direction"]), technical["strength"]
        rationale = "the indicators point up" if direction > 0 else "the indicators point down"
        if style.rule == "conservative":
            agrees = trend == ("up" if direction > 0 else "down")
            direction, rationale = direction if agrees else 0, rationale + ", as does the regime"
    if not direction:
        return _NO_DIRECTION
    risk = direction * STOP_ATRS * atr
    target = close + risk * TARGET_MARGIN * style.least_reward_to_risk
    return Pitch("LONG" if direction > 0 else "SHORT", 0.5 + 0.4 * strength, rationale, 1.0, close - risk, target)


def veto_reason(style: Style, pitch: Pitch, direction: int, price: float) -> str | None:
    """Returns why the style may not make this entry, judged by the market's price and never by a model's."""
    stop, target = pitch.stop, pitch.target
    if stop is None or stop <= 0:
        return "no_stop: an entry needs a stop"
    risk = (price - stop) * direction
    if risk <= 0:
        return f"stop_wrong_side: stop {stop:g} would not protect an entry at {price:g}"
    if target is None or not price / MAX_TARGET_FACTOR <= target <= price * MAX_TARGET_FACTOR:
        return f"no_target: an entry needs a target within a factor of {MAX_TARGET_FACTOR} of {price:g}"
    if (ratio := (target - price) * direction / risk) < style.least_reward_to_risk - 1e-9:
        shown, _ = told_apart(ratio, style.least_reward_to_risk)
        return f"reward_to_risk: {shown} at {price:g} is under {style.least_reward_to_risk:g}"
    if pitch.invalid_at and (price - pitch.invalid_at) * direction <= 0:
        return f"invalid_already: the close of {price:g} is not inside its invalidation at {pitch.invalid_at:g}"
    if pitch.confidence < style.least_confidence:
        return "confidence: {} is under {}".format(*told_apart(pitch.confidence, style.least_confidence))
    if pitch.size <= 0:
        return "no_size: an entry needs a size above zero"
    return None


def level_reached(held: Stance, price: float) -> str | None:
    """Says which of its levels ends a stance at this close, if one does."""
    if not held.exposure:
        return None
    side = 1 if held.exposure > 0 else -1
    for name, level, sign in (
        ("stop", held.stop, 1),
        ("invalidation", held.invalid_at, 1),
        ("target", held.target, -1),
    ):
        if level is not None and (price - level) * side * sign <= 0:
            return f"the close of {price:g} reached its {name} at {level:g}"
    return None


def next_stance(style: Style, held: Stance, pitch: Pitch | None, price: float) -> tuple[Stance, bool, str | None]:
    """Returns the new stance, whether this pitch set it, and any veto. A pitch of None is an abstention."""
    if level_reached(held, price):
        held = FLAT
    elif abs(held.exposure) > style.max_exposure:
        held = replace(held, exposure=copysign(style.max_exposure, held.exposure))
    if pitch is None or pitch.action == "HOLD":
        return held, False, None
    if pitch.action == "CLOSE":
        return FLAT, False, None
    direction = 1 if pitch.action == "LONG" else -1
    if reason := veto_reason(style, pitch, direction, price):
        # A trader that has turned against its position leaves it, even where it may not take the other side.
        return held if held.exposure * direction > 0 else FLAT, False, reason
    assert pitch.stop is not None and pitch.target is not None
    exposure = direction * style.max_exposure * min(1.0, pitch.size)
    words = f"a close {'below' if direction > 0 else 'above'} {pitch.invalid_at:g}" if pitch.invalid_at else None
    terms = (pitch.confidence, pitch.stop, pitch.target, pitch.leverage, pitch.rationale)
    return Stance(exposure, *terms, words or pitch.invalidation, pitch.invalid_at), True, None
