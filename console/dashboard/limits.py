"""How much of each limit a desk has used."""

from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal

from console.dashboard.desk import DeskView
from steadyhand.model.money import ZERO
from steadyhand.portfolio.book import Book
from steadyhand.store.llm_calls import PostgresCallLog


@dataclass(frozen=True, slots=True)
class LimitUsage:
    name: str
    used: float
    limit: float
    used_format: str = "{:.1f}%"
    limit_format: str = "{:g}%"
    reached: bool = False
    """Whether the limit stops entries now. It goes on doing so when some of the loss has been made good."""

    @property
    def share(self) -> float:
        return min(1.0, self.used / self.limit) if self.limit and not self.reached else 1.0


def desk_limits(desk: DeskView) -> Iterator[LimitUsage]:
    book, limits, risk = Book(desk.ledger, desk.settings), desk.settings.risk, desk.ledger.risk
    marks, equity, reached = risk.book, book.equity, _codes(desk, None)
    largest = max((abs(book.value(symbol, held.quantity)) for symbol, held in book.holdings.items()), default=ZERO)
    exposure = book.exposure(next(iter(book.holdings)), ZERO) if book.holdings else ZERO
    yield _percent_usage("Exposure", exposure, equity, limits.max_exposure_pct, "exposure_limit" in reached)
    yield _percent_usage("Largest position", largest, equity, limits.max_position_pct)
    if most := limits.max_positions:
        yield LimitUsage("Positions", len(book.holdings), most, "{}", "{}", "max_positions" in reached)
    for name, start, limit, is_reached in (
        ("Loss today", marks.day_start, limits.daily_loss_pct, "daily_loss" in reached),
        ("Loss this week", marks.week_start, limits.weekly_loss_pct, "weekly_loss" in reached),
        ("Drawdown to close only", marks.peak, limits.close_only_drawdown_pct, marks.close_only_since is not None),
        ("Drawdown to a halt", marks.peak, limits.max_drawdown_pct, desk.status.halted_by == "drawdown"),
    ):
        yield _percent_usage(name, start - equity, start, limit, is_reached)
    most = limits.max_entries_per_day
    yield LimitUsage("Entries today", risk.entries_today, most, "{}", "{}", "too_many_entries" in reached)
    if most := limits.max_losses_in_a_row:
        # The count starts again when the cooldown begins.
        losses = most if "cooldown" in reached else risk.losses_in_a_row
        yield LimitUsage("Losses in a row", losses, most, "{}", "{}", "cooldown" in reached)


def mandate_limits(desk: DeskView) -> Iterator[LimitUsage]:
    book, risk = Book(desk.ledger, desk.settings), desk.ledger.risk
    for strategy, mandate in desk.settings.mandates.items():
        own, reached = risk.mandates.get(strategy), _codes(desk, strategy)
        if limit := mandate.capital_pct:
            used = book.used_by(strategy)
            yield _percent_usage(f"{strategy}: capital", used, book.equity, limit, "mandate_capital" in reached)
        if own and (limit := mandate.daily_loss_pct):
            lost = own.day_start - own.last
            yield _percent_usage(f"{strategy}: loss today", lost, risk.book.day_start, limit, own.day_lost)
        if own and (limit := mandate.max_drawdown_pct):
            fall = own.peak - own.last
            yield _percent_usage(f"{strategy}: drawdown", fall, risk.book.peak, limit, "mandate_drawdown" in reached)


async def model_budget(desk: DeskView) -> list[LimitUsage]:
    if not desk.settings.models:
        return []
    calls, today = PostgresCallLog(desk.database, desk.ledger.id), desk.valued_at.date()
    spent, reserved = await calls.spent(today), await calls.reserved(today)
    name = f"Models today, with ${reserved:.2f} reserved" if reserved else "Models today"
    return [LimitUsage(name, float(spent), float(desk.settings.council.daily_budget_usd), "${:.2f}", "${:g}")]


def _codes(desk: DeskView, strategy: str | None) -> set[str]:
    """Returns the codes of the obstacles that stop every symbol: of one strategy, or with None of the whole desk."""
    return {each.code for each in desk.status.entries.obstacles if each.strategy == strategy and not each.symbols}


def _percent_usage(name: str, amount: Decimal, whole: Decimal, limit_pct: Decimal, reached: bool = False) -> LimitUsage:
    used = max(0.0, float(100 * amount / whole)) if whole > 0 else 0.0
    return LimitUsage(name, used, float(limit_pct), reached=reached)
