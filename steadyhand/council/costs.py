"""What models are likely to cost a run, and what their cost leaves of a profit."""

from dataclasses import dataclass
from decimal import Decimal

from steadyhand.council.llm.calls import Spending, Tokens, cost
from steadyhand.council.panel import panel_of
from steadyhand.model.money import ZERO
from steadyhand.model.timeframe import DAY
from steadyhand.portfolio.ledger import Ledger
from steadyhand.settings.council import voters
from steadyhand.settings.desk import Settings

# Tokens, at about three characters each for a message that is mostly numbers.
_INSTRUCTIONS_AND_SCHEMA, _DESK, _SYMBOL, _HEADLINE, _LESSONS, _BRIEF, _CHART = 750, 200, 200, 40, 400, 200, 224
_THINKING, _DECISION = 300, 100
_DOLLARS = ("USD", "USDT", "USDC", "FDUSD", "BUSD", "TUSD", "DAI")


@dataclass(frozen=True, slots=True)
class CostEstimate:
    calls: int
    likely_usd: Decimal
    most_usd: Decimal
    """The most that the daily budget allows over the run."""


def estimate(settings: Settings, timeline: list[int]) -> CostEstimate | None:
    """Estimates a run's cost without reflections and caches, or returns None if it calls no model."""
    panel, council, symbols = panel_of(settings.strategies), settings.council, settings.symbol_count
    if not (panel and settings.models):
        return None
    headlines = council.news.max_headlines if council.news.file else 0
    shared = _INSTRUCTIONS_AND_SCHEMA + _SYMBOL * symbols + _HEADLINE * headlines
    trader_only = _DESK + _LESSONS * council.lessons + _BRIEF * council.analyst
    trader = Tokens(shared + trader_only, _THINKING + _DECISION * symbols)
    calls = [cost(model, trader) for model in settings.models for _ in panel.styles]
    if council.analyst:
        model = voters(settings.models)[0]
        calls.append(cost(model, Tokens(shared + _CHART * symbols * model.reads_images, _THINKING + _BRIEF)))
    most = council.daily_budget_usd * len({second // DAY for second in timeline}) if any(calls) else ZERO
    return CostEstimate(len(calls) * len(timeline), min(most, sum(calls, ZERO) * len(timeline)), most)


def pnl_after_model_costs(pnl: Decimal, spending: Spending, ledger: Ledger) -> Decimal | None:
    """Takes the models' cost off a profit, or returns None if the desk has no price for any dollar stablecoin."""
    if ledger.currency in _DOLLARS or not spending.cost_usd:
        return pnl - spending.cost_usd
    dollar = next((ledger.prices[name] for name in _DOLLARS if name in ledger.prices), None)
    return None if dollar is None else pnl - spending.cost_usd * dollar
