"""The agents that turn signals into approved orders, and the cycle's log."""

from dataclasses import dataclass
from functools import partial

from temporalio import activity

from activities.desks import Desks, clock_of
from activities.inputs import context_of, load_context, load_outputs, market_agents
from activities.market_data import copy_for_drift
from activities.messages import AgentCall, AgentReport, CycleEnd
from activities.reporting import AgentReporter
from steadyhand.cycle import stages
from steadyhand.model.money import plain
from steadyhand.model.outcome import Outcome
from steadyhand.portfolio.arbitration import Arbitration
from steadyhand.portfolio.snapshot import snapshot


@dataclass(frozen=True)
class Deciders:
    desks: Desks

    @activity.defn
    async def position_tracker(self, call: AgentCall) -> AgentReport:
        """Values the ledger at the current prices, which the cycle then sizes and judges by."""
        reporter, desk = AgentReporter("position_tracker", call), await self.desks.open(call.desk)
        clock = clock_of(call.desk)
        seen = snapshot(await desk.pricing.refresh(desk.ledger, clock.now()), clock.now())
        held = (f"{p.symbol}: holds {plain(p.quantity)}, stop {p.stop}, profit {p.pnl:+.2f}" for p in seen.positions)
        return await reporter.finish(desk, seen, [f"equity {seen.equity:.2f} {seen.currency}", *held])

    @activity.defn
    async def arbitration(self, call: AgentCall) -> AgentReport:
        reporter, desk = AgentReporter("arbitration", call), await self.desks.open(call.desk)
        strategies = desk.stored.setup.lineup.strategies
        outputs, result = await load_outputs(desk, call, strategies), Arbitration()
        outputs.put_in_order(strategies)
        if outputs.signals():
            async with desk.ledger.edit() as ledger:
                result = stages.arbitration(context_of(desk, call, outputs, ledger))
        lines = [f"{c.signal.symbol}: {c.signal.strategy}, as {c.why} ({c.score:.2g})" for c in result.choices]
        lines += _skips(result.outcomes)
        return await reporter.finish(desk, result, lines or ["no signal to act on"])

    @activity.defn
    async def allocator(self, call: AgentCall) -> AgentReport:
        reporter, desk = AgentReporter("allocator", call), await self.desks.open(call.desk)
        result = await stages.allocator(await load_context(desk, call, *market_agents(desk), "arbitration"))
        exits = [proposal for proposal in result.proposals if proposal.reduces]
        lines = [*map(str, result.proposals), *_skips(result.outcomes), *result.notes]
        return await reporter.finish(desk, result, lines or ["no change"], exits)

    @activity.defn
    async def rebalancer(self, call: AgentCall) -> AgentReport:
        reporter, desk = AgentReporter("rebalancer", call), await self.desks.open(call.desk)
        result = stages.rebalancer(await load_context(desk, call, "market_data"))
        drift = f"drift {result.drift_pct:.1f} points, urgency {result.urgency}"
        return await reporter.finish(desk, result, [drift, *map(str, result.proposals), *_skips(result.outcomes)])

    @activity.defn
    async def risk(self, call: AgentCall) -> AgentReport:
        reporter, desk = AgentReporter("risk", call), await self.desks.open(call.desk)
        result = stages.risk(await load_context(desk, call, "allocator", "rebalancer"), desk.signing_key)
        lines = [str(verdict) for verdict in result.verdicts] or ["nothing to judge"]
        return await reporter.finish(desk, result, lines, result.approved, result.veto_codes)

    @activity.defn
    async def log_cycle(self, end: CycleEnd) -> None:
        desk = await self.desks.open(end.desk)
        if end.alerts:
            async with desk.ledger.edit() as ledger:
                ledger.journal.extend(end.alerts)
        await desk.cycles.end(end.log)
        await desk.after_cycle(partial(copy_for_drift, desk, end.log.time))


def _skips(outcomes: list[Outcome]) -> list[str]:
    return [f"{outcome.symbol}: {outcome}" for outcome in outcomes if outcome.kind == "skip"]
