"""A decision made now, in this process, that sends no order and leaves no trace but its calls to models."""

import secrets
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from time import perf_counter

from steadyhand.council.in_process import InProcessCouncil
from steadyhand.council.panel import Panel
from steadyhand.cycle.analysis import AnalysisContext, InlineRunner, analyse
from steadyhand.cycle.council_record import council_record
from steadyhand.cycle.record import AgentResult, Arbitration, CycleLog, CycleRecord, Outputs, RiskReview
from steadyhand.cycle.roster import Roster
from steadyhand.cycle.sizing import allocation_of, proposals_of, situation_of
from steadyhand.errors import Unavailable, agent_failure
from steadyhand.market.history import PriceHistory
from steadyhand.model.timeframe import last_close
from steadyhand.portfolio.ledger import Ledger
from steadyhand.portfolio.rebalancer import rebalance
from steadyhand.portfolio.snapshot import snapshot
from steadyhand.risk.review import review
from steadyhand.strategies.reading import Memory


async def advise(
    roster: Roster,
    past: PriceHistory,
    ledger: Ledger,
    memories: Mapping[str, Mapping[str, Memory]],
    now: datetime,
    council: InProcessCouncil | None = None,
) -> CycleRecord:
    """`ledger` is a copy that is not stored again, marked at the current prices; `memories` are by agent."""
    settings, outputs, results = roster.settings, Outputs(), {}
    time = last_close(now, settings.timeframe)
    for agent in roster.agents:
        began, error = perf_counter(), None
        try:
            if council and isinstance(agent, Panel):
                await _run_council(council, time, outputs, ledger)
            else:
                occasion = AnalysisContext(settings, past, time, outputs, ledger)
                done = await analyse(agent, occasion, memories.get(agent.name, {}), InlineRunner(agent))
                outputs.add(agent.name, done.analysis)
        except Exception as failure:
            if isinstance(failure, Unavailable) and agent is roster.market_data:
                raise
            error = agent_failure(failure)
        results[agent.name] = AgentResult(error is None, (perf_counter() - began) * 1000, error=error)

    outputs.position_tracker = snapshot(ledger, now)
    outputs.arbitration = Arbitration.of(outputs.signals(), ledger, settings)
    situation = situation_of(outputs, settings, time, now)
    outputs.allocator = await allocation_of(outputs, situation, past, ledger, settings)
    if settings.rebalancing.capital_pct:
        outputs.rebalancer = rebalance(situation, ledger, settings)
    verdicts = review(proposals_of(outputs), ledger, settings, secrets.token_bytes(32), now)
    outputs.risk = RiskReview([replace(v, proposal=replace(v.proposal, approval=None)) for v in verdicts])
    calls = await council.caller.log.at(time) if council else []
    return CycleRecord(CycleLog("advice", time, "no orders", results=results), outputs, [], calls)


async def _run_council(council: InProcessCouncil, time: datetime, outputs: Outputs, ledger: Ledger) -> None:
    coordinator = council.coordinator
    result = await council.decide(
        time, {symbol: outputs.readings(symbol) for symbol in coordinator.settings.symbols}, ledger
    )
    outputs.add(coordinator.panel.name, council_record(coordinator, result, council.answers))
    if council.briefing:
        outputs.news, outputs.briefing = council.news, council.briefing
        outputs.model_selector = replace(council.ranking, cards={})
