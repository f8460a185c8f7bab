"""The agents that read the market: market data, the analysts and the strategies."""

from collections.abc import Sequence
from dataclasses import dataclass

from temporalio import activity
from temporalio.common import RawValue

from activities.desks import Desks, OpenDesk, clock_of
from activities.heartbeat import heartbeating
from activities.inputs import load_outputs, market_agents
from activities.market_data import copy_market, refresh_universe
from activities.messages import AgentCall, AgentReport
from activities.reporting import AgentReporter, final_error
from steadyhand.cycle.analysis import AnalysisContext, analyse
from steadyhand.cycle.best_prices import update_best_prices
from steadyhand.cycle.log import AgentFailed
from steadyhand.cycle.outputs import Outputs
from steadyhand.errors import Unavailable
from steadyhand.isolation.agents import LoadFailed
from steadyhand.store.checkpoints import CheckpointStore
from steadyhand.strategies.strategy import Strategy

_MOST_PROBLEMS = 10


@dataclass(frozen=True)
class Analysts:
    desks: Desks

    @activity.defn
    async def market_data(self, call: AgentCall) -> AgentReport:
        reporter, desk = AgentReporter("market_data", call), await self.desks.open(call.desk)
        if call.cycle:
            await desk.cycles.begin(call.cycle, call.time)
        with heartbeating():
            clock = clock_of(call.desk)
            ledger = await refresh_universe(desk, call.time, clock) if call.cycle else await desk.ledger.read()
            if call.cycle:
                checkpoints = CheckpointStore(self.desks.database, ledger.id)
                await checkpoints.save_if_due(call.time, ledger.universe.members)
            copied = await copy_market(desk, ledger, call.time)
            if call.cycle:
                ledger = await desk.check_listing(ledger, [symbol for symbol, problem in copied.items() if problem])
        # A market that is known to be halted has had its own event.
        expected = [problem for symbol, problem in copied.items() if symbol not in ledger.universe.halted]
        if problems := [problem for problem in expected if problem]:
            lines = [problem.message for problem in problems[:_MOST_PROBLEMS]]
            lines += [f"and {len(problems) - len(lines)} more"] * (len(problems) > len(lines))
            await reporter.log_event(desk, problems[0].kind, "; ".join(lines), alert=problems[0].alert)
            if sum(problem.kind == "market_down" for problem in problems) == len(expected):
                raise Unavailable(problems[0].message)
        if call.cycle:
            await update_best_prices(desk.ledger, desk.past, desk.stored.setup.lineup.depth, call.time)
        return await _analyse("market_data", desk, call, reporter)

    @activity.defn(dynamic=True)
    async def agent(self, arguments: Sequence[RawValue]) -> AgentReport:
        """Runs any analyst or strategy, under its own name, so that a user's strategy needs no change to the worker."""
        call = activity.payload_converter().from_payload(arguments[0].payload, AgentCall)
        name = activity.info().activity_type
        reporter = AgentReporter(name, call)
        with heartbeating():
            return await _analyse(name, await self.desks.open(call.desk), call, reporter)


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
