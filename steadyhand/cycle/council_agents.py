"""The council's agents in a cycle, one method for each of `council_steps` and one for the council's signals."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import Any, Protocol, TypeVar

from steadyhand.council.briefing import Briefing
from steadyhand.council.coordinator import CouncilCoordinator, CouncilResult
from steadyhand.council.deliberation import CouncilProblem, CouncilState, ModelRanking
from steadyhand.council.gates.weights import GatePolicy
from steadyhand.council.lessons.bank import LessonBank
from steadyhand.council.llm.caller import ModelCaller
from steadyhand.council.llm.calls import ModelCall
from steadyhand.council.model_calls import ANALYST, CouncilCalls, trader_replies
from steadyhand.council.model_selector import TraderReply
from steadyhand.council.news.headlines import NewsReport, gather_news
from steadyhand.cycle.context import CycleContext
from steadyhand.cycle.log import AgentFailed
from steadyhand.market.history import HistoryReader
from steadyhand.portfolio.book import has_quote_coin
from steadyhand.strategies.strategy import View

T = TypeVar("T")


class CouncilMemory(Protocol):
    """Where the council and the model selector keep their state between bars."""

    async def before(self, time: datetime, agent: str, kind: type[T]) -> T | None:
        """Returns the agent's state before this bar: an empty `kind` if it has none, and None if it is corrupt."""

    async def remember(self, time: datetime, agent: str, memory: object) -> None: ...


@dataclass(frozen=True, slots=True)
class InMemoryCouncilMemory:
    latest: dict[str, Any] = field(default_factory=dict)

    async def before(self, time: datetime, agent: str, kind: type[T]) -> T | None:
        return self.latest.get(agent) or kind()

    async def remember(self, time: datetime, agent: str, memory: object) -> None:
        self.latest[agent] = memory


@dataclass
class CouncilAgents:
    coordinator: CouncilCoordinator
    caller: ModelCaller
    bank: LessonBank
    memory: CouncilMemory
    reads_feeds: bool
    """Whether news feeds are fetched. They have only the present headlines, which a run over the past cannot use."""
    remembers: bool = True
    """A health check and `advise` leave the stored state as it is."""

    async def news(self, context: CycleContext) -> NewsReport:
        return await gather_news(context.settings.council.news, context.time, live=self.reads_feeds)

    async def briefing(self, context: CycleContext) -> Briefing:
        """Gathers what the models are told. No model is paid to read about a symbol that the council cannot trade."""
        state, _ = await self._state(context)
        mandate = context.settings.mandate(self.coordinator.panel.name)
        tradable = {
            symbol: view
            for symbol, view in self._views(context).items()
            if view.position or (mandate.allows(symbol) and has_quote_coin(context.ledger, symbol))
        }
        return await self._model_calls(context).build_briefing(tradable, state, context.ledger, context.outputs.news)

    async def ask_model(self, context: CycleContext, role: str, label: str | None) -> ModelCall | None:
        """Asks one model as the analyst or as a trader, and returns None if there is nothing to ask it about."""
        briefing = context.outputs.briefing
        model = next((model for model in context.settings.models if model.label == label), None)
        if not (model and briefing and briefing.symbols):
            return None
        if role == ANALYST:
            call = await self._model_calls(context).ask_analyst(model, briefing)
        else:
            [style] = (style for style in self.coordinator.panel.styles if style.name == role)
            call = await self._model_calls(context).ask_trader(model, style, briefing, context.answered)
        if call.error:
            raise AgentFailed(call.error, timed_out=call.outcome == "timeout")
        return call

    async def model_selector(self, context: CycleContext) -> ModelRanking:
        """Scores the models. Their scorecards are remembered, and left out of the result."""
        time, replies = context.time, await self._replies(context)
        before = await self.memory.before(time, "model_selector", ModelRanking) or ModelRanking()
        cards = {
            model: replace(card, open={k: trade for k, trade in card.open.items() if _goes_on(k.split()[-1], context)})
            for model, card in before.cards.items()
        }
        ranking = self.coordinator.rank(
            replace(before, cards=cards), time, self._views(context), replies, context.ledger
        )
        if self.remembers:
            await self.memory.remember(time, "model_selector", ranking)
        return replace(ranking, cards={})

    async def decide(self, context: CycleContext) -> CouncilResult:
        """Turns the traders' replies, or their plain rules, into the council's signals."""
        outputs, replies = context.outputs, await self._replies(context)
        before, lost = await self._state(context)
        policies, unusable = self._gate_policies
        problems = [*lost, *unusable, *(outputs.briefing.troubles if outputs.briefing else ())]
        result = self.coordinator.decide(
            before, context.time, self._views(context), replies, outputs.model_selector, policies, problems
        )
        if self.remembers:
            await self.memory.remember(context.time, self.coordinator.panel.name, result.state)
        return result

    @cached_property
    def _gate_policies(self) -> tuple[list[GatePolicy], list[CouncilProblem]]:
        return self.coordinator.policies()

    def _views(self, context: CycleContext) -> dict[str, View]:
        return self.coordinator.views(context.time, context.readings, context.ledger)

    def _model_calls(self, context: CycleContext) -> CouncilCalls:
        prices = HistoryReader(context.prices, context.ledger.universe.jumps)
        return CouncilCalls(self.coordinator, self.caller, self.bank, prices, context.time)

    async def _state(self, context: CycleContext) -> tuple[CouncilState, list[CouncilProblem]]:
        panel = self.coordinator.panel
        state = await self.memory.before(context.time, panel.name, CouncilState)
        if state is None or not state.fits(len(panel.styles)):
            return CouncilState(), [("memory_rebuilt", f"what {panel.name} had stored was corrupt, and begins afresh")]
        return replace(state, symbols={s: kept for s, kept in state.symbols.items() if _goes_on(s, context)}), []

    async def _replies(self, context: CycleContext) -> list[TraderReply]:
        if (briefing := context.outputs.briefing) is None:
            return []
        calls = await self.caller.log.at(context.time)
        return trader_replies(self.coordinator, calls, briefing.symbols, context.answered)


def _goes_on(symbol: str, context: CycleContext) -> bool:
    """Tells whether the traders' stances in a symbol still count: not once it has left the universe, or jumped."""
    readings = context.readings.get(symbol)
    return readings is not None and ("technical" in readings or symbol not in context.ledger.universe.jumps)
