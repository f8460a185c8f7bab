"""Chooses the bars over which a desk is set against its backtest."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from steadyhand.errors import UserError
from steadyhand.model.records import record
from steadyhand.model.timeframe import last_close
from steadyhand.settings.desk import Settings

MOST_CANDLES = 600_000
"""A window has at most this many bars times symbols, which is over a year of minutes in one symbol."""


class TooNew(UserError):
    """The desk has not run for long enough to be compared."""


@record
class Span:
    """What was asked for. Without a start, it is the last `days`, or the config's `drift.days`."""

    start: datetime | None = None
    end: datetime | None = None
    days: int | None = None
    most_candles: int = MOST_CANDLES


@record
class Window:
    start: datetime
    """The time of a checkpoint."""
    end: datetime
    """It is exclusive."""
    notes: list[str]


def window_of(span: Span, settings: Settings, checkpoints: Sequence[datetime], last_cycle: datetime | None) -> Window:
    """Returns the window that covers the span as far as the desk's records do. The last cycle's bar is still open."""
    if span.start and span.days:
        raise UserError("give --start or --days, not both")
    if span.start and span.end and span.start >= span.end:
        raise UserError("--start must be before --end, which is exclusive")
    if not checkpoints or last_cycle is None or last_cycle <= checkpoints[0]:
        raise TooNew(
            f"the desk {settings.name!r} is too new to compare: that needs two cycles on this version of Steadyhand, "
            f"so that a whole {settings.timeframe} bar lies between them"
        )
    end = min(last_cycle, last_close(span.end, settings.timeframe)) if span.end else last_cycle
    usable = [time for time in checkpoints if time < end]
    if not usable or (span.start and span.start >= end):
        raise UserError(
            f"the desk {settings.name!r} can be compared from {checkpoints[0]:%F %H:%M} to {last_cycle:%F %H:%M}, "
            "and no whole bar of that is in the span"
        )
    wanted = span.start or end - timedelta(days=span.days or settings.drift.days)
    start, notes = max((time for time in usable if time <= wanted), default=usable[0]), []
    longest = timedelta(seconds=span.most_candles // settings.symbol_count * settings.bar_seconds)
    if end - start > longest and start != usable[-1]:
        start = min((time for time in usable if end - time <= longest), default=usable[-1])
        limit = f"at most {span.most_candles:,} bars times symbols are compared at once"
        if span.start or span.days:
            raise UserError(f"the span is too long: {limit}. To this end, start on {start:%F} or later")
        notes.append(f"The window is shorter than drift.days, since {limit}.")
    elif start > wanted and (span.start or span.days):
        notes.append(f"The window begins at {start:%F %H:%M}, since the desk has kept no earlier state.")
    elif span.start and start < wanted:
        notes.append(f"The window begins at {start:%F %H:%M}, since the desk keeps its state only once a day.")
    if span.end and span.end > last_cycle:
        notes.append(f"The window ends at {end:%F %H:%M}, with the last bar that the desk has stored.")
    return Window(start, end, notes)
