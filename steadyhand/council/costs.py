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
class Estimate:
    calls: int
    likely_usd: Decimal
    most_usd: Decimal
    """What the daily budget allows."""


def estimate(settings: Settings, timeline: list[int]) -> Estimate | None:
    """None where no model is asked. It leaves out reflections, and what either cache saves."""
    panel, council, symbols = panel_of(settings.strategies), settings.council, len(settings.symbols)
    if not (panel and settings.models):
        return None
    shared = (
        _INSTRUCTIONS_AND_SCHEMA + _SYMBOL * symbols + _HEADLINE * council.news.max_headlines * bool(council.news.file)
    )
    trader = Tokens(
        shared + _DESK + _LESSONS * council.lessons + _BRIEF * council.analyst, _THINKING + _DECISION * symbols
    )
    calls = [cost(model, trader) for model in settings.models for _ in panel.styles]
    if council.analyst:
        model = voters(settings.models)[0]
        calls.append(cost(model, Tokens(shared + _CHART * symbols * model.reads_images, _THINKING + _BRIEF)))
    most = council.daily_budget_usd * len({second // DAY for second in timeline}) if any(calls) else ZERO
    return Estimate(len(calls) * len(timeline), min(most, sum(calls, ZERO) * len(timeline)), most)


def after_models(pnl: Decimal, spending: Spending, ledger: Ledger) -> Decimal | None:
    """A dollar stablecoin counts as a dollar. None if the desk has a price for none."""
    if ledger.currency in _DOLLARS or not spending.cost_usd:
        return pnl - spending.cost_usd
    dollar = next((ledger.prices[name] for name in _DOLLARS if name in ledger.prices), None)
    return None if dollar is None else pnl - spending.cost_usd * dollar
