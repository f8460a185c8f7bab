"""The council's result in words and numbers, as the cycle's record keeps it."""

from steadyhand.council.coordinator import CouncilCoordinator, CouncilResult
from steadyhand.council.stances import TraderState
from steadyhand.council.styles import Pitch
from steadyhand.cycle.record import Analysis
from steadyhand.model.signal import describe_signal


def council_record(coordinator: CouncilCoordinator, result: CouncilResult) -> Analysis:
    analysis, basis = Analysis(signals=result.signals), "" if coordinator.settings.models else "rule-based: "
    for symbol, pitches in result.pitches.items():
        symbol_state, signal = result.state.symbols[symbol], result.signals.get(symbol)
        silence = "every trader abstains" if not any(pitches) else "no position is argued for"
        analysis.views[symbol] = describe_signal(signal) if signal else basis + silence
        reading, voices = analysis.readings.setdefault(symbol, {}), analysis.voices.setdefault(symbol, {})
        for style, pitch, trader, weight in zip(
            coordinator.panel.styles, pitches, symbol_state.traders, symbol_state.weights, strict=True
        ):
            name = style.name
            reading |= {
                f"{name}_weight": weight,
                f"{name}_exposure": trader.stance.exposure,
                f"{name}_memory": trader.memory,
            }
            voices[name] = basis + _said(pitch, trader)
            for reply in result.replies:
                if reply.style == name and symbol in reply.pitches:
                    voices[f"{name}.{reply.model}"] = in_words(reply.pitches[symbol])
    return analysis


def in_words(pitch: Pitch) -> str:
    levels = ""
    if pitch.action in ("LONG", "SHORT"):
        levels = f", stop {pitch.stop or 0:.6g}, target {pitch.target or 0:.6g}"
    return f"{pitch.action}, confidence {pitch.confidence:.2f}{levels}: {pitch.rationale}"


def _said(pitch: Pitch | None, trader: TraderState) -> str:
    if pitch is None:
        return "abstains"
    return in_words(pitch) + (f"; vetoed, {trader.veto}" if trader.veto else "")
