"""Reads the dates that a user gives."""

import re
from datetime import UTC, datetime

from steadyhand.errors import UserError


def parse_time(text: str) -> datetime:
    """Returns an ISO 8601 date or time in UTC. One without a zone is taken to be in UTC."""
    # Python would read the second date of freqtrade's timerange as a time of day.
    if re.fullmatch(r"\d{8}-(\d{8})?|-\d{8}", text):
        raise UserError(f"{text!r} is a range; give the start and the end apart, each like 2021-04-01")
    try:
        moment = datetime.fromisoformat(text)
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise UserError(f"{text!r} is not a date; write it like 2021-04-01 or 2021-04-01T12:00") from None
