"""The agents that read the market: market data, the analysts and the strategies."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from temporalio import activity
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError

from activities.desks import Desks, OpenDesk
from activities.heartbeat import heartbeating
from activities.messages import AGENT_TIMEOUT, AgentCall, AgentReport
from activities.reporting import AgentReporter
from steadyhand.clock import Clock, wall_time
from steadyhand.cycle.analysis import AnalysisContext, analyse
from steadyhand.cycle.record import Outputs
from steadyhand.errors import Unavailable
from steadyhand.isolation.agents import LoadFailed
from steadyhand.isolation.process import AgentFailed
from steadyhand.model.journal import Event
from steadyhand.strategies.strategy import Strategy

_LATE_BAR_SECONDS = 10
"""How long after a bar's close a live market is asked again for it."""


async def inputs_of(desk: OpenDesk, call: AgentCall, *deciders: str) -> Outputs:
    """The analyses of this cycle so far, and the outputs of these deciders."""
    lineup = desk.stored.setup.lineup
    wanted = {"market_data", *lineup.analysts, *lineup.strategies, *deciders}
    outputs = await desk.cycles.outputs(call.time, [agent for agent in call.inputs if agent in wanted])
    for agent in call.last_values:
        outputs.add(agent, await desk.cycles.previous(call.time, agent))
    return outputs


@dataclass(frozen=True)
class Analysts:
    desks: Desks

    @activity.defn
    async def market_data(self, call: AgentCall) -> AgentReport:
        answer, desk = AgentReporter("market_data", call), await self.desks.open(call.desk)
        if call.cycle:
            await desk.cycles.begin(call.cycle, call.time)
        with heartbeating():
            copies = [_copy(desk, symbol, call.time) for symbol in desk.settings.symbols]
            problems = [problem for problem in await asyncio.gather(*copies) if problem]
        if problems and call.cycle:
            async with desk.ledger.edit() as ledger:
                message = "; ".join(problem.message for problem in problems)
                ledger.log_event(
                    call.desk.market_time or wall_time(), problems[0].kind, message, alert=problems[0].alert
                )
        if sum(problem.kind == "market_down" for problem in problems) == len(copies):
            raise Unavailable(problems[0].message)
        return await _analyse("market_data", desk, call, answer)

    @activity.defn(dynamic=True)
    async def agent(self, arguments: Sequence[RawValue]) -> AgentReport:
        """Every other one, under whatever name it has, so that a user's strategy needs no change to the worker."""
        call = activity.payload_converter().from_payload(arguments[0].payload, AgentCall)
        name = activity.info().activity_type
        answer = AgentReporter(name, call)
        with heartbeating():
            return await _analyse(name, await self.desks.open(call.desk), call, answer)


async def _copy(desk: OpenDesk, symbol: str, time: datetime) -> Event | None:
    """What went wrong, if anything. Old candles still allow exits, and risk vetoes entries on them."""
    depth, live = desk.stored.setup.lineup.depth, desk.stored.kind != "replay"
    try:
        while not await desk.past.copy_candles(desk.market, symbol, depth, time):
            if not live or (wall_time() - time).total_seconds() > _LATE_BAR_SECONDS:
                return Event(time, "stale_data", f"{symbol} has no bar that closed at {time:%F %H:%M}", alert=live)
            await asyncio.sleep(1)
    except Unavailable as error:
        return Event(time, "market_down", f"no candles for {symbol}: {error}", alert=True)
    try:
        if depth.funding:
            await desk.past.copy_funding(desk.market, symbol, depth, time)
    except Unavailable as error:
        return Event(time, "stale_data", f"no funding rates for {symbol}: {error}", alert=True)
    return None


async def _analyse(name: str, desk: OpenDesk, call: AgentCall, answer: AgentReporter) -> AgentReport:
    try:
        async with desk.agents.use(name) as (agent, compute):
            earlier, ledger = Outputs(), None
            if isinstance(agent, Strategy):
                earlier, ledger = await inputs_of(desk, call), await desk.ledger.read()
            stored = await desk.cycles.memories(agent) if agent.warmup else {}
            done = await analyse(
                agent, AnalysisContext(desk.settings, desk.past, call.time, earlier, ledger), stored, compute
            )
    except AgentFailed as failure:
        if call.cycle and isinstance(failure, LoadFailed):
            async with desk.ledger.edit() as ledger:
                message = f"the desk runs without {name}, and its positions keep their stops: {failure}"
                ledger.log_event(Clock(call.desk.market_time).now(), "load_failed", message, alert=True)
        kind = AGENT_TIMEOUT if failure.timed_out else "AgentError"
        error = ApplicationError(str(failure), type=kind, non_retryable=True)
        raise error.with_traceback((failure.__cause__ or failure).__traceback__) from None
    if call.cycle and done.rebuilt:
        async with desk.ledger.edit() as ledger:
            message = f"what {name} had stored for {', '.join(done.rebuilt)} was corrupt, and is rebuilt by a warm-up"
            ledger.log_event(Clock(call.desk.market_time).now(), "memory_rebuilt", message, alert=True)
    if call.cycle and done.memories:
        await desk.cycles.save_memories(agent, done.memories)
    return await answer.give(desk, done.analysis, (f"{symbol}: {view}" for symbol, view in done.analysis.views.items()))
