"""TradingCycle: one decision, on one bar."""

import asyncio
from datetime import datetime

from temporalio import workflow
from temporalio.exceptions import ActivityError, ApplicationError, CancelledError, ChildWorkflowError, TimeoutError

from activities.messages import AGENT_TIMEOUT, AgentCall, AgentReport, CycleEnd, DeskRef, Message, PanelPlan, Plan
from steadyhand.cycle.record import AgentResult, CycleLog
from steadyhand.model.intent import Proposal
from steadyhand.model.journal import Event
from steadyhand.model.money import plain
from steadyhand.risk.health import breaker_of
from workflows import policies
from workflows.cycle_state import CycleMetadata, CycleState, Phase
from workflows.labels import label_outcome, order_id, reason, root_cause
from workflows.order import start_order
from workflows.resets import ResetDetector


class CycleStart(Message):
    desk: DeskRef
    plan: Plan
    time: datetime
    level: int = 0
    resting: tuple[str, ...] = ()
    """The agents whose breakers are open."""
    down: tuple[str, ...] = ()
    """Those whose breakers are not closed."""


class _Ruined(Exception):
    """An agent that the cycle cannot do without has failed."""


@workflow.defn(name="TradingCycle", failure_exception_types=policies.FAILURES)
class CycleWorkflow:
    @workflow.init
    def __init__(self, start: CycleStart) -> None:
        self._start, self._id = start, workflow.info().workflow_id
        self._state = CycleState(
            task=f"decide on the bar that closed at {start.time:%F %H:%M} UTC",
            metadata=CycleMetadata(desk=start.desk.name, bar_close=start.time, level=start.level),
        )
        self._reports: dict[str, AgentReport] = {}
        self._last_values: list[str] = []
        self._doubt: str | None = None
        self._alerts: list[Event] = []
        self._resets = ResetDetector()

    @workflow.query
    def status(self) -> CycleState:
        return self._state

    @workflow.run
    async def run(self, start: CycleStart) -> CycleState:
        plan, error = start.plan, None
        try:
            await self._ask("collecting", "market_data")
            await self._ask("analyzing", *plan.analysts)
            if plan.panel and plan.panel.models:
                await self._consult(plan.panel)
            await self._ask("analyzing", *plan.strategies, "position_tracker")
            await self._ask("deciding", "arbitration", about=plan.strategies)
            await self._ask("deciding", "allocator", *["rebalancer"] * plan.rebalances, about=("arbitration",))
            await self._ask("validating", "risk", about=("allocator",))
            # No verdict means no, but an exit needs none.
            approved = self._reports.get("risk") or self._reports.get("allocator")
            await self._execute(approved.orders if approved else [])
        except _Ruined as ruin:
            error = str(ruin)
        await self._log(error)
        if error:
            raise ApplicationError(error, self._state, non_retryable=True)
        return self._state

    async def _consult(self, panel: PanelPlan) -> None:
        """Each call to a model is an activity, named `role.model`. The traders' calls overlap."""
        if panel.reads_news:
            await self._ask("analyzing", "news")
        await self._ask("analyzing", "briefing")
        if "briefing" in self._reports:
            analysts = [f"analyst.{model}" for model in panel.analysts]
            analysts.sort(key=lambda analyst: breaker_of(analyst) in self._start.down)
            await self._ask("analyzing", *analysts[:1])
            await self._ask("analyzing", *(f"{style}.{model}" for model in panel.models for style in panel.styles))
        await self._ask("analyzing", "model_selector")

    async def _ask(self, phase: Phase, *agents: str, about: tuple[str, ...] = ()) -> None:
        """Runs them side by side, and takes in their results in the order given, however they finish."""
        self._end_if_reset()
        state = self._state
        state.phase, state.running = phase, list(agents)
        call = AgentCall(
            desk=self._start.desk,
            time=self._start.time,
            cycle=self._id,
            inputs=tuple(self._reports),
            last_values=tuple(self._last_values),
            level=self._start.level,
            doubt=self._doubt,
        )
        summary = "; ".join(
            line for agent in about if agent in self._reports for line in self._reports[agent].conclusion
        )
        answers = await asyncio.gather(*(self._run(agent, call, summary and f"on {summary}") for agent in agents))
        for agent, answer in zip(agents, answers, strict=True):
            if isinstance(answer, AgentReport):
                self._reports[agent] = answer
                state.metadata.vetoes += answer.vetoes
                state.merge(agent, AgentResult(True, answer.latency_ms), answer.conclusion)
            else:
                state.merge(agent, answer, [f"failed: {answer.error}"])
                self._fall_back(agent, answer)

    async def _run(self, agent: str, call: AgentCall, summary: str) -> AgentReport | AgentResult:
        began = workflow.now()
        try:
            if breaker_of(agent) in self._start.resting:
                return AgentResult(False, 0, error="its breaker is open")
            if model := agent.partition(".")[2]:
                call, summary = call.model_copy(update={"model": model}), model
            return await policies.start(agent, call, call.desk, AgentReport, summary, workflow.info().execution_timeout)
        except ActivityError as error:
            cause = root_cause(error)
            if isinstance(cause, CancelledError):
                raise
            late = isinstance(cause, TimeoutError) or getattr(cause, "type", None) == AGENT_TIMEOUT
            latency_ms = (workflow.now() - began).total_seconds() * 1000
            return AgentResult(False, latency_ms, error=reason(error), timed_out=late)
        finally:
            self._state.running.remove(agent)

    def _fall_back(self, agent: str, result: AgentResult) -> None:
        policy, failure = policies.policy_of(agent), f"{agent} failed: {result.error}"
        if policy.critical:
            self._alerts.append(Event(self._start.desk.market_time or workflow.now(), "agent_failed", failure, True))
        match policy.on_timeout if result.timed_out else policy.on_error:
            case "last_values":
                self._last_values.append(agent)
            case "no_entries":
                self._doubt = failure
            case "fail_cycle":
                raise _Ruined(failure)

    async def _execute(self, orders: list[Proposal]) -> None:
        """Exits come first, since they free the room that entries take. A replay fills in the backtest's order."""
        if not orders:
            return
        state, began = self._state, workflow.now()
        state.phase, state.running = "executing", ["executor"]
        if self._start.desk.market_time:
            groups = [[order] for order in orders]
        else:
            groups = [[o for o in orders if o.reduces], [o for o in orders if not o.reduces]]
        ends = [end for group in groups for end in await asyncio.gather(*map(self._order, group))]
        error = next((line for line, failed in ends if failed), None)
        latency_ms = (workflow.now() - began).total_seconds() * 1000
        state.running = []
        state.merge("executor", AgentResult(error is None, latency_ms, error=error), [line for line, _ in ends])

    async def _order(self, proposal: Proposal) -> tuple[str, bool]:
        self._end_if_reset()
        self._state.metadata.orders.append(order_id(proposal.order.client_id))
        try:
            saga = await start_order(self._start.desk, proposal)
            if saga is None or (proposal.rest_until and not self._start.desk.market_time):
                return f"{proposal}: its saga goes on", False
            progress = await saga
        except ChildWorkflowError as error:
            if workflow.cancellation_reason() is not None:
                raise
            return f"{proposal}: {reason(error)}", True
        note = f", {progress.note}" if progress.note else ""
        return f"{proposal}: {progress.state}, {plain(progress.filled)} filled{note}", False

    def _end_if_reset(self) -> None:
        if self._resets.was_reset():
            raise ApplicationError("the cycle was reset in Temporal, and no bar is decided twice", non_retryable=True)

    async def _log(self, error: str | None) -> None:
        self._end_if_reset()
        state, about, desk = self._state, self._state.metadata, self._start.desk
        state.phase = "logging"
        about.outcome = "failed" if error else "ordered" if about.orders else "vetoed" if about.vetoes else "no orders"
        log = CycleLog(self._id, about.bar_close, about.outcome, error, about.level, tuple(about.vetoes), state.results)
        said = [line for line in state.messages if line.startswith(("risk: vetoed", "executor: "))]
        end = CycleEnd(desk=desk, log=log, alerts=self._alerts)
        await policies.start("log_cycle", end, desk, type(None), "; ".join([about.outcome, *said]))
        label_outcome(desk, about.outcome)
        # Indented, the lines are a code block, so no thesis is taken for Markdown.
        workflow.set_current_details("\n".join(f"    {' '.join(line.split())}" for line in state.messages)[:15_000])
        state.completed = True
