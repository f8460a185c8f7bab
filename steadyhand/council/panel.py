"""The strategies whose signal comes from trader styles: the council, and the neutral trader alone."""

from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar

from steadyhand.council.stances import SymbolState, blend
from steadyhand.council.styles import NEUTRAL, STYLES, Style
from steadyhand.model.candles import Floats, History
from steadyhand.model.signal import Signal
from steadyhand.strategies.regime import Regime
from steadyhand.strategies.strategy import Strategy, View
from steadyhand.strategies.technical import Technical


class Panel(Strategy):
    styles: ClassVar[tuple[Style, ...]]
    needs = (Technical, Regime)
    lookback = 1

    def analyze(self, history: History) -> Mapping[str, Floats]:
        return {"close": history.candles.close}

    def propose(self, view: View) -> Signal | None:
        """A panel sits once for all symbols, and only then speaks."""
        return None

    def blended_signal(self, view: View, symbol_state: SymbolState, *, by_rule: bool) -> Signal | None:
        """Only a stance that was argued for on this bar opens a position or adds to one."""
        if all(trader.abstained for trader in symbol_state.traders):
            return None
        mix, held = blend(symbol_state.traders, symbol_state.weights), view.position
        direction = 0 if mix is None else 1 if mix.exposure > 0 else -1
        exposure = 0.0 if mix is None else min(1.0, abs(mix.exposure))
        if mix and not mix.fresh:
            exposure = min(exposure, held.exposure) if held and held.direction == direction else 0.0
        basis = "rule-based, " if by_rule else ""
        if not (mix and exposure):
            return self.signal(view, 0, f"{basis}the traders no longer hold this side") if held else None
        style, stance = self.styles[mix.lead_trader].name, symbol_state.traders[mix.lead_trader].stance
        signal = self.signal(
            view,
            direction,
            f"{basis}{style}: {stance.rationale}",
            strength=exposure,
            exposure=exposure,
            confidence=mix.confidence,
            stop=mix.stop,
            target=mix.target,
            leverage=mix.leverage,
            invalidation=stance.invalidation,
        )
        return replace(signal, agent=style)


class Council(Panel):
    name = "council"
    styles = STYLES
    least_confidence = 0.55
    least_reward_to_risk = 1.5


class Trader(Panel):
    name = "trader"
    styles = (NEUTRAL,)
    least_confidence = NEUTRAL.least_confidence
    least_reward_to_risk = NEUTRAL.least_reward_to_risk


PANELS: dict[str, type[Panel]] = {kind.name: kind for kind in (Council, Trader)}


def panel_of(strategies: tuple[str, ...]) -> type[Panel] | None:
    return next((PANELS[name] for name in strategies if name in PANELS), None)
