"""Builds the council's briefing and calls its models. Repeating a call, on any worker, does not pay for it twice."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime

from steadyhand.council.briefing import RECENT_CLOSES, Briefing, PromptFacts, lesson_query, market_facts, prompt_facts
from steadyhand.council.coordinator import CouncilCoordinator
from steadyhand.council.deliberation import CouncilProblem, CouncilState
from steadyhand.council.lessons.bank import LessonBank, RecalledLessons
from steadyhand.council.llm import chart
from steadyhand.council.llm.caller import ModelCaller
from steadyhand.council.llm.calls import ModelCall, worst_cost
from steadyhand.council.llm.prompt import Prompt, analyst_prompt, facts_as_json, trader_prompt
from steadyhand.council.llm.reasoning import UnreadableReply
from steadyhand.council.llm.replies import LONGEST_BRIEF, Brief, decisions_schema, parse_reply, pitches_from
from steadyhand.council.model_selector import TraderReply
from steadyhand.council.news.headlines import NewsReport
from steadyhand.council.styles import Style
from steadyhand.errors import Unavailable
from steadyhand.market.history import PriceHistory
from steadyhand.portfolio.ledger import Ledger
from steadyhand.settings.council import ModelSettings
from steadyhand.strategies.strategy import View

ANALYST = "analyst"


@dataclass(frozen=True, slots=True)
class CouncilCalls:
    """The briefing and the calls to the analyst and the traders, for the bar that closed at `time`."""

    coordinator: CouncilCoordinator
    caller: ModelCaller
    bank: LessonBank
    prices: PriceHistory
    time: datetime

    async def build_briefing(
        self, views: Mapping[str, View], state: CouncilState, ledger: Ledger, news: NewsReport
    ) -> Briefing:
        settings, panel = self.coordinator.settings, self.coordinator.panel
        problems: list[CouncilProblem] = [
            ("news", f"a feed gives no headlines: {problem}") for problem in news.problems
        ]
        recall = RecalledLessons()
        try:
            if settings.council.lessons and views:
                recall = await self.bank.recall(lesson_query(views), self.time)
        except Unavailable as error:
            problems.append(("lessons", f"the traders go without lessons: {error}"))
        problems += [
            ("lesson_tampered", f"the lesson of {t} has a bad signature, and is skipped") for t in recall.tampered
        ]
        markets: PromptFacts = {}
        for symbol, view in views.items():
            closes = (await self.prices.candles(symbol, settings.timeframe, self.time, RECENT_CLOSES)).close.tolist()
            markets[symbol] = market_facts(view, closes, panel.styles, state)
        briefing = Briefing(
            tuple(views), prompt_facts(settings, panel.name, self.time, markets, ledger, news, recall), recall
        )
        if not (funded := await self._budget_covers(briefing)):
            budget = f"${self.caller.budget_usd} for {self.time:%F}"
            short = f"what is left of {budget} would not cover a bar's calls if every reply ran to max_tokens"
            problems.append(("llm_budget", f"the traders abstain: {short}"))
        return replace(briefing, funded=funded, troubles=tuple(problems))

    async def ask_analyst(self, model: ModelSettings, briefing: Briefing) -> ModelCall:
        prompt = await self._analyst_prompt(briefing)
        return await self.caller.call_model(model, ANALYST, self.time, prompt, funded=briefing.funded)

    async def ask_trader(
        self, model: ModelSettings, style: Style, briefing: Briefing, answered: Collection[str]
    ) -> ModelCall:
        """Asks one trader. It gets the analyst's brief if `answered`, the timely calls as `role.model`, names it."""
        facts = briefing.facts
        for call in await self.caller.log.at(self.time):
            if call.role == ANALYST and call.outcome == "ok" and call.agent in answered:
                with suppress(UnreadableReply):  # An earlier version may have stored it as readable.
                    facts = {**facts, "brief": parse_reply(call.reply, Brief).model_dump()}
        prompt = trader_prompt(style, facts_as_json(facts), briefing.symbols)
        return await self.caller.call_model(model, style.name, self.time, prompt, funded=briefing.funded)

    async def _analyst_prompt(self, briefing: Briefing) -> Prompt:
        timeframe = self.coordinator.settings.timeframe
        shown = briefing.symbols[: chart.MOST_SYMBOLS]
        candles = {symbol: await self.prices.candles(symbol, timeframe, self.time, chart.BARS) for symbol in shown}
        return analyst_prompt(facts_as_json(briefing.analyst_facts), chart.Chart(candles))

    async def _budget_covers(self, briefing: Briefing) -> bool:
        """Returns whether the budget covers all of a bar's calls, so that no trader is left out for asking last."""
        settings, styles = self.coordinator.settings, self.coordinator.panel.styles
        message = facts_as_json(briefing.facts) + " " * LONGEST_BRIEF
        prompts = [trader_prompt(style, message, briefing.symbols) for style in styles]
        worst = sum(worst_cost(model, prompt) for model in settings.models for prompt in prompts)
        if settings.council.analyst:
            prompt = await self._analyst_prompt(briefing)
            worst += max(worst_cost(model, prompt) for model in settings.models)
        roles = {ANALYST, *(style.name for style in styles)}
        own = sum(call.cost_usd for call in await self.caller.log.at(self.time) if call.role in roles)
        return not worst or await self.caller.log.spent(self.time.date()) - own + worst <= self.caller.budget_usd


def trader_replies(
    coordinator: CouncilCoordinator, calls: Sequence[ModelCall], symbols: tuple[str, ...], answered: Collection[str]
) -> list[TraderReply]:
    """Returns the traders' replies in the config's order. A reply that came too late is paid for and not used."""
    answers = []
    for model in coordinator.settings.models:
        for style in coordinator.panel.styles:
            if own := [call for call in calls if (call.role, call.model) == (style.name, model.label)]:
                last, pitches = next((call for call in reversed(own) if call.outcome == "ok"), own[-1]), {}
                if last.outcome == "ok" and last.agent in answered:
                    # A reply from before a change of the symbols no longer fits the schema.
                    with suppress(UnreadableReply):
                        pitches = pitches_from(parse_reply(last.reply, decisions_schema(symbols)), symbols)
                cost = float(sum(call.cost_usd for call in own))
                answers.append(
                    TraderReply(model.label, style.name, pitches, cost, last.latency_seconds / model.timeout_seconds)
                )
    return answers
