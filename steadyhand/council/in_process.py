"""The council's stages one after another without Temporal, for a backtest and for advice."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import TypeVar

from steadyhand.council.briefing import Briefing
from steadyhand.council.coordinator import CouncilCoordinator, CouncilResult
from steadyhand.council.deliberation import CouncilState, ModelRanking
from steadyhand.council.lessons.bank import LessonBank
from steadyhand.council.llm.caller import ModelCaller
from steadyhand.council.llm.calls import CallFailed, ModelCall
from steadyhand.council.model_calls import ModelCalls, trader_replies
from steadyhand.council.model_selector import TraderReply
from steadyhand.council.news.headlines import NewsReport, gather_news
from steadyhand.market.history import PriceHistory
from steadyhand.portfolio.ledger import Ledger
from steadyhand.settings.council import voters
from steadyhand.strategies.agent import Reading
from steadyhand.strategies.strategy import View

T = TypeVar("T")
_PAUSE_SECONDS = 0.5


async def retried(attempt: Callable[[], Awaitable[T]]) -> T:
    """Stands in for Temporal. The caller stops raising once a question has had its attempts."""
    while True:
        try:
            return await attempt()
        except CallFailed as failed:
            await asyncio.sleep(_PAUSE_SECONDS if failed.retry_after is None else failed.retry_after)


@dataclass
class InProcessCouncil:
    coordinator: CouncilCoordinator
    caller: ModelCaller
    bank: LessonBank
    past: PriceHistory
    live: bool
    state: CouncilState = field(default_factory=CouncilState)
    ranking: ModelRanking = field(default_factory=ModelRanking)
    news: NewsReport = field(default_factory=NewsReport)
    briefing: Briefing | None = None
    answers: list[TraderReply] = field(default_factory=list)
    """These three are of the latest sitting."""
    agents: dict[str, str | None] = field(default_factory=dict)
    """Those that have run, each with its first error."""

    def __post_init__(self) -> None:
        self._policies, self._problems = self.coordinator.policies()

    async def decide(
        self, time: datetime, readings: Mapping[str, Mapping[str, Reading]], ledger: Ledger
    ) -> CouncilResult:
        coordinator, problems = self.coordinator, self._problems
        views = coordinator.views(time, readings, ledger)
        if coordinator.settings.models:
            self.briefing = await self._consult(time, views, ledger)
            self.ranking = coordinator.rank(self.ranking, time, views, self.answers, ledger)
            self._ran("model_selector")
            problems = [*problems, *self.briefing.troubles]
        result = coordinator.decide(self.state, time, views, self.answers, self.ranking, self._policies, problems)
        self.state = result.state
        return result

    async def _consult(self, time: datetime, views: Mapping[str, View], ledger: Ledger) -> Briefing:
        settings, answered = self.coordinator.settings, set[str]()
        stages = ModelCalls(self.coordinator, self.caller, self.bank, self.past, time)

        async def hear(*asks: Callable[[], Awaitable[ModelCall]]) -> None:
            for call in await asyncio.gather(*map(retried, asks)):
                self._ran(call.agent, call.error)
                answered.add(call.agent)

        if settings.council.news.configured:
            self.news = await gather_news(settings.council.news, time, live=self.live)
            self._ran("news")
        briefing = await stages.build_briefing(views, self.state, ledger, self.news)
        self._ran("briefing")
        if views and settings.council.analyst:
            await hear(partial(stages.ask_analyst, voters(settings.models)[0], briefing))
        if views:
            traders = [(model, style) for model in settings.models for style in self.coordinator.panel.styles]
            await hear(*(partial(stages.ask_trader, model, style, briefing, answered) for model, style in traders))
        self.answers = trader_replies(self.coordinator, await self.caller.log.at(time), briefing.symbols, answered)
        return briefing

    def _ran(self, agent: str, error: str | None = None) -> None:
        self.agents[agent] = self.agents.get(agent) or error
