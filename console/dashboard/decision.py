"""Groups the lines that `explain` prints into the stages that the cycle's page shows."""

from dataclasses import dataclass, field
from typing import ClassVar

from console.views.conversation import Round, outline, rounds_of
from console.views.explanation import decision_lines, symbols_of
from steadyhand.cycle.record import CycleRecord
from steadyhand.cycle.roster import Lineup
from steadyhand.portfolio.arbitration import Choice
from steadyhand.risk.review import Verdict

_MARKET, _SIGNALS = "What the agents saw", "What the strategies proposed"
_STAGES = {
    "position": "What was held",
    **dict.fromkeys(("score", "arbitration", "allocator"), "What was chosen"),
    "risk": "What risk said",
    "outcome": "What became of each signal",
}


@dataclass(frozen=True, slots=True)
class Line:
    agent: str
    text: str
    details: list[str] = field(default_factory=list)
    members: list["Line"] = field(default_factory=list)
    """The views of the traders and models inside a strategy."""


@dataclass(frozen=True, slots=True)
class SymbolDecision:
    SIGNALS: ClassVar[str] = _SIGNALS
    """The stage that the council's conversation leads up to."""

    symbol: str
    stages: dict[str, list[Line]]
    verdict: str | None
    """Risk's verdict on the chosen signal's orders: `approved`, `partly vetoed`, `vetoed`, or None without an order."""
    rebalance_verdict: str | None
    """The same for the rebalancer's orders, which have nothing to do with the signal."""
    choice: Choice | None
    """The signal that led to the order."""
    rounds: list[Round]
    outline: str


def symbol_decisions(record: CycleRecord, lineup: Lineup) -> list[SymbolDecision]:
    """Returns each symbol's decision, those with a verdict first."""
    decisions = (symbol_decision(record, lineup, symbol) for symbol in symbols_of(record))
    return sorted(decisions, key=lambda decision: not (decision.verdict or decision.rebalance_verdict))


def symbol_decision(record: CycleRecord, lineup: Lineup, symbol: str) -> SymbolDecision:
    """Returns one symbol's decision without its orders, which the page shows with their fills."""
    known = _STAGES | dict.fromkeys(("market_data", *lineup.analysts), _MARKET)
    stages: dict[str, list[Line]] = {}
    line = Line("", "")
    for agent, text in decision_lines(record, symbol):
        if not agent:
            line.details.append(text)
        elif agent.startswith(" "):
            line.members.append(Line(agent.strip(), text))
        elif agent != "executor":
            stages.setdefault(known.get(agent, _SIGNALS), []).append(line := Line(agent, text))
    verdicts = [verdict for verdict in record.outputs.risk.verdicts if verdict.proposal.order.symbol == symbol]
    own = _ruling([verdict for verdict in verdicts if verdict.proposal.role != "rebalance"])
    rebalance = _ruling([verdict for verdict in verdicts if verdict.proposal.role == "rebalance"])
    choice = next((each for each in record.outputs.arbitration.choices if own and each.signal.symbol == symbol), None)
    return SymbolDecision(symbol, stages, own, rebalance, choice, rounds_of(record, symbol), outline(record, symbol))


def _ruling(verdicts: list[Verdict]) -> str | None:
    if not (vetoed := sum(bool(verdict.denials) for verdict in verdicts)):
        return "approved" if verdicts else None
    return "vetoed" if vetoed == len(verdicts) else "partly vetoed"
