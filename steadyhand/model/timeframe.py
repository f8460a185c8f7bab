"""Bar lengths, and bar times as seconds since the epoch."""

from datetime import UTC, datetime
from typing import Literal, get_args

Timeframe = Literal["1m", "3m", "5m", "15m", "30m", "1h", "2h", "4h", "6h", "8h", "12h", "1d"]
"""A bar's length. Each divides a day, so every exchange starts its bars at the same instants."""

DAY = 86_400
_UNITS = {"m": 60, "h": 3_600, "d": DAY}
SECONDS: dict[Timeframe, int] = {name: int(name[:-1]) * _UNITS[name[-1]] for name in get_args(Timeframe)}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def epoch(moment: datetime) -> int:
    since = moment - _EPOCH  # Twice as quick as `timestamp`, and every part of a cycle asks.
    return since.days * DAY + since.seconds


def utc(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def last_close(now: datetime, timeframe: Timeframe) -> datetime:
    """Returns the time at which the latest complete bar closed."""
    return utc(epoch(now) // SECONDS[timeframe] * SECONDS[timeframe])
