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
from steadyhand.council.llm.calls import Call, CallFailed
from steadyhand.council.model_calls import ModelCalls, answers_of
from steadyhand.council.model_selector import TraderReply
from steadyhand.council.news.headlines import News, gather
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
    chair: CouncilCoordinator
    caller: ModelCaller
    bank: LessonBank
    past: PriceHistory
    live: bool
    state: CouncilState = field(default_factory=CouncilState)
    standings: ModelRanking = field(default_factory=ModelRanking)
    news: News = field(default_factory=News)
    briefing: Briefing | None = None
    answers: list[TraderReply] = field(default_factory=list)
    """These three are of the latest sitting."""
    agents: dict[str, str | None] = field(default_factory=dict)
    """Those that have run, each with its first error."""

    def __post_init__(self) -> None:
        self._policies, self._troubles = self.chair.policies()

    async def sit(self, time: datetime, readings: Mapping[str, Mapping[str, Reading]], ledger: Ledger) -> CouncilResult:
        chair, troubles = self.chair, self._troubles
        views = chair.views(time, readings, ledger)
        if chair.settings.models:
            self.briefing = await self._consult(time, views, ledger)
            self.standings = chair.rank(self.standings, time, views, self.answers, ledger)
            self._ran("model_selector")
            troubles = [*troubles, *self.briefing.troubles]
        sitting = chair.sit(self.state, time, views, self.answers, self.standings, self._policies, troubles)
        self.state = sitting.state
        return sitting

    async def _consult(self, time: datetime, views: Mapping[str, View], ledger: Ledger) -> Briefing:
        settings, heard = self.chair.settings, set[str]()
        stages = ModelCalls(self.chair, self.caller, self.bank, self.past, time)

        async def hear(*asks: Callable[[], Awaitable[Call]]) -> None:
            for call in await asyncio.gather(*map(retried, asks)):
                self._ran(call.agent, call.error)
                heard.add(call.agent)

        if settings.council.news.configured:
            self.news = await gather(settings.council.news, time, live=self.live)
            self._ran("news")
        briefing = await stages.brief(views, self.state, ledger, self.news)
        self._ran("briefing")
        if views and settings.council.analyst:
            await hear(partial(stages.analyse, voters(settings.models)[0], briefing))
        if views:
            seats = [(model, style) for model in settings.models for style in self.chair.panel.styles]
            await hear(*(partial(stages.trade, model, style, briefing, heard) for model, style in seats))
        self.answers = answers_of(self.chair, await self.caller.log.at(time), briefing.symbols, heard)
        return briefing

    def _ran(self, agent: str, error: str | None = None) -> None:
        self.agents[agent] = self.agents.get(agent) or error
