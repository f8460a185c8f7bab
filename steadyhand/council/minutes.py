"""A sitting as the cycle's record keeps it."""

from collections.abc import Sequence

from steadyhand.agents.styles import Proposal
from steadyhand.council.sitting import Chair, Sitting
from steadyhand.decision.analysis import describe_signal
from steadyhand.decision.record import Analysis
from steadyhand.ensemble.bench import Seat
from steadyhand.ensemble.selector import Answer


def minutes(chair: Chair, sitting: Sitting, answers: Sequence[Answer]) -> Analysis:
    analysis, basis = Analysis(signals=sitting.signals), "" if chair.settings.models else "rule-based: "
    for symbol, proposals in sitting.proposals.items():
        bench, signal = sitting.state.benches[symbol], sitting.signals.get(symbol)
        silence = "every trader abstains" if not any(proposals) else "no position is argued for"
        analysis.views[symbol] = describe_signal(signal) if signal else basis + silence
        reading, voices = analysis.readings.setdefault(symbol, {}), analysis.voices.setdefault(symbol, {})
        for style, proposal, seat, weight in zip(
            chair.panel.styles, proposals, bench.seats, bench.weights, strict=True
        ):
            name = style.name
            reading |= {
                f"{name}_weight": weight,
                f"{name}_exposure": seat.stance.exposure,
                f"{name}_memory": seat.memory,
            }
            voices[name] = basis + _said(proposal, seat)
            for answer in answers:
                if answer.style == name and symbol in answer.proposals:
                    voices[f"{name}.{answer.model}"] = in_words(answer.proposals[symbol])
    return analysis


def in_words(proposal: Proposal) -> str:
    levels = ""
    if proposal.action in ("LONG", "SHORT"):
        levels = f", stop {proposal.stop or 0:.6g}, target {proposal.target or 0:.6g}"
    return f"{proposal.action}, confidence {proposal.confidence:.2f}{levels}: {proposal.rationale}"


def _said(proposal: Proposal | None, seat: Seat) -> str:
    if proposal is None:
        return "abstains"
    return in_words(proposal) + (f"; vetoed, {seat.veto}" if seat.veto else "")
