"""The story that `explain` tells of a decision, set out in stages."""

from dataclasses import dataclass, field

from console.views.explanation import decision_lines, symbols_of
from steadyhand.cycle.record import CycleRecord
from steadyhand.cycle.roster import Lineup
from steadyhand.portfolio.arbitration import Choice

_MARKET, _SIGNALS = "What the agents saw", "What the strategies proposed"
_STAGES = {
    "position": "What was held",
    **dict.fromkeys(("score", "arbitration", "allocator"), "What was chosen"),
    "risk": "What risk said",
}


@dataclass(frozen=True, slots=True)
class Line:
    who: str
    what: str
    details: list[str] = field(default_factory=list)
    voices: list["Line"] = field(default_factory=list)
    """The traders and models that spoke inside a strategy."""


@dataclass(frozen=True, slots=True)
class Telling:
    symbol: str
    stages: dict[str, list[Line]]
    verdict: str | None
    """`approved` or `vetoed`, if there was an order to judge."""
    choice: Choice | None
    """The signal behind that order."""


def tellings(record: CycleRecord, lineup: Lineup) -> list[Telling]:
    """The symbols with a verdict come first."""
    return sorted((telling(record, lineup, symbol) for symbol in symbols_of(record)), key=lambda t: not t.verdict)


def telling(record: CycleRecord, lineup: Lineup, symbol: str) -> Telling:
    """Without the orders, which the page shows with their fills."""
    known = _STAGES | dict.fromkeys(("market_data", *lineup.analysts), _MARKET)
    stages: dict[str, list[Line]] = {}
    line = Line("", "")
    for who, what in decision_lines(record, symbol):
        if not who:
            line.details.append(what)
        elif who.startswith(" "):
            line.voices.append(Line(who.strip(), what))
        elif who != "executor":
            stages.setdefault(known.get(who, _SIGNALS), []).append(line := Line(who, what))
    verdicts = [verdict for verdict in record.outputs.risk.verdicts if verdict.proposal.order.symbol == symbol]
    approved = any(not verdict.denials for verdict in verdicts)
    acted = any(verdict.proposal.role != "rebalance" for verdict in verdicts)
    choice = next((each for each in record.outputs.arbitration.choices if acted and each.signal.symbol == symbol), None)
    return Telling(symbol, stages, "approved" if approved else "vetoed" if verdicts else None, choice)
