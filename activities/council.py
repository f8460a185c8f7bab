"""The council's agents. Those that load or ask a model run on the `llm` queue."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import timedelta

from temporalio import activity
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError

from activities.analysts import inputs_of
from activities.desks import Desks, OpenDesk
from activities.heartbeat import heartbeating
from activities.messages import AGENT_TIMEOUT, AgentCall, AgentReport
from activities.reporting import AgentReporter
from steadyhand.clock import Clock
from steadyhand.council import model_selector as selector
from steadyhand.council.coordinator import CouncilCoordinator
from steadyhand.council.deliberation import CouncilProblem, CouncilState, ModelRanking
from steadyhand.council.llm.calls import CallFailed
from steadyhand.council.model_calls import ANALYST, ModelCalls, trader_replies
from steadyhand.council.news.headlines import gather_news
from steadyhand.cycle.council_record import council_record
from steadyhand.cycle.record import Outputs
from steadyhand.model.text import one_line
from steadyhand.portfolio.ledger import Ledger
from steadyhand.strategies.strategy import View


@contextmanager
def retried_by_temporal() -> Iterator[None]:
    try:
        with heartbeating():
            yield
    except CallFailed as failed:
        wait = timedelta(seconds=failed.retry_after) if failed.retry_after else None
        raise ApplicationError(f"{failed.failure}: {failed}", type="CallFailed", next_retry_delay=wait) from None


@dataclass(frozen=True, slots=True)
class _Papers:
    """What this cycle has found so far."""

    desk: OpenDesk
    call: AgentCall
    coordinator: CouncilCoordinator
    outputs: Outputs
    ledger: Ledger
    views: dict[str, View]

    async def state(self) -> tuple[CouncilState, list[CouncilProblem]]:
        panel = self.coordinator.panel
        state = await self.desk.council.before(self.call.time, panel.name, CouncilState)
        if state is None or not state.fits(len(panel.styles)):
            return CouncilState(), [("memory_rebuilt", f"what {panel.name} had stored was corrupt, and begins afresh")]
        return state, []

    async def answers(self) -> list[selector.TraderReply]:
        if self.outputs.briefing is None:
            return []
        calls = await self.desk.caller.log.at(self.call.time)
        return trader_replies(self.coordinator, calls, self.outputs.briefing.symbols, self.call.inputs)


@dataclass(frozen=True)
class Council:
    desks: Desks

    @activity.defn
    async def news(self, call: AgentCall) -> AgentReport:
        answer, desk = AgentReporter("news", call), await self.desks.open(call.desk)
        with heartbeating():
            news = await gather_news(desk.settings.council.news, call.time, live=not call.desk.market_time)
        return await answer.give(desk, news, [f"{len(news.headlines)} headlines", *news.problems])

    @activity.defn
    async def briefing(self, call: AgentCall) -> AgentReport:
        answer = AgentReporter("briefing", call)
        with heartbeating():
            papers = await self._papers(call)
            desk, (state, _) = papers.desk, await papers.state()
            stages = ModelCalls(papers.coordinator, desk.caller, desk.bank, desk.past, call.time)
            briefing = await stages.build_briefing(papers.views, state, papers.ledger, papers.outputs.news)
        found = f"{len(briefing.recall.lessons)} lessons in {briefing.recall.latency_ms:g} ms"
        return await answer.give(desk, briefing, [found, *(message for _, message in briefing.troubles)])

    @activity.defn(dynamic=True)
    async def ask(self, arguments: Sequence[RawValue]) -> AgentReport:
        """One model in one role, which is the activity's name: the analyst, or a trader's style."""
        call = activity.payload_converter().from_payload(arguments[0].payload, AgentCall)
        role = activity.info().activity_type
        with retried_by_temporal():
            desk = await self.desks.open(call.desk)
            coordinator, briefing = (
                CouncilCoordinator.of(desk.settings),
                (await desk.cycles.outputs(call.time, ["briefing"])).briefing,
            )
            model = next((model for model in desk.settings.models if model.label == call.model), None)
            if not (model and briefing and briefing.symbols):
                return AgentReport(conclusion=["has nothing to be asked about"], latency_ms=0)
            stages = ModelCalls(coordinator, desk.caller, desk.bank, desk.past, call.time)
            if role == ANALYST:
                made = await stages.ask_analyst(model, briefing)
            else:
                [style] = (style for style in coordinator.panel.styles if style.name == role)
                made = await stages.ask_trader(model, style, briefing, call.inputs)
        if made.error:
            kind = AGENT_TIMEOUT if made.outcome == "timeout" else "CallFailed"
            raise ApplicationError(made.error, type=kind, non_retryable=True)
        said = f"${made.cost_usd:.4f}: {one_line(made.reply, 250)}" if made.outcome == "ok" else made.detail
        return AgentReport(conclusion=[said], latency_ms=1000 * made.latency_seconds)

    @activity.defn
    async def model_selector(self, call: AgentCall) -> AgentReport:
        answer, papers = AgentReporter("model_selector", call), await self._papers(call)
        desk = papers.desk
        before = await desk.council.before(call.time, "model_selector", ModelRanking) or ModelRanking()
        ranking = papers.coordinator.rank(before, call.time, papers.views, await papers.answers(), papers.ledger)
        if call.cycle:
            await desk.council.remember(call.time, "model_selector", ranking)
        return await answer.give(desk, replace(ranking, cards={}), [str(ranking)])

    @activity.defn
    async def council(self, call: AgentCall) -> AgentReport:
        return await self._decide(call)

    @activity.defn
    async def trader(self, call: AgentCall) -> AgentReport:
        return await self._decide(call)

    async def _decide(self, call: AgentCall) -> AgentReport:
        answer, papers = AgentReporter(activity.info().activity_type, call), await self._papers(call)
        desk, coordinator, outputs = papers.desk, papers.coordinator, papers.outputs
        (before, lost), (policies, unusable), answers = (
            await papers.state(),
            coordinator.policies(),
            await papers.answers(),
        )
        problems = [*lost, *unusable, *(outputs.briefing.troubles if outputs.briefing else ())]
        result = coordinator.decide(
            before, call.time, papers.views, answers, outputs.model_selector, policies, problems
        )
        if call.cycle:
            await desk.council.remember(call.time, coordinator.panel.name, result.state)
        if call.cycle and result.alerts:
            async with desk.ledger.edit() as ledger:
                for kind, message in result.alerts:
                    ledger.log_event(Clock(call.desk.market_time).now(), kind, message, alert=True)
        analysis = council_record(coordinator, result, answers)
        return await answer.give(desk, analysis, (f"{symbol}: {view}" for symbol, view in analysis.views.items()))

    async def _papers(self, call: AgentCall) -> _Papers:
        desk = await self.desks.open(call.desk)
        outputs, ledger = await inputs_of(desk, call, "news", "briefing", "model_selector"), await desk.ledger.read()
        coordinator = CouncilCoordinator.of(desk.settings)
        readings = {symbol: outputs.readings(symbol) for symbol in desk.settings.symbols}
        return _Papers(desk, call, coordinator, outputs, ledger, coordinator.views(call.time, readings, ledger))
