"""Finds agents whose backtest a running desk could not repeat."""

from datetime import datetime
from functools import partial

from steadyhand.council.panel import PANELS
from steadyhand.cycle.roster import assemble
from steadyhand.market.history import depth_of
from steadyhand.market.recorded import RecordedMarket
from steadyhand.research.backtest import ProgressCallback
from steadyhand.research.lookahead.decisions import DecisionCheck
from steadyhand.research.lookahead.findings import LookaheadResult
from steadyhand.research.lookahead.histories import Histories
from steadyhand.research.lookahead.readings import ReadingCheck
from steadyhand.research.lookahead.restarts import Restarts
from steadyhand.settings.desk import Settings
from steadyhand.strategies.agent import Agent
from steadyhand.strategies.strategy import Strategy

_USUAL_SAMPLES, _FEWEST_SAMPLES, _SAMPLES_IN_ALL = 40, 4, 400


async def lookahead(
    settings: Settings,
    market: RecordedMarket,
    start: datetime,
    end: datetime,
    samples: int | None = None,
    progress: ProgressCallback | None = None,
) -> list[LookaheadResult]:
    """Compares about `samples` bars of each symbol, and as many of each sort of a strategy's decisions."""
    histories, results = Histories(market, start, end, settings.health.agent_timeout_seconds), []
    with Restarts(settings) as restarts:
        roster = assemble(settings, restarts.first_load)
        market.load_references(depth_of(roster.agents).references)
        lineup, symbols = roster.lineup, histories.symbols
        samples = samples or max(_FEWEST_SAMPLES, min(_USUAL_SAMPLES, _SAMPLES_IN_ALL // max(1, len(symbols))))

        def load(agent: Agent) -> Agent:
            if not lineup.is_users(agent.name, settings):
                return agent
            return next(new for new in restarts.load(lineup.entries[agent.name]).agents if new.name == agent.name)

        for agent in roster.agents:
            results.append(result := LookaheadResult(agent.name))
            await ReadingCheck(partial(load, agent), histories, restarts, result).run(samples)
            # The council's decisions come from its traders and its vote, not from `propose`.
            if isinstance(agent, Strategy) and (entry := lineup.entries[agent.name]) not in PANELS:
                if not result.has("error", "state", "random"):
                    await DecisionCheck(entry, settings, histories, restarts, result).run(samples)
                if refusal := restarts.refusals.get(entry):
                    result.notes.append(f"Its code cannot be loaded twice, so restarts kept its globals: {refusal}")
            if progress:
                progress(len(results), len(roster.agents))
    return results
