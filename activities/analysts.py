"""The agents that read the market: market data, the analysts and the strategies."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from temporalio import activity
from temporalio.common import RawValue

from activities.desks import Desks, OpenDesk
from activities.heartbeat import heartbeating
from activities.inputs import load_outputs, market_agents
from activities.messages import AgentCall, AgentReport
from activities.reporting import AgentReporter, final_error
from steadyhand.cycle.analysis import AnalysisContext, analyse
from steadyhand.cycle.log import AgentFailed
from steadyhand.cycle.record import Outputs
from steadyhand.errors import Unavailable
from steadyhand.isolation.agents import LoadFailed
from steadyhand.model.journal import Event
from steadyhand.strategies.strategy import Strategy


@dataclass(frozen=True)
class Analysts:
    desks: Desks

    @activity.defn
    async def market_data(self, call: AgentCall) -> AgentReport:
        reporter, desk = AgentReporter("market_data", call), await self.desks.open(call.desk)
        if call.cycle:
            await desk.cycles.begin(call.cycle, call.time)
        with heartbeating():
            copies = [_copy(desk, symbol, call.time) for symbol in desk.settings.symbols]
            problems = [problem for problem in await asyncio.gather(*copies) if problem]
        if problems:
            message = "; ".join(problem.message for problem in problems)
            await reporter.log_event(desk, problems[0].kind, message, alert=problems[0].alert)
        if sum(problem.kind == "market_down" for problem in problems) == len(copies):
            raise Unavailable(problems[0].message)
        return await _analyse("market_data", desk, call, reporter)

    @activity.defn(dynamic=True)
    async def agent(self, arguments: Sequence[RawValue]) -> AgentReport:
        """Runs any analyst or strategy, under its own name, so that a user's strategy needs no change to the worker."""
        call = activity.payload_converter().from_payload(arguments[0].payload, AgentCall)
        name = activity.info().activity_type
        reporter = AgentReporter(name, call)
        with heartbeating():
            return await _analyse(name, await self.desks.open(call.desk), call, reporter)


async def _copy(desk: OpenDesk, symbol: str, time: datetime) -> Event | None:
    """Copies the symbol's candles to Postgres, and returns any problem. Old candles allow exits, and no entries."""
    depth = desk.stored.setup.lineup.depth
    try:
        while not await desk.past.copy_candles(desk.market, symbol, depth, time):
            if problem := await desk.market.wait_for_bar(symbol, time):
                return problem
    except Unavailable as error:
        return Event(time, "market_down", f"no candles for {symbol}: {error}", alert=True)
    try:
        if depth.funding:
            await desk.past.copy_funding(desk.market, symbol, depth, time)
    except Unavailable as error:
        return Event(time, "stale_data", f"no funding rates for {symbol}: {error}", alert=True)
    return None


async def _analyse(name: str, desk: OpenDesk, call: AgentCall, reporter: AgentReporter) -> AgentReport:
    try:
        async with desk.agents.use(name) as (agent, runner):
            earlier, ledger = Outputs(), await desk.ledger.read()
            if isinstance(agent, Strategy):
                earlier = await load_outputs(desk, call, market_agents(desk))
            stored = await desk.cycles.memories(agent) if agent.warmup else {}
            context = AnalysisContext(desk.settings, desk.past, call.time, earlier, ledger)
            result = await analyse(agent, context, stored, runner)
    except AgentFailed as failure:
        if isinstance(failure, LoadFailed):
            message = f"the desk runs without {name}, and its positions keep their stops: {failure}"
            await reporter.log_event(desk, "load_failed", message)
        raise final_error(failure, "AgentError") from None
    if result.rebuilt:
        message = f"what {name} had stored for {', '.join(result.rebuilt)} was corrupt, and is rebuilt by a warm-up"
        await reporter.log_event(desk, "memory_rebuilt", message)
    if call.cycle and result.memories:
        await desk.cycles.save_memories(agent, result.memories)
    return await reporter.finish(desk, result.analysis, result.analysis.lines())
