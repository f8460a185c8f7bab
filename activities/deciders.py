"""The agents that turn signals into approved orders, and the cycle's log."""

from dataclasses import dataclass, replace

from temporalio import activity

from activities.analysts import inputs_of
from activities.desks import Desks, OpenDesk
from activities.messages import AgentCall, AgentReport, CycleEnd
from activities.reporting import AgentReporter
from steadyhand.clock import Clock
from steadyhand.cycle.record import Arbitration, Outputs, RiskReview
from steadyhand.cycle.sizing import allocation_of, proposals_of, situation_of
from steadyhand.errors import Unavailable
from steadyhand.execution.pricing import book_prices
from steadyhand.model.money import plain
from steadyhand.portfolio.allocator import SizingContext
from steadyhand.portfolio.rebalancer import rebalance
from steadyhand.portfolio.snapshot import snapshot
from steadyhand.risk.review import review


@dataclass(frozen=True)
class Deciders:
    desks: Desks

    @activity.defn
    async def position_tracker(self, call: AgentCall) -> AgentReport:
        """On a live market it takes the current prices, which the cycle then sizes and judges by."""
        answer, desk = AgentReporter("position_tracker", call), await self.desks.open(call.desk)
        clock, symbols = Clock(call.desk.market_time), desk.settings.symbols
        if clock.market_time:
            ledger = await desk.ledger.read()
        else:
            read = await book_prices(desk.market, await desk.ledger.read(), desk.settings, clock.now())
            current = read.believed
            async with desk.ledger.edit() as ledger:
                for symbol, price in current.items():
                    ledger.mark(symbol, price)
                ledger.unpriced = [symbol for symbol in symbols if symbol not in current]
            if not (current or read.disputed):
                raise Unavailable("the market gives no prices")
        seen = snapshot(ledger, clock.now())
        held = (f"{p.symbol}: holds {plain(p.quantity)}, stop {p.stop}, profit {p.pnl:+.2f}" for p in seen.positions)
        return await answer.give(desk, seen, [f"equity {seen.equity:.2f} {seen.currency}", *held])

    @activity.defn
    async def arbitration(self, call: AgentCall) -> AgentReport:
        answer, desk = AgentReporter("arbitration", call), await self.desks.open(call.desk)
        strategies = desk.stored.setup.lineup.strategies
        outputs = await desk.cycles.outputs(call.time, [agent for agent in call.inputs if agent in strategies])
        result = Arbitration()
        if signals := outputs.signals():
            async with desk.ledger.edit() as ledger:
                result = Arbitration.of(signals, ledger, desk.settings)
        lines = [f"{c.signal.symbol}: {c.signal.strategy}, as {c.why} ({c.score:.2g})" for c in result.choices]
        return await answer.give(desk, result, lines or ["no signal to act on"])

    @activity.defn
    async def allocator(self, call: AgentCall) -> AgentReport:
        answer, desk = AgentReporter("allocator", call), await self.desks.open(call.desk)
        outputs, ledger = await inputs_of(desk, call, "arbitration"), await desk.ledger.read()
        result = await allocation_of(outputs, _situation(desk, call, outputs), desk.past, ledger, desk.settings)
        exits = [proposal for proposal in result.proposals if proposal.reduces]
        lines = [*map(str, result.proposals), *result.notes]
        return await answer.give(desk, result, lines or ["no change"], exits)

    @activity.defn
    async def rebalancer(self, call: AgentCall) -> AgentReport:
        answer, desk = AgentReporter("rebalancer", call), await self.desks.open(call.desk)
        situation = _situation(desk, call, await inputs_of(desk, call))
        result = rebalance(situation, await desk.ledger.read(), desk.settings)
        drift = f"drift {result.drift_pct:.1f} points, urgency {result.urgency}"
        return await answer.give(desk, result, [drift, *map(str, result.proposals)])

    @activity.defn
    async def risk(self, call: AgentCall) -> AgentReport:
        answer, desk = AgentReporter("risk", call), await self.desks.open(call.desk)
        outputs = await desk.cycles.outputs(call.time, [a for a in call.inputs if a in ("allocator", "rebalancer")])
        ledger, now = await desk.ledger.read(), Clock(call.desk.market_time).now()
        verdicts = review(proposals_of(outputs), ledger, desk.settings, desk.signing_key, now, call.level, call.doubt)
        return await answer.give(
            desk,
            RiskReview(verdicts),
            [str(verdict) for verdict in verdicts] or ["nothing to judge"],
            [verdict.proposal for verdict in verdicts if not verdict.denials],
            [denial.code for verdict in verdicts for denial in verdict.denials],
        )

    @activity.defn
    async def log_cycle(self, end: CycleEnd) -> None:
        desk = await self.desks.open(end.desk)
        if end.alerts:
            async with desk.ledger.edit() as ledger:
                ledger.journal.extend(end.alerts)
        await desk.cycles.end(end.log)


def _situation(desk: OpenDesk, call: AgentCall, outputs: Outputs) -> SizingContext:
    situation = situation_of(outputs, desk.settings, call.time, Clock(call.desk.market_time).now())
    return replace(situation, level=call.level, technical_is_old="technical" in call.last_values, cycle=call.cycle)
