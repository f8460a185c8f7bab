"""The facts that the prompts show. They are gathered once a bar, from nothing later than that bar's close."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from functools import partial
from typing import cast

from pydantic import JsonValue

from steadyhand.council.blinding import Blinding, six_digits, without_coins
from steadyhand.council.call_plan import CallPlan
from steadyhand.council.deliberation import CouncilProblem, CouncilState
from steadyhand.council.lessons.bank import RecalledLessons
from steadyhand.council.news.headlines import Headline
from steadyhand.council.styles import Style
from steadyhand.portfolio.ledger import Ledger
from steadyhand.portfolio.snapshot import Snapshot, snapshot
from steadyhand.settings.desk import Settings
from steadyhand.strategies.regime import describe_regime
from steadyhand.strategies.strategy import View

PromptFacts = dict[str, JsonValue]
RECENT_CLOSES = 8
_ANALYST_KEYS = ("timeframe", "time", "markets", "headlines")
_SCALE_FREE = ("direction", "strength", "adx", "rsi", "bollinger", "volume_ratio", "higher_trend")
"""The technical agent's columns that are not in units of the price."""


@dataclass(frozen=True, slots=True)
class Briefing:
    symbols: tuple[str, ...]
    """The symbols that have indicators on this bar."""
    facts: PromptFacts
    recall: RecalledLessons
    funded: bool = True
    """Whether the rest of the day's budget covers the worst cost of this bar's calls."""
    troubles: tuple[CouncilProblem, ...] = ()
    """The problems met while it was built. `explain --json` prints them under this name."""
    plan: CallPlan = field(default_factory=CallPlan)
    blinding: Blinding = field(default_factory=Blinding)
    stances_of_b: Mapping[str, dict[str, float]] = field(default_factory=dict)
    """By symbol, what the traders with the shadow instructions see in place of the council's stances."""
    readable: tuple[str, ...] = ()
    """The symbols whose candles a trader's tool may read."""

    def trader_facts(self, symbols: Sequence[str], *, is_b: bool) -> PromptFacts:
        """Returns the facts for a call about some of the symbols."""
        every, markets = cast(dict[str, PromptFacts], self.facts["markets"]), PromptFacts()
        for symbol in symbols:
            name = self.blinding.name(symbol)
            markets[name] = {**every[name], "stances": {**self.stances_of_b[symbol]}} if is_b else every[name]
        return {**self.facts, "markets": markets}

    @property
    def analyst_facts(self) -> PromptFacts:
        return {name: self.facts[name] for name in _ANALYST_KEYS if name in self.facts}


def lesson_query(views: Mapping[str, View], blinding: Blinding) -> str:
    """Describes the market in the words that lessons use, to search for the most similar ones."""
    return " ".join(
        f"{'A market' if blinding.is_on else symbol} in a regime of {describe_regime(view.others.get('regime'))}."
        for symbol, view in views.items()
    )


def market_facts(
    view: View, closes: Sequence[float], styles: Sequence[Style], state: CouncilState, blinding: Blinding
) -> PromptFacts:
    symbol_state, price = state.symbols.get(view.symbol), partial(blinding.price, view.symbol)
    held = zip(styles, symbol_state.traders, strict=True) if symbol_state else ()
    technical = view.others["technical"]
    return {
        "close": price(view.close) if blinding.is_on else view.close,
        "recent_closes": [price(close) for close in closes],
        "regime": describe_regime(view.others.get("regime")),
        **{name: six_digits(value) if name in _SCALE_FREE else price(value) for name, value in technical.items()},
        "stances": {style.name: round(trader.stance.exposure, 2) for style, trader in held if trader.stance.exposure},
    }


def desk_facts(settings: Settings, strategy: str, time: datetime, ledger: Ledger, blinding: Blinding) -> PromptFacts:
    """Returns the first of a trader's facts, the steadiest first, for servers that cache the longest common prefix."""
    limits, mandate, book = settings.risk, settings.mandate(strategy), snapshot(ledger, time)
    stopped, restrictions = ["paused"] * book.paused + ["halted"] * bool(book.halted_by), book.restrictions
    if blinding.is_on:
        codes = {block.message: block.code for block in ledger.risk.blocks.values()}
        restrictions = sorted(without_coins(codes.get(text, text), ledger.instruments) for text in restrictions)
    return {
        "timeframe": settings.timeframe,
        "market": "perpetuals" if settings.perpetual else "spot",
        "cost_pct_a_side": float(settings.costs.fee_pct + settings.costs.slippage_pct),
        "limits": {
            "risk_per_trade_pct": float(limits.risk_per_trade_pct),
            "max_position_pct": float(min(limits.max_position_pct, mandate.max_position_pct or Decimal("inf"))),
            "max_exposure_pct": float(limits.max_exposure_pct),
            "max_leverage": limits.leverage,
            "daily_loss_pct": float(limits.daily_loss_pct),
            "max_drawdown_pct": float(limits.max_drawdown_pct),
            "no_entries_because": [*stopped, *restrictions],
        },
        **({} if blinding.is_on else {"time": blinding.when(time, time)}),
        "portfolio": _blind_portfolio(book, ledger, blinding) if blinding.is_on else _portfolio(book, ledger),
    }


def quoted_headlines(headlines: Iterable[Headline]) -> list[JsonValue]:
    return [[f"{each.time:%F %H:%M}", each.source, each.title] for each in headlines]


def quoted_lessons(recall: RecalledLessons, now: datetime, blinding: Blinding) -> list[JsonValue]:
    return [[blinding.when(lesson.time, now), lesson.text] for lesson in recall.lessons]


def shown_name(name: str, ledger: Ledger, blinding: Blinding) -> str:
    """Returns a strategy's or a column's name as it is shown. An owner's is often named for a coin, as in `btc_dip`."""
    return without_coins(name, ledger.instruments) if blinding.is_on else name


def _portfolio(book: Snapshot, ledger: Ledger) -> PromptFacts:
    return {
        "currency": book.currency,
        "equity": six_digits(ledger.book_equity()),
        "drawdown_pct": round(book.drawdown_pct, 1),
        "positions": {
            held.symbol: {
                "strategy": held.strategy,
                "quantity": six_digits(held.quantity),
                "entry": six_digits(ledger.positions.get(held.symbol, held).entry_price),
                "stop": (held.stop and six_digits(held.stop)) or None,
                "profit": six_digits(held.pnl),
            }
            for held in sorted(book.positions, key=lambda held: held.symbol)
        },
    }


def _blind_portfolio(book: Snapshot, ledger: Ledger, blinding: Blinding) -> PromptFacts:
    """Gives shares of the equity. A quantity beside its value is a price, and the equity hints at the currency.

    The figures are coarse, since their last digits come from the coin's own tick and step.
    """
    equity, positions = ledger.book_equity(), PromptFacts()
    by_symbol = {held.symbol: held for held in book.positions}
    for symbol in blinding.ordered(by_symbol):
        held = by_symbol[symbol]
        positions[blinding.name(symbol)] = {
            "strategy": shown_name(held.strategy, ledger, blinding),
            "side": "long" if held.quantity > 0 else "short",
            "pct_of_equity": float(f"{100 * abs(held.value) / equity:.2g}") if equity > 0 else 0.0,
            "entry": round(blinding.price(symbol, ledger.positions[symbol].entry_price), 2),
            "stop": round(blinding.price(symbol, held.stop), 2) if held.stop else None,
        }
    return {"drawdown_pct": round(book.drawdown_pct, 1), "positions": positions}
