"""The loss limits: daily, weekly, drawdown, and those of each mandate."""

from bisect import bisect_left
from collections.abc import Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from functools import lru_cache

from steadyhand.model.money import HUNDRED, ZERO
from steadyhand.model.risk_state import Halt, Watermarks
from steadyhand.model.timeframe import DAY, epoch, utc
from steadyhand.portfolio.ledger import Ledger
from steadyhand.settings.desk import Settings


def check_loss_limits(ledger: Ledger, settings: Settings, equity: Decimal, now: datetime) -> None:
    """Updates the watermarks with the trading book's equity, and sets or lifts the limits that it crosses."""
    risk, limits = ledger.risk, settings.risk
    day, past_midnight = divmod(epoch(now), DAY)
    new_day = day > risk.day
    # The epoch began on a Thursday.
    new_week = new_day and (day + 3) // 7 > (risk.day + 3) // 7
    if new_day:
        risk.day, risk.entries_today = day, 0

    marks = risk.book
    _update_watermarks(marks, equity, new_day, new_week, not past_midnight)
    daily, weekly = limits.daily_loss_pct, limits.weekly_loss_pct
    if equity < marks.day_start and not marks.day_lost and equity <= loss_threshold(marks.day_start, daily):
        marks.day_lost = True
        ledger.log_event(now, "daily_loss", f"lost {daily}% today: no entries until it ends", alert=True)
    if equity < marks.week_start and not marks.week_lost and equity <= loss_threshold(marks.week_start, weekly):
        marks.week_lost = True
        ledger.log_event(now, "weekly_loss", f"lost {weekly}% this week: no entries until Monday", alert=True)
    if marks.peak > ZERO:
        _check_drawdown(ledger, settings, equity, now)

    for strategy, mandate in settings.mandates.items():
        if mandate.daily_loss_pct or mandate.max_drawdown_pct:
            pnl = ledger.strategy_pnl(strategy)
            own = risk.mandates.get(strategy) or risk.mandates.setdefault(strategy, Watermarks(pnl, pnl, pnl))
            _update_watermarks(own, pnl, new_day, new_week, not past_midnight)
            _check_mandate(ledger, settings, strategy, own, now)

    if 0 < limits.max_losses_in_a_row <= risk.losses_in_a_row:
        risk.losses_in_a_row = 0
        seconds = max(limits.cooldown_minutes * 60, settings.bar_seconds)
        risk.cooldown_until = now + timedelta(seconds=seconds)
        message = f"{limits.max_losses_in_a_row} losses in a row: a pause of {seconds // 60} minutes"
        ledger.log_event(now, "cooldown", message, alert=True)
    if risk.blocks:
        risk.blocks = {key: block for key, block in risk.blocks.items() if not block.until or now < block.until}


def check_loss_limits_at_each(
    ledger: Ledger, settings: Settings, equities: Sequence[Decimal], seconds: Sequence[int]
) -> None:
    """Calls `check_loss_limits` at these instants, less the calls that could only move the peak and the last value.

    Nothing is traded in between, and no mandate has a loss limit.
    """
    marks, first = ledger.risk.book, 0
    while first < len(seconds):
        day = seconds[first] // DAY
        end = bisect_left(seconds, (day + 1) * DAY, first)
        if day > ledger.risk.day:
            check_loss_limits(ledger, settings, equities[first], utc(seconds[first]))
            first += 1
        if rest := equities[first:end]:
            lowest, highest = min(rest), max(rest)
            if no_limit_changes(ledger, settings, lowest, highest, seconds[end - 1]):
                marks.peak, marks.last = max(marks.peak, highest), rest[-1]
            else:
                for equity, second in zip(rest, seconds[first:end], strict=True):
                    check_loss_limits(ledger, settings, equity, utc(second))
        first = end


def no_limit_changes(ledger: Ledger, settings: Settings, lowest: Decimal, highest: Decimal, until: int) -> bool:
    """Tells whether equities in this range, up to that second of the present day, would set and lift nothing."""
    risk, marks, limits = ledger.risk, ledger.risk.book, settings.risk
    since = risk.halt.since if risk.halt else marks.close_only_since
    if risk.blocks or (since and _auto_reset_due(since, settings, utc(until))):
        return False
    peak = max(marks.peak, highest)
    close_only = loss_threshold(peak, limits.close_only_drawdown_pct)
    return (
        not 0 < limits.max_losses_in_a_row <= risk.losses_in_a_row
        and (marks.day_lost or lowest > loss_threshold(marks.day_start, limits.daily_loss_pct))
        and (marks.week_lost or lowest > loss_threshold(marks.week_start, limits.weekly_loss_pct))
        and (highest <= close_only if marks.close_only_since else lowest > close_only)
        and (risk.halt is not None or lowest > loss_threshold(peak, limits.max_drawdown_pct))
    )


@lru_cache(maxsize=64)  # Each bar asks again, and the levels seldom change.
def loss_threshold(level: Decimal, percent: Decimal) -> Decimal:
    """Returns the equity at which `percent` of `level` is lost."""
    return level * (HUNDRED - percent) / HUNDRED


def reset_peak(marks: Watermarks, value: Decimal) -> None:
    marks.peak, marks.close_only_since = value, None


def _update_watermarks(marks: Watermarks, value: Decimal, new_day: bool, new_week: bool, at_midnight: bool) -> None:
    # What was lost while nobody looked counts against the new day.
    start = value if at_midnight else marks.last
    if new_day:
        marks.day_start, marks.day_lost = start, False
    if new_week:
        marks.week_start, marks.week_lost = start, False
    marks.last = value
    if value > marks.peak:
        marks.peak = value


def _check_drawdown(ledger: Ledger, settings: Settings, equity: Decimal, now: datetime) -> None:
    risk, marks, limits = ledger.risk, ledger.risk.book, settings.risk
    halt = risk.halt
    since = halt.since if halt else marks.close_only_since
    if since and not (halt and halt.by == "operator") and _auto_reset_due(since, settings, now):
        risk.halt = halt = None
        reset_peak(marks, equity)
        ledger.log_event(now, "reset", f"{limits.auto_reset_days} days after the drawdown, entries resume", alert=True)
    if equity > loss_threshold(marks.peak, limits.close_only_drawdown_pct):
        marks.close_only_since = None
    elif marks.close_only_since is None:
        marks.close_only_since = now
        ledger.log_event(now, "close_only", f"{limits.close_only_drawdown_pct}% below the peak: no entries", alert=True)
    if halt is None and equity <= loss_threshold(marks.peak, limits.max_drawdown_pct):
        risk.halt = Halt("drawdown", now)
        ledger.log_event(
            now, "halt", f"{limits.max_drawdown_pct}% below the peak of {marks.peak:.2f}: halted", alert=True
        )


def _check_mandate(ledger: Ledger, settings: Settings, strategy: str, marks: Watermarks, now: datetime) -> None:
    mandate, book = settings.mandates[strategy], ledger.risk.book
    limit = mandate.daily_loss_pct
    if limit and not marks.day_lost and (marks.day_start - marks.last) * 100 >= limit * book.day_start > 0:
        marks.day_lost = True
        ledger.log_event(now, "mandate", f"{strategy} lost {limit}% today and opens nothing until it ends", alert=True)
    limit = mandate.max_drawdown_pct
    if marks.close_only_since is None:
        if limit and (marks.peak - marks.last) * 100 >= limit * book.peak > 0:
            marks.close_only_since = now
            ledger.log_event(now, "mandate", f"{strategy} is {limit}% below its best and opens nothing", alert=True)
    elif _auto_reset_due(marks.close_only_since, settings, now):
        reset_peak(marks, marks.last)
        ledger.log_event(now, "reset", f"{strategy} may enter again after its drawdown", alert=True)


def _auto_reset_due(since: datetime, settings: Settings, now: datetime) -> bool:
    return 0 < settings.risk.auto_reset_days <= (now - since).days
